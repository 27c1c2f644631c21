// Markdown files with YAML front matter, as skills, commands and named agents are written.

import { statSync } from 'node:fs'
import { RepriseError } from '../core/protocol/errors.ts'
import { decodeText, encodingOf, isBinary, NOT_UTF8 } from './encoding.ts'
import { kindOf, readStart } from './files.ts'

const MAX_BYTES = 256_000
const FRONT_MATTER = /^\s*---[ \t]*(?:#[^\n]*)?\n((?:[^\n]*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n|$)/

/** A Markdown file. No field is given a type, so `1.10` and `true` are the text that was written. */
export interface Markdown {
  fields: Readonly<Record<string, unknown>>
  body: string
}

/** Reads a Markdown file. An error's message completes "FILE was skipped: ". */
export async function readMarkdown(file: string): Promise<Markdown> {
  const stats = statSync(file)
  if (!stats.isFile()) throw unusable(`it is ${kindOf(stats)}`)
  if (stats.size > MAX_BYTES) throw unusable(`it is over ${MAX_BYTES / 1000} kB. Move its details to other files`)
  const bytes = await readStart(file, stats, MAX_BYTES)
  if (isBinary(bytes)) throw unusable('it is not text')
  if (!encodingOf(bytes)) throw unusable(`it ${NOT_UTF8}. Save it as UTF-8`)
  return parseMarkdown(decodeText(bytes))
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

/** A field's value. Other harnesses spell `read-only` as `readOnly` or `read_only`, so all such forms count. */
export function field({ fields }: Markdown, key: string): unknown {
  const bare = (name: string): string => name.toLowerCase().replace(/[_-]/g, '')
  return Object.entries(fields).findLast(([name]) => bare(name) === bare(key))?.[1]
}

/** A field's text, if it has any. */
export function textField(markdown: Markdown, key: string): string | undefined {
  const value = field(markdown, key)
  return (typeof value === 'string' && value.trim()) || undefined
}

/** A field's yes or no, if it gives one. Such fields restrict, so a value that is neither is not passed over. */
export function flagField(markdown: Markdown, key: string): boolean | undefined {
  const value = field(markdown, key)
  if (!value) return undefined
  if (/^(?:true|yes|on|1)$/i.test(String(value))) return true
  if (/^(?:false|no|off|0)$/i.test(String(value))) return false
  throw unusable(`its ${key} must be true or false`)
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

function unusable(why: string): RepriseError {
  return new RepriseError('USAGE', why)
}
