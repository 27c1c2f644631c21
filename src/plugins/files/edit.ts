import { count, decodeText, encodingOf, isBinary, type PluginContext, type Tool, ToolError } from '../../api.ts'
import {
  CHANGED_PROPERTIES,
  type Change,
  type Changed,
  changeDetails,
  commit,
  linkNote,
  loadOriginal,
  previewChange,
  requireAscii,
  unknownEncoding,
  unmasked,
} from './change.ts'
import { alreadyMade, excerpts, nearMatches } from './mismatch.ts'
import { findOccurrences } from './splice.ts'
import { acquaintance, explained, missingFile, type Target, targetOf } from './target.ts'

interface EditArgs {
  file_path: string
  old_string: string
  new_string: string
  replace_all?: boolean
}

interface Replaced {
  replacements: number
  firstLine: number
}

/** The `edit` tool. */
export function editTool(ctx: PluginContext): Tool<EditArgs, Changed & Replaced> {
  return {
    name: 'edit',
    description:
      'Replace text in a file. old_string must match exactly, indentation included, and only once: ' +
      'add neighbouring lines to make it unique, or set replace_all.',
    parameters: {
      type: 'object',
      properties: {
        file_path: { type: 'string', minLength: 1 },
        old_string: { type: 'string' },
        new_string: { type: 'string' },
        replace_all: { type: 'boolean' },
      },
      required: ['file_path', 'old_string', 'new_string'],
      additionalProperties: false,
    },
    output: {
      type: 'object',
      properties: { ...CHANGED_PROPERTIES, replacements: { type: 'integer' }, firstLine: { type: 'integer' } },
      required: ['path', 'bytes', 'detachedLinks', 'replacements', 'firstLine'],
    },
    takesMasks: true,
    // Whether an edit matches tells what the file holds.
    usesMachine: true,
    inCopy: (args, move) => ({ ...args, file_path: move(args.file_path) }),
    intents: ({ file_path }) => ['write', 'read'].map((action) => ({ action, resource: file_path })),
    preview: (args, scope) => previewChange(targetOf(ctx, scope), (target) => plan(target, args)),
    execute(args, context) {
      const target = targetOf(ctx, context)
      return explained('edit', target, async () => {
        const { replacements, firstLine, ...change } = await plan(target, args)
        return { ...(await commit(target, change, context.signal)), replacements, firstLine }
      })
    },
    render: (value, { file_path }) =>
      `Edited ${file_path}: ${count(value.replacements, 'replacement')}, from line ${value.firstLine}.${linkNote(value)}`,
    details: changeDetails,
    present: ({ file_path, replace_all }) => ({
      kind: 'diff',
      verb: 'Edit',
      file: file_path,
      ...(!replace_all && { before: 'old_string', after: 'new_string' }),
    }),
  }
}

async function plan(target: Target, args: EditArgs): Promise<Change & Replaced> {
  const { shown } = target
  if (args.old_string === '')
    throw new ToolError('old_string is empty. Give the text to replace, or create a file with write.')
  const original = await loadOriginal(target)
  if (!original) throw await missingFile(target)
  if (isBinary(original.bytes)) throw new ToolError(`${shown} is binary. Change it with a command.`)

  const wanted = await unmasked(args.old_string, original, target)
  const replacement = await unmasked(args.new_string, original, target)
  const encoding = encodingOf(original.bytes)
  if (!encoding) requireAscii(wanted + replacement, target)
  const { lines, overlapping, maySplitCharacter, replaceWith } = findOccurrences(original.bytes, encoding, wanted)
  const quote = (describe: (text: string) => string): string => `\n${describe(decodeText(original.bytes))}`
  const [firstLine] = lines
  if (firstLine === undefined) {
    const near = quote((text) => alreadyMade(text, wanted, replacement) + nearMatches(text, wanted))
    throw new ToolError(`old_string is not in ${shown}. Nothing was changed.${near}`, { code: 'NO_MATCH' })
  }
  if (!args.replace_all && (lines.length > 1 || overlapping)) {
    const places = quote((text) => excerpts(text, lines, wanted.split('\n').length))
    throw new ToolError(
      `old_string matches ${overlapping ? 'overlapping places' : `${lines.length} times`} in ${shown}. ` +
        `Nothing was changed. Add neighbouring lines to pick one, or set replace_all.${places}`,
      { code: 'AMBIGUOUS_MATCH' },
    )
  }

  if (maySplitCharacter) throw unknownEncoding(target, 'old_string may start in the middle of a character')
  const bytes = replaceWith(replacement)
  if (bytes.equals(original.bytes)) {
    throw new ToolError('old_string and new_string are the same, line endings aside. Nothing was changed.')
  }
  const seen = acquaintance(target, original.bytes) === 'current'
  return { original, bytes, seen, replacements: lines.length, firstLine }
}
