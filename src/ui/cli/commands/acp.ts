import { type HarnessFlags, harnessOptions } from '../flags.ts'
import { abortOnInterrupt } from '../interrupts.ts'
import { warn } from '../terminal.ts'

/** `reprise acp`. The flags apply to every session, and the editor names the workspace of each. */
export async function acp(flags: HarnessFlags & { login?: boolean }): Promise<number> {
  if (flags.login) return (await import('./login.ts')).login(undefined, { ...flags, check: true })
  if (process.stdin.isTTY)
    warn('This command is for an editor to start: it waits for JSON-RPC on stdin. Ctrl+C ends it.')
  const { signal, interrupted } = abortOnInterrupt()
  const { serve } = await import('../../editor/server.ts')
  await serve(harnessOptions(flags), signal)
  return interrupted() ?? 0
}
