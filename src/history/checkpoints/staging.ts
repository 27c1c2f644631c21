import { join } from 'node:path'
import { messageOf } from '../../core/protocol/errors.ts'
import type { IndexChange } from '../../core/protocol/snapshots.ts'
import { entryAt } from '../../machine/files.ts'
import { foldersAbove } from '../../machine/snapshots/changes.ts'
import { INTENDED, missingObjects, readIndex, repositoryOf, writeIndex } from '../../machine/snapshots/git-index.ts'
import type { Site } from '../../machine/snapshots/object-store.ts'
import type { Conflict } from './plan.ts'

/** What it takes to change some entries of the git index as it is now. */
export interface IndexPlan {
  paths: string[]
  /** The entries that stay as they are, and why. */
  left: Conflict[]
  conflicts: Conflict[]
  /** Adds to `left` if git refuses. */
  write(): Promise<void>
}

/** Plans `changes`, in order. An entry that someone else has changed is never overwritten, so nothing needs saving. */
export async function planIndex(site: Site, changes: readonly IndexChange[]): Promise<IndexPlan> {
  const plan: IndexPlan = { paths: [], left: [], conflicts: [], async write() {} }
  const repository = changes.length > 0 && repositoryOf(site)
  if (!repository || !entryAt(join(repository.gitDir, 'index'))?.isFile()) return plan
  const fail = (error: unknown): void => {
    plan.paths = []
    plan.left.push({ path: '.git/index', reason: `was not changed: ${messageOf(error)}` })
  }
  try {
    const now = await readIndex(repository)
    const next = new Map(now)
    const left = new Map<string, string>()
    for (const { path, before, after } of changes) {
      const entries = `${next.get(path) ?? []}`
      // Older logs do not say that an entry was only intended.
      if ([entries, entries.replace(INTENDED, '')].includes(`${before}`)) next.set(path, after)
      else if (entries !== `${after}`) left.set(path, 'was staged again since')
    }
    const wanted = [...new Set(changes.map(({ path }) => path))]
      .map((path) => ({ path, before: now.get(path) ?? [], after: next.get(path) ?? [] }))
      .filter(({ before, after }) => `${before}` !== `${after}`)
    const missing = await missingObjects(repository, wanted.flatMap(objectsOf))
    const folders = new Set([...next].flatMap(([path, entries]) => (entries.length > 0 ? foldersAbove(path) : [])))
    for (const change of wanted.filter(({ after }) => after.length > 0)) {
      const { path } = change
      if (objectsOf(change).some((id) => missing.has(id))) left.set(path, 'had staged content that git has dropped')
      else if (folders.has(path) || foldersAbove(path).some((folder) => next.get(folder)?.length))
        left.set(path, 'has another staged path in its way')
    }
    const due = wanted.filter(({ path }) => !left.has(path))
    plan.paths = due.map(({ path }) => path)
    plan.left = [...left].map(([path, reason]) => ({ path, reason: `${reason}, so its index entry stays` }))
    if (due.length === 0) return plan
    if (entryAt(join(repository.gitDir, 'index.lock')))
      plan.conflicts.push({ path: '.git/index.lock', reason: 'shows that git is at work, or was cut off' })
    plan.write = () => writeIndex(repository, due).catch(fail)
  } catch (error) {
    fail(error)
  }
  return plan
}

/** A submodule's commit is in another repository, and an entry that is only intended has no content. */
function objectsOf({ after }: IndexChange): string[] {
  const stored = after.filter((entry) => !entry.startsWith('160000') && !entry.endsWith(INTENDED))
  return stored.flatMap((entry) => entry.split(' ')[1] ?? [])
}
