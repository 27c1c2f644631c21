import { watch } from 'node:fs'
import { attempt } from '../protocol/attempt.ts'

/** Network file systems give no notice of a change, and the system may be out of watches. */
const POLL_MS = 1000

/** Calls `listener` when the file at `path` may have changed, until the returned function is called. */
export function watchLog(path: string, listener: () => void): () => void {
  const timer = setInterval(listener, POLL_MS)
  // Without a watch, the timer alone does the job, later.
  const watcher = attempt(() => watch(path, () => listener()).on('error', () => {}))
  return () => {
    clearInterval(timer)
    watcher?.close()
  }
}
