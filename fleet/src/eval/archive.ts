import { execFile } from 'node:child_process'
import { mkdtemp } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { codeOf, RepriseError } from 'reprise-harness'
import { removeFolders } from 'reprise-harness/kit'

/** Postgres sends it as hex, which must fit one string. */
const MAX_MB = 200

/** An archive of what `fill` writes into a folder, with its modes, links and times. */
export async function pack(fill: (folder: string) => Promise<void>): Promise<Buffer> {
  // Under this prefix, no attempt on this machine may read it.
  const folder = await mkdtemp(join(tmpdir(), 'reprise-eval-'))
  try {
    await fill(folder)
    return await tar(['--format=posix', '-czf', '-', '-C', folder, '.'])
  } finally {
    await removeFolders([folder])
  }
}

export async function unpack(archive: Buffer, folder: string): Promise<void> {
  await tar(['--no-same-owner', '-xpzf', '-', '-C', folder], archive)
}

function tar(args: string[], input?: Buffer): Promise<Buffer> {
  // No TAR_OPTIONS, and none of the files in which macOS keeps attributes.
  const options = { env: { PATH: process.env.PATH, COPYFILE_DISABLE: '1' }, maxBuffer: MAX_MB << 20 }
  return new Promise((resolve, reject) => {
    const { stdin } = execFile('tar', args, { ...options, encoding: 'buffer' }, (error, stdout) => {
      if (!error) return resolve(stdout)
      const isLarge = codeOf(error) === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER'
      const why = isLarge ? `they are over ${MAX_MB} MB when packed. Run it without --fleet.` : error.message
      reject(new RepriseError('SETUP_FAILED', `the task's files cannot be sent to a worker: ${why}`))
    })
    stdin?.on('error', () => {}).end(input)
  })
}
