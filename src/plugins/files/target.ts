import { basename, dirname, join, parse } from 'node:path'
import {
  type Agent,
  codeOf,
  describeKind,
  type FileInfo,
  type Fold,
  type Intent,
  isRecord,
  type Machine,
  messageOf,
  type PermissionsService,
  type PluginContext,
  plainSpelling,
  realName,
  sha256,
  shownPath,
  ToolError,
} from '../../api.ts'

/** The largest file that is hashed, and so the largest that `write` and `edit` will change. */
export const MAX_FILE_BYTES = 64 * 1024 * 1024

const MAX_SUGGESTIONS = 3
const FILE_TOOLS = new Set(['read', 'write', 'edit'])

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

/** The file that a call is about. */
export interface Target {
  /** The real path. */
  path: string
  /** The path as the model and the user see it. */
  shown: string
  agent: Agent
  machine: Machine
  /** Whether the permissions keep the agent from reading a path. */
  isHidden(path: string): boolean
}

/** What to add to a result if `typed` was found by its twin, since a command would not find it so. */
export async function twinNote({ machine, path }: Target, typed: string): Promise<{ note?: string }> {
  const real = path.endsWith(typed) ? typed : await realName(machine, typed)
  if (real === typed || (await machine.resolve(real)) !== path) return {}
  // Bytes can be told from their lookalikes, and mean the same in every locale.
  const escaped = real
    .replace(/['\\]/g, '\\$&')
    .replace(/[^ -~]+/g, (odd) => Buffer.from(odd).toString('hex').replace(/../g, '\\x$&'))
  const word = `$'${escaped}'`.replace(/^\$'~\//, () => "~/$'")
  return { note: `\n[The real name only looks like ${typed}. In a command, write ${word}]` }
}

/** The target of a call's first intent, as it was judged. Resolving the argument again could lead somewhere else by now. */
export function targetOf(
  ctx: PluginContext,
  { agent, intents }: { agent: Agent; intents?: readonly Intent[] },
): Target {
  const judged = intents?.[0]
  if (!judged) throw new ToolError('The call was admitted without a path.')
  const machine = ctx.machine.of(agent)
  const isHidden = (path: string): boolean => ctx.get<PermissionsService>('permissions')?.hidden(agent)(path) ?? false
  return { path: judged.resource, shown: shownPath(machine.cwd, judged), agent, machine, isHidden }
}

/** The regular file at `target`, or nothing if the name is free. Anything else there is an error. */
export async function regularFile({ path, shown, machine }: Target): Promise<FileInfo | undefined> {
  const found = await machine.stat(path)
  if (!found || found.kind === 'file') return found
  const wayOut = found.kind === 'folder' ? 'List its files with glob.' : 'Only regular files can be read or changed.'
  throw new ToolError(`${shown} is ${describeKind(found.kind)}. ${wayOut}`, { code: 'NOT_A_FILE' })
}

/** The error for a file that is not there, naming neighbours that differ only in case or extension. */
export async function missingFile({ path, shown, machine, isHidden }: Target): Promise<ToolError> {
  const stem = (name: string): string => plainSpelling(parse(name).name).toLowerCase()
  const similar = (await machine.list(dirname(path), { isReal: true }))
    .map(({ name }) => name)
    .sort()
    .filter((name) => stem(name) === stem(basename(path)) && !isHidden(join(dirname(path), name)))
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
    const message = `Cannot ${verb} ${target.shown}: ${CAUSES[code] ?? messageOf(error)}.`
    throw new ToolError(message, { cause: error, ...(code === 'FILE_READ_ONLY' && { code }) })
  }
}

/** By real path, the hash of each file as this session last saw it. */
export const seenFiles: Fold<Map<string, string>> = {
  cacheAs: 'seenFiles',
  init: () => new Map(),
  apply(seen, event) {
    if (event.type !== 'tool/result') return seen
    const { name, isError, details } = event.data
    const own = FILE_TOOLS.has(name) && !isError
    for (const file of own ? [details] : Array.isArray(details?.seenFiles) ? details.seenFiles : [])
      if (isRecord(file) && typeof file.path === 'string' && typeof file.seen === 'string')
        seen.set(file.path, file.seen)
    return seen
  },
}

/** Whether the session has seen the file with this content, with another, or not at all. */
export function acquaintance({ agent, path }: Target, bytes: Uint8Array): 'current' | 'stale' | 'unseen' {
  const hash = agent.view(seenFiles).get(path)
  if (hash === undefined) return 'unseen'
  return hash === sha256(bytes) ? 'current' : 'stale'
}
