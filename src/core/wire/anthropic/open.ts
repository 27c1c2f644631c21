import { isRecord, type JsonObject } from '../../protocol/json.ts'
import type { RequestHeader, ToolSpec } from '../../protocol/requests.ts'
import { bodyOverrides } from '../encoding.ts'
import { type Family, familyOf } from './family.ts'

const OWN_FIELDS = ['model', 'stream', 'system', 'tools', 'messages']

const LEAST_BUDGET = 1024
const BUDGETS = new Map([
  ['minimal', LEAST_BUDGET],
  ['low', 4096],
  ['medium', 10_000],
  ['high', 20_000],
  ['xhigh', 32_000],
  ['max', 48_000],
])

/** The body up to its list of messages. A null in `spec.body` takes a field out. */
export function openBody({ spec, system, tools }: RequestHeader): { text: string; items: string[] } {
  const family = familyOf(spec)
  const overrides = bodyOverrides(spec, OWN_FIELDS)
  const maxTokens = Number(spec.body?.max_tokens ?? spec.maxTokens ?? family.maxTokens)
  const settings: JsonObject = {
    max_tokens: maxTokens,
    ...thinkingFields(family, spec.effort, maxTokens),
    // The server moves this breakpoint to the last block, so no message has to change as the history grows.
    cache_control: family.thinking === 'deepseek' ? undefined : { type: 'ephemeral' },
    ...overrides,
  }
  const thinks = isRecord(settings.thinking) && settings.thinking.type !== 'disabled'
  const text = system.flatMap((section) => (section.text.trim() ? [section.text] : [])).join('\n\n')
  const fields = JSON.stringify({
    model: spec.model,
    stream: true,
    temperature: family.takesTemperature && !thinks ? spec.temperature : undefined,
    ...settings,
    tools: tools.length > 0 ? tools.map((tool) => toolItem(tool, family)) : undefined,
    // Both breakpoints are alike: a longer lifetime may not follow a shorter one.
    system: text ? [{ type: 'text', text, cache_control: settings.cache_control }] : undefined,
  })
  return { text: `${fields.slice(0, -1)},"messages":[`, items: [] }
}

function toolItem({ name, description, parameters }: ToolSpec, { isClaude }: Family): JsonObject {
  return {
    name,
    description,
    input_schema: { ...parameters, type: 'object' },
    // Otherwise a long argument is held back until it is whole, and its writing looks like a stall.
    eager_input_streaming: isClaude || undefined,
  }
}

function thinkingFields({ thinking }: Family, effort: string | undefined, maxTokens: number): JsonObject {
  if (effort === 'off') return { thinking: { type: 'disabled' } }
  const named = { output_config: effort ? { effort } : undefined }
  switch (thinking) {
    case 'adaptive':
      return { thinking: { type: 'adaptive', display: 'summarized' }, ...named }
    case 'deepseek':
      // The schema requires a budget, which this server ignores.
      return { thinking: { type: 'enabled', budget_tokens: LEAST_BUDGET }, ...named }
    case 'budget': {
      const wanted = /^\d+$/.test(effort ?? '') ? Math.max(Number(effort), LEAST_BUDGET) : BUDGETS.get(effort ?? '')
      // A word that we do not know is the server's to judge.
      if (wanted === undefined) return named
      // The budget counts against `max_tokens`, and the answer needs room too.
      const budget = Math.min(wanted, Math.floor(maxTokens * 0.75))
      return budget < LEAST_BUDGET ? {} : { thinking: { type: 'enabled', budget_tokens: budget } }
    }
  }
}
