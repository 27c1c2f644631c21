import type { Entry } from '../kernel/registry.ts'
import { sha256 } from '../protocol/hash.ts'
import type { ToolSpec } from '../protocol/requests.ts'
import type { Settings } from '../protocol/settings.ts'
import type { Offer, Tool, ToolInfo } from '../protocol/tools.ts'

/** The tools that one agent has, and what its model is shown of them. How a tool is shown gives it no rights. */
export interface Presented {
  offer: Offer
  byName: ReadonlyMap<string, { plugin: string; tool: Tool; info: ToolInfo }>
  /** The function definitions of a request. */
  specs: readonly ToolSpec[]
}

export type Audience = Pick<Settings, 'cwd' | 'tools' | 'allowedTools'>

/** Picks from `entries`, which are sorted by name, what an agent with these settings has. */
export function present(
  entries: readonly Entry<Tool>[],
  { cwd, tools: presentation = 'native', allowedTools }: Audience,
): Presented {
  const allowed = entries
    .filter(({ value }) =>
      value.runsPrograms ? presentation !== 'native' : (allowedTools?.includes(value.name) ?? true),
    )
    // An allow-list is short, and may lack the tools that load a deferred one.
    .map(({ plugin, value: tool }) => ({ plugin, tool, info: infoOf(tool, tool.deferred === true && !allowedTools) }))
  const offerOf = (chosen: typeof allowed): Offer =>
    Object.freeze({ cwd, presentation, tools: Object.freeze(chosen.map(({ info }) => info)) })
  const certain = offerOf(allowed.filter(({ tool }) => !tool.offeredWhen))
  const had = allowed.filter(({ tool }) => tool.offeredWhen?.(certain) ?? true)
  const defined = had.filter(({ info }) => !info.deferred && (presentation !== 'code' || info.runsPrograms))
  return {
    offer: offerOf(had),
    byName: new Map(had.map((one) => [one.tool.name, one])),
    specs: defined.map(({ plugin, info: { name, description, parameters } }) => ({
      name,
      source: `plugin:${plugin}`,
      description,
      parameters,
    })),
  }
}

function infoOf({ name, description, parameters, output, runsPrograms }: Tool, deferred: boolean): ToolInfo {
  let hash: string | undefined
  return Object.freeze({
    name,
    description,
    parameters,
    output,
    runsPrograms,
    deferred,
    get hash() {
      hash ??= sha256(JSON.stringify([name, description, parameters])).slice(0, 16)
      return hash
    },
  })
}
