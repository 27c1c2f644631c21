// Undo and redo of what is in vaults.
import { readFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { entryAt } from '../../machine/files.ts'
import { type Exchange, exchangeFiles, exchangeMade, exchangeRepository, sidesOf } from './exchange.ts'
import type { Call, Deed, Ledger } from './ledger.ts'
import type { Conflict } from './plan.ts'
import { foldersAbove } from './snapshots/changes.ts'
import { headOf } from './snapshots/git-index.ts'
import type { Site } from './snapshots/object-store.ts'
import { rawOf, removeIfEmpty, textOf } from './snapshots/raw.ts'
import { restoreRef } from './snapshots/refs.ts'
import { type About, aboutIn, vaultAt } from './snapshots/vault.ts'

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

export interface Terms extends Omit<Site, 'cwd'> {
  ledger: Ledger
  deed: Deed
  force: boolean
  isKept(path: string): boolean
  /** The paths that the same undo writes. */
  written: ReadonlySet<string>
}

export function planRemoved(calls: readonly Call[], terms: Terms): RemovedPlan {
  const { home, ledger, deed, force, isKept, written } = terms
  const writes: (() => unknown)[] = []
  const write = async (): Promise<void> => {
    for (const each of writes) await each()
  }
  const plan: RemovedPlan = { files: [], notes: [], left: [], conflicts: [], write }
  const [back, away] = deed === 'undone' ? (['restored', 'removed'] as const) : (['removed', 'restored'] as const)
  const since = ledger.runs.get(calls[0]?.origin ?? '')?.began ?? Infinity
  const exchanged = new Set<string>()
  for (const call of deed === 'undone' ? calls.toReversed() : calls) {
    for (const { vault: name, paths, count } of call.removed ?? []) {
      const vault = vaultAt(home, name)
      const about: About | undefined = entryAt(aboutIn(vault)) && JSON.parse(readFileSync(aboutIn(vault), 'utf8'))
      if (!about || ![ledger.cwd, ...ledger.added].includes(about.root)) {
        plan.left.push(...paths.map((path) => ({ path, reason: 'is not kept on this machine for this workspace' })))
        continue
      }
      const spelt = (path: string): string => relative(ledger.cwd, join(about.root, path))
      const exchange: Exchange = {
        vault,
        about,
        deed,
        isKept: (path) => isKept(spelt(path)),
        mayReplace: (path) => force || written.has(spelt(path)),
        stay: (path, reason) => void plan.left.push({ path: spelt(path), reason }),
      }
      const tidyAbove = (path: string): void => {
        const isGone = (folder: string): boolean =>
          call.files.some((file) => file.path === spelt(folder) && !file[deed === 'undone' ? 'before' : 'after'])
        for (const folder of foldersAbove(path).reverse().filter(isGone)) removeIfEmpty(rawOf(join(about.root, folder)))
      }
      for (const path of paths) if (!isKept(path.replace(/\/$/, ''))) plan.files.push({ path, action: back })
      if (count > paths.length) plan.notes.push(`The same goes for ${count - paths.length} more ignored paths.`)
      for (const made of about.made.filter((path) => !exchange.isKept(textOf(path)))) {
        plan.files.push({ path: spelt(textOf(made)), action: away })
        writes.push(
          () => exchangeMade(exchange, made),
          () => tidyAbove(textOf(made)),
        )
      }
      writes.push(() => exchangeFiles(exchange))
      for (const [index, { heads }] of about.repositories.entries()) {
        const { from, to, saved, source } = sidesOf(exchange, index)
        if (exchange.isKept(from) || exchange.isKept(to)) continue
        const known = [
          ...heads,
          ...[saved, source].map((gitDir) => headOf({ gitDir })),
          ...ledger.commits.map(({ commit }) => commit),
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
