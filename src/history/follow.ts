import type { SessionEvent } from '../core/protocol/events.ts'
import { WakeUp } from '../core/protocol/wake-up.ts'
import type { SessionStore } from '../core/session/store.ts'

/**
 * A session's events from `from` (as for `store.read`), and then new ones until `signal` fires. An empty batch means
 * that it has caught up. It reads at its consumer's pace, so a slow one costs the writer nothing.
 */
export async function* follow(
  store: SessionStore,
  id: string,
  from: number,
  signal: AbortSignal,
): AsyncGenerator<readonly SessionEvent[]> {
  const wakeUp = new WakeUp()
  const unwatch = await store.watch(id, wakeUp.notify)
  try {
    for (let next = from; !signal.aborted; await wakeUp.wait(signal)) {
      for await (const batch of store.read(id, next)) {
        if (signal.aborted) return
        next = (batch.at(-1)?.seq ?? next - 1) + 1
        yield batch
      }
      yield []
    }
  } finally {
    unwatch()
  }
}
