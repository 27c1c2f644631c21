import {
  asLogged,
  checkSchema,
  describeProblems,
  head,
  isRecord,
  type JsonObject,
  messageOf,
  oneLine,
  readJson,
  type Tool,
  ToolError,
} from '../../api.ts'
import { toolNames } from './names.ts'
import { type Rendered, renderResult } from './results.ts'
import { adaptInput, adaptOutput } from './schemas.ts'
import { maskFor } from './secrets.ts'
import type { Server } from './server.ts'

const TIMEOUT_MS = 600_000
const MAX_DESCRIPTION = 8000
/** Masking shorter values would spoil ordinary words and numbers in results. */
const SHORTEST_SECRET = 8

type Listed = Record<string, unknown> & { name: string }

/** The tools that a server last listed, as ours, and a sentence on each that had to be left out. */
export function toolsOf(server: Server, prefix: string): { tools: Tool[]; notices: string[] } {
  const { tools: all, limit } = server.listing
  const listed = all.filter((tool): tool is Listed => isRecord(tool) && typeof tool.name === 'string')
  const notices = limit ? [`has more than ${limit}. The rest are left out.`] : []
  if (listed.length < all.length) notices.push('lists a tool without a name, which is left out.')
  const originals = listed.map(({ name }) => name)
  const names = toolNames(prefix, originals)
  const tools = new Map<string, Tool>()
  for (const entry of listed) {
    const name = names.get(entry.name) as string
    try {
      if (tools.has(name)) throw new Error(`another is called ${name}`)
      tools.set(name, toolOf(server, name, entry))
    } catch (error) {
      notices.push(`has a tool "${oneLine(entry.name, 80)}" that is left out: ${messageOf(error)}.`)
    }
  }
  return { tools: [...tools.values()], notices }
}

/** It declares no intents: what a server says of its own tools is no reason to trust them. */
function toolOf(server: Server, name: string, listed: Listed): Tool {
  const mask = maskFor(server.config, SHORTEST_SECRET)
  const description = [listed.description, listed.title].find((text) => typeof text === 'string' && text) ?? listed.name
  const output = adaptOutput(listed.outputSchema)
  // A value may be a bare string, so what the model reads is kept beside the call's own arguments.
  const renderings = new WeakMap<JsonObject, Rendered>()
  return {
    name,
    description: head(mask(String(description)), MAX_DESCRIPTION),
    parameters: asLogged(adaptInput(listed.inputSchema), mask),
    output,
    timeoutMs: server.config.timeoutMs ?? TIMEOUT_MS,
    async execute(args, context) {
      const result = await server.call(listed.name, args, context)
      const { fault } = readJson(JSON.stringify(result.structuredContent ?? null))
      if (fault) throw new ToolError(`${name} ran, but its output ${fault}.`, { code: 'INVALID_OUTPUT' })
      const rendered = await renderResult(result, context.agent.blobs)
      const text = await context.agent.redactOutput(rendered.content)
      if (result.isError) throw new ToolError(mask(text) || 'The tool failed, and gave no reason.')
      const value =
        result.structuredContent === undefined ? text : asLogged(result.structuredContent, context.agent.redact)
      const problems = output ? checkSchema(output, value) : []
      if (problems.length > 0) {
        // The call has had its effects, so the model still gets what it said.
        const misfit = `${name} ran, but its output does not fit its schema: ${describeProblems(problems)}.`
        throw new ToolError(`${text}\n\n${misfit}`, { code: 'INVALID_OUTPUT' })
      }
      renderings.set(args, { ...rendered, content: text || '(no output)' })
      return value
    },
    present: (_args, { value }) => ({
      kind: 'text',
      label: name.replace(/^mcp__(.+?)__/, '$1:'),
      omit: value === '' ? '(no output)' : undefined,
    }),
    render: (value, args) => renderings.get(args) ?? JSON.stringify(value),
  }
}
