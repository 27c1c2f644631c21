import {
  count,
  decodeText,
  encodeLike,
  encodingOf,
  isBinary,
  type PluginContext,
  realName,
  type Tool,
  ToolError,
} from '../../api.ts'
import {
  CHANGED_PROPERTIES,
  type Change,
  type Changed,
  changeDetails,
  commit,
  loadOriginal,
  notesOf,
  type Original,
  previewChange,
  requireAscii,
  unmasked,
} from './change.ts'
import { acquaintance, explained, type Target, targetOf, twinNote } from './target.ts'

interface WriteArgs {
  file_path: string
  content: string
}

interface WriteValue extends Changed {
  created: boolean
}

/** The `write` tool. */
export function writeTool(ctx: PluginContext): Tool<WriteArgs, WriteValue> {
  return {
    name: 'write',
    description:
      'Create a file and its folders, or replace one that you have read, keeping its encoding and ' +
      'line endings. To change a part, use edit.',
    parameters: {
      type: 'object',
      properties: { file_path: { type: 'string', minLength: 1 }, content: { type: 'string' } },
      required: ['file_path', 'content'],
    },
    output: {
      type: 'object',
      properties: { ...CHANGED_PROPERTIES, created: { type: 'boolean' } },
      required: ['path', 'bytes', 'detachedLinks', 'created'],
    },
    takesMasks: true,
    usesMachine: true,
    inCopy: (args, move) => ({ ...args, file_path: move(args.file_path) }),
    intents: async ({ file_path }, { agent }) => [
      { action: 'write', resource: await realName(ctx.machine.of(agent), file_path) },
    ],
    preview: (args, scope) => previewChange(targetOf(ctx, scope), (target) => plan(target, args)),
    execute(args, context) {
      const target = targetOf(ctx, context)
      return explained('write', target, async () => {
        const change = await plan(target, args)
        const note = await twinNote(target, args.file_path)
        return { ...(await commit(target, change, context.signal)), ...note, created: !change.original }
      })
    },
    render: (value, { file_path }) =>
      `${value.created ? 'Created' : 'Replaced'} ${file_path} (${count(value.bytes, 'byte')}).${notesOf(value)}`,
    details: changeDetails,
    present: ({ file_path }) => ({ kind: 'diff', verb: 'Write', file: file_path, after: 'content' }),
  }
}

async function plan(target: Target, { file_path, content }: WriteArgs): Promise<Change> {
  if (file_path.endsWith('/')) {
    throw new ToolError(`${file_path} names a folder. Give the path of a file.`, { code: 'NOT_A_FILE' })
  }
  const original = await loadOriginal(target)
  if (!original) return { original, bytes: Buffer.from(await unmasked(content, original, target)), seen: true }
  requireSeen(target, original)
  const text = await unmasked(content, original, target)
  return { original, bytes: inFormatOf(original.bytes, text, target), seen: true }
}

/** Fails unless the session has seen what it would replace. */
export function requireSeen(target: Target, original: Original): void {
  const known = acquaintance(target, original.bytes)
  if (known === 'current') return
  const cause = known === 'stale' ? 'has changed since you last read it' : 'exists, and you have not read it'
  throw new ToolError(`${target.shown} ${cause}. Nothing was written. Read it first.`, { code: 'FILE_NOT_SEEN' })
}

/** `read` shows no encoding, mark or CR, so a model cannot be asked to reproduce them. */
export function inFormatOf(original: Buffer, content: string, target: Target): Buffer {
  if (isBinary(original)) return Buffer.from(content)
  if (!encodingOf(original)) requireAscii(content, target)
  const before = decodeText(original)
  const onlyCrlf = before.includes('\r\n') && !/(?<!\r)\n/.test(before)
  return encodeLike(original, onlyCrlf ? content.replace(/\r?\n/g, '\r\n') : content)
}
