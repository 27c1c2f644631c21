// Each of these exchanges what is on disk for what a vault has. So nothing is lost, and one that was cut off can simply
// be done again.
import { mkdirSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { entryAt } from '../../machine/files.ts'
import { textAt } from '../../machine/inspect.ts'
import { writePrivate } from '../../machine/private-file.ts'
import type { Deed } from './ledger.ts'
import { foldersAbove } from './snapshots/changes.ts'
import { entryBelow } from './snapshots/disk.ts'
import * as raw from './snapshots/raw.ts'
import { type About, filesIn, repositoryIn } from './snapshots/vault.ts'

/** Paths are relative to the vault's root. */
export interface Exchange {
  vault: string
  about: About
  deed: Deed
  isKept(path: string): boolean
  /** Whether what is at `path` may go, even if the call did not leave it. */
  mayReplace(path: string): boolean
  /** Takes note of a path that is left as it is. */
  stay(path: string, reason: string): void
}

/** The vault's `files` are never taken out. What an undo puts them in place of waits beside them, for a redo. */
export function exchangeFiles({ vault, about, deed, isKept, mayReplace, stay }: Exchange): void {
  const [root, files, later] = [raw.rawOf(about.root), raw.rawOf(filesIn(vault)), raw.rawOf(`${filesIn(vault)}-next`)]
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
export function exchangeMade({ vault, about, deed, isKept, mayReplace, stay }: Exchange, path: string): void {
  const [file, aside] = [`${raw.rawOf(about.root)}/${path}`, `${raw.rawOf(filesIn(vault))}-made/${path}`]
  const [now, shown] = [raw.statsAt(file), raw.textOf(path)]
  if (isKept(shown) || foldersAbove(shown).some((folder) => entryAt(join(about.root, folder))?.isSymbolicLink())) return
  if (deed === 'redone') {
    if (!now) move(aside, file)
  } else if (now && now.mtimeMs > about.time && !mayReplace(shown)) stay(shown, 'was changed since, and stays')
  else if (now) move(file, aside)
}

/** Where the git dir at `index` is before an exchange and after it, and where the vault has each. */
export function sidesOf(
  { vault, about, deed }: Exchange,
  index: number,
): Record<'from' | 'to' | 'saved' | 'source', string> {
  const { path = '', now = '' } = about.repositories[index] ?? {}
  const [old, next] = [repositoryIn(vault, index), `${repositoryIn(vault, index)}-next`]
  return deed === 'undone'
    ? { from: now, to: path, saved: next, source: old }
    : { from: path, to: now, saved: old, source: next }
}

/** Saves one git dir, and puts another in its place. A file says how far that has come, should it be cut off. */
export function exchangeRepository(exchange: Exchange, index: number): void {
  const {
    vault,
    about: { root },
    deed,
  } = exchange
  const { from, to, saved, source } = sidesOf(exchange, index)
  const state = `${repositoryIn(vault, index)}-state`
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
