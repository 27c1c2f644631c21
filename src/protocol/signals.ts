import { setMaxListeners } from 'node:events'

/** A controller whose signal may have any number of listeners without a warning. */
export function sharedController(): AbortController {
  const controller = new AbortController()
  setMaxListeners(0, controller.signal)
  return controller
}

/** Aborts `controller` when `signal` fires, until the returned function is called. */
export function follow(signal: AbortSignal, controller: AbortController): () => void {
  const abort = (): void => controller.abort(signal.reason)
  if (signal.aborted) abort()
  else signal.addEventListener('abort', abort, { once: true })
  return () => signal.removeEventListener('abort', abort)
}

/** A signal that fires with `original`, and with `replacement` if there is one: replacing never detaches a cancel. */
export function narrowed(original: AbortSignal, replacement: AbortSignal | undefined): AbortSignal {
  return !replacement || replacement === original ? original : AbortSignal.any([original, replacement])
}

/** Settles with `work`, or rejects with the signal's reason as soon as it fires, so that nothing can hold a cancel. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason)
    if (signal.aborted) abort()
    else signal.addEventListener('abort', abort, { once: true })
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort))
  })
}

/** Settles with `work`, or with `undefined` after `ms`. */
export function within<T>(work: Promise<T>, ms: number): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), ms)
    work.then(resolve, reject).finally(() => clearTimeout(timer))
  })
}

/** The longest delay that a timer can hold. A longer one would fire at once. */
export const MAX_DELAY_MS = 2 ** 31 - 1

/** Waits for `ms`, or rejects with the signal's reason. */
export function sleep(ms: number, signal: AbortSignal): Promise<void> {
  let timer: NodeJS.Timeout
  const elapsed = new Promise<void>((resolve) => {
    timer = setTimeout(resolve, Math.min(ms, MAX_DELAY_MS))
  })
  return untilAborted(elapsed, signal).finally(() => clearTimeout(timer))
}
