// Markdown files with YAML front matter, as skills and commands are written: where they lie, and what they say.

import { existsSync, statSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { RepriseError } from '../protocol/errors.ts'
import { isWithin } from '../protocol/intents.ts'
import { decodeText, isBinary } from './encoding.ts'
import { kindOf, readStart } from './files.ts'
import { realPath } from './paths.ts'
import { repositoryRoot } from './repository.ts'

const MAX_BYTES = 256_000
const FRONT_MATTER = /^\s*---[ \t]*\n((?:[^\n]*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n|$)/

/** A Markdown file. No field is given a type, so `1.10` and `true` are the text that was written. */
export interface Markdown {
  fields: Readonly<Record<string, unknown>>
  body: string
}

/** A folder of such files. */
export interface Shelf {
  path: string
  /** For a project's: the folder that its files may not lead out of. */
  root?: string
}

/** The folders named `kind` that exist, nearest first: from the workspace up to the repository's root, then the user's. */
export function shelvesOf(
  kind: string,
  parents: readonly string[],
  { cwd, home, userHome }: { cwd: string; home: string; userHome: string },
): Shelf[] {
  const root = repositoryRoot(cwd) ?? cwd
  const upFrom = (folder: string): string[] => (folder === root ? [root] : [folder, ...upFrom(dirname(folder))])
  const below = (folder: string): string[] => parents.map((parent) => join(folder, parent, kind))
  const own = new Set([join(home, kind), ...below(userHome)])
  const project = upFrom(cwd)
    .flatMap(below)
    .filter((path) => !own.has(path))
  const shelves = [...project.map((path) => ({ path, root })), ...[...own].map((path) => ({ path }))]
  return shelves.filter(({ path }) => existsSync(path))
}

/** Reads a file of `shelf`. A cloned repository must not be able to send the user's other files to a provider. */
export async function readFromShelf({ root }: Shelf, file: string): Promise<Markdown> {
  const escapes = (real: string): boolean =>
    root !== undefined && (!isWithin(real, root) || relative(root, real).split('/').includes('.git'))
  if ([file, dirname(file)].map(realPath).some(escapes)) {
    throw unusable("it is a symlink that leads out of the repository's files")
  }
  return readMarkdown(file)
}

/** Reads a Markdown file in any encoding. An error's message completes "FILE was skipped: ". */
export async function readMarkdown(file: string): Promise<Markdown> {
  const stats = statSync(file)
  if (!stats.isFile()) throw unusable(`it is ${kindOf(stats)}`)
  if (stats.size > MAX_BYTES) throw unusable(`it is over ${MAX_BYTES / 1000} kB. Move its details to other files`)
  const bytes = await readStart(file, stats, MAX_BYTES)
  const { text, encoding } = await decodeText(bytes)
  if (isBinary(bytes, encoding)) throw unusable('it is not text')
  return parseMarkdown(text)
}

/** Splits `source` into its front matter, if it has any, and its body. */
export async function parseMarkdown(source: string): Promise<Markdown> {
  const text = source.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n')
  const match = FRONT_MATTER.exec(text)
  if (!match) {
    if (/^\s*---[ \t]*\n[\w-]+:/.test(text)) throw unusable('its front matter has no closing "---" line')
    return { fields: {}, body: text.trim() }
  }
  const { fieldsIn } = await import('./front-matter-fields.ts')
  return { fields: fieldsIn(match[1] ?? ''), body: text.slice(match[0].length).trim() }
}

/** A field's text, if it has any. */
export function textField({ fields }: Markdown, key: string): string | undefined {
  const value = fields[key]
  return (typeof value === 'string' && value.trim()) || undefined
}

/** A field's yes or no, if it gives one. */
export function flagField(markdown: Markdown, key: string): boolean | undefined {
  const text = textField(markdown, key) ?? ''
  return /^(?:true|yes|on)$/i.test(text) || (/^(?:false|no|off)$/i.test(text) ? false : undefined)
}

/** The `description` field, or else the body's first line. */
export function descriptionOf(markdown: Markdown): string {
  return (
    textField(markdown, 'description') ??
    markdown.body
      .split('\n', 1)
      .join('')
      .replace(/^#+\s*/, '')
  )
}

/** `body` with `$ARGUMENTS` and `$1` to `$9` filled in, in one pass. If it takes none, they are appended. */
export function withArguments(body: string, args: string): string {
  const words = [...args.matchAll(/"([^"]*)"(?!\S)|'([^']*)'(?!\S)|\S+/g)].map((word) => word[1] ?? word[2] ?? word[0])
  let taken = false
  // `$10` and `$1.50` are prices, and a `$2` with no second word may be a shell's.
  const filled = body.replace(
    /\$(?:ARGUMENTS\[(\d+)\]|ARGUMENTS\b|([1-9])(?![.,]?\d))/g,
    (placeholder, index?: string, position?: string) => {
      const value = index ? words[Number(index)] : position ? words[Number(position) - 1] : args
      taken ||= value !== undefined
      return value ?? placeholder
    },
  )
  return taken || !args ? filled : `${filled}\n\n${args}`
}

function unusable(why: string): RepriseError {
  return new RepriseError('USAGE', why)
}
