// A snapshot shows all that changed while a command ran, whoever changed it. This tells the authors apart.

import { join, relative, resolve } from 'node:path'
import { isWithin } from '../../core/protocol/intents.ts'
import type { FileChange } from '../../core/protocol/snapshots.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { blobOf, foldersAbove, isSame } from '../../machine/snapshots/changes.ts'
import type { Conflict } from './plan.ts'
import { type Call, causeOf, type Records, type Run, readRecords } from './records.ts'

/** Changes, with the time in which they were made, and whether a path was asked for by name. */
interface Work {
  from: number
  to: number
  names(path: string): boolean
}

interface Foreign extends Work {
  session: string
  files: Map<string, FileChange>
}

export interface Attribution {
  /** The calls, less what other sessions logged. */
  calls: Call[]
  left: Conflict[]
  /** The paths that changed during a long command that did not name them, and so may be the user's work. */
  unnamed: Set<string>
  /** The content that `calls` name, and that only another session's blobs hold. */
  borrowed: Map<string, Uint8Array>
}

const LONG_MS = 2000
/** A log's file time may lag behind the time of its last event. */
export const SLACK_MS = 5000

/** Finds out which changes of `calls`, of the session `id`, are really theirs. */
export async function attribute(
  store: SessionStore,
  id: string,
  records: Records,
  calls: readonly Call[],
): Promise<Attribution> {
  const workOf = worksIn(store, records)
  const pairs: [Call, Work][] = []
  for (const call of calls) pairs.push([call, await workOf(call)])
  const since = pairs.reduce((first, [, { from }]) => Math.min(first, from), Infinity)
  const foreign = calls.length > 0 ? await foreignWork(store, id, records, since) : []
  const found: Attribution = { calls: [], left: [], unnamed: new Set(), borrowed: new Map() }
  const lenders = new Map<string, string>()
  for (const [call, ours] of pairs) {
    const meanwhile = foreign.filter(({ from, to }) => from < ours.to && to > ours.from)
    const files = call.files.flatMap((change) => {
      const { path } = change
      let rest = change
      for (const theirs of meanwhile) {
        const other = theirs.files.get(path)
        if (!other || isOurs(path, ours, theirs)) continue
        rest = without(rest, other)
        if (!isSame(rest.before, rest.after)) {
          lenders.set(blobOf(isSame(rest.before, other.after) ? other.after : other.before) ?? '', theirs.session)
          continue
        }
        found.left.push({ path, reason: `was changed by session ${theirs.session}, and stays` })
        return []
      }
      const isFolder = (rest.after ?? rest.before)?.kind === 'folder'
      if (!isFolder && isUnnamed(ours, path)) found.unnamed.add(path)
      return [rest]
    })
    for (const path of call.removed?.flatMap(({ paths }) => paths) ?? [])
      if (isUnnamed(ours, path.replace(/\/$/, ''))) found.unnamed.add(path)
    found.calls.push({ ...call, files })
  }
  for (const [hash, session] of lenders)
    if (hash) found.borrowed.set(hash, await (await store.blobs(session)).get(hash))
  return found
}

/** Of two calls that both saw a change, it is that of the one that named the path, or else of one that ran within the other. */
function isOurs(path: string, ours: Work, theirs: Work): boolean {
  if (ours.names(path) !== theirs.names(path)) return ours.names(path)
  return theirs.from <= ours.from && ours.to <= theirs.to
}

/** What is left of a change without another that it includes. Nothing is, if they cannot be told apart. */
function without(change: FileChange, other: FileChange): FileChange {
  if (isSame(other.before, change.before)) return { ...change, before: other.after }
  if (isSame(other.after, change.after)) return { ...change, after: other.before }
  return { ...change, before: change.after }
}

async function foreignWork(store: SessionStore, id: string, records: Records, since: number): Promise<Foreign[]> {
  const { cwd } = records
  const found: Foreign[] = []
  for (const info of await store.list({ topLevel: true })) {
    if (info.id === id || info.updated < since - SLACK_MS || !(isWithin(info.cwd, cwd) || isWithin(cwd, info.cwd)))
      continue
    // Another session's damage must not keep this one from being undone.
    const other = await readRecords(store, info.id).catch(() => undefined)
    if (!other) continue
    const workOf = worksIn(store, other)
    const add = (files: readonly FileChange[], { names, ...times }: Work): void => {
      found.push({
        ...times,
        session: info.id,
        files: new Map(files.map((file) => [relative(cwd, join(other.cwd, file.path)), file])),
        names: (path) => names(relative(other.cwd, join(cwd, path))),
      })
    }
    for (const call of other.calls.values()) {
      // A fork starts with a copy of its origin's calls, and a recovered call may hold anyone's changes.
      const isCopy = [call.callId, call.callId.replace(/(#\d+)+$/, '')].some(
        (id) => records.calls.get(id)?.time === call.time,
      )
      if (call.time >= since && !isCopy && !call.recovered) add(call.files, await workOf(call))
    }
    for (const { reversal, time, files } of other.timeline)
      if (reversal && time >= since) add(files, { from: time, to: time, names: () => true })
  }
  return found.sort((a, b) => a.to - b.to)
}

function worksIn(store: SessionStore, records: Records): (call: Call) => Promise<Work> {
  const subagents = new Map<string, Records | undefined>()
  async function runOf(callId: string): Promise<Run | undefined> {
    const [, agent, inner = ''] = /^([^/]+)\/(.*)$/.exec(callId) ?? []
    if (!agent || records.runs.has(callId)) return records.runs.get(callId)
    if (!subagents.has(agent)) subagents.set(agent, await readRecords(store, agent).catch(() => undefined))
    return subagents.get(agent)?.runs.get(inner)
  }
  return async (call) => workIn(records.cwd, await runOf(call.hookBegan ? causeOf(call) : call.origin), call)
}

/** The work of a call in `cwd` whose changes were logged at `time`, or of its hooks. */
export function workIn(cwd: string, run: Run | undefined, { time, hookBegan }: Call): Work {
  let named: Set<string> | undefined
  return {
    from: hookBegan ?? run?.began ?? time,
    to: time,
    names(path) {
      named ??= new Set(wordsIn(run?.arguments).map((word) => relative(cwd, resolve(cwd, word))))
      return [...foldersAbove(path), path].some((each) => named?.has(each))
    },
  }
}

/** Whether `path` changed during a long command that did not name it, and so may be the user's work. */
export function isUnnamed({ from, to, names }: Work, path: string): boolean {
  return to - from >= LONG_MS && !names(path)
}

/** Each text among a call's arguments: whole, and as a shell would split it. */
export function wordsIn(value: unknown): string[] {
  if (typeof value !== 'string') return value && typeof value === 'object' ? Object.values(value).flatMap(wordsIn) : []
  const words = [...value.matchAll(/"([^"]*)"|'([^']*)'|[^\s"';&|<>()=]+/g)]
  return [value, ...words.map(([word, double, single]) => double ?? single ?? word)]
}
