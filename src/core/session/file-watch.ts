import { type FSWatcher, watch } from 'node:fs'

/** Network file systems give no notice of a change, and the system may be out of watches. */
const POLL_MS = 1000

/** Calls `listener` when the file at `path` may have changed, until the returned function is called. */
export function watchLog(path: string, listener: () => void): () => void {
  const timer = setInterval(listener, POLL_MS)
  let watcher: FSWatcher | undefined
  try {
    watcher = watch(path, () => listener()).on('error', () => {})
  } catch {
    // The timer alone does the job, later.
  }
  return () => {
    clearInterval(timer)
    watcher?.close()
  }
}
