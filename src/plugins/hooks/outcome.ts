import { head, oneLine } from '../../protocol/text.ts'
import type { Ran } from './command.ts'
import type { Hook } from './table.ts'

const MAX_TEXT = 10_000
const CANNOT_REWRITE =
  'it gave updatedInput, but a call cannot be changed once it is made. The hook can deny it and name the input that it wants'

/** What one hook said. */
export interface Outcome {
  decision?: 'allow' | 'ask' | 'block'
  reason?: string
  /** For the model. */
  context?: string
  /** Why the turn must end. */
  stop?: string
  /** For the user. */
  notice?: string
}

type Fields = Readonly<Record<string, unknown>>

const DECISIONS = new Map<unknown, Outcome['decision']>([
  ['allow', 'allow'],
  ['approve', 'allow'],
  ['ask', 'ask'],
  ['deny', 'block'],
  ['block', 'block'],
])

/** Reads a hook's answer from its exit code and its output, which `redact` sees before anything is cut. */
export function outcomeOf({ event, command }: Hook, ran: Ran, redact: (text: string) => string): Outcome {
  const text = (value: unknown): string | undefined =>
    (typeof value === 'string' && bounded(redact(value.trim()))) || undefined
  const hook = `The ${event} hook \`${oneLine(redact(command), 80)}\``
  if (ran.exitCode === 2 && event !== 'SessionStart') return { decision: 'block', reason: text(ran.stderr) }
  if (ran.exitCode !== 0)
    return { notice: `${hook} ${ran.ending}${ran.stderr ? `: ${oneLine(redact(ran.stderr), 500)}` : '.'}` }

  const answer = jsonIn(ran.stdout)
  if (!answer) {
    if (event === 'SessionStart' || event === 'UserPromptSubmit') return { context: text(ran.stdout) }
    return /^\{/m.test(ran.stdout) ? { notice: `${hook} printed what is not one JSON object, so it was ignored.` } : {}
  }
  const specific = fieldsOf(answer.hookSpecificOutput) ?? {}
  const said = (event === 'PreToolUse' ? specific.permissionDecision : undefined) ?? answer.decision
  const decision = DECISIONS.get(said)
  const outcome: Outcome = {
    decision,
    reason: text(specific.permissionDecisionReason) ?? text(answer.reason),
    context: text(specific.additionalContext) ?? text(answer.additionalContext),
    stop: answer.continue === false ? (text(answer.stopReason) ?? 'it gave no reason') : undefined,
    notice:
      said && !decision ? `${hook} gave a decision that is not known, so it was ignored.` : text(answer.systemMessage),
  }
  const rewrites = event === 'PreToolUse' && (specific.updatedInput ?? answer.updatedInput)
  return rewrites && decision !== 'block' ? { ...outcome, decision: 'block', reason: CANNOT_REWRITE } : outcome
}

function jsonIn(stdout: string): Fields | undefined {
  try {
    return fieldsOf(JSON.parse(stdout))
  } catch {
    return undefined
  }
}

function fieldsOf(value: unknown): Fields | undefined {
  return value && typeof value === 'object' && !Array.isArray(value) ? (value as Fields) : undefined
}

function bounded(text: string): string {
  return text.length > MAX_TEXT ? `${head(text, MAX_TEXT)}\n[The hook's output was cut here.]` : text
}
