import { isUtf8 } from 'node:buffer'
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from 'diff'
import type { Blobs } from '../../core/protocol/agent.ts'
import type { FileChange, Version } from '../../core/protocol/snapshots.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { blobOf, isSame, modeOf } from '../../machine/snapshots/changes.ts'
import type { Site } from '../../machine/snapshots/object-store.ts'
import { attribute } from './authors.ts'
import {
  assertSpan,
  besideOf,
  type Call,
  type Records,
  readRecords,
  type Span,
  standing,
  withCutOffCalls,
  within,
} from './records.ts'

export interface FileDiff extends FileChange {
  status: 'added' | 'deleted' | 'modified'
  /** A unified diff, in git's form. */
  patch: string
}

/** A turn that changed files, and how much of that is undone. */
export interface ChangingTurn {
  turn: number
  undone: 'all' | 'some' | 'none'
}

// The search for a shortest diff is quadratic in its length.
const MAX_EDITS = 5000
const MAX_BYTES = 16 * 1024 * 1024

/** What a turn or a step did to files; by default the one that `undo` would take back. With `site`, also a call that a crash cut off. */
export async function diff(
  store: SessionStore,
  id: string,
  span: Span = {},
  site?: Omit<Site, 'cwd'>,
): Promise<{ files: FileDiff[]; skipped: string[] }> {
  const records = await readRecords(store, id)
  assertSpan(records, span)
  const stored = await store.blobs(id)
  const blobs = site ? await withCutOffCalls(records, id, stored, site) : stored
  const isNamed = span.turn !== undefined || span.step !== undefined
  const onFiles = (isNamed ? [...records.calls.values()] : standing(records)).filter(({ index }) => !index)
  // What changed beside a job that nobody waited for may be the user's work, so it is only named.
  const calls = within(onFiles, span).map((call) => {
    const linked = call.removed?.flatMap(({ paths }) => paths) ?? []
    const skipped = [...call.skipped, ...linked.map((path) => `a patch for ${path}, though undo can bring it back`)]
    if (!call.recovered || !besideOf(call)) return { ...call, skipped }
    const unsure = call.files.map(({ path }) => `the author of ${path}, which changed while ${besideOf(call)} ran`)
    return { ...call, files: [], skipped: [...skipped, ...unsure] }
  })
  return diffOfCalls(store, id, records, calls, blobs)
}

/** What `made`, calls of session `id`, did to files, less what other sessions did meanwhile. */
export async function diffOfCalls(
  store: SessionStore,
  id: string,
  records: Records,
  made: readonly Call[],
  blobs: Pick<Blobs, 'get'>,
): Promise<{ files: FileDiff[]; skipped: string[] }> {
  const { calls, borrowed } = await attribute(store, id, records, made)
  const get = async (hash: string): Promise<Uint8Array> => borrowed.get(hash) ?? blobs.get(hash)
  const runs = new Map<string, FileChange[]>()
  for (const change of calls.flatMap(({ files }) => files)) {
    const run = runs.get(change.path) ?? []
    const last = run.at(-1)
    // Two watches that overlap may both have seen it.
    if (last && isSame(last.before, change.before) && isSame(last.after, change.after)) continue
    // Where someone else changed the file between two calls, they stay apart, so that this is not shown as theirs.
    if (last && isSame(last.after, change.before)) last.after = change.after
    else run.push({ ...change })
    runs.set(change.path, run)
  }
  const files: FileDiff[] = []
  for (const change of [...runs.keys()].sort().flatMap((each) => runs.get(each) ?? []))
    files.push(...(await fileDiff(change, { get })))
  return { files, skipped: [...new Set(calls.flatMap(({ skipped }) => skipped))] }
}

/** A change with its patch, unless it is only a folder's. */
export async function fileDiff({ path, ...change }: FileChange, blobs: Pick<Blobs, 'get'>): Promise<FileDiff[]> {
  const [before, after] = [fileOrLink(change.before), fileOrLink(change.after)]
  if (isSame(before, after)) return []
  const status = before ? (after ? 'modified' : 'deleted') : 'added'
  return [{ path, status, before, after, patch: await patchOf({ path, before, after }, blobs) }]
}

/** The turns that changed files, in order. */
export async function changingTurns(store: SessionStore, id: string): Promise<ChangingTurn[]> {
  const records = await readRecords(store, id)
  const left = new Set(standing(records))
  const turns = new Map<number, ChangingTurn['undone']>()
  for (const call of records.calls.values()) {
    if (call.worktree || call.aside) continue
    const undone = left.has(call) ? 'none' : 'all'
    turns.set(call.turn, (turns.get(call.turn) ?? undone) === undone ? undone : 'some')
  }
  return [...turns].map(([turn, undone]) => ({ turn, undone })).sort((a, b) => a.turn - b.turn)
}

/** A version as a patch sees it. */
export function fileOrLink(version: Version | null): Version | null {
  return version?.kind === 'folder' ? null : version
}

/** A change of a file or a symlink, as a patch in git's form. */
export async function patchOf({ path, before, after }: FileChange, blobs: Pick<Blobs, 'get'>): Promise<string> {
  // Git has no patch between a file and a symlink: the one goes, and the other comes.
  if (before && after && before.kind !== after.kind)
    return (await patchOf({ path, before, after: null }, blobs)) + (await patchOf({ path, before: null, after }, blobs))
  const mode = (version: Version | null): string => (0o100000 | (modeOf(version) ?? 0o20000)).toString(8)
  const quoted = (name: string): string => (/[\p{Cc}"\\]/u.test(name) ? JSON.stringify(name) : name)
  let head = `diff --git ${quoted(`a/${path}`)} ${quoted(`b/${path}`)}\n`
  if (!before) head += `new file mode ${mode(after)}\n`
  else if (!after) head += `deleted file mode ${mode(before)}\n`
  else if (mode(before) !== mode(after)) head += `old mode ${mode(before)}\nnew mode ${mode(after)}\n`
  const read = async (blob?: string): Promise<Buffer> => Buffer.from(blob ? await blobs.get(blob) : [])
  const [old, next] = [await read(blobOf(before)), await read(blobOf(after))]
  if (old.equals(next)) return head
  if ([old, next].some((bytes) => bytes.includes(0) || !isUtf8(bytes))) return `${head}Binary files differ\n`
  if (Math.max(old.length, next.length) > MAX_BYTES) return `${head}Files over 16 MB differ\n`
  const [from, to] = [before ? `a/${path}` : '/dev/null', after ? `b/${path}` : '/dev/null']
  const options = {
    context: 3,
    headerOptions: FILE_HEADERS_ONLY,
    maxEditLength: before && after ? MAX_EDITS : Infinity,
  }
  const patch = createTwoFilesPatch(from, to, old.toString(), next.toString(), undefined, undefined, options)
  return head + (patch ?? `Over ${MAX_EDITS} lines differ\n`)
}
