import type { PermitRequest } from '../protocol/agent.ts'
import type { Permit, PermitSubject } from '../protocol/events.ts'
import { deepFreeze } from '../protocol/json.ts'
import { MAX_DELAY_MS, steadyNow, untilAborted } from '../protocol/signals.ts'
import type { ApprovalRequest, ToolCall } from '../protocol/tools.ts'
import { analysedIntents } from './admission.ts'
import { decisionOf } from './approval.ts'
import type { CallSession } from './call-session.ts'
import { guard, judge } from './pipeline.ts'
import type { Ruling } from './verdicts.ts'

/** A request as far as it is known, and the gates' verdict on that. */
interface Judged {
  subject: PermitSubject
  call: ToolCall
  text: string
  key: string
  ruling: Ruling
}

/** Judges what running work wants to do, for a session and its subagents, and keeps the person's answers. */
export class Permits {
  readonly timers = new Timers()
  /** Never read back from a log, which may have come from anywhere. */
  readonly #answers = new Map<string, Permit>()

  /** Takes `request` through gates -> guards -> approval -> permit/decided. */
  async seek(session: CallSession, request: PermitRequest): Promise<Permit> {
    const id = `${request.name}-${crypto.randomUUID().slice(0, 8)}`
    let now = await judged(session, id, request)
    if (request.isDone) return this.#standing(now) ?? { verdict: 'undecided' }
    const plain = now
    let completing: Promise<Judged> | undefined
    const inFull = (): Promise<Judged> => {
      completing ??= Promise.resolve(request.inFull?.()).then(async (more) => {
        if (more) now = await judged(session, id, { ...request, ...more })
        return now
      })
      return completing
    }
    const decide = async (): Promise<Permit> =>
      this.#standing(now) ??
      this.timers.pausedFor(() =>
        untilAborted(
          // The answer to an earlier question may have settled this one too.
          session.asking.run(async () => this.#standing(now) ?? this.#ask(session, now, inFull)),
          request.signal,
        ).catch((error: unknown) => (request.signal.aborted ? { verdict: 'undecided' } : Promise.reject(error))),
      )

    let permit = await decide()
    if (permit.verdict === 'allow' && !completing && (await inFull()) !== plain) permit = await decide()
    session.journal.append('permit/decided', { ...now.subject, ...permit })
    if (permit.verdict === 'allow') await session.journal.sync()
    return permit
  }

  /** The verdict, if it needs no question. */
  #standing({ ruling: { kind, by, reason, grants }, key, subject }: Judged): Permit | undefined {
    if (kind !== 'ask') return kind === 'allow' ? { verdict: kind, by } : { verdict: kind, by, reason }
    const earlier = this.#answers.get(key)
    // An ask rule wants a question each time. A no is kept for checks and hooks alone, which run over and over.
    const holds = earlier?.verdict === 'allow' ? grants.length > 0 : subject.parent === undefined
    return holds ? earlier : undefined
  }

  async #ask({ journal, hooks }: CallSession, first: Judged, inFull: () => Promise<Judged>): Promise<Permit> {
    const { call, subject, ruling } = first
    call.signal.throwIfAborted()
    journal.append('permit/asked', { ...subject, reason: ruling.reason, by: ruling.by, grants: ruling.grants })
    let shown = first
    const request = {
      ...approvalOf(first),
      async inFull(): Promise<ApprovalRequest> {
        const full = await inFull()
        // A rule may allow the whole where it asks about a part. The question is then still the first one.
        shown = full.ruling.kind === 'allow' ? { ...full, ruling } : full
        return approvalOf(shown)
      },
    }
    const heard = await untilAborted(hooks.ask('approval/request', request), call.signal)
    const { answer, by, feedback, grants } = decisionOf(heard, call, shown.ruling)
    const { reason } = shown.ruling
    if (shown.ruling.kind === 'deny') return { verdict: 'deny', by: shown.ruling.by, reason }
    if (by.kind === 'nobody') return { verdict: 'deny', by, reason }
    const verdict = answer === 'reject' ? 'deny' : 'allow'
    // "Always" is kept as a grant, so that revoking it holds at once.
    for (const { key } of answer === 'always' ? [] : [first, shown]) this.#answers.set(key, { verdict, by, feedback })
    return { verdict, by, reason, answer, feedback, grants }
  }
}

async function judged(session: CallSession, id: string, request: PermitRequest): Promise<Judged> {
  const { name, parent, signal, text, scope, card, usesMachine } = request
  const agent = session.agentAs('plugin:core')
  const analysed =
    usesMachine && !request.isAdmitted && (await analysedIntents(session.tools, agent, request.intents, true))
  // Running work cannot leave its sandbox, whatever is allowed.
  const intents = analysed ? analysed.filter(({ action }) => action !== 'unsandboxed') : request.intents
  const subject = deepFreeze({ id, name, arguments: request.arguments, intents, parent, card })
  const call: ToolCall = Object.freeze({
    callId: id,
    name,
    arguments: subject.arguments,
    intents: subject.intents,
    parent,
    timeoutMs: undefined,
    idempotent: false,
    usesMachine,
    agent,
    signal,
  })
  // Work may outlive its turn, and what it sent just before it ended still needs a verdict.
  const unhurried = new AbortController().signal
  const ruling = await judge({ ...session, signal: unhurried }, Object.freeze({ ...call, signal: unhurried }))
  const objection = ruling.kind === 'allow' ? guard(session, call) : undefined
  return { subject, call, text, key: `${name} ${scope}`, ruling: objection ?? ruling }
}

function approvalOf({ call, subject: { card }, text, ruling: { reason, grants } }: Judged): ApprovalRequest {
  return { agent: call.agent, call, card, reason, grants, preview: { kind: 'text', text }, lasts: grants.length > 0 }
}

interface Timer {
  left: number
  since: number
  timeout?: NodeJS.Timeout
  expire(): void
}

/** Timers that can all be made to stand still. */
class Timers {
  readonly #timers = new Set<Timer>()
  #pauses = 0

  /** Calls `expire` after `ms`. Returns what cancels it. */
  start(ms: number, expire: () => void): () => void {
    const timer: Timer = { left: Math.min(ms, MAX_DELAY_MS), since: 0, timeout: undefined, expire }
    this.#timers.add(timer)
    if (this.#pauses === 0) this.#run(timer)
    return () => {
      clearTimeout(timer.timeout)
      this.#timers.delete(timer)
    }
  }

  /** The time that `task` takes counts for none of them. */
  async pausedFor<T>(task: () => Promise<T>): Promise<T> {
    for (const timer of this.#pauses++ === 0 ? this.#timers : []) {
      clearTimeout(timer.timeout)
      timer.left = Math.max(0, timer.left - (steadyNow() - timer.since))
    }
    try {
      return await task()
    } finally {
      if (--this.#pauses === 0) for (const timer of this.#timers) this.#run(timer)
    }
  }

  #run(timer: Timer): void {
    timer.since = steadyNow()
    timer.timeout = setTimeout(() => {
      this.#timers.delete(timer)
      timer.expire()
    }, timer.left)
  }
}
