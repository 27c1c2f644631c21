import { relative } from 'node:path'
import type { Blobs } from '../../protocol/agent.ts'
import { RepriseError } from '../../protocol/errors.ts'
import type { SessionEvent } from '../../protocol/events.ts'
import { sha256 } from '../../protocol/hash.ts'
import { count } from '../../protocol/text.ts'
import type { SessionStore } from '../../session/store.ts'
import { eventsOf } from '../lookup.ts'
import { type Changed, type FileChange, isPlainPath, type Version } from './snapshots/changes.ts'
import type { Site } from './snapshots/object-store.ts'
import { recover } from './snapshots/pending.ts'

/** A turn or a step, each counted from 1 through the session. By default, the last turn that changed files. */
export interface Span {
  turn?: number
  step?: number
  /** In place of those: all the steps after this one. 0 is the whole session. */
  after?: number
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
  timeline: { seq: number; files: FileChange[]; callId?: string; reversal?: boolean }[]
  /** The hash of each file as a tool saw it, by its path in the workspace, in order. */
  sightings: { seq: number; path: string; hash: string }[]
  turns: number
  steps: number
}

/** Reads the checkpoints of a session. A log may come from anywhere, so each path in them is checked. */
export async function readLedger(store: SessionStore, id: string): Promise<Ledger> {
  const ledger: Ledger = {
    cwd: '',
    imported: false,
    calls: new Map(),
    undos: [],
    timeline: [],
    sightings: [],
    turns: 0,
    steps: 0,
  }
  for await (const event of eventsOf(store, id)) {
    if (event.type === 'session/start' || event.type === 'session/settings') ledger.cwd = event.data.cwd
    else if (event.type === 'session/origin') ledger.imported ||= event.data.kind === 'import'
    else if (event.type === 'turn/start') ledger.turns = event.data.turn
    else if (event.type === 'step/start') ledger.steps = event.data.step
    else if (event.type === 'tool/result') {
      const { path, seen: hash } = event.data.details ?? {}
      if (typeof path === 'string' && typeof hash === 'string')
        ledger.sightings.push({ seq: event.seq, path: relative(ledger.cwd, path), hash })
    } else if (event.type === 'plugin:checkpoints/changed') {
      const changed = checked<Changed>(event, 'skipped')
      if (ledger.calls.has(changed.callId) && changed.recovered) continue
      // A call that is taken up again after a crash has a second record.
      const callId = ledger.calls.has(changed.callId) ? `${changed.callId}@${event.seq}` : changed.callId
      ledger.calls.set(callId, { ...changed, callId })
      ledger.timeline.push({ seq: event.seq, files: changed.files, callId: changed.callId })
    } else if (event.type === 'plugin:checkpoints/undone' || event.type === 'plugin:checkpoints/redone') {
      const reversal = checked<Reversal>(event, 'calls')
      if (event.type.endsWith('undone')) ledger.undos.push(reversal)
      else ledger.undos = ledger.undos.filter(({ calls }) => calls[0] !== reversal.calls[0])
      ledger.timeline.push({ seq: event.seq, files: reversal.files, reversal: true })
    }
  }
  return ledger
}

/** Throws if the session has no such turn or step. */
export function assertSpan({ turns, steps }: Ledger, { turn, step }: Span): void {
  const isOut = (n: number | undefined, last: number): boolean => n !== undefined && (n < 1 || n > last)
  if (!isOut(turn, turns) && !isOut(step, steps)) return
  const has = `${count(turns, 'turn')} and ${count(steps, 'step')}, counted from 1`
  throw new RepriseError('USAGE', `there is no such turn or step: this session has ${has}.`)
}

/**
 * Adds to `ledger` what calls that a crash cut off have changed, for a reader that must not write to the session.
 * The blobs that it gives hold their files too.
 */
export async function withCutOffCalls(
  ledger: Ledger,
  id: string,
  stored: Blobs,
  site: Omit<Site, 'cwd'>,
): Promise<Blobs> {
  const held = new Map<string, Uint8Array>()
  const blobs: Blobs = {
    locate: (hash) => stored.locate(hash),
    get: async (hash) => held.get(hash) ?? stored.get(hash),
    async put(bytes) {
      const hash = sha256(bytes)
      held.set(hash, bytes)
      return hash
    },
  }
  for (const { changed } of await recover({ ...site, cwd: ledger.cwd }, id, blobs)) {
    if (ledger.calls.has(changed.callId) || changed.files.length === 0) continue
    ledger.calls.set(changed.callId, changed)
    ledger.timeline.push({ seq: Number.MAX_SAFE_INTEGER, files: changed.files })
  }
  return blobs
}

/** The calls that are not undone. */
export function standing({ calls, undos }: Ledger): Changed[] {
  const undone = new Set(undos.flatMap((undo) => undo.calls))
  return [...calls.values()].filter(({ callId }) => !undone.has(callId))
}

/** Those of `calls` that lie in `span`. */
export function within(calls: readonly Changed[], { turn, step, after }: Span): Changed[] {
  if (after !== undefined) return calls.filter((call) => call.step > after)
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
