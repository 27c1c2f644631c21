// A command may write lines, or only bring them in. Those that were somewhere before it ran are not the model's.

import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { attempt } from '../../core/protocol/attempt.ts'
import { type GitOptions, git, startGit } from '../../machine/git.ts'
import { visibleEntry } from '../../machine/inspect.ts'
import { MAX_FILE_BYTES } from '../../machine/snapshots/changes.ts'
import { hasWords, isDistinct, linesOf, match, Removed, runsOf } from './lines.ts'
import { type Done, pathsIn } from './renames.ts'
import type { Brought, Deed } from './trace.ts'

/** Fewer lines than this recur by chance, unless they are all of a file. */
const MIN_RUN = 3
// These bound the time that a large repository takes.
const MAX_PROBES = 32
const MAX_FILES = 200
const MAX_COMMITS = 5000

/** A text that was there before a command. It is `unsure` if it has changed since, and may have had the lines from the command. */
interface Original {
  lines: string[]
  doubt: Brought
}

/** A file as a command left it. `runs` are the lines that it added and did not spell out. */
interface Output extends Done {
  lines: string[]
  runs: [number, number][]
  /** The whole and each run, by the id that git would give it. */
  ids: Map<string, string[]>
}

/**
 * Sets `brought` in those of `suspects` that repeat an older file in `root` or an older commit, and says whether any do.
 * `paths` are the names that the file itself has had.
 */
export async function markBrought(
  suspects: readonly Done[],
  { root, deeds, paths }: { root: string; deeds: readonly Deed[]; paths: ReadonlySet<string> },
): Promise<boolean> {
  const outputs: Output[] = []
  for (const suspect of suspects) outputs.push(...(await outputOf(suspect)))
  if (outputs.length === 0) return false
  const options = { cwd: root, env: { PATH: process.env.PATH ?? '' }, timeoutMs: 10_000 }
  const [files, commits] = await Promise.all([filesLike(outputs, options), commitsOf(outputs, options)])
  const byPath = pathsIn(deeds)
  // A file that an agent has since removed is only in the logs.
  const blobs = new Set(outputs.map(({ file }) => file.after))
  const logged = deeds.flatMap((deed) => deed.files.filter(({ before }) => blobs.has(before)))
  for (const output of outputs) {
    const { deed, file, ids } = output
    // Commits are dated to the second. In the step's own, one of this file is likely to hold its work.
    const second = Math.floor(deed.began / 1000)
    const originals = commits.flatMap(({ id, time, path }): Original[] => {
      const lines = ids.get(id)
      return lines && (time < second || (time === second && !paths.has(path))) ? [{ lines, doubt: 'fetched' }] : []
    })
    const twins = logged.filter(({ before }) => before === file.after).map(({ path }) => path)
    for (const path of new Set([...files, ...twins]))
      if (!paths.has(path)) originals.push(...(await originalAt(path, deed, byPath.get(path) ?? [])))
    file.brought = broughtInto(output, originals)
  }
  return outputs.some(({ file }) => file.brought)
}

async function outputOf({ deed, file }: Done): Promise<Output[]> {
  const [before, after] = await Promise.all([file.before, file.after].map((blob) => blob && deed.read(blob)))
  if (!after) return []
  const lines = linesOf(after)
  const places = match(before ? linesOf(before) : [], lines)
  const runs = runsOf(lines.length, (at) => places[at] === -1).filter((run) => !isTyped(deed, lines.slice(...run)))
  const ids = new Map([[idOf(after), lines]])
  for (const part of runs.map((run) => lines.slice(...run)))
    if (isDistinct(part)) ids.set(idOf(Buffer.from(`${part.join('\n')}\n`)), part)
  return runs.length > 0 ? [{ deed, file, lines, runs, ids }] : []
}

function broughtInto({ deed, lines, runs }: Output, originals: readonly Original[]): Map<number, Brought> | undefined {
  const brought = new Map<number, Brought>()
  for (const { lines: old, doubt } of originals) {
    const isCopy = old.length === lines.length && old.every((line, at) => line === lines[at])
    const known = new Removed<never, undefined>()
    known.add({ lines: old, authors: old.map(() => null) }, undefined)
    const fits = ({ lines: run }: { lines: readonly string[] }): boolean =>
      run.length >= Math.min(MIN_RUN, old.length) && isDistinct(run) && !isTyped(deed, run)
    for (const [start, end] of runs)
      for (let at = start; at < end; ) {
        const last = isCopy ? end : at + known.find(lines, [at, end], fits).length
        if (last === at) at++
        for (; at < last; at++) if (brought.get(at) !== 'fetched') brought.set(at, doubt)
      }
  }
  return brought.size > 0 ? brought : undefined
}

