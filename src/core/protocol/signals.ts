import { setMaxListeners } from 'node:events'

/** What is known of a signal that `sharedController` made. */
interface Shared {
  /** A step listens on its signals a dozen times, and a set is much cheaper than an event target. */
  readonly listeners: Set<() => void>
  /** The signal that it is made to fire with. */
  leader?: AbortSignal
}

const shared = new WeakMap<AbortSignal, Shared>()

type Controller = Pick<AbortController, 'signal' | 'abort'>

/** A step needs one for its request and one for a call. */
const SPARES = 2
const spares: AbortController[] = []

/** A controller whose signal may have any number of listeners without a warning. */
export function sharedController(): AbortController {
  return spares.pop() ?? newController()
}

/** Node is slow to make a signal, so whoever has to wait anyway makes the next ones. */
export function prepareControllers(): void {
  while (spares.length < SPARES) spares.push(newController())
}

function newController(): AbortController {
  const controller = new AbortController()
  const { signal } = controller
  const listeners = new Set<() => void>()
  setMaxListeners(0, signal)
  shared.set(signal, { listeners, leader: undefined })
  return {
    signal,
    abort(reason) {
      if (signal.aborted) return
      controller.abort(reason)
      for (const listener of listeners) listener()
    },
  }
}

/** Calls `listener` when `signal` fires, or now if it has, until the returned function is called. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const listeners = shared.get(signal)?.listeners
  if (signal.aborted) listener()
  else if (listeners) listeners.add(listener)
  else signal.addEventListener('abort', listener)
  return listeners ? () => void listeners.delete(listener) : () => signal.removeEventListener('abort', listener)
}

/** Aborts `controller` when `signal` fires, until the returned function is called. */
export function follow(signal: AbortSignal, controller: Controller): () => void {
  const stop = onAbort(signal, () => controller.abort(signal.reason))
  const follower = shared.get(controller.signal)
  if (!follower) return stop
  follower.leader = signal
  return () => {
    follower.leader = undefined
    stop()
  }
}

/** A controller that is also aborted when `signal` fires, until it is released. Cheaper than `AbortSignal.any`. */
export function linkedController(signal: AbortSignal): Controller & { release(): void } {
  const controller = sharedController()
  return { signal: controller.signal, abort: controller.abort, release: follow(signal, controller) }
}

/** A signal that fires with `original`, and with `replacement` if there is one: replacing never detaches a cancel. */
export function narrowed(original: AbortSignal, replacement: AbortSignal | undefined): AbortSignal {
  if (!replacement || replacement === original) return original
  return shared.get(replacement)?.leader === original ? replacement : AbortSignal.any([original, replacement])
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

/** Milliseconds on a clock that never jumps. The global `performance` would load eight of Node's modules for that. */
export function steadyNow(): number {
  return process.uptime() * 1000
}
