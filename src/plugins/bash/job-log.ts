import type { Fold } from '../../api.ts'

/** How many jobs are remembered once the model knows that they have ended. */
const REMEMBERED = 32

/** What the log knows of a job. */
export interface JobEntry {
  id: number
  /** The start of its command, on one line. */
  label: string
  /** How it ended, if that was seen. */
  ending?: string
  /** The model knows that it is over. */
  told?: boolean
}

export interface JobLog {
  lastId: number
  entries: JobEntry[]
}

/** A session's jobs, from the events that `plugin` records: `job-started`, then `job-changed` with what is new. */
export function jobLog(plugin: string): Fold<JobLog> {
  const [started, changed] = [`plugin:${plugin}/job-started`, `plugin:${plugin}/job-changed`]
  return {
    init: () => ({ lastId: 0, entries: [] }),
    apply(log, { type, data }) {
      if (type !== started && type !== changed) return log
      const news = data as unknown as JobEntry
      if (type === changed) {
        return { ...log, entries: log.entries.map((entry) => (entry.id === news.id ? { ...entry, ...news } : entry)) }
      }
      const forgotten = log.entries.filter(({ told }) => told).slice(0, -REMEMBERED)
      return { lastId: news.id, entries: [...log.entries.filter((entry) => !forgotten.includes(entry)), news] }
    },
  }
}
