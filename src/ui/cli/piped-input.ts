import { fstatSync } from 'node:fs'
import { RepriseError } from '../../core/protocol/errors.ts'
import { decodeText } from '../../machine/encoding.ts'
import { warn } from './terminal.ts'

const MAX_BYTES = 16 * 1024 * 1024
const PATIENCE_MS = 3000

/** Whether stdin brings input from a program or a file, unlike a terminal or /dev/null. */
export function stdinIsPiped(stats = fstatSync(0)): boolean {
  return stats.isFIFO() || stats.isFile() || stats.isSocket()
}

/** The text piped or redirected to stdin, if any. `optional` says that there is work to do without it. */
export async function pipedInput(optional: boolean): Promise<string> {
  const stats = fstatSync(0)
  if (!stdinIsPiped(stats)) return ''
  const parts: Buffer[] = []
  let bytes = 0
  await new Promise<void>((resolve, reject) => {
    // A shell's pipe is meant, however slow its writer. A socket is what a program leaves open by accident.
    const impatient = setTimeout(() => {
      if (!optional || !stats.isSocket()) return warn('Waiting for piped input. To skip it, add < /dev/null.')
      warn('Nothing came on stdin, so it is ignored. To skip this wait, close it.')
      process.stdin.destroy()
    }, PATIENCE_MS)
    const end = (): void => {
      clearTimeout(impatient)
      resolve()
    }
    process.stdin.once('end', end).once('close', end).once('error', reject)
    process.stdin.on('data', (part: Buffer) => {
      clearTimeout(impatient)
      parts.push(part)
      bytes += part.length
      if (bytes <= MAX_BYTES) return
      reject(
        new RepriseError('USAGE', 'the piped input is over the limit of 16 MB. Put it in a file, and name the file.'),
      )
      process.stdin.destroy()
    })
  })
  return decodeText(Buffer.concat(parts))
}
