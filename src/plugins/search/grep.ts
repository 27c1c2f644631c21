import { isAscii, isUtf8 } from 'node:buffer'
import { count, decodeText, type PluginContext, type Tool } from '../../api.ts'
import {
  listNote,
  MAX_RESULT_BYTES,
  printable,
  type Scope,
  scopeOf,
  searchIntents,
  subjectOf,
  TIMEOUT_MS,
  UNREADABLE_NOTE,
} from './scope.ts'

const MAX_SHOWN = 200
const MAX_FILES = 500
const MAX_CONTEXT = 100
const MAX_COUNTED = 10_000
const MAX_NAMED = 10
/** A line of this many bytes may have been cut before its other characters. */
const SHORTEST_CUT = 400
const NON_ASCII = /\P{ASCII}|\\[uUpP]|\\x[{89a-fA-F]/u
/** Whole characters, and then a byte that starts none or a character that is cut short. */
const NOT_UTF8 = String.raw`(?-u)^(?u:.)*(?:[\x80-\xC1\xF5-\xFF]|(?:[\xC2-\xDF]|[\xE0-\xEF][\x80-\xBF]?|[\xF0-\xF4][\x80-\xBF]{0,2})(?:[^\x80-\xBF]|$))`
/** A pattern's escapes, classes and dots, each with a `*` or `+` that follows. */
const ATOM = /(\\Q.*|\\.|\[\^?\]?(?:\[[^\]]*\]|\\.|[^\]\\])*\]|\.)([*+]?)/gs
/** Those that stand for any non-ASCII character. */
const WILDCARD = /^(?:\.|\\S|\[\^(?:\\[^wWSDpPxuU]|[ -Z\]-~])*\])$/
/** Those that stand for some, or for just one. */
const SOME_NON_ASCII = /^(?:\.|\\[wWSD]|\[\^.*|\[.*\\[wWSD].*)$/s
/** Beside a byte that is not UTF-8, ripgrep may see a word's edge wrongly. */
const EDGE = /^\\[bB<>]$/
/** There, no looser pattern tells which lines were missed. */
const EDGE_BY_WILDCARD =
  /(?:(?<!\\)[.\]]|\\[wWSD])(?:[*+?)]|\{[\d,]+\})*\\[bB<>]|\\[bB<>](?:\((?:\?:)?)*(?:[.[]|\\[wWSD])/
/** A group's name, an atom, or else a character with its accents or its Hangul vowel and final. */
const CHARACTER = /(\(\?P?<\p{L}[^>]*>|\\Q.*|\\.)|(\[\^?\]?(?:\[[^\]]*\]|\\.|[^\]\\])*\])|.[\p{M}\u1160-\u11ff]*/gsu
const LINE_BREAK = /\n|(?<![\\^])\\n/

interface GrepArgs {
  pattern: string
  path?: string
  include?: string
  context?: number
  output?: 'lines' | 'files' | 'count'
  limit?: number
}

interface Line {
  path: string
  line: number
  text: string
  isContext?: true
}

type SeeMatch = (match: { name: string; line: number; bytes: Uint8Array }) => void

interface GrepValue {
  matches: Line[]
  /** In place of `matches`, for the outputs `files` and `count`. */
  perFile?: { path: string; count?: number }[]
  /** All matching lines, shown or not, or for `files` one for each. For `lines`, counting stops at `MAX_COUNTED`. */
  total: number
  files: number
  unreadable: boolean
  /** The files in which a match may have been missed since they are not UTF-8. */
  notUtf8?: { count: number; first: string[] }
}

