import type { Heard } from '../kernel/hooks.ts'
import type { Entry } from '../kernel/registry.ts'
import { messageOf } from '../protocol/errors.ts'
import type { Decider } from '../protocol/events.ts'
import { VERDICTS, type VerdictKind } from '../protocol/settings.ts'
import type { ToolCall, Verdict } from '../protocol/tools.ts'
import type { Guard } from './registry.ts'

/** The verdict that stands. */
export interface Ruling {
  kind: VerdictKind
  reason: string
  by: Decider
  grants: readonly string[]
}

const UNJUDGED: Ruling = { kind: 'ask', reason: 'no policy has allowed it', by: { kind: 'nobody' }, grants: [] }

/** The strictest of the gates' verdicts. Their order picks only whose words are used among equals. */
export function strictest(heard: readonly Heard<Verdict>[]): Ruling {
  const verdicts = heard.map((opinion) => ({ plugin: opinion.plugin, ...usable(opinion) }))
  const [winner] = verdicts.toSorted((a, b) => strictness(b) - strictness(a))
  if (!winner) return UNJUDGED
  const { kind, plugin, reason = `plugin "${plugin}" says so`, by = { kind: 'plugin', plugin }, grants = [] } = winner
  return { kind, reason, by, grants }
}

/** A gate that throws or talks nonsense denies. */
function usable(opinion: Heard<Verdict>): Verdict {
  if ('error' in opinion)
    return { kind: 'deny', reason: `plugin "${opinion.plugin}" failed: ${messageOf(opinion.error)}` }
  if (VERDICTS.includes(opinion.said.kind)) return opinion.said
  return { kind: 'deny', reason: `plugin "${opinion.plugin}" gave a verdict whose kind is not allow, ask or deny` }
}

/** Deny, ask, allow; then the fallbacks, which yield to any of those. */
function strictness({ kind, fallback }: Verdict): number {
  return VERDICTS.indexOf(kind) - (fallback && kind !== 'deny' ? 2 : 0)
}

/** The first guard's objection to `call`. A guard that throws, or is not synchronous, objects. */
export function objection(guards: readonly Entry<Guard>[], call: (plugin: string) => ToolCall): Ruling | undefined {
  for (const { value: guard, plugin } of guards) {
    const reason = reasonOf(guard, call(plugin), plugin)
    if (reason) return { kind: 'deny', reason, by: { kind: 'plugin', plugin }, grants: [] }
  }
  return undefined
}

function reasonOf(guard: Guard, call: ToolCall, plugin: string): string | undefined {
  try {
    const reason: unknown = guard(call)
    if (!reason || typeof reason === 'string') return reason ? String(reason) : undefined
    if (reason instanceof Promise) reason.catch(() => {})
    return `the guard of plugin "${plugin}" must return a reason or nothing, synchronously`
  } catch (error) {
    return `the guard of plugin "${plugin}" failed: ${messageOf(error)}`
  }
}
