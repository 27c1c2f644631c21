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
        const name = textField(markdown, 'name') ?? entry.slice(0, -'.md'.length)
        const { tools } = markdown.fields
        const model = textField(markdown, 'model')
        if (agents.has(name)) continue
        agents.set(name, {
          description: descriptionOf(markdown),
          instructions: markdown.body.trim(),
          // Another harness's short names, such as "sonnet" or "inherit", mean nothing here.
          model: model?.includes('/') ? model : undefined,
          tools: tools
            ? String(tools)
                .split(/[\s,]+/)
                .filter(Boolean)
                .map(toolName)
            : undefined,
          readOnly: flagField(markdown, 'read-only'),
        })
      } catch (error) {
        warn(`${file} was skipped: ${messageOf(error)}.`)
      }
    }
  }
  return agents
}

function toolName(spelt: string): string {
  return spelt.startsWith('mcp__') ? spelt : (SPELLINGS.get(spelt.toLowerCase()) ?? spelt.toLowerCase())
}
