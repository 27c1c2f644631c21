import { once } from 'node:events'
import { serveWorkbench } from '../../server/index.ts'
import { openBrowser } from '../browser.ts'
import { type HarnessFlags, harnessOptions } from '../flags.ts'
import { abortOnInterrupt } from '../interrupts.ts'
import { storeOfFlags } from '../named-session.ts'
import { print } from '../terminal.ts'
import { enter } from './worktree.ts'

/** `reprise web`. It serves until it is interrupted. */
export async function web(flags: HarnessFlags & { port?: number; open: boolean; worktree?: string }): Promise<number> {
  const options = harnessOptions(flags, flags.worktree === undefined ? undefined : await enter(flags.worktree, flags))
  const store = await storeOfFlags(flags)
  const workbench = await serveWorkbench({ ...options, store }, flags.port ?? 0)
  const { signal, interrupted } = abortOnInterrupt()
  const stopped = once(signal, 'abort')
  await print(`${workbench.url}\n`)
  process.stderr.write('Whoever has this URL can run commands as you. Ctrl+C stops the server and its turns.\n')
  if (flags.open) openBrowser(workbench.oneTimeUrl(), options.cwd)
  await stopped
  await workbench.close()
  return interrupted() ?? 0
}
