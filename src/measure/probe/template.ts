import { isRecord } from '../../core/protocol/json.ts'

export type Values = Readonly<Record<string, string | number>>
type Path = (string | number)[]

const PLACEHOLDER = /\{\{(\w+)\}\}/g

/** A `{{name}}`, and the path to its string. One that is `spaced`, as in `{{ name }}`, is never filled in. */
interface Placeholder {
  name: string
  path: Path
  spaced: boolean
}

/** The placeholders in the strings of `value`. */
export function placeholdersIn(value: unknown, path: Path = []): Placeholder[] {
  if (typeof value === 'string') {
    const found = [...value.matchAll(/\{\{ *(\w+) *\}\}/g)]
    return found.map(([whole, name = '']) => ({ name, path, spaced: whole.includes(' ') }))
  }
  if (Array.isArray(value)) return value.flatMap((item, index) => placeholdersIn(item, [...path, index]))
  return isRecord(value) ? Object.entries(value).flatMap(([key, item]) => placeholdersIn(item, [...path, key])) : []
}

/** `text` with its placeholders filled in. What is filled in is not read again. */
export function fill(text: string, values: Values): string {
  return text.replace(PLACEHOLDER, (whole, name: string) => String(values[name] ?? whole))
}

/** Fills every string of `value`. One that is a placeholder alone takes its value's type, so a number stays one. */
export function fillDeep(value: unknown, values: Values): unknown {
  if (typeof value === 'string') return values[/^\{\{(\w+)\}\}$/.exec(value)?.[1] ?? ''] ?? fill(value, values)
  if (Array.isArray(value)) return value.map((item) => fillDeep(item, values))
  if (!isRecord(value)) return value
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, fillDeep(item, values)]))
}
