// A trash folder holds, as files, what one call removed or replaced of what is kept by links. The log has only its name.

import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import type { FileChange } from '../../core/protocol/snapshots.ts'
import { textAt } from '../inspect.ts'
import { writePrivateJson } from '../private-file.ts'
import { below, copyFile, copyTree, entriesAt, markOf, rawOf, remove, removeIfEmpty, statsAt, textOf } from './raw.ts'
import type { Ref } from './repositories.ts'

export interface TrashInfo {
  /** The folder that all its paths are relative to. */
  root: string
  /** When the call ended. */
  time: number
  /** Each git dir that was destroyed or moved: where it or its successor is `now`, and the commits of both. */
  repositories: { path: string; now: string; heads: (string | undefined)[] }[]
  /** The refs that it deleted, each with the time at which an earlier call of the session had made it, if one did. */
  refs: (Ref & { gitDir: string; madeAt?: number })[]
  /** The raw paths that it made, and that no snapshot holds. */
  made: string[]
  /** By raw path, the mark of what it left in place of a file of the trash. */
  successors: [string, string][]
}

/** The name of a trash folder: that of a session, then its own. */
export const TRASH_NAME = /^[\w-]+\/[\da-f-]{36}$/

const MAX_DETACHED_BYTES = 1024 ** 3

export function trashAt(home: string, name: string): string {
  return join(home, 'checkpoints', 'removed', name)
}

export function filesIn(trash: string): string {
  return join(trash, 'files')
}

export function repositoryIn(trash: string, index: number): string {
  return join(trash, `repository-${index}`)
}

export function aboutIn(trash: string): string {
  return join(trash, 'about.json')
}

/**
 * Completes a trash folder, less what is `logged` anyway, and gives the outermost paths that it brings back.
 * One with nothing to tell is removed, and gives nothing.
 */
export function seal(
  trash: string,
  about: Omit<TrashInfo, 'successors'>,
  logged: readonly FileChange[],
): string[] | undefined {
  const [files, root] = [rawOf(filesIn(trash)), rawOf(about.root)]
  for (const { path, before } of statsAt(files) ? logged.toReversed() : []) {
    if (before?.kind === 'folder') removeIfEmpty(`${files}/${rawOf(path)}`)
    else if (before && statsAt(`${files}/${rawOf(path)}`)) remove(`${files}/${rawOf(path)}`)
  }
  const found = outermost(files, root, '')
  const paths = [...found.map(textOf), ...about.repositories.map(({ path }) => `${path}/`)]
  if (paths.length + about.refs.length + about.made.length === 0) return void remove(rawOf(trash))
  const successors = found.flatMap((listed): TrashInfo['successors'] => {
    const path = listed.replace(/\/$/, '')
    const now = statsAt(`${root}/${path}`)
    return now ? [[path, markOf(now)]] : []
  })
  writePrivateJson(aboutIn(trash), { ...about, successors })
  detach(trash)
  return paths
}

/** A later call has written what was left at the raw `path`, and is to be undone along with this one. */
export function setSuccessor(trash: string, path: string, mark: string): void {
  const about: TrashInfo | null = JSON.parse(textAt(aboutIn(trash)) ?? 'null')
  if (about) writePrivateJson(aboutIn(trash), { ...about, successors: [...new Map(about.successors).set(path, mark)] })
}

/** Adds the files of one trash folder to another. */
export function share(trash: string, other: string): void {
  if (!statsAt(rawOf(filesIn(trash)))) return
  mkdirSync(other, { recursive: true, mode: 0o700 })
  copyTree(rawOf(filesIn(trash)), rawOf(filesIn(other)), () => true)
}

/** A file that was only moved may yet be written under its new name. As far as there is room, the trash gets a copy. */
function detach(trash: string): void {
  let room = MAX_DETACHED_BYTES
  const paths = [rawOf(filesIn(trash))]
  for (const path of paths) {
    const stats = statsAt(path)
    if (stats?.isDirectory()) for (const { name } of entriesAt(path)) paths.push(`${path}/${name}`)
    else if (stats && stats.nlink > 1 && stats.size <= room) {
      copyFile(path, path, stats)
      room -= stats.size
    }
  }
}

/** Raw paths, with a slash after a folder. */
function outermost(files: string, root: string, folder: string): string[] {
  return entriesAt(`${files}/${folder}`).flatMap((entry) => {
    const path = below(folder, entry.name)
    if (!entry.isDirectory()) return path
    return statsAt(`${root}/${path}`)?.isDirectory() ? outermost(files, root, path) : `${path}/`
  })
}
