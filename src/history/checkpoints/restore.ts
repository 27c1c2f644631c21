import { chmodSync, constants, copyFileSync, mkdirSync, readdirSync, readlinkSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { entryAt } from '../../host/files.ts'
import { realPath } from '../../host/paths.ts'
import { foldersAbove, type Version } from '../../host/snapshots/changes.ts'
import { entryBelow } from '../../host/snapshots/disk.ts'
import { ObjectStore, type Site } from '../../host/snapshots/object-store.ts'
import { suspects } from '../../host/snapshots/scan.ts'
import { messageOf, RepriseError } from '../../protocol/errors.ts'
import type { SessionStore } from '../../session/store.ts'
import { readLedger } from './ledger.ts'
import { writeVersions } from './write.ts'

/**
 * Fills a new or empty `folder` with the workspace as it was just after event `seq`. What the session ever changed
 * comes from its log; the rest, less ignored files and `.git`, from the workspace as it is now, if that exists.
 */
export async function materialise(
  store: SessionStore,
  id: string,
  { seq }: { seq: number },
  folder: string,
  { home, env }: Omit<Site, 'cwd'>,
): Promise<void> {
  const existing = entryAt(realPath(folder))
  if (existing && (!existing.isDirectory() || readdirSync(folder).length > 0))
    throw new RepriseError('USAGE', `${folder} is in use. Name a new or empty folder.`)
  const { cwd, timeline } = await readLedger(store, id)
  const then = new Map<string, Version | null>()
  for (const entry of timeline.filter((entry) => entry.seq <= seq))
    for (const { path, after } of entry.files) then.set(path, after)
  // The next change saw what the user had done in between, too.
  for (const entry of timeline.filter((entry) => entry.seq > seq).reverse())
    for (const { path, before } of entry.files) then.set(path, before)
  const blobs = await store.blobs(id)
  try {
    const present = entryAt(cwd)?.isDirectory() ? await suspects(new ObjectStore({ cwd, home, env })) : []
    const wasThere = (path: string): boolean =>
      !then.has(path) && foldersAbove(path).every((above) => !then.has(above) || then.get(above)?.kind === 'folder')
    mkdirSync(folder, { recursive: true })
    copy(cwd, [...present].filter(wasThere).sort(), folder)
    const logged = [...then].flatMap(([path, after]) => (after ? [{ path, after }] : []))
    await writeVersions(folder, logged, (blob) => blobs.get(blob))
  } catch (error) {
    if (error instanceof RepriseError) throw error
    throw new RepriseError('RESTORE_FAILED', `${cwd} could not be rebuilt in ${folder}: ${messageOf(error)}.`)
  }
}

function copy(from: string, paths: readonly string[], to: string): void {
  const folders = new Map<string, boolean>()
  for (const path of paths) {
    const [source, target, stats] = [join(from, path), join(to, path), entryBelow(from, path, folders)]
    mkdirSync(stats?.isDirectory() ? target : dirname(target), { recursive: true })
    if (stats?.isDirectory()) chmodSync(target, (stats.mode & 0o7777) | 0o700)
    else if (stats?.isSymbolicLink()) symlinkSync(readlinkSync(source, 'buffer'), target)
    else if (stats?.isFile()) copyFileSync(source, target, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE)
  }
}
