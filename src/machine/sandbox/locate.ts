import { join } from 'node:path'
import { isWithin } from '../../core/protocol/intents.ts'
import { namesIn } from '../files.ts'
import { visibleEntry } from '../inspect.ts'
import { realPath } from '../paths.ts'
import { librariesOf, type User } from '../toolchains.ts'
import { type Layout, mountAt, TEMP, within } from './layout.ts'

const MAX_LINKS = 8

/** Where the paths that a model names lead. */
export interface Surroundings {
  user: User
  workspace: readonly string[]
  base: Layout
}

/**
 * The file in the sandbox's own folders that the absolute `path` means, or where a link there leads, if it means one. A
 * file that only the user has is the user's, unless it is being `replaced` in /tmp.
 */
export function locate(path: string, around: Surroundings, replaced = false): { path: string; isOwn: boolean } {
  const owned = [...around.base.values()].flatMap(({ access, from }) => (access === 'write' && from) || [])
  let real = realPath(path)
  for (let links = 0; links < MAX_LINKS && !within(real, owned); links++) {
    const own = standIn(real, around, replaced)
    if (!own) break
    real = realPath(own)
  }
  // macOS has no mounts, so its /tmp is the one that commands share.
  const isShared = process.platform === 'darwin' && isWithin(real, '/private/tmp') && !within(real, around.workspace)
  return { path: real, isOwn: isShared || within(real, owned) }
}

function standIn(path: string, { user, workspace, base }: Surroundings, replaced: boolean): string | undefined {
  const { at, access, from } = mountAt(base, path)
  if (access !== 'write' || !from || workspace.some((root) => isWithin(path, root) && root.length >= at.length))
    return undefined
  const own = from + path.slice(at.length)
  if (TEMP.includes(at)) {
    const top = /^\/[^/]+/.exec(path.slice(at.length))?.[0] ?? ''
    const isFresh = !top || !visibleEntry(at + top) || (replaced && path === at + top)
    const isTaken = holdsSomething(from + top) && ![...base.keys()].some((each) => isWithin(each, at + top))
    return isFresh || isTaken ? own : undefined
  }
  if (visibleEntry(path)) return within(path, librariesOf(user)) && holdsSomething(own) ? own : undefined
  return holdsSomething(own) || isCache(path, user) ? own : undefined
}

/** Whether `path` is where programs keep what they can fetch again. */
export function isCache(path: string, user: User): boolean {
  const caches = [
    user.env.XDG_CACHE_HOME || join(user.home, '.cache'),
    ...['.npm', '.m2'].map((name) => join(user.home, name)),
  ]
  return within(path, [...caches, ...librariesOf(user)])
}

/** What is empty may be no more than a mount point. */
function holdsSomething(path: string): boolean {
  const entry = visibleEntry(path)
  return entry?.isDirectory() ? namesIn(path).length > 0 : Boolean(entry?.size)
}
