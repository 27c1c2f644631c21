// Finds the paths that a file's lines have lived at, whoever moved them.

import { entryAt } from '../../machine/files.ts'
import type { Touch } from './edits.ts'
import { hasWords, linesOf } from './lines.ts'
import type { Deed, Source } from './trace.ts'

/** So many files are read to find the one that a file was renamed from, beside those that are the same to the byte. */
const MAX_COMPARED = 100

export type Done = { deed: Deed; file: Deed['files'][number] }

/**
 * The paths whose past matters to `path`, and the renames among them. `deeds` are in order, and the last is the file as it is.
 * `homes` gives, for each worktree, the folder that it is a copy of.
 */
export async function lineageOf(
  path: string,
  deeds: readonly Deed[],
  homes: ReadonlyMap<string, string>,
): Promise<{ paths: Set<string>; sources: Map<Touch, Source> }> {
  const byPath = pathsIn(deeds)
  const [paths, sources] = [new Set([path]), new Map<Touch, Source>()]
  for (const each of paths) {
    let atHome: string | undefined
    for (const [apart, home] of homes) {
      if (each.startsWith(`${apart}/`)) atHome = home + each.slice(apart.length)
      else if (each.startsWith(`${home}/`) && byPath.has(apart + each.slice(home.length)))
        paths.add(apart + each.slice(home.length))
    }
    if (atHome) paths.add(atHome)
    let last: Touch | undefined
    for (const { deed, file } of byPath.get(each) ?? []) {
      const isUnexplained = file.before && !last?.after
      const source = isUnexplained
        ? atHome && byPath.has(atHome)
          ? { path: atHome, read: deed.read }
          : await movedByHand({ deed, file }, byPath)
        : await movedInTurn({ deed, file }, deeds)
      last = file
      if (!source) continue
      sources.set(file, source)
      paths.add(source.path)
    }
  }
  return { paths, sources }
}

/** For each of `files` that is new and was made of one that is gone, the path of that one. */
export async function renamesAmong(files: readonly Touch[], read: Deed['read']): Promise<Map<string, string>> {
  const renames = new Map<string, string>()
  const gone = new Map(
    files.filter(({ after }) => !after).map(({ path, before }) => [path, { path, blob: before, read }]),
  )
  const made = files.filter(({ before }) => !before)
  const pair = ({ path }: Touch, source: Source | undefined): void => {
    if (source && source.path !== path && gone.delete(source.path)) renames.set(path, source.path)
  }
  for (const file of made)
    pair(
      file,
      [...gone.values()].find(({ blob }) => blob === file.after),
    )
  for (const file of made.filter(({ path }) => !renames.has(path)).slice(0, MAX_COMPARED))
    if (gone.size > 0) pair(file, await likeliest(await wordsOf({ read }, file.after), [...gone.values()]))
  return renames
}

/** For a file that appeared between deeds: one that an earlier deed left, and that had gone when it was next seen. */
async function movedByHand({ deed, file }: Done, byPath: ReadonlyMap<string, Done[]>): Promise<Source | undefined> {
  const gone = [...byPath].flatMap(([path, all]) => {
    const at = all.findLastIndex((each) => each.deed.time <= deed.time && each.deed !== deed)
    const [left, next] = [all[at], all[at + 1]]
    const blob = left?.file.after
    if (!blob || path === file.path || left.deed.apart !== deed.apart || (next ? next.file.before : entryAt(path)))
      return []
    return { path, blob, read: left.deed.read, time: left.deed.time }
  })
  gone.sort((a, b) => b.time - a.time)
  return gone.find(({ blob }) => blob === file.before) ?? likeliest(await wordsOf(deed, file.before), gone)
}

/** A model may move a file with one command, or write the new one and take the lines from the old in another step. */
async function movedInTurn({ deed, file }: Done, deeds: readonly Deed[]): Promise<Source | undefined> {
  const sourceOf = ({ deed: { read }, file: { path, before = '', after } }: Done): Source & { after?: string } => ({
    ...{ path, read, after },
    blob: before,
  })
  if (!file.after) return undefined
  const same = deed.files.find((other) => other.before === file.after && !other.after)
  if (same || file.before) return same && sourceOf({ deed, file: same })
  const turn = deeds
    .filter((other) => isSameTurn(other, deed))
    .flatMap((other) => other.files.map((file) => ({ deed: other, file })))
  const others = turn.filter((other) => other.file.before && other.file.path !== file.path)
  const distance = (other: Done): number => Math.abs(other.deed.time - deed.time)
  others.sort((a, b) => Number(!!a.file.after) - Number(!!b.file.after) || distance(a) - distance(b))
  return likeliest(await wordsOf(deed, file.after), others.map(sourceOf))
}

/** The one of `candidates` that lost most of `lines`, if that is half of them. */
async function likeliest(
  lines: readonly string[],
  candidates: readonly (Source & { after?: string })[],
): Promise<Source | undefined> {
  let [best, most]: [Source | undefined, number] = [undefined, Math.max(0, lines.length / 2 - 0.5)]
  for (const candidate of candidates.slice(0, MAX_COMPARED)) {
    const had = new Set(await wordsOf(candidate, candidate.blob))
    const shared = lines.filter((line) => had.has(line))
    if (shared.length <= most) continue
    const kept = new Set(await wordsOf(candidate, candidate.after))
    const lost = shared.filter((line) => !kept.has(line)).length
    if (lost > most) [best, most] = [candidate, lost]
  }
  return best
}

async function wordsOf({ read }: Pick<Deed, 'read'>, blob: string | undefined): Promise<string[]> {
  const bytes = blob && (await read(blob))
  return bytes ? linesOf(bytes).filter(hasWords) : []
}

function isSameTurn(a: Deed, b: Deed): boolean {
  return a.author ? a.author.session === b.author?.session && a.author.turn === b.author.turn : a === b
}

export function pathsIn(deeds: readonly Deed[]): Map<string, Done[]> {
  const groups = new Map<string, Done[]>()
  for (const deed of deeds)
    for (const file of deed.files)
      if (!groups.get(file.path)?.push({ deed, file })) groups.set(file.path, [{ deed, file }])
  return groups
}
