import { relative } from 'node:path'
import type { Blobs } from '../../core/protocol/agent.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { SessionEvent } from '../../core/protocol/events.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import { count } from '../../core/protocol/text.ts'
import type { SessionStore } from '../../core/session/store.ts'
import {
  blobOf,
  type Changed,
  type FileChange,
  isCovered,
  isPlainPath,
  isSame,
  type Version,
} from '../../machine/snapshots/changes.ts'
import { INDEX_ENTRY, type IndexChange, type Staged } from '../../machine/snapshots/git-index.ts'
import type { Site } from '../../machine/snapshots/object-store.ts'
import { recover } from '../../machine/snapshots/pending.ts'
import { VAULT_NAME } from '../../machine/snapshots/trash.ts'
import { eventsOf } from '../lookup.ts'

/** A turn or a step, each counted from 1 through the session. By default, the last turn that changed files. */
export interface Span {
  turn?: number
  step?: number
  /** In place of those: all the steps after this one. 0 is the whole session. */
  after?: number
}

/** The data of `undone` and `redone`: the calls concerned, and what was really done to the files. */
export type Reversal = {
  calls: string[]
  files: FileChange[]
  /** The paths that an undo was told to leave alone, each with all below it. */
  kept?: string[]
}

export type Deed = 'undone' | 'redone'

/** A record of what a call changed. Its `callId` is unique, and `origin` is the id of the call, which may have several. */
export type Call = Changed & { origin: string; seq: number; time: number; index?: IndexChange[] }

/** How a call was made, and when it started. */
export type Run = { arguments: unknown; began?: number }

/** All that a log says of its workspace. */
export interface Ledger {
  cwd: string
  /** The folders that were added to it. */
  added: readonly string[]
  imported: boolean
  calls: Map<string, Call>
  runs: Map<string, Run>
  /** Where calls moved HEAD to. */
  commits: { step: number; commit: string }[]
  /** The undos that no redo has taken back, oldest first. */
  undos: (Reversal & { seq: number })[]
  /** An undo or a redo that was begun, and that a crash cut off. */
  unfinished?: Reversal & { deed: Deed }
  /** Every change in order, those of undo and redo too. */
  timeline: { seq: number; time: number; files: FileChange[]; callId?: string; reversal?: boolean }[]
  /** The hash of each file as a tool saw it, by its path in the workspace, in order. */
  sightings: { seq: number; path: string; hash: string }[]
  turns: number
  steps: number
}

/** Reads the checkpoints of a session. A log may come from anywhere, so each path in them is checked. */
export async function readLedger(store: SessionStore, id: string): Promise<Ledger> {
  const ledger: Ledger = {
    cwd: '',
    added: [],
    imported: false,
    calls: new Map(),
    runs: new Map(),
    commits: [],
    undos: [],
    timeline: [],
    sightings: [],
    turns: 0,
    steps: 0,
  }
  for await (const event of eventsOf(store, id)) {
    if (event.type === 'session/settings') ledger.added = event.data.addDirs
    if (event.type === 'session/start' || event.type === 'session/settings') ledger.cwd = event.data.cwd
    else if (event.type === 'session/origin') ledger.imported ||= event.data.kind === 'import'
    else if (event.type === 'turn/start') ledger.turns = event.data.turn
    else if (event.type === 'step/start') ledger.steps = event.data.step
    else if (event.type === 'tool/call') ledger.runs.set(event.data.callId, { arguments: event.data.arguments })
    else if (event.type === 'tool/dispatched') {
      const run = ledger.runs.get(event.data.callId)
      if (run) run.began ??= event.time
    } else if (event.type === 'tool/result') {
      const { path, seen: hash } = event.data.details ?? {}
      if (typeof path === 'string' && typeof hash === 'string')
        ledger.sightings.push({ seq: event.seq, path: relative(ledger.cwd, path), hash })
    } else if (event.type === 'plugin:checkpoints/changed')
      enterCall(ledger, checked<Changed>(ledger, event, 'skipped'), event)
    else if (event.type === 'plugin:checkpoints/staged') enterStaged(ledger, event)
    else if (event.type === 'plugin:checkpoints/begun') {
      const begun = checked<Reversal & { deed: unknown }>(ledger, event, 'calls')
      ledger.unfinished = { ...begun, deed: begun.deed === 'redone' ? 'redone' : 'undone' }
    } else if (event.type === 'plugin:checkpoints/abandoned') ledger.unfinished = undefined
    else if (event.type === 'plugin:checkpoints/undone' || event.type === 'plugin:checkpoints/redone')
      enterReversal(
        ledger,
        event.type.endsWith('undone') ? 'undone' : 'redone',
        checked<Reversal>(ledger, event, 'calls'),
        event,
      )
  }
  // After an import or a fork, a path into an added folder may lead anywhere.
  const isCoveredNow = ({ path }: FileChange): boolean => isCovered(path, ledger.cwd, ledger.added)
  for (const call of ledger.calls.values())
    for (const { path } of call.files.filter((file) => !isCoveredNow(file)))
      call.skipped.push(`${path} (outside the workspace)`)
  for (const each of [...ledger.calls.values(), ...ledger.undos, ledger.unfinished ?? []].flat())
    each.files = each.files.filter(isCoveredNow)
  return ledger
}

type Moment = Pick<SessionEvent, 'seq' | 'time'>

