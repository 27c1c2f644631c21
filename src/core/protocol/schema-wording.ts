import { count, oneLine } from './text.ts'

const MAX_LISTED = 20

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: 'a string',
  number: 'a number',
  integer: 'an integer',
  boolean: 'true or false',
  array: 'an array',
  object: 'an object',
}

/** `providers.local.baseUrl`, `plugins[0].id`, or "the value" for the whole. */
export function describePath(path: readonly (string | number)[]): string {
  const steps = path.map((key, index) => {
    if (typeof key === 'number') return `[${key}]`
    if (!/^[\p{L}\p{N}_$-]{1,80}$/u.test(key)) return `[${JSON.stringify(oneLine(key, 80))}]`
    return index === 0 ? key : `.${key}`
  })
  return steps.join('') || 'the value'
}

/** JSON Schema's types as a sentence names them. */
export function typeNames(types: readonly string[]): string[] {
  return types.map((type) => TYPE_NAMES[type] ?? type)
}

/** The allowed values as JSON, or the first of them if they are many. */
export function choices(values: readonly unknown[]): string[] {
  const shown = values.slice(0, MAX_LISTED).map((value) => JSON.stringify(value))
  return values.length > shown.length ? [...shown, `one of ${values.length - shown.length} more`] : shown
}

/** "a, b or c". */
export function alternatives(words: readonly string[]): string {
  return words.length > 1 ? `${words.slice(0, -1).join(', ')} or ${words.at(-1)}` : (words[0] ?? 'absent')
}

/** What a value that fails `keyword` of `schema` must do instead. Nothing for a keyword that only wraps others. */
export function keywordMessage(keyword: string, schema: Readonly<Record<string, unknown>>): string | undefined {
  const limit = schema[keyword] as number
  switch (keyword) {
    case 'minimum':
      return `must be ${schema.exclusiveMinimum === true ? 'more than' : 'at least'} ${limit}`
    case 'maximum':
      return `must be ${schema.exclusiveMaximum === true ? 'less than' : 'at most'} ${limit}`
    case 'exclusiveMinimum':
      return `must be more than ${limit}`
    case 'exclusiveMaximum':
      return `must be less than ${limit}`
    case 'multipleOf':
      return `must be a multiple of ${limit}`
    case 'minLength':
      return atLeast(limit, 'character')
    case 'minItems':
      return atLeast(limit, 'item')
    case 'minProperties':
      return atLeast(limit, 'key')
    case 'maxLength':
      return `must have at most ${count(limit, 'character')}`
    case 'maxItems':
      return `must have at most ${count(limit, 'item')}`
    case 'maxProperties':
      return `must have at most ${count(limit, 'key')}`
    case 'uniqueItems':
      return 'must not hold the same item twice'
    case 'contains':
    case 'minContains':
      return `must have at least ${count(Number(schema.minContains ?? 1), 'item')} of the required kind`
    case 'maxContains':
      return `must have at most ${count(limit, 'item')} of the limited kind`
    case 'pattern':
      return `must match /${schema.pattern}/`
    case 'format':
      return `must be a valid ${schema.format}`
    case 'not':
      return `must not fit ${oneLine(JSON.stringify(schema.not), 120)}`
    default:
      return undefined
  }
}

/** Names the known key that was probably meant, or else all of them. */
export function unknownKeyMessage(key: string, known: readonly string[]): string {
  const meant = closest(key, known)
  if (meant !== undefined) return `is not a known key (did you mean "${meant}"?)`
  if (known.length === 0 || known.length > MAX_LISTED) return 'is not a known key'
  return `is not a known key (use ${alternatives(known)})`
}

function atLeast(limit: number, noun: string): string {
  return limit === 1 ? 'must not be empty' : `must have at least ${count(limit, noun)}`
}

/** The one of `known` that `key` is most likely a slip for. */
export function closest(key: string, known: readonly string[]): string | undefined {
  const fold = (name: string): string => name.toLowerCase().replace(/[\s_-]/g, '')
  const typed = fold(key.slice(0, 80))
  const ranked = known
    .map((name) => ({ name, folded: fold(name), edits: editDistance(typed, fold(name)) }))
    .sort((a, b) => a.edits - b.edits)
  const misspelt = ranked.find(({ edits, folded }) => edits <= Math.min(2, Math.floor(folded.length / 3)))
  return (misspelt ?? ranked.find(({ folded }) => typed.length > 2 && folded.includes(typed)))?.name
}

/** Insertions, deletions, replacements and swaps of neighbours, at one each. */
function editDistance(a: string, b: string): number {
  const rows: number[][] = []
  const at = (i: number, j: number): number => rows[i]?.[j] ?? Number.POSITIVE_INFINITY
  for (let i = 0; i <= a.length; i++) {
    const row = [i]
    rows.push(row)
    for (let j = 1; j <= b.length; j++) {
      const swap = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : Number.POSITIVE_INFINITY
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]), swap))
    }
  }
  return at(a.length, b.length)
}
