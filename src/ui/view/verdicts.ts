import type { AuditEntry } from '../../core/protocol/audit.ts'
import type { EventData } from '../../core/protocol/events.ts'
import { isPathIntent } from '../../core/protocol/intents.ts'
import { oneLine } from '../../core/protocol/text.ts'
import { gist } from './wording.ts'

/** What came of a call: "failed, TIMEOUT". */
export function outcomeOf({ outcome, code, termination }: AuditEntry): string {
  const telling = code === 'DENIED' || code === 'TOOL_FAILED' || code === 'OUTCOME_UNKNOWN' ? undefined : code
  return [outcome.replace('-', ' '), telling, termination].filter(Boolean).join(', ')
}

/** Who gave the verdict, and a person's answer. */
export function decidedBy({ by, approval }: AuditEntry): string {
  const answer = by?.kind === 'person' && approval?.answer ? `: ${approval.answer}` : ''
  return by ? decider(by) + answer : '-'
}

/** A call's intents, or without any the gist of its arguments. */
export function aimsOf({ intents, arguments: args }: AuditEntry, showPath: (path: string) => string): string[] {
  if (!intents?.length) return [oneLine(gist(args), 160)].filter(Boolean)
  return intents.map((intent) => {
    const { action, resource, via, sandboxed, leadsTo } = intent
    const text = `${action}(${isPathIntent(intent) ? showPath(resource) : resource})`
    return `${text}${leadsTo ? ` at ${leadsTo}` : ''}${via ? ` via ${showPath(via)}` : ''}${sandboxed ? ' in the sandbox' : ''}`
  })
}

/** Why a person was asked, and what their answer brought with it. */
export function notesOf({ approval, parent }: AuditEntry): string[] {
  return [
    parent && `inside call ${parent}`,
    approval && `asked: ${approval.reason}`,
    approval?.answer === 'always' && `granted: ${approval.grants?.join(', ')}`,
    approval?.feedback && `feedback: ${approval.feedback}`,
  ].flatMap((note) => note || [])
}

/** What became of a permit: "connect example.org:443 was allowed: grant fetch(example.org)". */
export function permitText({ name, arguments: args, card, verdict, by }: EventData['permit/decided']): string {
  const subject = `${card?.verb ?? name} ${oneLine(gist(args), 300)}`
  if (verdict === 'undecided' || !by) return `${subject} was given up before anyone answered`
  return `${subject} was ${verdict === 'allow' ? 'allowed' : 'refused'}: ${decider(by)}`
}

/** Who or what decided: "mode auto", "rule read(.env) (config.yml)". */
export function decider(by: NonNullable<AuditEntry['by']>): string {
  switch (by.kind) {
    case 'mode':
      return `mode ${by.mode}`
    case 'rule':
      return `rule ${by.rule} (${by.origin})`
    case 'grant':
      return `grant ${by.rule}`
    case 'plugin':
      return `plugin ${by.plugin}`
    case 'person':
      return `${by.user ?? 'a person'} (${by.channel})`
    case 'nobody':
      return 'nobody was there to ask'
    case 'admission':
      return 'refused at admission'
  }
}
