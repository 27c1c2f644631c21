import { setMaxListeners } from 'node:events'

/** A step listens on its turn's signal a dozen times, and a set is much cheaper than an event target. */
const sharedListeners = new WeakMap<AbortSignal, Set<() => void>>()
/** For a signal that is made to fire with another: that other. */
const leaders = new WeakMap<AbortSignal, AbortSignal>()

/** A controller whose signal may have any number of listeners without a warning. */
export function sharedController(): AbortController {
  const controller = new AbortController()
  const listeners = new Set<() => void>()
  setMaxListeners(0, controller.signal)
  sharedListeners.set(controller.signal, listeners)
  controller.signal.addEventListener('abort', () => {
    for (const listener of listeners) listener()
  })
  return controller
}

/** Calls `listener` when `signal` fires, or now if it has, until the returned function is called. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const shared = sharedListeners.get(signal)
  if (signal.aborted) listener()
  else if (shared) shared.add(listener)
  else signal.addEventListener('abort', listener)
  return shared ? () => void shared.delete(listener) : () => signal.removeEventListener('abort', listener)
}

/** Aborts `controller` when `signal` fires, until the returned function is called. */
export function follow(signal: AbortSignal, controller: Pick<AbortController, 'signal' | 'abort'>): () => void {
  const stop = onAbort(signal, () => controller.abort(signal.reason))
  leaders.set(controller.signal, signal)
  return () => {
    leaders.delete(controller.signal)
    stop()
  }
}

/** A signal that fires with `original`, and with `replacement` if there is one: replacing never detaches a cancel. */
export function narrowed(original: AbortSignal, replacement: AbortSignal | undefined): AbortSignal {
  if (!replacement || replacement === original) return original
  return leaders.get(replacement) === original ? replacement : AbortSignal.any([original, replacement])
}

/** Settles with `work`, or rejects with the signal's reason as soon as it fires, so that nothing can hold a cancel. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const stop = onAbort(signal, () => reject(signal.reason))
    work.then(
      (value) => {
        stop()
        resolve(value)
      },
      (error) => {
        stop()
        reject(error)
      },
    )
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
