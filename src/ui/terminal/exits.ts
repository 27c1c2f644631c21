import { constants } from 'node:os'
import { traceOf } from '../view/wording.ts'

/** Gives whatever else writes to stdout or stderr, such as a plugin's `console.log`, to `show`. The result undoes it. */
export function divertOutput(show: (text: string) => void): () => void {
  const divert = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
    const text = (typeof chunk === 'string' ? chunk : Buffer.from(chunk).toString()).trimEnd()
    if (text) show(text)
    const done = rest.at(-1)
    if (typeof done === 'function') process.nextTick(done)
    return true
  }
  // A stderr that goes to a file harms no screen, and is wanted there.
  const streams = [process.stdout, process.stderr].filter(({ isTTY }) => isTTY)
  const originals = streams.map((stream) => ({ stream, write: stream.write }))
  for (const stream of streams) stream.write = divert
  return () => {
    for (const { stream, write } of originals) stream.write = write
  }
}

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const
/** Under npm a signal may arrive twice: from the terminal, and passed on. */
const ECHO_MS = 300

interface ExitWatch {
  /** Starts an orderly end. `fault` is to be shown after it. */
  leave(status: number, fault?: string): void
  warn(text: string): void
  /** Puts the terminal back. It is called last of all, even if the orderly end is cut short. */
  restore(): void
  /** Whether another program has the terminal, and so is the one that a Ctrl+C is meant for. */
  isLent(): boolean
}

/** Turns all that would end the process into `leave`, until the returned function is called. */
export function watchExits({ leave, warn, restore, isLent }: ExitWatch): () => void {
  const { exit } = process
  let signalled: number | undefined
  const onSignal = (signal: (typeof SIGNALS)[number]): void => {
    if (signal === 'SIGINT' && isLent()) return
    const status = 128 + constants.signals[signal]
    // A second signal leaves at once, but a closing terminal sends several. The log is safe to leave at any instant.
    if (signal !== 'SIGHUP' && signalled !== undefined && Date.now() - signalled > ECHO_MS) exit(status)
    signalled ??= Date.now()
    leave(status)
  }
  const hungUp = (): void => onSignal('SIGHUP')
  const onError = (error: unknown): void => leave(1, `UNCAUGHT: ${traceOf(error)}`)
  const onRejection = (reason: unknown): void => warn(`A promise failed with nobody waiting for it: ${traceOf(reason)}`)

  for (const signal of SIGNALS) process.on(signal, onSignal)
  process.on('uncaughtException', onError).on('unhandledRejection', onRejection).on('exit', restore)
  process.stdin.on('end', hungUp).on('error', hungUp)
  process.exit = (code): never => {
    const text = 'a plugin called process.exit(). Fix or disable the plugin.'
    leave(Number(code ?? 0), `EXIT: ${text}`)
    // Its caller does not expect to go on, and the turn has yet to be closed.
    throw new Error(text)
  }
  return () => {
    process.exit = exit
    for (const signal of SIGNALS) process.off(signal, onSignal)
    process.off('uncaughtException', onError).off('unhandledRejection', onRejection).off('exit', restore)
  }
}
