import { spawn } from 'node:child_process'
import { KEY_VARIABLES } from '../../../core/wire/presets.ts'
import { findProgram } from '../../../machine/process/find-program.ts'
import { serveWorkbench } from '../../server/index.ts'
import { type HarnessFlags, harnessOptions } from '../flags.ts'
import { cancelOnInterrupt } from '../interrupts.ts'
import { storeOfFlags } from '../named-session.ts'
import { print, warn } from '../terminal.ts'

/** `reprise web`. It serves until it is interrupted. */
export async function web(flags: HarnessFlags & { port?: number; open: boolean }): Promise<number> {
  const options = harnessOptions(flags)
  const store = await storeOfFlags(flags)
  const workbench = await serveWorkbench({ ...options, store }, flags.port ?? 0)
  let interruption: () => number | undefined = () => undefined
  const interrupted = new Promise<void>((resolve) => {
    interruption = cancelOnInterrupt(resolve)
  })
  await print(`${workbench.url}\n`)
  process.stderr.write('Whoever has this URL can run commands as you. Ctrl+C stops the server and its turns.\n')
  if (flags.open) openBrowser(workbench.oneTimeUrl(), options.cwd)
  await interrupted
  await workbench.close()
  return interruption() ?? 0
}

function openBrowser(url: string, cwd: string): void {
  const failed = (): void => warn('No browser could be started. Open the URL above yourself.')
  const names = process.platform === 'darwin' ? ['open'] : ['wslview', 'xdg-open']
  const [opener] = names.flatMap((name) => findProgram(name, process.env.PATH, [cwd]) ?? [])
  if (!opener) return failed()
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !KEY_VARIABLES.includes(name)))
  spawn(opener, [url], { env, stdio: 'ignore', detached: true })
    .on('error', failed)
    .on('exit', (status) => status !== 0 && failed())
    .unref()
}
