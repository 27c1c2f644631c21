import { RepriseError } from '../../core/protocol/errors.ts'
import { outputOf } from '../../machine/git.ts'
import { looksLikeImage, MAX_IMAGE_BYTES } from '../../machine/images.ts'
import { findProgram } from '../../machine/process/find-program.ts'

const TIMEOUT_MS = 5000
const OTHER_WAY = "drop the image's file here"

/** The image on the system's clipboard. A terminal pastes only text, so a program of the desktop is asked. */
export async function clipboardImage(env: NodeJS.ProcessEnv, workspace: string): Promise<Buffer> {
  const readers = [
    { fits: process.platform === 'darwin', name: 'osascript', args: ['-e', 'the clipboard as «class PNGf»'] },
    { fits: env.WAYLAND_DISPLAY, name: 'wl-paste', args: ['--no-newline', '--type', 'image/png'] },
    { fits: env.DISPLAY, name: 'xclip', args: ['-selection', 'clipboard', '-target', 'image/png', '-out'] },
  ].filter(({ fits }) => fits)
  if (readers.length === 0) throw new RepriseError('USAGE', `there is no desktop with a clipboard, so ${OTHER_WAY}.`)

  const [reader] = readers.flatMap(({ name, args }) => {
    const file = findProgram(name, env.PATH, [workspace])
    return file ? { name, args, file } : []
  })
  if (!reader) {
    const names = readers.map(({ name }) => name).join(' or ')
    throw new RepriseError('USAGE', `reading the clipboard needs ${names}. Install it, or ${OTHER_WAY}.`)
  }
  const options = { env, timeout: TIMEOUT_MS, maxBuffer: 2 * MAX_IMAGE_BYTES }
  // Each of them fails when the clipboard holds something else.
  const stdout = await outputOf(reader.file, reader.args, options).catch(() => Buffer.of())
  // AppleScript prints «data PNGf89504E47…».
  const bytes = reader.name === 'osascript' ? Buffer.from(stdout.toString().split('PNGf')[1] ?? '', 'hex') : stdout
  if (looksLikeImage(bytes)) return bytes
  throw new RepriseError('USAGE', `${reader.name} found no image on the clipboard. Copy one, or ${OTHER_WAY}.`)
}
