import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { descriptionOf, flagField, readFromShelf, type Shelf, textField } from '../../host/front-matter.ts'
import { messageOf } from '../api.ts'

/** An agent that a Markdown file describes. */
export interface NamedAgent {
  description: string
  instructions: string
  model?: string
  tools?: string[]
  disallowedTools?: string[]
  readOnly?: boolean
}

/** Claude Code's names for our tools, where they differ by more than case. */
const SPELLINGS = new Map(
  Object.entries({ webfetch: 'web_fetch', todowrite: 'todo', multiedit: 'edit', task: 'subagent', ls: 'glob' }),
)

/** The agents on `shelves`, by name. The nearest wins. */
export async function namedAgents(
  shelves: readonly Shelf[],
  warn: (text: string) => void,
): Promise<Map<string, NamedAgent>> {
  const agents = new Map<string, NamedAgent>()
  for (const shelf of shelves) {
    for (const entry of readdirSync(shelf.path)
      .filter((name) => name.endsWith('.md'))
      .sort()) {
      const file = join(shelf.path, entry)
      try {
        const markdown = await readFromShelf(shelf, file)
        if (!markdown.body && Object.keys(markdown.fields).length === 0) throw new Error('it is empty')
        const name = textField(markdown, 'name') ?? entry.slice(0, -'.md'.length)
        const tools = toolNames(markdown.fields.tools)
        const partial = tools?.find((tool) => tool.includes('('))
        if (partial) warn(`${file} gives part of a tool, ${partial}, so its agent does not get that tool. Use a rule.`)
        const model = textField(markdown, 'model')
        if (agents.has(name)) continue
        agents.set(name, {
          description: descriptionOf(markdown),
          instructions: markdown.body.trim(),
          // Another harness's short names, such as "sonnet" or "inherit", mean nothing here.
          model: model?.includes('/') ? model : undefined,
          tools: tools?.includes('*') ? undefined : tools,
          disallowedTools: toolNames(markdown.fields.disallowedTools)?.map((tool) => tool.replace(/\(.*/, '')),
          readOnly: flagField(markdown, 'read-only'),
        })
      } catch (error) {
        warn(`${file} was skipped: ${messageOf(error)}.`)
      }
    }
  }
  return agents
}

function toolNames(field: unknown): string[] | undefined {
  return String(field ?? '')
    .match(/[^\s,(]+(?:\([^)]*\))?/g)
    ?.map(toolName)
}

function toolName(spelt: string): string {
  return spelt.startsWith('mcp__') ? spelt : (SPELLINGS.get(spelt.toLowerCase()) ?? spelt.toLowerCase())
}
