// What the file tools make of commands that do their work: `cat` for `read`, and `apply_patch` typed into a shell.
import {
  decodeText,
  type Intent,
  isBinary,
  type PluginContext,
  sha256,
  type ToolCall,
  type ToolResult,
} from '../../api.ts'

/** No command's output is longer. */
const MAX_SHOWN_BYTES = 100_000
const MAX_FILES = 50
/** `cat`, and what models use in its place. */
const CAT = /^(?:cat|nl|head|sed -n)\s/
/** After a pipe, the model cannot tell whether it was shown all. */
const PIPED_CAT = /\b(?:cat|nl|head|sed)\s(?:[^;&|\n]|>&)*\|(?!\|)/
const NO_PATCH_COMMAND = /\bapply_?patch: (?:command )?not found/

/** Listens to the results of commands. A seam that nobody hears costs a step nothing, so it waits for the first one. */
export function followCommands(ctx: PluginContext): void {
  let isFollowing = false
  ctx.on('tools/execute', ({ intents }) => {
    if (isFollowing || !intents?.some(isCommand)) return
    isFollowing = true
    ctx.on(
      'tools/post-execute',
      (call, next) =>
        call.intents?.some(isCommand) ? next().then((result) => afterCommand(ctx, call, result)) : undefined,
      // Outermost, to go by what the model reads in the end.
      { before: ['*'] },
    )
  })
}

const isCommand = ({ action }: Intent): boolean => action === 'bash'

/** The result of a command, with the files that it showed whole in `details.seenFiles`. */
async function afterCommand(ctx: PluginContext, call: ToolCall, result: ToolResult): Promise<ToolResult> {
  const { intents = [] } = call
  // Without a value nothing ran here, as in a replay.
  if (result.value === undefined) return result
  if (
    NO_PATCH_COMMAND.test(result.content) &&
    ctx.tools.offer(call.agent).tools.some(({ name }) => name === 'apply_patch')
  ) {
    const wayOut = 'The patch was not applied: apply_patch is a tool, not a command. Call it with the patch as input.'
    return {
      ...result,
      content: `${result.content.replace(/\n?$/, '\n')}[${wayOut} Its paths start at the workspace.]`,
    }
  }
  const runsCat = intents
    .filter(isCommand)
    .some(({ resource, aliases = [] }) => [resource, ...aliases].some((text) => CAT.test(text)))
  // What a program's call returns goes to the program, and not to the model.
  if (!runsCat || call.parent || !call.usesMachine) return result
  if (Object.values(call.arguments).some((text) => typeof text === 'string' && PIPED_CAT.test(text))) return result
  const seenFiles = await shownWhole(ctx, call, intents, result.content)
  return seenFiles.length > 0 ? { ...result, details: { ...result.details, seenFiles } } : result
}

/** The output itself is the proof, so it does not matter how it was cut or where else it went. */
async function shownWhole(
  ctx: PluginContext,
  { agent }: ToolCall,
  intents: readonly Intent[],
  output: string,
): Promise<{ path: string; seen: string }[]> {
  const machine = ctx.machine.of(agent)
  const pathsOf = (wanted: string): string[] =>
    intents.flatMap(({ action, resource }) => (action === wanted ? resource : []))
  const written = pathsOf('write')
  const outputs = [output, output.replace(/^ *\d+\t/gm, '')]
  const files: { path: string; seen: string }[] = []
  for (const path of pathsOf('read')
    .filter((one) => !written.includes(one))
    .slice(0, MAX_FILES)) {
    const bytes = await machine.readFile(path, MAX_SHOWN_BYTES).catch(() => undefined)
    if (!bytes || bytes.length === MAX_SHOWN_BYTES || isBinary(bytes)) continue
    const text = agent.redact(decodeText(bytes))
    if (outputs.some((shown) => shown.includes(text))) files.push({ path, seen: sha256(bytes) })
  }
  return files
}
