import type { AuditEntry } from '../core/protocol/audit.ts'
import type { CoreEvent, EventData, SessionEvent } from '../core/protocol/events.ts'
import type { SessionStore } from '../core/session/store.ts'
import { eventsOf } from './lookup.ts'

export type { AuditEntry }

/** Every call of a session and every connection of its commands, in the order in which they were made. */
export async function audit(store: SessionStore, id: string): Promise<AuditEntry[]> {
  const entries = new Map<string, AuditEntry>()
  const dispatched = new Set<string>()
  for await (const event of eventsOf(store, id)) {
    if (event.type === 'tool/call') {
      const { seq, time, data } = event
      entries.set(data.callId, { seq, time, ...data, verdict: 'undecided', outcome: 'open' })
    }
    if (event.type === 'permit/asked' || event.type === 'permit/decided') {
      entries.set(event.data.id, permitEntry(event, entries.get(event.data.id)))
    }
    if (event.ignorable || !('callId' in event.data)) continue
    const entry = entries.get(event.data.callId)
    if (!entry) continue
    if (event.type === 'tool/dispatched') dispatched.add(entry.callId)
    Object.assign(entry, learnt(entry, event, dispatched.has(entry.callId)))
  }
  return [...entries.values()]
}

function permitEntry(event: CoreEvent<'permit/asked' | 'permit/decided'>, earlier: AuditEntry | undefined): AuditEntry {
  const { id: callId, name, arguments: args, intents, parent } = event.data
  const { seq, time } = earlier ?? event
  const subject = { seq, time, callId, name, arguments: args, intents, parent }
  if (event.type === 'permit/asked') {
    const { reason, by, grants } = event.data
    return { ...subject, verdict: 'undecided', outcome: 'open', approval: { reason, by, grants } }
  }
  const { verdict, by, answer, feedback, reason, grants } = event.data
  const asked = earlier?.approval
  const approval = asked && {
    ...asked,
    reason: reason ?? asked.reason,
    grants: grants ?? asked.grants,
    answer,
    feedback,
  }
  return { ...subject, verdict, by, approval, outcome: verdict === 'allow' ? 'ok' : 'not-run' }
}

function learnt(entry: AuditEntry, { type, data }: SessionEvent, ran: boolean): Partial<AuditEntry> {
  switch (type) {
    case 'approval/asked': {
      const { intents, reason, by, grants } = data
      // A question that is asked anew, after a crash, voids an earlier answer.
      return { intents, verdict: 'undecided', by: undefined, approval: { reason, by, grants } }
    }
    case 'approval/decided': {
      const { answer, feedback, by } = data
      const approval = entry.approval && { ...entry.approval, answer, ...(by.kind === 'person' && { feedback }) }
      return { verdict: answer === 'reject' ? 'deny' : 'allow', by, approval }
    }
    case 'tool/dispatched':
      return { verdict: 'allow', by: data.by, intents: data.intents }
    case 'tool/result':
      return {
        name: data.target ?? entry.name,
        code: data.code,
        termination: data.termination,
        ...ending(entry, data, ran),
      }
    default:
      return {}
  }
}

function ending(entry: AuditEntry, result: EventData['tool/result'], ran: boolean): Partial<AuditEntry> {
  const { code, isError, by, intents = entry.intents } = result
  if (code === 'OUTCOME_UNKNOWN') return { outcome: 'unknown' }
  if (ran || !isError) return { outcome: isError ? 'failed' : 'ok' }
  if (by) return { verdict: 'deny', by, intents, outcome: 'not-run' }
  if (code === 'ABORTED' || entry.approval) return { outcome: 'not-run' }
  return { verdict: 'deny', by: { kind: 'admission' }, outcome: 'not-run' }
}
