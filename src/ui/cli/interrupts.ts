import { constants } from 'node:os'
import { sharedController } from '../../core/protocol/signals.ts'
import { traceOf } from '../view/wording.ts'
import { complain, warn } from './terminal.ts'

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const
/** Under npm, one Ctrl+C arrives twice: from the terminal, and passed on. */
const ECHO_MS = 300

/**
 * Turns signals, and the faults of plugins that would otherwise end the process, into an orderly `cancel`.
 * The returned function gives the exit status that is due, if there was one.
 */
export function cancelOnInterrupt(cancel: () => void): () => number | undefined {
  let status: number | undefined
  let since = 0
  const interrupt = (due: number): void => {
    // A second signal leaves at once. The log is safe to leave at any instant.
    if (status !== undefined && Date.now() - since > ECHO_MS) process.exit(status)
    if (status === undefined) since = Date.now()
    status ??= due
    cancel()
  }
  for (const signal of SIGNALS) process.on(signal, () => interrupt(128 + constants.signals[signal]))
  process.on('unhandledRejection', (reason) => warn(`A promise failed with nobody waiting for it: ${traceOf(reason)}`))
  process.on('uncaughtException', (error) => {
    complain('UNCAUGHT', traceOf(error))
    interrupt(1)
  })
  process.once('beforeExit', () => {
    complain('STUCK', 'a tool or a plugin waits for something that can no longer happen. Fix or disable the plugin.')
    interrupt(1)
  })
  return () => status
}

/** The same for work that a signal stops. */
export function abortOnInterrupt(controller = sharedController()): {
  signal: AbortSignal
  interrupted(): number | undefined
} {
  return { signal: controller.signal, interrupted: cancelOnInterrupt(() => controller.abort()) }
}
