// Undo and redo of what is in trash folders. Each step exchanges what is on disk for what such a folder has.
// So nothing is lost, and one that was cut off can simply be done again.

import { mkdirSync, readFileSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import type { FileChange } from '../../core/protocol/snapshots.ts'
import { entryAt } from '../../machine/files.ts'
import { textAt } from '../../machine/inspect.ts'
import { writePrivate } from '../../machine/private-file.ts'
import { entryBelow, foldersAbove } from '../../machine/snapshots/changes.ts'
import { headOf } from '../../machine/snapshots/git-index.ts'
import type { Site } from '../../machine/snapshots/object-store.ts'
import * as raw from '../../machine/snapshots/raw.ts'
import { restoreRef } from '../../machine/snapshots/repositories.ts'
import { aboutIn, filesIn, repositoryIn, type TrashInfo, trashAt } from '../../machine/snapshots/trash.ts'
import { type Conflict, isOpenDatabase } from './plan.ts'
import type { Call, Deed, Records } from './records.ts'

/** What it takes to bring back what calls removed, or to remove it again. */
export interface RemovedPlan {
  files: { path: string; action: 'restored' | 'removed' }[]
  notes: string[]
  /** What stays as it is, and why. */
  left: Conflict[]
  conflicts: Conflict[]
  /** Adds to `left`. */
  write(): Promise<void>
}

interface Terms extends Omit<Site, 'cwd'> {
  records: Records
  deed: Deed
  force?: boolean
  isKept(path: string): boolean
  /** What the same undo writes. */
  files: readonly FileChange[]
}

export function planRemoved(calls: readonly Call[], terms: Terms): RemovedPlan {
  const { home, records, deed, force, isKept, files } = terms
  const written = new Set(files.map(({ path }) => path))
  const writes: (() => unknown)[] = []
  const write = async (): Promise<void> => {
    for (const each of writes) await each()
  }
  const plan: RemovedPlan = { files: [], notes: [], left: [], conflicts: [], write }
  const [back, away] = deed === 'undone' ? (['restored', 'removed'] as const) : (['removed', 'restored'] as const)
  const since = calls[0]?.hookBegan ?? records.runs.get(calls[0]?.origin ?? '')?.began ?? Infinity
  const exchanged = new Set<string>()
  for (const call of deed === 'undone' ? calls.toReversed() : calls) {
    for (const { vault: name, paths, count } of call.removed ?? []) {
      const trash = trashAt(home, name)
      const about: TrashInfo | undefined = entryAt(aboutIn(trash)) && JSON.parse(readFileSync(aboutIn(trash), 'utf8'))
      if (!about || ![records.cwd, ...records.added].includes(about.root)) {
        plan.left.push(...paths.map((path) => ({ path, reason: 'is not kept on this machine for this workspace' })))
        continue
      }
      const spelt = (path: string): string => relative(records.cwd, join(about.root, path))
      const replaced = about.successors.map(([path]) => spelt(raw.textOf(path)))
      const open = new Set(force ? [] : replaced.filter((path) => isOpenDatabase(records.cwd, path)))
      for (const path of open) plan.left.push({ path, reason: 'belongs to a database that is open, and stays' })
      const exchange: Exchange = {
        trash,
        about,
        deed,
        isKept: (path) => isKept(spelt(path)) || open.has(spelt(path)),
        mayReplace: (path) => force || written.has(spelt(path)),
        stay: (path, reason) => void plan.left.push({ path: spelt(path), reason }),
      }
      const tidyAbove = (path: string): void => {
        const isGone = (folder: string): boolean =>
          call.files.some((file) => file.path === spelt(folder) && !file[deed === 'undone' ? 'before' : 'after'])
        for (const folder of foldersAbove(path).reverse().filter(isGone))
          raw.removeIfEmpty(raw.rawOf(join(about.root, folder)))
      }
      for (const path of paths)
        if (!isKept(path.replace(/\/$/, '')) && !open.has(path))
          plan.files.push({ path, action: replaced.includes(path) ? 'restored' : back })
      if (count > paths.length) plan.notes.push(`The same goes for ${count - paths.length} more ignored paths.`)
      for (const made of about.made.filter((path) => !exchange.isKept(raw.textOf(path)))) {
        plan.files.push({ path: spelt(raw.textOf(made)), action: away })
        writes.push(
          () => exchangeMade(exchange, made),
          () => tidyAbove(raw.textOf(made)),
        )
      }
      writes.push(() => exchangeFiles(exchange))
      for (const [index, { heads }] of about.repositories.entries()) {
        const { from, to, saved, source } = sidesOf(exchange, index)
        if (exchange.isKept(from) || exchange.isKept(to)) continue
        const known = [
          ...heads,
          ...[saved, source].map((gitDir) => headOf({ gitDir })),
          ...records.commits.map(({ commit }) => commit),
        ]
        const now = headOf({ gitDir: join(about.root, from) })
        if (now && !known.includes(now) && !force && !exchanged.has(spelt(from)))
          plan.conflicts.push({ path: spelt(from), reason: 'is at another commit by now' })
        exchanged.add(spelt(to))
        writes.push(
          () => exchangeRepository(exchange, index),
          () => tidyAbove(from),
        )
      }
      // What the same calls had made was never the user's. A redo deletes no ref, which could only lose work.
      for (const { gitDir, madeAt = 0, ...ref } of deed === 'undone' ? about.refs : []) {
        if (madeAt >= since) continue
        plan.notes.push(`Git gets back ${ref.name} (${ref.commit.slice(0, 10)}).`)
        writes.push(async () => {
          if (!(await restoreRef(gitDir, ref, terms)))
            plan.left.push({ path: ref.name, reason: 'could not be made again' })
        })
      }
    }
  }
  return plan
}

/** Paths are relative to the trash's root. */
interface Exchange {
  trash: string
  about: TrashInfo
  deed: Deed
  isKept(path: string): boolean
  /** Whether what is at `path` may go, even if the call did not leave it. */
  mayReplace(path: string): boolean
  /** Takes note of a path that is left as it is. */
  stay(path: string, reason: string): void
}

/** The trash's `files` are never taken out. What an undo puts them in place of waits beside them, for a redo. */
function exchangeFiles({ trash, about, deed, isKept, mayReplace, stay }: Exchange): void {
  const [root, files, later] = [raw.rawOf(about.root), raw.rawOf(filesIn(trash)), raw.rawOf(`${filesIn(trash)}-next`)]
  const successors = new Map(about.successors)
  const visit = (path: string): void => {
    const [file, kept, replaced] = [`${root}/${path}`, `${files}/${path}`, `${later}/${path}`]
    const [now, old, shown] = [raw.statsAt(file), raw.statsAt(kept), raw.textOf(path)]
    if (!old || isKept(shown)) return
    const isOld = now && (old.isDirectory() ? now.isDirectory() : raw.isTwin(now, old))
    if (deed === 'undone' && !isOld) {
      const isUsers = now && successors.get(path) !== raw.markOf(now) && !mayReplace(shown)
      if (isUsers || (now && raw.statsAt(replaced)))
        return stay(shown, `was changed since, and stays. Its old version is ${raw.textOf(kept)}`)
      if (now) move(file, replaced)
      if (old.isDirectory()) raw.makeFolder(file, old)
      // One that has another name must not become one file with that.
      else raw.copyTree(kept, file, () => old.nlink === 1)
    } else if (deed === 'redone') {
      const isEdited = now?.isFile() && now.mtimeMs > about.time && !mayReplace(shown)
      if (!isOld || isEdited) return now && stay(shown, 'was changed since, and stays')
    }
    for (const { name } of old.isDirectory() ? raw.entriesAt(kept) : []) visit(`${path}/${name}`)
    if (deed === 'undone') return
    if (old.isDirectory()) raw.removeIfEmpty(file)
    else raw.remove(file)
    const next = raw.statsAt(replaced)
    if (next && !raw.statsAt(file) && !(old.isDirectory() && next.isDirectory())) move(replaced, file)
  }
  for (const { name } of raw.entriesAt(files)) visit(name)
}

/** Takes away, or puts back, the raw `path` that the call made. */
function exchangeMade({ trash, about, deed, isKept, mayReplace, stay }: Exchange, path: string): void {
  const [file, aside] = [`${raw.rawOf(about.root)}/${path}`, `${raw.rawOf(filesIn(trash))}-made/${path}`]
  const [now, shown] = [raw.statsAt(file), raw.textOf(path)]
  if (isKept(shown) || foldersAbove(shown).some((folder) => entryAt(join(about.root, folder))?.isSymbolicLink())) return
  if (deed === 'redone') {
    if (!now) move(aside, file)
  } else if (now && now.mtimeMs > about.time && !mayReplace(shown)) stay(shown, 'was changed since, and stays')
  else if (now) move(file, aside)
}

/** Where the git dir at `index` is before an exchange and after it, and where the trash has each. */
function sidesOf({ trash, about, deed }: Exchange, index: number): Record<'from' | 'to' | 'saved' | 'source', string> {
  const { path = '', now = '' } = about.repositories[index] ?? {}
  const [old, next] = [repositoryIn(trash, index), `${repositoryIn(trash, index)}-next`]
  return deed === 'undone'
    ? { from: now, to: path, saved: next, source: old }
    : { from: path, to: now, saved: old, source: next }
}

/** Saves one git dir, and puts another in its place. A file says how far that has come, should it be cut off. */
function exchangeRepository(exchange: Exchange, index: number): void {
  const { trash, about, deed } = exchange
  const { root } = about
  const { from, to, saved, source } = sidesOf(exchange, index)
  const state = `${repositoryIn(trash, index)}-state`
  const reached = textAt(state)
  if (reached === deed) return
  const place = (path: string): string => raw.rawOf(join(root, path))
  const links = (file: string): boolean => file.includes('/objects/')
  const blocked = foldersAbove(to).find((folder) => entryAt(join(root, folder))?.isDirectory() === false)
  if (blocked || (from !== to && reached !== `${deed} saved` && entryBelow(root, to)))
    throw new Error(`${join(root, blocked ?? to)} is in the way of a repository`)
  if (reached !== `${deed} saved`) {
    if (entryBelow(root, from)) {
      raw.remove(raw.rawOf(saved))
      raw.copyTree(place(from), raw.rawOf(saved), links)
    }
    writePrivate(state, `${deed} saved`, { flush: true })
  }
  for (const path of [from, to]) if (entryBelow(root, path)) raw.remove(place(path))
  if (entryAt(source)) mkdirSync(dirname(join(root, to)), { recursive: true })
  raw.copyTree(raw.rawOf(source), place(to), links)
  writePrivate(state, deed, { flush: true })
}

/** The two may be on different disks. */
function move(from: string, to: string): void {
  if (raw.statsAt(from)) mkdirSync(raw.bytesOf(dirname(to)), { recursive: true })
  raw.copyTree(from, to, () => true)
  raw.remove(from)
}
