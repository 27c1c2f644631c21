import { type Changed, type FileChange, isPlainPath, type Version } from '../../host/snapshots/changes.ts'
import { RepriseError } from '../../protocol/errors.ts'
import type { SessionEvent } from '../../protocol/events.ts'
import type { SessionStore } from '../../session/store.ts'
import { eventsOf } from '../lookup.ts'

/** A turn or a step, each counted from 1 through the session. By default, the last turn that changed files. */
export interface Span {
  turn?: number
  step?: number
}

/** The data of `undone` and `redone`: the calls concerned, and what was really done to the files. */
export type Reversal = { calls: string[]; files: FileChange[] }

/** All that a log says of its workspace. */
export interface Ledger {
  cwd: string
  imported: boolean
  calls: Map<string, Changed>
  /** The undos that no redo has taken back, oldest first. */
  undos: Reversal[]
  /** Every change in order, those of undo and redo too. */
  timeline: { seq: number; files: FileChange[] }[]
}

/** Reads the checkpoints of a session. A log may come from anywhere, so each path in them is checked. */
export async function readLedger(store: SessionStore, id: string): Promise<Ledger> {
  const ledger: Ledger = { cwd: '', imported: false, calls: new Map(), undos: [], timeline: [] }
  for await (const event of eventsOf(store, id)) {
    if (event.type === 'session/start' || event.type === 'session/settings') ledger.cwd = event.data.cwd
    else if (event.type === 'session/origin') ledger.imported ||= event.data.kind === 'import'
    else if (event.type === 'plugin:checkpoints/changed') {
      const changed = checked<Changed>(event, 'skipped')
      if (ledger.calls.has(changed.callId) && changed.recovered) continue
      // A call that is taken up again after a crash has a second record.
      const callId = ledger.calls.has(changed.callId) ? `${changed.callId}@${event.seq}` : changed.callId
      ledger.calls.set(callId, { ...changed, callId })
      ledger.timeline.push({ seq: event.seq, files: changed.files })
    } else if (event.type === 'plugin:checkpoints/undone' || event.type === 'plugin:checkpoints/redone') {
      const reversal = checked<Reversal>(event, 'calls')
      if (event.type.endsWith('undone')) ledger.undos.push(reversal)
      else ledger.undos = ledger.undos.filter(({ calls }) => calls[0] !== reversal.calls[0])
      ledger.timeline.push({ seq: event.seq, files: reversal.files })
    }
  }
  return ledger
}

/** The calls that are not undone. */
export function standing({ calls, undos }: Ledger): Changed[] {
  const undone = new Set(undos.flatMap((undo) => undo.calls))
  return [...calls.values()].filter(({ callId }) => !undone.has(callId))
}

/** Those of `calls` that lie in `span`. */
export function within(calls: readonly Changed[], { turn, step }: Span): Changed[] {
  if (step !== undefined) return calls.filter((call) => call.step === step && (turn ?? call.turn) === call.turn)
  const wanted = turn ?? calls.at(-1)?.turn
  return calls.filter((call) => call.turn === wanted)
}

function checked<T extends { files: FileChange[] }>({ seq, data }: SessionEvent, list: keyof T): T {
  const value = data as unknown as T | null
  const words = value?.[list]
  const refuse = (fault: string): RepriseError =>
    new RepriseError('CHECKPOINT_INVALID', `event ${seq} ${fault}, so this log's checkpoints are not used.`)
  if (!value || !Array.isArray(value.files) || !Array.isArray(words) || words.some((word) => typeof word !== 'string'))
    throw refuse('is no checkpoint')
  for (const file of value.files) {
    if (typeof file?.path !== 'string' || !isVersion(file.before) || !isVersion(file.after))
      throw refuse('is no checkpoint')
    if (!isPlainPath(file.path)) throw refuse(`names ${file.path}, which is outside the workspace or in .git`)
  }
  return value
}

function isVersion(version: Version | null): boolean {
  if (version === null) return true
  if (version?.kind === 'link') return typeof version.blob === 'string'
  const hasMode = Number.isInteger(version?.mode) && version.mode >= 0 && version.mode <= 0o7777
  return hasMode && (version.kind === 'folder' || (version.kind === 'file' && typeof version.blob === 'string'))
}
