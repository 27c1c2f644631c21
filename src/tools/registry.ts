import { type Disposer, type Entry, type Order, type Owner, Registry } from '../kernel/registry.ts'
import { RepriseError } from '../protocol/errors.ts'
import { isRecord } from '../protocol/json.ts'
import type { ToolSpec } from '../protocol/requests.ts'
import { compareText } from '../protocol/text.ts'
import type { Tool, ToolCall } from '../protocol/tools.ts'

export type Guard = (call: ToolCall) => string | undefined | void
export type Restriction = (name: string, agentId: string) => string | undefined | void

/** The tools that one agent can be offered. */
export interface Toolset {
  byName: ReadonlyMap<string, Tool>
  /** Sorted by name, so that the order in which plugins loaded cannot change a request. */
  specs: readonly ToolSpec[]
}

/** The registered tools, with the guards and restrictions on them. */
export class ToolRegistry {
  readonly guards = new Registry<Guard>('guards')
  readonly restrictions = new Registry<Restriction>('restrictions')
  readonly #tools = new Registry<Tool>('tools')
  readonly #toolsets = new WeakMap<readonly Entry<Tool>[], Toolset>()

  register(owner: Owner, tool: Tool): Disposer {
    const rival = this.#tools
      .for(owner.agent)
      .find(({ value, agent }) => value.name === tool?.name && agent === owner.agent)
    const fault = rival ? `plugin "${rival.plugin}" has a tool of that name. Disable one of the two` : faultOf(tool)
    if (fault) {
      throw new RepriseError(
        'PLUGIN_LOAD_FAILED',
        `plugin "${owner.plugin}" cannot add the tool "${tool?.name}": ${fault}.`,
      )
    }
    return this.#tools.add(owner, tool, NO_ORDER)
  }

  /** The same object until a tool is added or removed. An agent's own tool hides a shared one of the same name. */
  toolset(agent?: string): Toolset {
    const entries = this.#tools.for(agent)
    let toolset = this.#toolsets.get(entries)
    if (!toolset) {
      const sharedFirst = entries.toSorted((a, b) => Number(a.agent !== undefined) - Number(b.agent !== undefined))
      const visible = [...new Map(sharedFirst.map((entry) => [entry.value.name, entry])).values()]
      toolset = {
        byName: new Map(visible.map(({ value }) => [value.name, value])),
        specs: visible.map(specOf).sort((a, b) => compareText(a.name, b.name)),
      }
      this.#toolsets.set(entries, toolset)
    }
    return toolset
  }
}

const NO_ORDER: Order = {}

function specOf({ plugin, value: { name, description, parameters } }: Entry<Tool>): ToolSpec {
  return { name, source: `plugin:${plugin}`, description, parameters }
}

/** Plugins are often plain JavaScript, and one bad tool would fail every request. */
function faultOf(tool: Tool | undefined): string | undefined {
  if (typeof tool?.name !== 'string' || !/^[\w-]{1,64}$/.test(tool.name))
    return 'its name must be 1 to 64 of A-Za-z0-9_-'
  if (typeof tool.description !== 'string') return 'it needs a description'
  if (typeof tool.execute !== 'function') return 'it needs an execute function'
  if (isRecord(tool.parameters) && '~standard' in tool.parameters && '_zod' in tool.parameters) {
    return 'its parameters are a zod schema, so pass it through defineTool'
  }
  if (tool.parameters?.type !== 'object') return 'its parameters must be a JSON Schema of type "object"'
  return undefined
}
