import type { Stats } from 'node:fs'
import { basename, dirname, join, parse } from 'node:path'
import { type Agent, codeOf, isWithin, messageOf, type ToolContext, ToolError, type ToolScope } from '../../api.ts'
import { entryAt, kindOf, namesIn } from '../../machine/files.ts'
import { displayPath, shownPath } from '../../machine/paths.ts'

/** The largest file that is hashed, and so the largest that `write` and `edit` will change. */
export const MAX_FILE_BYTES = 64 * 1024 * 1024

const MAX_SUGGESTIONS = 3

const CAUSES: Readonly<Record<string, string>> = {
  EACCES: 'permission denied',
  EPERM: 'permission denied',
  EROFS: 'the file system is read-only',
  ENOSPC: 'the disk is full',
  ENOTDIR: 'a part of its path is a file, not a folder',
  EEXIST: 'a part of its path is a file, not a folder',
  ENAMETOOLONG: 'the name is too long',
  ELOOP: 'its symlinks form a loop',
}

/** Whether the permissions keep this agent from reading a path. */
export type IsHidden = (agent: Agent, path: string) => boolean

/** The file that a call is about. */
export interface Target {
  /** The real path. */
  path: string
  /** The path as the model and the user see it. */
  shown: string
  agent: Agent
}

/** The target at a real path. */
export function targetAt(path: string, { agent, cwd }: ToolScope): Target {
  return { path, shown: displayPath(cwd, path), agent }
}

/** The target that was judged. Resolving the argument again could lead somewhere else by now. */
export function judgedTarget(context: ToolContext): Target {
  const judged = context.intents?.[0]
  if (!judged) throw new ToolError('The call was admitted without a path.')
  return { path: judged.resource, shown: shownPath(context.cwd, judged), agent: context.agent }
}

/** The regular file at `target`, or nothing if the name is free. Anything else there is an error. */
export function regularFile({ path, shown }: Target): Stats | undefined {
  const stats = entryAt(path)
  if (!stats || stats.isFile()) return stats
  const wayOut = stats.isDirectory() ? 'List its files with glob.' : 'Only regular files can be read or changed.'
  throw new ToolError(`${shown} is ${kindOf(stats)}. ${wayOut}`, { code: 'NOT_A_FILE' })
}

/** A new file gets its missing folders, but a workspace that was moved or unmounted must not come back empty. */
export function requireWorkspace({ path, agent: { cwd } }: Target): void {
  if (!isWithin(path, cwd) || entryAt(cwd)) return
  const message = `The workspace ${cwd} no longer exists, so nothing was written. Tell the user.`
  throw new ToolError(message, { code: 'FOLDER_MISSING' })
}

/** The error for a file that is not there, naming neighbours that differ only in case or extension. */
export function missingFile({ path, shown, agent }: Target, isHidden: IsHidden): ToolError {
  const stem = (name: string): string => parse(name).name.normalize().toLowerCase()
  const similar = namesIn(dirname(path))
    .sort()
    .filter((name) => stem(name) === stem(basename(path)) && !isHidden(agent, join(dirname(path), name)))
    .slice(0, MAX_SUGGESTIONS)
    .map((name) => join(dirname(shown), name))
  const wayOut = similar.length ? `Did you mean ${similar.join(' or ')}?` : 'Look for it with glob.'
  return new ToolError(`${shown} does not exist. ${wayOut}`, { code: 'FILE_NOT_FOUND' })
}

/** Runs `work`, and puts the system's errors into words that name the target. */
export async function explained<T>(verb: string, target: Target, work: () => Promise<T>): Promise<T> {
  try {
    return await work()
  } catch (error) {
    const code = codeOf(error)
    if (error instanceof ToolError || code === undefined || code === 'ABORT_ERR') throw error
    throw new ToolError(`Cannot ${verb} ${target.shown}: ${CAUSES[code] ?? messageOf(error)}.`, { cause: error })
  }
}
