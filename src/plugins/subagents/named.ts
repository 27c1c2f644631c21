import { basename } from 'node:path'
import { type Agent, isRecord, oneLine, type PermissionsService, type PluginContext } from '../../api.ts'
import { closest } from '../../core/protocol/schema-wording.ts'
import { isNameOf, namesOf } from '../../core/protocol/tool-spellings.ts'
import { descriptionOf, field, flagField, type Markdown, textField } from '../../machine/front-matter.ts'
import { PromptFolderReader } from '../../machine/prompt-folder-reader.ts'
import type { PromptFolder } from '../../machine/prompt-folders.ts'

/** An agent that a Markdown file describes. */
export interface NamedAgent {
  description: string
  instructions: string
  model?: string
  readOnly: boolean
  /** Those of `tools` that it may have. Nothing if it sets no bounds. */
  choose(tools: readonly string[]): string[] | undefined
}

const MAX_NAME = 64

/** The agents in `sources`, by name. The nearest wins. */
export async function namedAgents(
  ctx: PluginContext,
  agent: Agent,
  sources: readonly PromptFolder[],
): Promise<Map<string, NamedAgent>> {
  const reader = new PromptFolderReader(agent, () => ctx.get<PermissionsService>('permissions'))
  const present = ctx.tools.offer(agent).tools.map(({ name }) => name)
  const agents = new Map<string, NamedAgent>()
  for (const source of sources) {
    for (const file of reader.markdownIn(source.path)) {
      await reader.read(source, file, (markdown) => {
        const name = oneLine(textField(markdown, 'name') ?? basename(file).slice(0, -'.md'.length), MAX_NAME)
        const note = (words: string): void => reader.note(file, words)
        if (!agents.has(name)) agents.set(name, agentOf(markdown, present, note))
      })
    }
  }
  return agents
}

function agentOf(markdown: Markdown, present: readonly string[], note: (words: string) => void): NamedAgent {
  if (!markdown.body && Object.keys(markdown.fields).length === 0) throw new Error('it is empty')
  const allowed = toolList(markdown, 'tools')
  const barred = toolList(markdown, 'disallowedTools')?.map((entry) => entry.replace(/\(.*/, ''))
  const partial = allowed?.find((entry) => entry.includes('('))
  if (partial) note(`gives part of a tool, ${partial}, so its agent does not get that tool. Use a rule.`)
  for (const entry of barred ?? []) {
    const meant = !present.some((tool) => covers(entry, tool)) && closest(entry, present.flatMap(namesOf))
    if (meant) note(`disallows "${oneLine(entry, MAX_NAME)}", which is no tool here. Did you mean ${meant}?`)
  }
  const model = textField(markdown, 'model')
  const mayHave = (tool: string): boolean =>
    (allowed?.some((entry) => covers(entry, tool)) ?? true) && !barred?.some((entry) => covers(entry, tool))
  return {
    description: descriptionOf(markdown),
    instructions: markdown.body,
    // Another harness's short names, such as "sonnet" or "inherit", mean nothing here.
    model: model?.includes('/') ? model : undefined,
    readOnly: flagField(markdown, 'read-only') ?? textField(markdown, 'permissionMode') === 'plan',
    choose: (tools) => (barred || (allowed && !allowed.includes('*')) ? tools.filter(mayHave) : undefined),
  }
}

function toolList(markdown: Markdown, key: string): string[] | undefined {
  const value = field(markdown, key)
  if (!value) return undefined
  if ([value].flat().some(isRecord)) throw new Error(`its ${key} must be a list of names, such as "read, grep"`)
  return String(value).match(/[^\s,("'[\]]+(?:\([^)]*\))?/g) ?? []
}

/** An entry is a name in either spelling, a start followed by `*`, or a whole server as `mcp__SERVER`. */
function covers(entry: string, tool: string): boolean {
  if (entry.endsWith('*')) return namesOf(tool).some((name) => name.startsWith(entry.slice(0, -1)))
  if (entry.startsWith('mcp__')) return tool === entry || tool.startsWith(`${entry}__`)
  return isNameOf(tool, entry)
}
