import { relative } from 'node:path'
import type { Blobs } from '../../core/protocol/agent.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { SessionEvent } from '../../core/protocol/events.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import type { CallPlace, Changed, FileChange, IndexChange, Staged, Version } from '../../core/protocol/snapshots.ts'
import { count } from '../../core/protocol/text.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { blobOf, isCovered, isPlainPath, isSame } from '../../machine/snapshots/changes.ts'
import { INDEX_ENTRY } from '../../machine/snapshots/git-index.ts'
import type { Site } from '../../machine/snapshots/object-store.ts'
import { recover } from '../../machine/snapshots/pending.ts'
import { TRASH_NAME } from '../../machine/snapshots/trash.ts'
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
  /** The paths of an undo that took only these from its calls. */
  only?: string[]
}

export type Remote = { cwd: string; home: string }

export type Deed = 'undone' | 'redone'

/** A record of what a call changed. Its `callId` is unique, and `origin` is the id of the call, which may have several. */
export type Call = Changed & {
  origin: string
  seq: number
  time: number
  /** The session's workspace at that time. */
  cwd: string
  index?: IndexChange[]
}

/** How a call was made, and when it started. */
export type Run = { arguments: unknown; began?: number }

/** All that a log says of its workspace. */
export interface Records {
  cwd: string
  /** The folders that were added to it. */
  added: readonly string[]
  imported: boolean
  /** Its tools have worked on another machine. */
  isRemote?: boolean
  calls: Map<string, Call>
  runs: Map<string, Run>
  /** Where calls moved HEAD to. */
  commits: { seq: number; step: number; commit: string }[]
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
export async function readRecords(store: SessionStore, id: string): Promise<Records> {
  const records = emptyRecords()
  for await (const event of eventsOf(store, id)) enter(records, event)
  records.cwd = (await store.moves?.follow(id, records.cwd))?.cwd ?? records.cwd
  // After an import or a fork, a path into an added folder may lead anywhere.
  const isCoveredNow = ({ path }: FileChange): boolean => isCovered(path, records.cwd, records.added)
  for (const call of records.calls.values())
    for (const { path } of call.files.filter((file) => !isCoveredNow(file)))
      call.skipped.push(`${path} (outside the workspace)`)
  for (const each of [...records.calls.values(), ...records.undos, records.unfinished ?? []].flat())
    each.files = each.files.filter(isCoveredNow)
  return records
}

export function emptyRecords(): Records {
  return {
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
}

export function enter(records: Records, event: SessionEvent): void {
  const { type, data, seq, time } = event
  if (type === 'session/settings') records.added = data.addDirs
  if (type === 'session/start' || type === 'session/settings') records.cwd = data.cwd
  else if (type === 'session/origin') records.imported ||= data.kind === 'import'
  else if (type === 'turn/start') records.turns = data.turn
  else if (type === 'step/start') records.steps = data.step
  else if (type === 'tool/call') records.runs.set(data.callId, { arguments: data.arguments })
  else if (type === 'tool/dispatched') {
    const run = records.runs.get(data.callId)
    if (run) run.began ??= time
  } else if (type === 'tool/result') {
    const { path, seen: hash } = data.details ?? {}
    if (typeof path === 'string' && typeof hash === 'string')
      records.sightings.push({ seq, path: relative(records.cwd, path), hash })
  } else if (type === 'plugin:checkpoints/changed')
    enterCall(records, checked<Changed>(records, event, 'skipped'), event)
  else if (type === 'plugin:checkpoints/staged') enterStaged(records, event)
  else if (remoteIn(event)) records.isRemote = true
  else if (type === 'plugin:checkpoints/begun') {
    const begun = checked<Reversal & { deed: unknown }>(records, event, 'calls')
    enterParts(records, begun)
    records.unfinished = { ...begun, deed: begun.deed === 'redone' ? 'redone' : 'undone' }
  } else if (type === 'plugin:checkpoints/abandoned' || type === 'plugin:checkpoints/applied')
    records.unfinished = undefined
  else if (type === 'plugin:checkpoints/undone' || type === 'plugin:checkpoints/redone')
    enterReversal(
      records,
      type.endsWith('undone') ? 'undone' : 'redone',
      checked<Reversal>(records, event, 'calls'),
      event,
    )
}

type Moment = Pick<SessionEvent, 'seq' | 'time'>

/** Adds a record of a call, unless it repeats one. */
export function enterCall(records: Records, changed: Changed, { seq, time }: Moment): void {
  const { callId: origin, files, recovered } = changed
  const first = records.calls.get(origin)
  const isRepeated = (call: Call): boolean =>
    call.origin === origin &&
    call.files[0]?.path === files[0]?.path &&
    call.removed?.[0]?.vault === changed.removed?.[0]?.vault
  // A crash may come after a call is logged, and before its "before" is dropped.
  if (first && recovered && (!first.recovered || [...records.calls.values()].some(isRepeated))) return
  // A call has more records if it changed much, or is taken up again after a crash.
  const callId = first ? `${origin}@${seq}` : origin
  records.calls.set(callId, { ...changed, callId, origin, seq, time, cwd: records.cwd, index: undefined })
  // What is set aside is as likely the user's, so blame, bisect and forks must not take it for the session's.
  if (!changed.aside) records.timeline.push({ seq, time, files, callId: origin })
}

/** Adds an undo or a redo that is complete. */
export function enterReversal(records: Records, deed: Deed, reversal: Reversal, { seq, time }: Moment): void {
  enterParts(records, reversal)
  records.unfinished = undefined
  records.timeline.push({ seq, time, files: reversal.files, reversal: true })
  if (deed === 'undone') return void records.undos.push({ ...reversal, seq })
  const undone = records.undos.find(({ calls }) => calls[0] === reversal.calls[0])
  records.undos = records.undos.filter(({ calls }) => calls[0] !== reversal.calls[0])
  const left = new Map(undone?.files.map((file) => [file.path, file]))
  const calls = callsOf(records, reversal)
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

/** Makes the parts that a reversal names, each beside the call that it is taken from. */
export function enterParts(records: Records, { calls, only }: Pick<Reversal, 'calls' | 'only'>): void {
  if (!Array.isArray(only)) return
  const paths = new Set(only)
  const parts = new Map(calls.filter((id) => !records.calls.has(id)).map((id) => [id.replace(/#\d+$/, ''), id]))
  const share = ({ files, index }: Call, isPart: boolean): Pick<Call, 'files' | 'index'> => ({
    files: files.filter(({ path }) => paths.has(path) === isPart),
    index: index?.filter(({ path }) => paths.has(path) === isPart),
  })
  const all = [...records.calls.values()].flatMap((call) => {
    const callId = parts.get(call.callId)
    if (!callId) return call
    return [
      { ...call, ...share(call, false) },
      { ...call, ...share(call, true), callId, removed: undefined },
    ]
  })
  records.calls = new Map(all.map((call) => [call.callId, call]))
}

function enterStaged(records: Records, event: SessionEvent): void {
  const data = event.data as unknown as (CallPlace & Staged) | null
  const isEntries = (entries: unknown): boolean => isListOf(entries, (entry: string) => INDEX_ENTRY.test(entry))
  const isChange = (file: IndexChange): boolean =>
    typeof file?.path === 'string' && isPlainPath(file.path) && isEntries(file.before) && isEntries(file.after)
  if (!data || !isListOf(data.files, isChange)) throw refusal(event, 'is no checkpoint')
  const { callId: origin, turn, step, files: index, commit } = data
  if (typeof commit === 'string') records.commits.push({ seq: event.seq, step, commit })
  if (index.length === 0) return
  const { seq, time } = event
  const callId = records.calls.has(origin) ? `${origin}@${seq}` : origin
  records.calls.set(callId, { callId, origin, turn, step, seq, time, cwd: records.cwd, files: [], skipped: [], index })
}

/** Throws if the session has no such turn or step. */
export function assertSpan({ turns, steps }: Records, { turn, step }: Span): void {
  const isOut = (n: number | undefined, last: number): boolean => n !== undefined && (n < 1 || n > last)
  if (!isOut(turn, turns) && !isOut(step, steps)) return
  const has = `${count(turns, 'turn')} and ${count(steps, 'step')}, counted from 1`
  throw new RepriseError('USAGE', `there is no such turn or step: this session has ${has}.`)
}

/**
 * Adds to `records` what calls that a crash cut off have changed, for a reader that must not write to the session.
 * The blobs that it gives hold their files too.
 */
export async function withCutOffCalls(
  records: Records,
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
  for (const { changed } of await recover({ ...site, cwd: records.cwd }, id, blobs))
    if (changed?.files.length) enterCall(records, changed, { seq: Number.MAX_SAFE_INTEGER, time: Date.now() })
  return blobs
}

/** Where on another machine the tools of a step worked, if `event` says that they did. */
export function remoteIn({ type, data }: SessionEvent): Remote | undefined {
  const { cwd, home } = type === 'plugin:checkpoints/remote' ? (Object(data) as Partial<Remote>) : {}
  return typeof cwd === 'string' && typeof home === 'string' ? { cwd, home } : undefined
}

/** The refusal to `act` on what was done on a machine that takes no snapshots. */
export function remoteError(act: string, way: string): RepriseError {
  return new RepriseError(
    'NO_SNAPSHOTS',
    `cannot ${act}: the tools worked on another machine, which takes no snapshots. ${way}`,
  )
}

/** The id of the call that did it, or that set off the job or the hook that did. */
export function causeOf({ origin, job, hookBegan }: Call): string {
  return (job ?? hookBegan) === undefined ? origin : origin.replace(/\+\w+$/, '')
}

export function callsOf(records: Records, { calls }: Reversal): Call[] {
  return calls.flatMap((callId) => records.calls.get(callId) ?? [])
}

/** The calls that are not undone. */
export function standing({ calls, undos }: Records): Call[] {
  const undone = new Set(undos.flatMap((undo) => undo.calls))
  const applied = [...calls.values()].filter(({ callId, worktree }) => worktree && undone.has(callId))
  // A session that came home from a worktree, as a race's winner does, changed nothing here but by that step.
  const wentWith = ({ seq, cwd }: Call): boolean =>
    applied.some((step) => step.from !== undefined && seq < step.seq && isWithin(cwd, step.from))
  return [...calls.values()].filter((call) => !undone.has(call.callId) && !wentWith(call))
}

/** Those of `calls` that lie in `span`. What is set aside counts only where nothing else does. */
export function within(calls: readonly Call[], span: Span): Call[] {
  const found = inSpan(
    calls.filter(({ aside }) => !aside),
    span,
  )
  return found.length > 0 || span.after !== undefined ? found : inSpan(calls, span)
}

function inSpan(calls: readonly Call[], { turn, step, after }: Span): Call[] {
  if (after !== undefined) return calls.filter((call) => call.step > after)
  if ((turn ?? step) === undefined && calls.at(-1)?.worktree) return calls.slice(-1)
  const own = calls.filter(({ worktree }) => !worktree)
  if (step !== undefined) return own.filter((call) => call.step === step && (turn ?? call.turn) === call.turn)
  const wanted = turn ?? own.at(-1)?.turn
  return own.filter((call) => call.turn === wanted)
}

/** What ran on beside the user while the changes of a `recovered` call were made, unless it was a crash. */
export function besideOf({ job, aside }: Call): string | undefined {
  return job ? `job ${job}` : aside ? 'a hook' : undefined
}

function refusal({ seq }: SessionEvent, fault: string): RepriseError {
  return new RepriseError('CHECKPOINT_INVALID', `event ${seq} ${fault}, so this log's checkpoints are not used.`)
}

function checked<T extends Pick<Changed, 'files' | 'removed'>>(
  records: Records,
  event: SessionEvent,
  list: keyof T,
): T {
  const value = event.data as unknown as T | null
  const isFile = (file: FileChange): boolean =>
    typeof file?.path === 'string' && isVersion(file.before) && isVersion(file.after)
  const isTrash = (each: NonNullable<Changed['removed']>[number]): boolean =>
    TRASH_NAME.test(each?.vault) && isListOf(each.paths, isText)
  if (
    !value ||
    !isListOf(value.files, isFile) ||
    !isListOf(value[list], isText) ||
    !isListOf(value.removed || [], isTrash)
  )
    throw refusal(event, 'is no checkpoint')
  const outside = value.files.find(({ path }) => !isCovered(path, records.cwd, records.added))
  if (outside) throw refusal(event, `names ${outside.path}, which is outside the workspace or in .git`)
  return value
}

function isListOf<T>(value: unknown, fits: (item: T) => boolean): boolean {
  return Array.isArray(value) && value.every(fits)
}

function isText(value: unknown): boolean {
  return typeof value === 'string'
}

function isVersion(version: Version | null): boolean {
  if (version === null) return true
  if (version?.kind === 'link') return typeof version.blob === 'string'
  const hasMode = Number.isInteger(version?.mode) && version.mode >= 0 && version.mode <= 0o7777
  return hasMode && (version.kind === 'folder' || (version.kind === 'file' && typeof version.blob === 'string'))
}
