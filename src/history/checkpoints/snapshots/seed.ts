// A tracked, clean file is already among git's objects, so a first snapshot need not read it. The objects are hard
// links, and so outlast whatever a command does to the repository.

import type { Stats } from 'node:fs'
import { copyFileSync, linkSync, mkdirSync, statSync, utimesSync } from 'node:fs'
import { join } from 'node:path'
import { namesIn } from '../../../machine/files.ts'
import { git } from '../../../machine/git.ts'
import { commonDirOf, gitDirOf } from '../../../machine/git-dirs.ts'
import type { ObjectStore } from './object-store.ts'

const TIMEOUT_MS = 60_000

/** What a repository's index gave. */
export interface Seed {
  /** By path, the objects that hold exactly the bytes on disk. */
  blobs: Map<string, string>
  /** Its other entries. */
  rest: string[]
}

/** Makes the store's `index` a copy of the repository's, of which `files` may be used. It throws if that cannot be done. */
export async function seed(
  store: ObjectStore,
  index: string,
  files: ReadonlyMap<string, Stats>,
  signal?: AbortSignal,
): Promise<Seed> {
  const { cwd, env } = store.site
  const gitDir = gitDirOf(cwd)
  if (!gitDir) throw new Error('the workspace is not the top of a repository')
  const [original, copy] = [join(gitDir, 'index'), join(store.folder, `${index}.index`)]
  const { mtime } = statSync(original)
  copyFileSync(original, copy)
  // By this time git knows which entries are too recent to go by their stats.
  utimesSync(copy, mtime, mtime)

  const call = { index, signal, timeoutMs: TIMEOUT_MS }
  const options = { cwd, env: env as Record<string, string>, signal, timeoutMs: TIMEOUT_MS }
  const [entries, stale, filtered] = await Promise.all([
    store.list(['ls-files', '-z', '--stage', '-v'], call),
    store.list(['diff-files', '-z', '--name-only', '--ignore-submodules'], call),
    git(['ls-files', '-z', '--', ':(exclude,attr:!filter)'], options),
  ])
  if (filtered === undefined) throw new Error('the attributes could not be read')
  const blobs = new Map<string, string>()
  const all = entries.map((entry) => entry.slice(entry.indexOf('\t') + 1))
  for (const [at, path] of all.entries()) {
    // Not one that is unmerged, a submodule, or that git was told not to look at.
    const blob = /^H 1[02]\d{4} (\w{40}) 0\t/.exec(entries[at] ?? '')?.[1]
    if (blob && files.has(path)) blobs.set(path, blob)
  }
  for (const path of [...stale, ...filtered.split('\0')]) blobs.delete(path)

  linkObjects(join(commonDirOf(gitDir), 'objects'), join(store.folder, 'objects'))
  // An object may be missing, or have had its line ends or encoding converted, under settings that are long gone.
  const paths = [...blobs.keys()]
  const input = [...blobs.values()].map((blob) => `${blob}\n`).join('')
  const sizes = await store.git(['cat-file', '--buffer', '--batch-check=%(objectsize)'], { ...call, input })
  for (const [at, size] of sizes.toString().split('\n', paths.length).entries())
    if (Number(size) !== files.get(paths[at] ?? '')?.size) blobs.delete(paths[at] ?? '')
  return { blobs, rest: all.filter((path) => !blobs.has(path)) }
}

/** Links packs and loose objects. */
function linkObjects(from: string, to: string): void {
  for (const folder of namesIn(from).filter((name) => /^([\da-f]{2}|pack)$/.test(name))) {
    mkdirSync(join(to, folder), { recursive: true })
    const present = new Set(namesIn(join(to, folder)))
    // Git takes a pack to be there once its index is.
    for (const name of namesIn(join(from, folder)).sort().reverse()) {
      if (!present.has(name) && /^([\da-f]{38}|.*\.(pack|idx))$/.test(name))
        linkSync(`${from}/${folder}/${name}`, `${to}/${folder}/${name}`)
    }
  }
}
