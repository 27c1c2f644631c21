import type { Ledger } from '../../history/checkpoints/ledger.ts'
import { isPlainPath } from '../../history/checkpoints/snapshots/changes.ts'
import { writeVersions } from '../../history/checkpoints/write.ts'
import type { Recording } from './recording.ts'

type Change = Ledger['timeline'][number]

/** Makes in a scratch folder the changes that no live tool makes: those of subagents, of undo, and of calls that use the record. */
export interface RecordedChanges {
  /** The last event of the run. An undo after it is no part of it. */
  end: number
  /** Makes those that came before this call, or without one all that are left, and that are no call's of this session. */
  catchUp(callId?: string): Promise<void>
  /** Makes those of a call that did not run live. */
  standIn(callId: string): Promise<void>
}

export function recordedChanges(
  { calls, entries, blobs }: Recording,
  { timeline }: Ledger,
  folder: string,
): RecordedChanges {
  const dispatches = new Map(
    entries.flatMap(({ event: { type, data, seq } }) => (type === 'tool/dispatched' ? [[data.callId, seq]] : [])),
  )
  const end = [...dispatches.values()].reduce(
    (last, seq) => Math.max(last, seq),
    timeline.findLast(({ reversal }) => !reversal)?.seq ?? 0,
  )
  const left = new Set(timeline)
  let writing = Promise.resolve()

  function make(isDue: (change: Change) => boolean): Promise<void> {
    for (const change of [...left].filter(isDue)) {
      left.delete(change)
      const files = change.files.filter(({ path }) => isPlainPath(path))
      // What does not fit into the folder shows as a difference in a result or a file.
      writing = writing.then(() => writeVersions(folder, files, (blob) => blobs.get(blob))).catch(() => {})
    }
    return writing
  }

  return {
    end,
    catchUp(callId) {
      const until = callId === undefined ? end : (dispatches.get(callId) ?? 0)
      return make((change) => change.seq <= until && !calls.has(change.callId ?? ''))
    },
    standIn: (callId) => make((change) => change.callId === callId),
  }
}
