import { basename, dirname, isAbsolute, join } from 'node:path'
import {
  type Agent,
  describeKind,
  displayPath,
  type Intent,
  type Machine,
  type PermissionsService,
  type PluginContext,
  realName,
  type Search,
  shownPath,
  type ToolContext,
  ToolError,
} from '../../api.ts'

export const TIMEOUT_MS = 60_000
export const MAX_RESULT_BYTES = 30_000
export const UNREADABLE_NOTE = '[Some files or folders could not be opened.]'

// Globs that end like this mean the same to ripgrep, which can then skip other files unopened.
const BY_EXTENSION = /^[^!|]*?(\*\.(?:\w+|\{\w+(?:,\w+)+\}))$/

/** The files that one call may report on. */
export interface Scope {
  machine: Machine
  search: Search
  /** The path to show for a name that ripgrep gave, or nothing if the glob or the permissions leave it out. */
  admit(name: string): string | undefined
}

/** The intent to search `path`, or its twin as the file tools would find it. */
export async function searchIntents(ctx: PluginContext, agent: Agent, path: string): Promise<Intent[]> {
  return [{ action: 'read', resource: await realName(ctx.machine.of(agent), path) }]
}

/** The scope of a call: what lies under its judged path and fits `glob`. */
export async function scopeOf(ctx: PluginContext, context: ToolContext, glob: string | undefined): Promise<Scope> {
  const { agent, signal } = context
  const machine = ctx.machine.of(agent)
  const { cwd } = machine
  const judged = context.intents?.[0]
  if (!judged) throw new ToolError('The call was admitted without a path.')
  const root = judged.resource
  const shown = shownPath(cwd, judged)
  const kind = (await machine.stat(root))?.kind
  if (!kind) {
    const wayOut = shown.includes('*') ? 'path takes a file or a folder, not a glob' : 'Give another path, or none'
    throw new ToolError(`${shown} does not exist. ${wayOut}.`, { code: 'FILE_NOT_FOUND' })
  }
  if (kind !== 'file' && kind !== 'folder') {
    throw new ToolError(`${shown} is ${describeKind(kind)}. Only files and folders can be searched.`, {
      code: 'NOT_A_FILE',
    })
  }
  if (shown.split('/').includes('.git')) throw new ToolError('.git is never searched. Use a git command.')

  const place = kind === 'file' ? { folder: dirname(root), file: basename(root) } : { folder: root }
  const hidden = ctx.get<PermissionsService>('permissions')?.hidden(agent, context.intents)
  const absolute = judged.scratch && !place.file ? shown : place.folder
  const globs = glob ? globsIn(glob) : []
  const matchers = await Promise.all(
    globs.map((one) => matcherFor(one, /^!?\//.test(one) ? absolute : displayPath(cwd, place.folder))),
  )
  return {
    machine,
    search: { ...place, only: globs.length === 1 ? BY_EXTENSION.exec(glob ?? '')?.[1] : undefined, signal },
    admit(name) {
      if (glob && !matchers.some((fits) => fits(name))) return undefined
      const path = join(place.folder, name)
      return hidden?.(path) ? undefined : shownPath(cwd, judged, path)
    },
  }
}

/** The globs of a list such as `*.ts,*.js`. Only extensions make one, since a name may hold commas and spaces. */
function globsIn(text: string): string[] {
  const parts = text.split(/[,| ]+/)
  return parts.every((part) => /^[\w./*-]*\*\.[\w.]+$/.test(part)) ? parts : [text]
}

/** As in .gitignore, a glob without a slash fits at any depth. One with a slash starts at `folder` or the workspace. */
async function matcherFor(glob: string, folder: string): Promise<(name: string) => boolean> {
  if (glob.startsWith('!') && !glob.startsWith('!(') && glob.length > 1) {
    const excluded = await matcherFor(glob.slice(1), folder)
    return (name) => !excluded(name)
  }
  const { default: picomatch } = await import('picomatch')
  const fits = picomatch(glob.endsWith('/') ? `${glob}**` : glob, { dot: true, posix: true, flags: 's' })
  return glob.includes('/') ? (name) => fits(name) || fits(join(folder, name)) : (name) => fits(basename(name))
}

/** What to add to an empty result, if `glob` is a list: those are written in braces. */
export function listNote(glob = ''): string {
  return globsIn(glob).length === 1 && /[,| ]\s*\*/.test(glob.replace(/\{[^}]*\}|\([^)]*\)/g, ''))
    ? ' Write several globs as {*.ts,*.js}.'
    : ''
}

/** A path on one line: quoted, if it holds a control character. */
export function printable(path: string): string {
  return /\p{Cc}/u.test(path) ? JSON.stringify(path) : path
}

/** What a search is about, for its card: "TODO in src *.ts". */
export function subjectOf(cwd: string, pattern: string, path?: string, include?: string): string {
  const folder = path?.startsWith('~')
    ? path
    : displayPath(cwd, isAbsolute(path ?? '') ? `${path}` : `${cwd}/${path ?? ''}`)
  const where = [folder === '.' ? '' : folder, include].filter(Boolean).join(' ')
  return where ? `${pattern} in ${where}` : pattern
}
