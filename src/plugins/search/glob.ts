import { compareText, count, type PluginContext, type Tool } from '../../api.ts'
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

const MAX_SHOWN = 500

interface GlobArgs {
  pattern: string
  path?: string
}

interface GlobValue {
  paths: string[]
  /** All files that fit, shown or not. */
  total: number
  unreadable: boolean
}

/** The `glob` tool. */
export function globTool(ctx: PluginContext): Tool<GlobArgs, GlobValue> {
  return {
    name: 'glob',
    description:
      'List files by name, such as src/**/*.ts. A pattern without a slash matches at any depth; ./* is the top ' +
      'level only. Follows .gitignore.',
    parameters: {
      type: 'object',
      properties: {
        pattern: { type: 'string', minLength: 1 },
        path: { type: 'string', description: 'Folder' },
      },
      required: ['pattern'],
    },
    output: {
      type: 'object',
      properties: {
        paths: { type: 'array', items: { type: 'string' } },
        total: { type: 'integer' },
        unreadable: { type: 'boolean' },
      },
      required: ['paths', 'total', 'unreadable'],
    },
    usesMachine: true,
    idempotent: true,
    timeoutMs: TIMEOUT_MS,
    inCopy: (args, move) => ({ ...args, pattern: move(args.pattern), path: args.path && move(args.path) }),
    intents: (args, { agent }) => searchIntents(ctx, agent, rooted(args).folder),
    execute: async (args, context) => list(await scopeOf(ctx, context, rooted(args).glob)),
    render,
    present: ({ pattern, path }, { cwd, value }) => ({
      kind: 'matches',
      verb: 'Find',
      subject: subjectOf(cwd, pattern, path),
      file: path,
      summary: value && (value.total > 0 ? count(value.total, 'file') : 'no files'),
    }),
  }
}

/** A pattern that leads out of its folder names another, and that one must be judged and walked. */
function rooted({ pattern, path }: GlobArgs): { folder: string; glob: string } {
  const base = path || '.'
  const lead = /^(?:\/|~\/|\.\.\/)(?:[^/*?[{]*\/)*/.exec(pattern)?.[0]
  if (lead === undefined) return { folder: base, glob: pattern }
  return { folder: lead.startsWith('..') ? `${base}/${lead}` : lead, glob: `./${pattern.slice(lead.length)}` }
}

async function list({ machine, search, admit }: Scope): Promise<GlobValue> {
  const found: string[] = []
  const { unreadable } = await machine.files({ ...search, isShown: true }, (name) => {
    const path = admit(name)
    if (path !== undefined) found.push(path)
  })
  const paths: string[] = []
  let size = 0
  for (const path of found.sort(compareText).slice(0, MAX_SHOWN)) {
    size += Buffer.byteLength(path) + 1
    if (size <= MAX_RESULT_BYTES) paths.push(path)
  }
  return { paths, total: found.length, unreadable }
}

function render({ paths, total, unreadable }: GlobValue, { pattern }: GlobArgs): string {
  const lines = paths.map(printable)
  if (total === 0) lines.push(`No files match.${listNote(pattern)}`)
  if (total > paths.length) lines.push(`[The first ${paths.length} of ${total} files. Narrow the pattern or path.]`)
  if (unreadable) lines.push(UNREADABLE_NOTE)
  return lines.join('\n')
}
