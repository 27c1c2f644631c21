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
const CAT = /^cat\s/
/** After a pipe, the model cannot tell whether it was shown all. */
const PIPED_CAT = /\bcat\s(?:[^;&|\n]|>&)*\|(?!\|)/
const NO_PATCH_COMMAND = /\bapply_?patch: (?:command )?not found/

/** The result of a call, with the files that it showed whole in `details.seenFiles`. */
export async function afterCommand(ctx: PluginContext, call: ToolCall, result: ToolResult): Promise<ToolResult> {
  const { intents = [] } = call
  const commands = intents.filter(({ action }) => action === 'bash')
  // Without a value nothing ran here, as in a replay.
  if (commands.length === 0 || result.value === undefined) return result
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
  const runsCat = commands.some(({ resource, aliases = [] }) => [resource, ...aliases].some((text) => CAT.test(text)))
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