/** The file at `path` as it was before `deed`, by its `past` in the logs or by its times. What an agent made is no original. */
async function originalAt(path: string, deed: Deed, past: readonly Done[]): Promise<Original[]> {
  if (past[0] && !past[0].file.before) return []
  const next = past.find((each) => each.deed.time >= deed.time)
  if (next) {
    const bytes = next.file.before && (await next.deed.read(next.file.before))
    return bytes ? [{ lines: linesOf(bytes), doubt: next.deed.time === deed.time ? 'fetched' : 'unsure' }] : []
  }
  const stats = visibleEntry(path)
  if (!stats?.isFile() || stats.size > MAX_FILE_BYTES) return []
  // A copy may be given the older time of its source, but not the time of its birth.
  const [isOld, isUnchanged] = [(stats.birthtimeMs || stats.mtimeMs) < deed.began, stats.mtimeMs < deed.began]
  const bytes = isOld && attempt(() => readFileSync(path))
  return bytes ? [{ lines: linesOf(bytes), doubt: isUnchanged ? 'fetched' : 'unsure' }] : []
}

/** The files that hold one of the longest lines of the longest runs, and those that git ignores singly, such as `.env`. */
async function filesLike(outputs: readonly Output[], options: GitOptions): Promise<string[]> {
  const runs = outputs.flatMap(({ lines, runs }) => runs.map((run) => lines.slice(...run)))
  const longest = (a: string | string[], b: string | string[]): number => b.length - a.length
  // A long run may be several files on end.
  const size = Math.max(MIN_RUN, Math.ceil(runs.flat().length / MAX_PROBES))
  const probes = runs
    .sort(longest)
    .flatMap((run) => run.flatMap((_, at) => (at % size ? [] : (run.slice(at, at + size).sort(longest)[0] ?? []))))
    .filter(hasWords)
    .slice(0, MAX_PROBES)
    .flatMap((line) => ['-e', line.slice(0, 200)])
  const lists = await Promise.all([
    git(['ls-files', '-oiz', '--directory', '--exclude-standard'], options),
    git(['grep', '--no-index', '--exclude-standard', '--no-color', '-lIFz', ...probes], options),
  ])
  const names = lists.flatMap((list) =>
    (list?.split('\0') ?? []).filter((name) => /[^/]$/.test(name)).slice(0, MAX_FILES),
  )
  return names.map((name) => join(options.cwd, name))
}

/** Each time that a commit, on any branch or in a stash, added or removed one of the texts of `outputs`. */
async function commitsOf(
  outputs: readonly Output[],
  options: GitOptions,
): Promise<{ id: string; time: number; path: string }[]> {
  const all = outputs.flatMap(({ ids }) => [...ids.keys()])
  const ids = (await text(startGit(['cat-file', '--batch-check'], all, options).output)).match(/^\w+(?= blob)/gm)
  if (!ids) return []
  const until = Math.ceil(Math.max(...outputs.map(({ deed }) => deed.began)) / 1000)
  const commits = await git(['rev-list', '--all', '--reflog', `--min-age=${until}`, `-${MAX_COMMITS}`], options)
  if (!commits) return []
  const finds = ids.map((id) => `--find-object=${id}`)
  const args = [
    'diff-tree',
    '--stdin',
    '-r',
    '-m',
    '-z',
    '--root',
    '--format=%ct',
    '--no-abbrev',
    '--no-show-signature',
    ...finds,
  ]
  const listing = await text(startGit(args, commits.trim().split('\n'), options).output)
  let time = 0
  return [...listing.matchAll(/:\d+ \d+ (\w+) (\w+) \w+\0([^\0]*)\0|(\d+)\0/g)].flatMap(([, from, to, path, date]) => {
    if (date) time = Number(date)
    return [from, to].flatMap((id) => (id && path ? { id, time, path: join(options.cwd, path) } : []))
  })
}

function isTyped({ typed = '' }: Deed, lines: readonly string[]): boolean {
  return lines.every((line) => !hasWords(line) || typed.includes(line.trim()))
}

function idOf(bytes: Uint8Array): string {
  return createHash('sha1').update(`blob ${bytes.length}\0`).update(bytes).digest('hex')
}
