// Undo and redo of what is in vaults. Each exchanges what is on disk for what the vault has, so nothing is lost, and
// one that was cut off can simply be done again.
import { mkdirSync, readFileSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { entryAt } from '../../machine/files.ts'
import { textAt } from '../../machine/inspect.ts'
import { writePrivate } from '../../machine/private-file.ts'
import type { Call, Deed } from './ledger.ts'
import type { Conflict } from './plan.ts'
import { foldersAbove } from './snapshots/changes.ts'
import { entryBelow } from './snapshots/disk.ts'
import { headOf } from './snapshots/git-index.ts'
import * as raw from './snapshots/raw.ts'
import { type About, aboutIn, filesIn, repositoryIn, vaultAt } from './snapshots/vault.ts'

/** What it takes to bring back what calls removed, or to remove it again. */
export interface RemovedPlan {
  paths: string[]
  /** How many more there are. */
  unlisted: number
  /** What stays as it is, and why. */
  left: Conflict[]
  conflicts: Conflict[]
  /** Adds to `left`. */
  write(): void
}

export interface Terms {
  home: string
  /** The workspace, then the added folders. */
  roots: readonly [string, ...string[]]
  deed: Deed
  force: boolean
  isKept(path: string): boolean
  /** The paths that the same undo writes. */
  written: ReadonlySet<string>
}

export function planRemoved(calls: readonly Call[], terms: Terms): RemovedPlan {
  const { home, roots, deed, force, isKept } = terms
  const writes: (() => void)[] = []
  const plan: RemovedPlan = {
    paths: [],
    unlisted: 0,
    left: [],
    conflicts: [],
    write() {
      for (const write of writes) write()
    },
  }
  const seen = new Set<string>()
  for (const call of deed === 'undone' ? calls.toReversed() : calls) {
    for (const { vault: name, paths, count } of call.removed ?? []) {
      const vault = vaultAt(home, name)
      const about: About | undefined = entryAt(aboutIn(vault)) && JSON.parse(readFileSync(aboutIn(vault), 'utf8'))
      if (!about || !roots.includes(about.root)) {
        plan.left.push(...paths.map((path) => ({ path, reason: 'is not kept on this machine for this workspace' })))
        continue
      }
      const spelt = (path: string): string => relative(roots[0], join(about.root, path))
      plan.paths.push(...paths.filter((path) => !isKept(path.replace(/\/$/, ''))))
      plan.unlisted += count - paths.length
      writes.push(() => exchangeFiles(vault, about, terms, spelt, plan.left))
      for (const [index, repository] of about.repositories.entries()) {
        const { path, now, head } = repository
        if (isKept(spelt(path)) || isKept(spelt(now))) continue
        const [old, next] = [repositoryIn(vault, index), `${repositoryIn(vault, index)}-next`]
        const gitDir = join(about.root, deed === 'undone' ? now : path)
        const expected = deed === 'undone' ? head : headOf({ gitDir: old })
        const isOther =
          entryAt(gitDir) &&
          headOf({ gitDir }) !== expected &&
          headOf({ gitDir }) !== headOf({ gitDir: deed === 'undone' ? old : next })
        if (isOther && !force && !seen.has(gitDir))
          plan.conflicts.push({ path: spelt(relative(about.root, gitDir)), reason: 'is at another commit by now' })
        seen.add(join(about.root, path)).add(join(about.root, now))
        const [from, to] = deed === 'undone' ? [now, path] : [path, now]
        const sides = deed === 'undone' ? { saved: next, source: old } : { saved: old, source: next }
        writes.push(() => {
          exchangeRepository(about.root, from, to, sides, `${old}-state`, deed)
          const isGone = (folder: string): boolean =>
            call.files.some((file) => file.path === spelt(folder) && !file[deed === 'undone' ? 'before' : 'after'])
          for (const folder of foldersAbove(from).reverse().filter(isGone))
            raw.removeIfEmpty(raw.rawOf(join(about.root, folder)))
        })
      }
    }
  }
  return plan
}

/** The vault's `files` are never taken out. What an undo puts them in place of waits beside them, for a redo. */
function exchangeFiles(
  vault: string,
  about: About,
  terms: Terms,
  spelt: (path: string) => string,
  left: Conflict[],
): void {
  const [root, files, later] = [raw.rawOf(about.root), raw.rawOf(filesIn(vault)), raw.rawOf(`${filesIn(vault)}-next`)]
  const visit = (path: string): void => {
    const [file, kept, replaced] = [`${root}/${path}`, `${files}/${path}`, `${later}/${path}`]
    const [now, old, shown] = [raw.statsAt(file), raw.statsAt(kept), spelt(raw.bytesOf(path).toString())]
    if (!old || terms.isKept(shown)) return
    const stay = (): void =>
      void left.push({ path: shown, reason: `was changed since, and stays. Its old version is ${raw.bytesOf(kept)}` })
    const isOld = now && (old.isDirectory() ? now.isDirectory() : raw.isTwin(now, old))
    if (terms.deed === 'undone' && !isOld) {
      const isUsers =
        now && (now.mtimeMs > about.time || now.isDirectory()) && !terms.force && !terms.written.has(shown)
      if (isUsers || (now && raw.statsAt(replaced))) return stay()
      if (now) move(file, replaced)
      if (old.isDirectory()) raw.makeFolder(file, old)
      // One that has another name was only moved, and the two must not be one file.
      else raw.copyTree(kept, file, () => old.nlink === 1)
    } else if (!isOld) return now && !old.isDirectory() && raw.statsAt(replaced) ? stay() : undefined
    for (const { name } of old.isDirectory() ? raw.entriesAt(kept) : []) visit(`${path}/${name}`)
    if (terms.deed === 'undone') return
    if (old.isDirectory()) raw.removeIfEmpty(file)
    else raw.remove(file)
    const next = raw.statsAt(replaced)
    if (next && !raw.statsAt(file) && !(old.isDirectory() && next.isDirectory())) move(replaced, file)
  }
  for (const { name } of raw.entriesAt(files)) visit(name)
}

/** Saves the git dir at `from`, and puts another at `to`. A file says how far that has come, should it be cut off. */
function exchangeRepository(
  root: string,
  from: string,
  to: string,
  { saved, source }: { saved: string; source: string },
  state: string,
  deed: Deed,
): void {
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
  mkdirSync(raw.bytesOf(dirname(to)), { recursive: true, mode: 0o700 })
  raw.copyTree(from, to, () => true)
  raw.remove(from)
}
