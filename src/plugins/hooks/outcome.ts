import { head, isRecord, oneLine, type Ran, readJson } from '../../api.ts'
import type { Hook } from './table.ts'

const MAX_TEXT = 10_000
const CANNOT_REWRITE =
  'it gave updatedInput, but a call cannot be changed once it is made. The hook can deny it and name the input that it wants'

/** What came of a hook's command. */
export type Answer = Pick<Ran, 'exitCode' | 'ending' | 'note'> & { stdout: string; stderr: string }

/** What one hook said. */
export type Outcome = {
  decision?: 'allow' | 'ask' | 'block'
  reason?: string
  /** For the model. */
  context?: string
  /** Why the turn must end. */
  stop?: string
  /** For the user. */
  notice?: string
}

const DECISIONS = new Map<unknown, Outcome['decision']>([
  ['allow', 'allow'],
  ['approve', 'allow'],
  ['ask', 'ask'],
  ['deny', 'block'],
  ['block', 'block'],
])
const STRICTEST_FIRST = ['block', 'ask', 'allow'] as const

/** Reads a hook's answer from its exit code and its output, which `redact` sees before anything is cut. */
export function outcomeOf({ event, command, mayAllow }: Hook, ran: Answer, redact: (text: string) => string): Outcome {
  const text = (value: unknown): string | undefined =>
    (typeof value === 'string' && bounded(redact(value.trim()))) || undefined
  const hook = `The ${event} hook \`${oneLine(redact(command), 80)}\``
  if (ran.exitCode === 2 && event !== 'SessionStart') return { decision: 'block', reason: text(ran.stderr) }
  if (ran.exitCode !== 0) {
    const said = ran.stderr && `: ${oneLine(redact(ran.stderr), 500).replace(/\.$/, '')}`
    const notice = `${hook} ${ran.ending}${said}.${adviceOn(event, ran)}${ran.note ? ` ${ran.note}` : ''}`
    return event === 'PreToolUse' && !hasAnswered(ran)
      ? { decision: 'ask', reason: `it gave no answer. ${notice}`, notice }
      : { notice }
  }

  const { value: answer, fault, cause } = ran.stdout.startsWith('{') ? readJson(ran.stdout) : {}
  if (fault && !cause) return { notice: `${hook} printed JSON that ${fault}, so it was ignored.` }
  if (!isRecord(answer)) {
    if (event === 'SessionStart' || event === 'UserPromptSubmit') return { context: text(ran.stdout) }
    return /^\{/m.test(ran.stdout) ? { notice: `${hook} printed what is not one JSON object, so it was ignored.` } : {}
  }
  const wrapped = isRecord(answer.hookSpecificOutput) ? answer.hookSpecificOutput : {}
  const specific = { ...answer, ...wrapped }
  // Scripts often leave out the wrapper. A denial must not be lost for that, but nothing is granted without it.
  const unwrapped = DECISIONS.get(answer.permissionDecision) === 'allow' ? undefined : answer.permissionDecision
  const said = [answer.decision, ...(event === 'PreToolUse' ? [wrapped.permissionDecision, unwrapped] : [])]
  const decision = STRICTEST_FIRST.find((kind) => said.some((word) => DECISIONS.get(word) === kind))
  const outcome: Outcome = {
    decision: decision === 'allow' && !mayAllow ? undefined : decision,
    reason: text(specific.permissionDecisionReason) ?? text(answer.reason),
    context: text(specific.additionalContext),
    stop: answer.continue === false ? (text(answer.stopReason) ?? 'it gave no reason') : undefined,
    notice:
      said.some(Boolean) && !decision
        ? `${hook} gave a decision other than allow, ask, deny or block, so it was ignored.`
        : text(answer.systemMessage),
  }
  const rewrites = event === 'PreToolUse' && specific.updatedInput
  return rewrites && decision !== 'block' ? { ...outcome, decision: 'block', reason: CANNOT_REWRITE } : outcome
}

/** A shell exits with 126 or 127 for a program that it could not start, and with 128 more than a signal that killed one. */
function hasAnswered({ exitCode }: Answer): boolean {
  return exitCode !== null && (exitCode < 126 || exitCode === 128 || exitCode > 192)
}

function adviceOn(event: Hook['event'], ran: Answer): string {
  if (ran.exitCode === 126 || ran.exitCode === 127)
    return " Check the script's path, that it is executable, and that it has no CRLF."
  return event === 'PreToolUse' && hasAnswered(ran) ? ' Only exit code 2 blocks a call.' : ''
}

function bounded(text: string): string {
  return text.length > MAX_TEXT ? `${head(text, MAX_TEXT)}\n[The hook's output was cut here.]` : text
}
