import { readdirSync, statSync } from 'node:fs'
import { basename, dirname, join, relative } from 'node:path'
import type { Agent } from '../core/protocol/agent.ts'
import { messageOf } from '../core/protocol/errors.ts'
import { isWithin } from '../core/protocol/intents.ts'
import { describeKind, displayPath, isProjectFile } from '../core/protocol/paths.ts'
import type { PromptContext, PromptFile, PromptReader } from '../core/protocol/prompt-files.ts'
import type { PermissionsService } from '../core/protocol/services.ts'
import { decodeText, encodingOf, isBinary, NOT_UTF8 } from './encoding.ts'
import { infoOf, localFiles, takeBytes } from './files.ts'
import { realPath } from './paths.ts'

/** Also what ends a loop of symlinks. */
const MAX_DEPTH = 3
/** Markdown other than the notes that any folder may have. */
const LOOSE_FILE = /^(?!(?:readme|agents|claude|license|changelog|contributing)\.md$).*\.md$/i
const MAX_BYTES = 256_000
const FRONT_MATTER = /^\s*---[ \t]*(?:#[^\n]*)?\n((?:[^\n]*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n|$)/

type Markdown = Pick<PromptFile, 'fields' | 'body'>

interface Search {
  ctx: PromptContext
  agent: Agent
  /** Those that the session has had. */
  notices: Set<string>
  /** The files of a project's folder may not lead out of its `root`. */
  sources: readonly { path: string; root?: string }[]
  entry: string | undefined
}

/** Hands `use` the prompts in the search's folders. What cannot be used is skipped, with one notice. */
export async function readPrompts(search: Search, use: Parameters<PromptReader>[1]): Promise<void> {
  const { ctx, agent, notices, sources, entry } = search
  const isHidden = ctx.get<PermissionsService>('permissions')?.hidden(agent)
  const usual = [agent.cwd, ...sources.map(({ path }) => path)]

  /** A subagent reads the files that its parent did, and stays silent. */
  function note(path: string, words: string): void {
    const text = `${displayPath(agent.cwd, path)} ${words}`
    if (!notices.has(text) && !agent.state.parent) agent.notify({ type: 'notice', level: 'warning', text })
    notices.add(text)
  }
  const skip = (path: string, why: unknown): void => note(path, `was skipped: ${messageOf(why).replace(/\.$/, '')}.`)

  /** The paths in a folder, in order and without the hidden ones. A file has none. */
  function pathsIn(path: string): string[] {
    try {
      const names = statSync(path).isDirectory() ? readdirSync(path).sort() : []
      return names.filter((name) => !name.startsWith('.')).map((name) => join(path, name))
    } catch (error) {
      skip(path, error)
      return []
    }
  }

  function markdownIn(path: string, depth: number): string[] {
    if (/\.md$/i.test(path)) return [path]
    return depth === 0 ? [] : pathsIn(path).flatMap((each) => markdownIn(each, depth - 1))
  }

  function entryIn(folder: string, name: string): string[] {
    const file = pathsIn(folder).find((path) => basename(path).toLowerCase() === name.toLowerCase())
    if (!file && LOOSE_FILE.test(basename(folder)))
      skip(folder, `a ${basename(name, '.md').toLowerCase()} is a folder. Move it to NAME/${name}`)
    return file ? [file] : []
  }

  for (const { path, root } of sources) {
    for (const file of entry ? pathsIn(path).flatMap((each) => entryIn(each, entry)) : markdownIn(path, MAX_DEPTH)) {
      try {
        const [real, folder] = [realPath(file), realPath(dirname(file))]
        if (isHidden?.(file) || isHidden?.(real)) continue
        // A cloned repository must not be able to send the user's other files to a provider.
        if (root && !(isProjectFile(real, root) && isProjectFile(folder, root)))
          throw new Error("it is a symlink that leads out of the repository's files")
        await use({
          ...withFields(await readMarkdown(real)),
          name: entry ? basename(dirname(file)) : relative(path, file).slice(0, -'.md'.length),
          folder,
          isLinkedIn: !usual.some((each) => isWithin(folder, each)),
          note: (words) => note(file, words),
        })
      } catch (error) {
        skip(file, error)
      }
    }
  }
}

function withFields({ fields, body }: Markdown): Omit<PromptFile, 'name' | 'folder' | 'isLinkedIn' | 'note'> {
  const bare = (name: string): string => name.toLowerCase().replace(/[_-]/g, '')
  const field = (key: string): unknown => Object.entries(fields).findLast(([name]) => bare(name) === bare(key))?.[1]
  function text(key: string): string | undefined {
    const value = field(key)
    return (typeof value === 'string' && value.trim()) || undefined
  }
  function flag(key: string): boolean | undefined {
    const value = field(key)
    if (!value) return undefined
    if (/^(?:true|yes|on|1)$/i.test(String(value))) return true
    if (/^(?:false|no|off|0)$/i.test(String(value))) return false
    throw new Error(`its ${key} must be true or false`)
  }
  const [firstLine = ''] = body.split('\n', 1)
  return { fields, body, field, text, flag, description: text('description') ?? firstLine.replace(/^#+\s*/, '') }
}

/** Reads the Markdown file at a real path. An error's message completes "FILE was skipped: ". */
export async function readMarkdown(file: string): Promise<Markdown> {
  const stats = infoOf(statSync(file))
  if (stats.kind !== 'file') throw new Error(`it is ${describeKind(stats.kind)}`)
  if (stats.size > MAX_BYTES) throw new Error(`it is over ${MAX_BYTES / 1000} kB. Move its details to other files`)
  const bytes = await takeBytes(localFiles.read(file, stats), MAX_BYTES)
  if (isBinary(bytes)) throw new Error('it is not text')
  if (!encodingOf(bytes)) throw new Error(`it ${NOT_UTF8}. Save it as UTF-8`)
  return parseMarkdown(decodeText(bytes))
}

/** Splits `source` into its front matter, if it has any, and its body. */
export async function parseMarkdown(source: string): Promise<Markdown> {
  const text = source.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n')
  const match = FRONT_MATTER.exec(text)
  if (!match) {
    if (/^\s*---[ \t]*\n[\w-]+:/.test(text)) throw new Error('its front matter has no closing "---" line')
    return { fields: {}, body: text.trim() }
  }
  const { fieldsIn } = await import('./front-matter.ts')
  return { fields: fieldsIn(match[1] ?? ''), body: text.slice(match[0].length).trim() }
}