/** The `grep` tool. */
export function grepTool(ctx: PluginContext): Tool<GrepArgs, GrepValue> {
  return {
    name: 'grep',
    description:
      'Search files with a ripgrep regex; start it with (?i) to ignore case. ' +
      'Returns up to 200 matches as path:line:text. Follows .gitignore.',
    parameters: {
      type: 'object',
      properties: {
        pattern: { type: 'string', minLength: 1 },
        path: { type: 'string', description: 'File or folder' },
        include: { type: 'string', description: 'A glob, such as *.{ts,tsx}' },
        context: { type: 'integer', minimum: 0, description: 'Lines on each side' },
        output: { type: 'string', enum: ['lines', 'files', 'count'] },
        limit: { type: 'integer', minimum: 0 },
      },
      required: ['pattern'],
    },
    output: {
      type: 'object',
      properties: {
        matches: {
          type: 'array',
          items: {
            type: 'object',
            properties: {
              path: { type: 'string' },
              line: { type: 'integer' },
              text: { type: 'string' },
              isContext: { type: 'boolean' },
            },
            required: ['path', 'line', 'text'],
          },
        },
        perFile: {
          type: 'array',
          items: {
            type: 'object',
            properties: { path: { type: 'string' }, count: { type: 'integer' } },
            required: ['path'],
          },
        },
        total: { type: 'integer' },
        files: { type: 'integer' },
        unreadable: { type: 'boolean' },
        notUtf8: {
          type: 'object',
          properties: { count: { type: 'integer' }, first: { type: 'array', items: { type: 'string' } } },
          required: ['count', 'first'],
        },
      },
      required: ['matches', 'total', 'files', 'unreadable'],
    },
    usesMachine: true,
    idempotent: true,
    timeoutMs: TIMEOUT_MS,
    inCopy: (args, move) => ({ ...args, pattern: move(args.pattern), path: args.path && move(args.path) }),
    intents: ({ path }, { agent }) => searchIntents(ctx, agent, path || '.'),
    async execute(given, context) {
      const args = { ...given, pattern: inAnyComposition(given.pattern) }
      const scope = await scopeOf(ctx, context, args.include)
      const search = args.output === 'files' || args.output === 'count' ? tally : grep
      const pattern = forAnyEncoding(args.pattern)
      // It fails if the pattern is faulty, or needs PCRE2, which has no such syntax.
      const isPlain = !NON_ASCII.test(args.pattern) && !EDGE_BY_WILDCARD.test(args.pattern)
      const searching = isPlain ? namingMisses(search, scope, args) : search(scope, { ...args, pattern })
      const wide = await searching.catch((error: unknown) => {
        if (loosened(args.pattern) === args.pattern) throw error
      })
      if (wide && isPlain) return wide
      const value = wide ?? (await search(scope, args))
      const { files, perFile = [] } = await tally(scope, { pattern: NOT_UTF8, output: 'files', limit: MAX_NAMED })
      return files > 0 ? { ...value, notUtf8: { count: files, first: perFile.map(({ path }) => path) } } : value
    },
    render,
    present: ({ pattern, path, include, output }, { cwd, value }) => ({
      kind: 'matches',
      verb: 'Search for',
      subject: subjectOf(cwd, pattern, path, include),
      file: path,
      summary: value && summaryOf(value, output),
    }),
  }
}

/** Has each accented character of `pattern` match whether the text composes it (NFC) or not (NFD). */
function inAnyComposition(pattern: string): string {
  const formsOf = (text: string): string[] => [text, text.normalize('NFC'), text.normalize('NFD')]
  return pattern.replace(CHARACTER, (whole, kept?: string, set?: string) => {
    if (kept || set?.startsWith('[^')) return whole
    const apart = set && [...set].map((each) => each.normalize('NFD')).filter((each) => [...each].length > 1)
    const forms = new Set(apart ? [...apart, whole] : formsOf(whole))
    return forms.size > 1 ? `(?:${[...forms].join('|')})` : whole
  })
}

/** To ripgrep, a wildcard matches no byte that is not UTF-8. A lone one gets only those that cannot continue a character. */
function forAnyEncoding(pattern: string): string {
  return pattern.replace(ATOM, (whole, atom: string, times: string) =>
    WILDCARD.test(atom) ? `(?:${atom}|(?-u:[\\x${times ? '80' : 'C0'}-\\xFF]))${times}` : whole,
  )
}

/** Matches more: whatever may stand for a non-ASCII character takes one in any encoding, and so does an edge. On ASCII, it is the same. */
function loosened(pattern: string): string {
  return pattern.replace(ATOM, (whole, atom: string, times: string) => {
    if (EDGE.test(atom)) return `(?:${atom}|(?-u:[\\x80-\\xFF]))${times}`
    return SOME_NON_ASCII.test(atom) ? `(?:${atom}|(?-u:[\\x80-\\xFF][\\x40-\\xFF]?))${times}` : whole
  })
}

/** Searches, and names the files with a line that is not UTF-8 and that only the loosened pattern matches. */
async function namingMisses(search: typeof grep, scope: Scope, args: GrepArgs): Promise<GrepValue> {
  const pattern = forAnyEncoding(args.pattern)
  if (loosened(args.pattern) === args.pattern) return search(scope, args)
  const missed = new Map<string, Set<number>>()
  let isSure = true
  const loose = await search(scope, { ...args, pattern: loosened(args.pattern) }, ({ name, line, bytes }) => {
    isSure &&= isAscii(bytes) && bytes.length < SHORTEST_CUT
    if (!isUtf8(bytes)) missed.set(name, (missed.get(name) ?? new Set<number>()).add(line))
  })
  // Most searches need no second pass.
  if (isSure) return loose
  const value = await search(scope, { ...args, pattern }, ({ name, line }) => {
    if (args.output === 'files') missed.delete(name)
    else missed.get(name)?.delete(line)
  })
  const paths = [...missed].flatMap(([name, lines]) => (lines.size > 0 && scope.admit(name)) || [])
  return paths.length > 0 ? { ...value, notUtf8: { count: paths.length, first: paths.slice(0, MAX_NAMED) } } : value
}

