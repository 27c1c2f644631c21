import { type HarnessFlags, harnessOptions } from '../flags.ts'
import { cancelOnInterrupt } from '../interrupts.ts'
import { warn } from '../terminal.ts'

/** `reprise acp`. The flags apply to every session, and the editor names the workspace of each. */
export async function acp(flags: HarnessFlags & { login?: boolean }): Promise<number> {
  if (flags.login) return (await import('./login.ts')).login(undefined, { ...flags, check: true })
  if (process.stdin.isTTY)
    warn('This command is for an editor to start: it waits for JSON-RPC on stdin. Ctrl+C ends it.')
  const stop = new AbortController()
  const interruption = cancelOnInterrupt(() => stop.abort())
  const { serve } = await import('../../editor/server.ts')
  await serve(harnessOptions(flags), stop.signal)
  return interruption() ?? 0
}
