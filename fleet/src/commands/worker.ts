import { messageOf } from 'reprise-harness'
import { settingsOf } from '../settings.ts'
import { runWorker } from '../worker/worker.ts'
import { type Flags, say } from './output.ts'

/** Under npm, one Ctrl+C arrives twice: from the terminal, and passed on. */
const ECHO_MS = 300

/** Fires at the first SIGINT or SIGTERM. A second leaves at once, which is as safe as a crash. */
export function drainOnSignal(): AbortSignal {
  const draining = new AbortController()
  let since = 0
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(signal, () => {
      if (draining.signal.aborted) return void (Date.now() - since > ECHO_MS && process.exit(130))
      since = Date.now()
      say('Draining: each task is handed on at its next step. Another signal leaves at once.')
      draining.abort()
    })
  }
  // One task's plugin must not take the others down.
  process.on('unhandledRejection', (reason) => say(`A promise failed with nobody waiting for it: ${messageOf(reason)}`))
  return draining.signal
}

/** `reprise-fleet worker`. */
export async function worker(flags: Flags & { slots: number; volume?: string }): Promise<number> {
  await runWorker(settingsOf(flags), { slots: flags.slots, draining: drainOnSignal(), say })
  return 0
}