/** Adds a record of a call, unless it repeats one. */
export function enterCall(ledger: Ledger, changed: Changed, { seq, time }: Moment): void {
  const { callId: origin, files, recovered } = changed
  const first = ledger.calls.get(origin)
  const isRepeated = (call: Call): boolean =>
    call.origin === origin &&
    call.files[0]?.path === files[0]?.path &&
    call.removed?.[0]?.vault === changed.removed?.[0]?.vault
  // A crash may come after a call is logged, and before its "before" is dropped.
  if (first && recovered && (!first.recovered || [...ledger.calls.values()].some(isRepeated))) return
  // A call has more records if it changed much, or is taken up again after a crash.
  const callId = first ? `${origin}@${seq}` : origin
  ledger.calls.set(callId, { ...changed, callId, origin, seq, time, index: undefined })
  ledger.timeline.push({ seq, time, files, callId: origin })
}

/** Adds an undo or a redo that is complete. */
export function enterReversal(ledger: Ledger, deed: Deed, reversal: Reversal, { seq, time }: Moment): void {
  ledger.unfinished = undefined
  ledger.timeline.push({ seq, time, files: reversal.files, reversal: true })
  if (deed === 'undone') return void ledger.undos.push({ ...reversal, seq })
  const undone = ledger.undos.find(({ calls }) => calls[0] === reversal.calls[0])
  ledger.undos = ledger.undos.filter(({ calls }) => calls[0] !== reversal.calls[0])
  const left = new Map(undone?.files.map((file) => [file.path, file]))
  const calls = reversal.calls.flatMap((callId) => ledger.calls.get(callId) ?? [])
  // What a redo found in place of what the undo left becomes part of its calls, so that undoing them brings it back.
  for (const redid of reversal.files) {
    const { path, before, after } = redid
    const undid = left.get(path)
    if (!undid || isSame(before, undid.after)) continue
    if (blobOf(before) && undid.after?.kind === 'folder')
      for (const call of calls) call.files = call.files.filter((file) => !file.path.startsWith(`${path}/`))
    const [first = calls[0], second] = calls.filter(({ files }) => files.some((file) => file.path === path))
    if (first && !second) first.files = [redid, ...first.files.filter((file) => file.path !== path)]
    else if (first && isSame(after, undid.before)) first.files = [{ path, before, after: undid.after }, ...first.files]
  }
}

function enterStaged(ledger: Ledger, event: SessionEvent): void {
  const data = event.data as unknown as (Pick<Changed, 'callId' | 'turn' | 'step'> & Staged) | null
  const isEntries = (entries: unknown): boolean =>
    Array.isArray(entries) && entries.every((entry) => INDEX_ENTRY.test(entry))
  const isChange = (file: IndexChange): boolean =>
    typeof file?.path === 'string' && isPlainPath(file.path) && isEntries(file.before) && isEntries(file.after)
  if (!data || !Array.isArray(data.files) || !data.files.every(isChange)) throw refusal(event, 'is no checkpoint')
  const { callId: origin, turn, step, files: index, commit } = data
  if (typeof commit === 'string') ledger.commits.push({ step, commit })
  if (index.length === 0) return
  const { seq, time } = event
  const callId = ledger.calls.has(origin) ? `${origin}@${seq}` : origin
  ledger.calls.set(callId, { callId, origin, turn, step, seq, time, files: [], skipped: [], index })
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
    if (changed.files.length > 0) enterCall(ledger, changed, { seq: Number.MAX_SAFE_INTEGER, time: Date.now() })
  }
  return blobs
}

/** The calls that are not undone. */
export function standing({ calls, undos }: Ledger): Call[] {
  const undone = new Set(undos.flatMap((undo) => undo.calls))
  return [...calls.values()].filter(({ callId }) => !undone.has(callId))
}

/** Those of `calls` that lie in `span`. */
export function within(calls: readonly Call[], { turn, step, after }: Span): Call[] {
  if (after !== undefined) return calls.filter((call) => call.step > after)
  if (step !== undefined) return calls.filter((call) => call.step === step && (turn ?? call.turn) === call.turn)
  const wanted = turn ?? calls.at(-1)?.turn
  return calls.filter((call) => call.turn === wanted)
}

function refusal({ seq }: SessionEvent, fault: string): RepriseError {
  return new RepriseError('CHECKPOINT_INVALID', `event ${seq} ${fault}, so this log's checkpoints are not used.`)
}

function checked<T extends Pick<Changed, 'files' | 'removed'>>(
  { cwd, added }: Ledger,
  event: SessionEvent,
  list: keyof T,
): T {
  const value = event.data as unknown as T | null
  const words = value?.[list]
  const refuse = (fault: string): RepriseError => refusal(event, fault)
  if (!value || !Array.isArray(value.files) || !Array.isArray(words) || words.some((word) => typeof word !== 'string'))
    throw refuse('is no checkpoint')
  for (const file of value.files) {
    if (typeof file?.path !== 'string' || !isVersion(file.before) || !isVersion(file.after))
      throw refuse('is no checkpoint')
    if (!isCovered(file.path, cwd, added)) throw refuse(`names ${file.path}, which is outside the workspace or in .git`)
  }
  const isVault = ({ vault, paths }: NonNullable<Changed['removed']>[number]): boolean =>
    VAULT_NAME.test(vault) && Array.isArray(paths) && paths.every((path) => typeof path === 'string')
  if (value.removed && !(Array.isArray(value.removed) && value.removed.every((each) => each && isVault(each))))
    throw refuse('is no checkpoint')
  return value
}

function isVersion(version: Version | null): boolean {
  if (version === null) return true
  if (version?.kind === 'link') return typeof version.blob === 'string'
  const hasMode = Number.isInteger(version?.mode) && version.mode >= 0 && version.mode <= 0o7777
  return hasMode && (version.kind === 'folder' || (version.kind === 'file' && typeof version.blob === 'string'))
}
