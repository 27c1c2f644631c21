// Loaded on use. `yaml` is CommonJS, so in the bundle only a static import of it has its named exports.
import { parse } from 'yaml'
import { RepriseError } from '../core/protocol/errors.ts'
import { tooDeep } from '../core/protocol/json-depth.ts'
import { tooDeepAt } from './yaml-depth.ts'

const FIELD = /^([\w-]+)[ \t]*:[^\S\n]*(.*)$/s

/** The fields of front matter. Each is parsed alone, so that one that is not YAML costs the others nothing. */
export function fieldsIn(frontMatter: string): Record<string, unknown> {
  const fields = frontMatter.split(/^(?=[\w-]+[ \t]*:)/m).flatMap((entry): [string, unknown][] => {
    const [, key, written = ''] = FIELD.exec(entry) ?? []
    return key ? [[key, readValue(written)]] : []
  })
  return Object.fromEntries(fields)
}

function readValue(written: string): unknown {
  const source = `value: ${written}`
  if (tooDeepAt(source) !== undefined) throw new RepriseError('USAGE', `its front matter ${tooDeep()}`)
  try {
    return parse(source, { schema: 'failsafe', logLevel: 'error' }).value
  } catch {
    return written.trim().replace(/\s*\n\s*/g, ' ')
  }
}
