import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { RepriseError } from '../../core/protocol/errors.ts'
import { makeTempFolder } from '../../machine/temp-folder.ts'

/** Lets the user change `text` in `$VISUAL` or `$EDITOR`, which must have the terminal to itself. */
export async function editElsewhere(text: string, env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<string> {
  const editor = env.VISUAL || env.EDITOR || 'vi'
  const folder = makeTempFolder('reprise-prompt-')
  const file = join(folder, 'prompt.md')
  try {
    writeFileSync(file, text, { mode: 0o600 })
    // The variable may hold arguments, as in "code --wait".
    const child = spawn('/bin/sh', ['-c', `exec ${editor} "$1"`, 'sh', file], { env, signal, stdio: 'inherit' })
    const [status, killedBy] = await once(child, 'exit')
    if (status === 0) return readFileSync(file, 'utf8').trimEnd()
    const cause = `"${editor}" ended with ${killedBy ?? `status ${status}`}, so the draft is as it was.`
    throw new RepriseError('USAGE', `${cause} Set VISUAL or EDITOR to your editor.`)
  } finally {
    rmSync(folder, { recursive: true, force: true })
  }
}
