import { count, decodeText, type PluginContext, type Tool } from '../../api.ts'
import {
  listNote,
  MAX_RESULT_BYTES,
  printable,
  type Scope,
  scopeOf,
  subjectOf,
  TIMEOUT_MS,
  UNREADABLE_NOTE,
} from './scope.ts'

const MAX_SHOWN = 200
const MAX_COUNTED = 10_000
const LINE_BREAK = /\n|(?<![\\^])\\n/

interface GrepArgs {
  pattern: string
  path?: string
  include?: string
}

interface GrepValue {
  matches: { path: string; line: number; text: string }[]
  /** All matching lines, shown or not. Counting stops at `MAX_COUNTED`. */
  total: number
  files: number
  unreadable: boolean
}

/** The `grep` tool. */
export function grepTool(ctx: PluginContext): Tool<GrepArgs, GrepValue> {
  return {
    name: 'grep',
    description:
      'Search file contents with a ripgrep regular expression; start it with (?i) to ignore case. ' +
      'Returns up to 200 matches as path:line:text. Follows .gitignore.',
    parameters: {
      type: 'object',
      properties: {
        pattern: { type: 'string', minLength: 1 },
        path: { type: 'string', description: 'File or folder. Default: the workspace' },
        include: { type: 'string', description: 'Glob for the files to search, such as *.{ts,tsx}' },
      },
      required: ['pattern'],
      additionalProperties: false,
    },
    output: {
      type: 'object',
      properties: {
        matches: {
          type: 'array',
          items: {
            type: 'object',
            properties: { path: { type: 'string' }, line: { type: 'integer' }, text: { type: 'string' } },
            required: ['path', 'line', 'text'],
          },
        },
        total: { type: 'integer' },
        files: { type: 'integer' },
        unreadable: { type: 'boolean' },
      },
      required: ['matches', 'total', 'files', 'unreadable'],
    },
    usesMachine: true,
    idempotent: true,
    timeoutMs: TIMEOUT_MS,
    inCopy: (args, move) => ({ ...args, pattern: move(args.pattern), path: args.path && move(args.path) }),
    intents: ({ path }) => [{ action: 'read', resource: path || '.' }],
    execute: async ({ pattern, include }, context) => grep(await scopeOf(ctx, context, include), pattern),
    render,
    present: ({ pattern, path, include }, { cwd, value }) => ({
      kind: 'matches',
      verb: 'Search for',
      subject: subjectOf(cwd, pattern, path, include),
      file: path,
      summary: value && summaryOf(value),
    }),
  }
}

async function grep({ machine, search, admit }: Scope, pattern: string): Promise<GrepValue> {
  const kept: { path: string; line: number; bytes: Buffer }[] = []
  let current: { name: string; path: string | undefined } | undefined
  let total = 0
  let files = 0
  let size = 0
  const { unreadable } = await machine.grep(search, pattern, ({ name, line, bytes }) => {
    if (name !== current?.name) {
      current = { name, path: admit(name) }
      if (current.path !== undefined) files++
    }
    if (current.path === undefined) return true
    size += Buffer.byteLength(current.path) + bytes.length
    if (total < MAX_SHOWN && size <= MAX_RESULT_BYTES) kept.push({ path: current.path, line, bytes })
    return ++total < MAX_COUNTED
  })
  const matches = kept.map(({ bytes, ...place }) => ({ ...place, text: decodeText(bytes).replace(/\r$/, '') }))
  return { matches, total, files, unreadable }
}

function summaryOf({ total }: GrepValue): string {
  if (total === 0) return 'no matches'
  return total < MAX_COUNTED ? count(total, 'match', 'matches') : `at least ${total} matches`
}

function render({ matches, total, files, unreadable }: GrepValue, { pattern, include }: GrepArgs): string {
  const lines = matches.map(({ path, line, text }) => `${printable(path)}:${line}:${text}`)
  if (total === 0) {
    const lineNote = LINE_BREAK.test(pattern) ? ' A pattern cannot span lines: search for one of them.' : ''
    lines.push(`No matches.${lineNote}${listNote(include)}`)
  }
  if (total > matches.length) {
    const all = total < MAX_COUNTED ? `${total} matches in ${count(files, 'file')}` : `at least ${total} matches`
    lines.push(`[The first ${matches.length} of ${all}. Narrow the pattern, path or include.]`)
  }
  if (unreadable) lines.push(UNREADABLE_NOTE)
  return lines.join('\n')
}