async function grep({ machine, search, admit }: Scope, args: GrepArgs, see?: SeeMatch): Promise<GrepValue> {
  const context = Math.min(args.context ?? 0, MAX_CONTEXT)
  const matches: Line[] = []
  let current: { name: string; path: string | undefined } | undefined
  let total = 0
  let files = 0
  let size = 0
  const { unreadable } = await machine.grep(
    { ...search, context },
    args.pattern,
    ({ name, line, bytes, isContext }) => {
      if (name !== current?.name) {
        current = { name, path: admit(name) }
        if (current.path !== undefined) files++
      }
      const { path } = current
      if (path === undefined) return true
      if (!isContext) {
        total++
        see?.({ name, line, bytes })
      }
      size += Buffer.byteLength(path) + bytes.length
      if (total <= Math.min(args.limit || MAX_SHOWN, MAX_SHOWN) && size <= MAX_RESULT_BYTES) {
        matches.push({ path, line, text: decodeText(bytes).replace(/\r$/, ''), ...(isContext && { isContext }) })
      }
      return total < MAX_COUNTED
    },
  )
  // What leads up to a match that did not fit is of no use.
  const last = matches.findLast(({ isContext }) => !isContext)
  const end = matches.findLastIndex(({ path, line }) => path === last?.path && line <= last.line + context)
  return { matches: matches.slice(0, end + 1), total, files, unreadable }
}

async function tally(
  { machine, search, admit }: Scope,
  { pattern, output, limit }: GrepArgs,
  see?: SeeMatch,
): Promise<GrepValue> {
  const firstOnly = output === 'files'
  const counts = new Map<string, number>()
  const { unreadable } = await machine.grep({ ...search, firstOnly }, pattern, ({ name, line, bytes }) => {
    see?.({ name, line, bytes })
    counts.set(name, (counts.get(name) ?? 0) + 1)
    return true
  })
  const perFile: GrepValue['perFile'] = []
  let total = 0
  let files = 0
  let size = 0
  for (const [name, count] of counts) {
    const path = admit(name)
    if (path === undefined) continue
    total += count
    size += Buffer.byteLength(path) + 1
    if (++files <= Math.min(limit || MAX_FILES, MAX_FILES) && size <= MAX_RESULT_BYTES)
      perFile.push(firstOnly ? { path } : { path, count })
  }
  return { matches: [], perFile, total, files, unreadable }
}

function summaryOf({ total, files, perFile }: GrepValue, output: GrepArgs['output']): string {
  if (total === 0) return 'no matches'
  if (output === 'files') return count(files, 'file')
  if (perFile) return `${count(total, 'match', 'matches')} in ${count(files, 'file')}`
  return total < MAX_COUNTED ? count(total, 'match', 'matches') : `at least ${total} matches`
}

function render(value: GrepValue, { pattern, include, context, output }: GrepArgs): string {
  const { matches, perFile, total, files, unreadable, notUtf8 } = value
  const lines =
    perFile?.map(({ path, count }) => printable(path) + (count ? `:${count}` : '')) ??
    matches.map(({ path, line, text, isContext }, index) => {
      const before = matches[index - 1]
      const isApart = context && before && (before.path !== path || before.line !== line - 1)
      return (isApart ? '--\n' : '') + [printable(path), line, text].join(isContext ? '-' : ':')
    })
  if (total === 0) {
    const lineNote = LINE_BREAK.test(pattern) ? ' A pattern cannot span lines: search for one of them.' : ''
    lines.push(`No matches.${lineNote}${listNote(include)}`)
  }
  const shown = perFile?.length ?? matches.filter(({ isContext }) => !isContext).length
  if (shown < (perFile ? files : total)) {
    const counted = total < MAX_COUNTED ? `${total} matches in ${count(files, 'file')}` : `at least ${total} matches`
    const less = context && !perFile ? ', or ask for less context' : ''
    lines.push(
      `[The first ${shown} of ${perFile ? `${files} files` : counted}. Narrow the pattern, path or include${less}.]`,
    )
  }
  if (output === 'count' && files > 1) lines.push(`[${summaryOf(value, output)}.]`)
  if (notUtf8) {
    const names = notUtf8.first.map(printable).join(', ') + (notUtf8.count > notUtf8.first.length ? ' and more' : '')
    const edges = /\\[bB<>]/.test(pattern) ? ', with no \\b or the like' : ''
    lines.push(
      `[Non-ASCII text may be missed in ${count(notUtf8.count, 'file')} saved as Latin-1, GBK or the like: ${names}. Search for an ASCII part${edges}.]`,
    )
  }
  if (unreadable) lines.push(UNREADABLE_NOTE)
  return lines.join('\n')
}
