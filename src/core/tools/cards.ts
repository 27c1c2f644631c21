import type { Card, LoggedCard, ResultCard } from '../protocol/cards.ts'
import { deepFreeze, type JsonObject } from '../protocol/json.ts'
import type { SessionState } from '../protocol/state.ts'
import type { Tool } from '../protocol/tools.ts'
import type { ToolRegistry } from './registry.ts'

const CALL_TEXTS = ['kind', 'label', 'verb', 'subject', 'file', 'input', 'language', 'before', 'after'] as const
const RESULT_TEXTS = ['summary', 'text', 'omit'] as const
/** A longer text is left out, not cut: half a secret would escape its mask. */
const MAX_TEXT = 20_000

/** The card to log with a call that has yet to be admitted. A tool's mistake costs only the card. */
export function callCard(
  registry: ToolRegistry,
  { id, settings }: SessionState,
  name: string,
  args: JsonObject,
): LoggedCard | undefined {
  const cardFor = (tool: Tool | undefined, given: JsonObject): LoggedCard | undefined => {
    const card = tool?.present?.(deepFreeze(given), { cwd: settings.cwd })
    const line = Number.isSafeInteger(card?.line) && Number(card?.line) > 0 ? card?.line : undefined
    return card && { kind: 'text', ...textsOf(card, CALL_TEXTS), line }
  }
  try {
    const { byName } = registry.presented(id, settings)
    const tool = byName.get(name)?.tool
    const target = tool?.forward?.(deepFreeze(args))
    if (typeof target?.name !== 'string') return cardFor(tool, args)
    const within = Object.keys(args).find((key) => args[key] === target.arguments)
    return { kind: 'text', label: target.name, ...cardFor(byName.get(target.name)?.tool, target.arguments), within }
  } catch {
    return undefined
  }
}

/** The card to log with a result. One that a plugin rewrote has lost its value, so nothing of that shows here. */
export function resultCard(tool: Tool, args: JsonObject, cwd: string, value: unknown): ResultCard | undefined {
  try {
    const card = value === undefined ? undefined : tool.present?.(args, { cwd, value })
    const texts = card && textsOf(card, RESULT_TEXTS)
    return texts && Object.keys(texts).length > 0 ? texts : undefined
  } catch {
    return undefined
  }
}

function textsOf<Key extends keyof Card>(card: Card, keys: readonly Key[]): Partial<Pick<Card, Key>> {
  const texts: Partial<Pick<Card, Key>> = {}
  for (const key of keys) {
    const text = card[key]
    if (typeof text === 'string' && text.length <= MAX_TEXT) texts[key] = text
  }
  return texts
}
