import { Bell } from '../core/protocol/bell.ts'
import type { SessionEvent } from '../core/protocol/events.ts'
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
  const bell = new Bell()
  const unwatch = await store.watch(id, bell.ring)
  try {
    for (let next = from; !signal.aborted; await bell.wait(signal)) {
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
