import { count, type Intent, type PluginContext, realName, type Tool, type ToolContext, ToolError } from '../../api.ts'
import { CHANGED_PROPERTIES, failedPreview, notesOf } from './change.ts'
import type { Patched, planPatch } from './patch-plan.ts'
import { targetOf } from './target.ts'

/** OpenAI's models since GPT-4.1, under any provider's name for them. */
const TRAINED_ON_IT = /(?<![a-z\d])(?:gpt-?(?:4[.-]1(?!\d)|[5-9]|[12]\d(?!\d)|oss)|o[34](?![a-z\d])|codex)/i
const FILE_HEADER = /^\*\*\* (?:Add|Delete|Update) File: *(.*\S)/gm
const MAX_LOGGED_LENGTH = 64_000
const VERBS = { added: 'Added', updated: 'Updated', deleted: 'Deleted' }

/** The `apply_patch` tool. */
export function patchTool(ctx: PluginContext): Tool<{ input: string }, { files: Patched[] }> {
  const load = (): Promise<typeof import('./patch-plan.ts')> => import('./patch-plan.ts')
  async function plan(
    input: string,
    { agent, intents = [] }: Pick<ToolContext, 'agent' | 'intents'>,
  ): ReturnType<typeof planPatch> {
    return (await load()).planPatch(input, intents, (intent) => targetOf(ctx, { agent, intents: [intent] }))
  }
  return {
    name: 'apply_patch',
    description:
      'Change files with a patch, all or none. Not a shell command.\n' +
      '*** Begin Patch\n*** Update File: PATH\n*** Move to: NEW PATH (optional)\n@@ a line above the change (optional)\n' +
      ' context\n-old\n+new\n*** Add File: PATH\n+line\n*** Delete File: PATH\n*** End Patch',
    parameters: {
      type: 'object',
      properties: { input: { type: 'string' } },
      required: ['input'],
    },
    output: {
      type: 'object',
      properties: {
        files: {
          type: 'array',
          items: {
            type: 'object',
            properties: {
              ...CHANGED_PROPERTIES,
              shown: { type: 'string' },
              movedFrom: { type: 'string' },
              status: { enum: Object.keys(VERBS) },
            },
            required: ['path', 'shown', 'status', 'bytes', 'detachedLinks'],
          },
        },
      },
      required: ['files'],
    },
    listedFor: (model) => TRAINED_ON_IT.test(model.slice(model.indexOf('/') + 1)),
    takesMasks: true,
    usesMachine: true,
    inCopy: ({ input }, move) => ({ input: input.replace(/^ *\*\*\* .*/gm, move) }),
    async intents({ input }, { agent }) {
      const machine = ctx.machine.of(agent)
      const intents: Intent[] = []
      for (const { kind, path, moveTo } of (await load()).parsePatch(input)) {
        const resource = await realName(machine, path)
        intents.push({ action: 'write', resource })
        // Whether a hunk fits tells what the file holds, and a move shows it under another name.
        if (kind === 'Update') intents.push({ action: 'read', resource })
        if (moveTo === undefined) continue
        // To move a file to its own twin is to mend its name.
        const destination = await realName(machine, moveTo)
        intents.push({ action: 'write', resource: destination === resource ? moveTo : destination })
      }
      return intents
    },
    preview: async ({ input }, scope) => plan(input, scope).then((await load()).previewOf, failedPreview),
    async execute({ input }, context) {
      const drafts = await plan(input, context).catch((error: unknown) => {
        if (!(error instanceof ToolError)) throw error
        throw new ToolError(`No part of the patch was applied. ${error.message}`, { code: error.code })
      })
      return { files: await (await load()).commitAll(drafts, context.signal) }
    },
    render: ({ files }) =>
      files
        .filter(({ shown, status }) => status !== 'deleted' || !files.some(({ movedFrom }) => movedFrom === shown))
        .map(
          (file) =>
            `${file.movedFrom ? `Moved ${file.movedFrom} to` : VERBS[file.status]} ${file.shown}.${notesOf(file)}`,
        )
        .join('\n'),
    details({ files }) {
      let length = 0
      const diffs = files.map(({ shown, diff = '' }) => {
        length += diff.length
        return length <= MAX_LOGGED_LENGTH || !diff ? diff : `--- ${shown}\n+++ ${shown}\n[diff left out]\n`
      })
      return {
        seenFiles: files.flatMap(({ path, sha256 }) => (sha256 ? { path, seen: sha256 } : [])),
        ...(length > 0 && { diff: diffs.join('') }),
      }
    },
    present({ input }) {
      const names = [...new Set(Array.from(input.matchAll(FILE_HEADER), ([, name]) => name))]
      const subject = names.length > 3 ? count(names.length, 'file') : names.join(', ')
      return { kind: 'diff', verb: 'Patch', ...(names.length === 1 ? { file: subject } : { subject }) }
    },
  }
}
