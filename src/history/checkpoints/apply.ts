// Carries out a plan so that nothing is lost: not to a failure, not to a crash, and not to an edit made meanwhile.
import { rmSync } from 'node:fs'
import { dirname, join } from 'node:path'
import type { Blobs } from '../../core/protocol/agent.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import { namesIn } from '../../machine/files.ts'
import { contentOf, identityOf, type Plan, planReversal } from './plan.ts'
import { blobOf, type FileChange, isSame, type Version } from './snapshots/changes.ts'
import { entryBelow, versionAt } from './snapshots/disk.ts'
import { batchesOf, writeVersions } from './write.ts'

const DRAFT = /^\.reprise-[0-9a-f-]{36}\.tmp$/

/** Makes sure that `blobs` hold all that a plan overwrites and all that it writes. */
export async function save(cwd: string, plan: Plan, blobs: Blobs): Promise<void> {
  for await (const batch of batchesOf(unsaved(cwd, plan, blobs)))
    await Promise.all(batch.map(({ bytes }) => blobs.put(bytes)))
}

async function* unsaved(cwd: string, plan: Plan, blobs: Blobs): AsyncGenerator<{ bytes: Uint8Array }> {
  for (const file of plan.files) {
    const [old, next] = [blobOf(file.before), blobOf(file.after)]
    if (old && !(await blobs.get(old).catch(() => undefined))) {
      const bytes = await contentOf(cwd, plan, file, old, blobs).catch(() => undefined)
      if (!bytes)
        throw new RepriseError(
          'UNDO_FAILED',
          `another program is changing ${file.path}. Nothing was changed; try again.`,
        )
      yield { bytes }
    }
    if (!next || next === old) continue
    const merged = plan.contents.get(next)
    if (merged) yield { bytes: merged }
    else await blobs.get(next)
  }
}

/** Writes a plan that is saved. It stops at a file that has changed since it was planned. */
export function write(
  cwd: string,
  { files, identities }: Pick<Plan, 'files' | 'identities'>,
  blobs: Blobs,
): Promise<void> {
  return writeVersions(
    cwd,
    files,
    (blob) => blobs.get(blob),
    (path, stats) => {
      if (!stats.isDirectory() && identityOf(stats) !== identities.get(path))
        throw new Error(`another program changed ${path} meanwhile`)
    },
  )
}

/** Puts back what a failed write did. If that fails too it goes path by path, so that the one at fault stops no other. */
export async function rollBack(cwd: string, done: readonly FileChange[], blobs: Blobs): Promise<void> {
  const rest = (): Promise<Plan> => planRest(cwd, done.map(inverse), blobs)
  await write(cwd, await rest(), blobs).catch(async () => writeEach(cwd, await rest(), blobs))
}

async function writeEach(cwd: string, { files, identities }: Plan, blobs: Blobs): Promise<void> {
  for (const file of [...files.filter(({ after }) => !after).reverse(), ...files.filter(({ after }) => after)])
    await write(cwd, { files: [file], identities }, blobs).catch(() => {})
}

/** Plans what is left of a write that was cut off. A path that someone has changed since is a conflict, and no part of it. */
export async function planRest(cwd: string, files: readonly FileChange[], blobs: Blobs): Promise<Plan> {
  const due: FileChange[] = []
  const changed: string[] = []
  for (const file of files) {
    const now = await versionAt(join(cwd, file.path), entryBelow(cwd, file.path), sha256)
    if (now !== undefined && isOnTheWay(now, file)) due.push({ path: file.path, before: file.after, after: now })
    else changed.push(file.path)
  }
  const plan = await planReversal(cwd, due, blobs, false)
  const conflicts = [...plan.conflicts, ...changed.map((path) => ({ path, reason: 'was changed since' }))]
  const blocked = new Set(conflicts.map(({ path }) => path))
  return { ...plan, conflicts, files: plan.files.filter(({ path }) => !blocked.has(path)) }
}

/** Removes the half-written files that a crash in writing `files` left. */
export function removeDrafts(cwd: string, files: readonly FileChange[]): void {
  for (const folder of new Set(files.map(({ path }) => dirname(path))))
    for (const name of namesIn(join(cwd, folder)))
      if (DRAFT.test(name) && entryBelow(cwd, join(folder, name))?.isFile()) rmSync(join(cwd, folder, name))
}

export function inverse<T extends { before: unknown; after: unknown }>(change: T): T {
  return { ...change, before: change.after, after: change.before }
}

/** A write removes what it cannot replace in one step, and sets modes last. */
function isOnTheWay(now: Version | null, { before, after }: FileChange): boolean {
  if (isSame(now, before) || (now?.kind === after?.kind && blobOf(now) === blobOf(after))) return true
  return !now && (before?.kind !== after?.kind || after?.kind === 'link')
}
