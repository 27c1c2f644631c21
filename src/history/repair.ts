import type { Blobs } from '../core/protocol/agent.ts'
import { codeOf, RepriseError } from '../core/protocol/errors.ts'
import {
  type AuxiliaryInput,
  type CoreEvent,
  type EventData,
  type EventDraft,
  FORMAT,
  type LostLines,
  type SessionEvent,
} from '../core/protocol/events.ts'
import type { Settings } from '../core/protocol/settings.ts'
import type { SessionState } from '../core/protocol/state.ts'
import { VERSION } from '../core/protocol/version.ts'
import { apply, EMPTY } from '../core/session/fold.ts'
import { newSessionId } from '../core/session/names.ts'
import { faultOf } from '../core/session/order.ts'
import type { LogWriter, SessionStore } from '../core/session/store.ts'
import { outcomeUnknown } from '../core/tools/results.ts'
import { BodyBuilder } from '../core/wire/body.ts'
import type { FindCodec } from '../core/wire/codec.ts'
import { builtInCodec } from '../core/wire/codecs.ts'
import { writeSession } from './fork.ts'
import { matchingBody, verify } from './requests.ts'

export interface Repair {
  /** The session to go on with: a new one, or `from` itself if that was sound. */
  id: string
  from: string
  /** The lines that were damaged. */
  lost: LostLines[]
  /** How many events are gone: those on damaged lines, and those missing from the file. */
  lostEvents: number
  /** How many sound events were left out because they belong to a lost one. */
  orphans: number
  /** How many requests can no longer be rebuilt. If none, the model's history is whole up to the last request. */
  lostRequests: number
  /** A lost event may have tightened the mode or the rules, so the new session asks before any effect. */
  lostSettings: boolean
}

const NOTE =
  "This session's log was damaged and has been repaired. Part of the history above may be missing, " +
  'and with it work that was done. Check the state of the workspace before you go on.'

/** Salvages a damaged log into a new session, and leaves the original alone. `cwd` is for a log that lost its own. */
export async function repair(
  store: SessionStore,
  from: string,
  cwd: string,
  findCodec = builtInCodec,
): Promise<Repair> {
  const report: Repair = { id: from, from, lost: [], lostEvents: 0, orphans: 0, lostRequests: 0, lostSettings: false }
  const { error } = await verify(store, from, findCodec)
  if (!error) return report
  if (error.code === 'CODEC_MISSING' || error.code === 'SESSION_UNFINISHED')
    throw new RepriseError(error.code, error.message)
  const known = await survey(store, from, report)
  // Verifying stops at the mark of a redaction, before it can find damage.
  if (error.code === 'REDACTED' && report.lostEvents + report.lost.length === 0) return report

  const id = newSessionId()
  const start = { format: FORMAT, cwd, version: VERSION, ...known, id }
  await writeSession(store, id, start.cwd, async (writer) => {
    await store.copyBlobs(from, id)
    const rebuilder = new LogRebuilder(writer, await store.blobs(id), findCodec)
    rebuilder.write({ type: 'session/start', data: start })
    for await (const { line, event } of store.salvage(from)) {
      if (event && event.type !== 'session/start') await rebuilder.copy(event)
      if (line % 1000 === 0) await writer.sync()
    }
    const { counts, settings } = rebuilder.state
    if (report.lostSettings) {
      const mode = settings.mode === 'plan' ? 'plan' : 'ask'
      const rules = { ...settings.rules, allow: [] }
      const narrowed: Settings = { ...settings, mode, cwd: start.cwd, addDirs: [], sandbox: undefined, rules }
      rebuilder.write({ type: 'session/settings', data: narrowed }, Date.now())
    }
    rebuilder.write({ type: 'session/origin', data: { kind: 'repair', from, lost: report.lost } }, Date.now())
    const note = { id: counts.inputs + 1, kind: 'context', source: 'plugin:core', content: NOTE } as const
    rebuilder.write({ type: 'inbox/queued', data: note }, Date.now())
    Object.assign(report, { id, orphans: rebuilder.orphans, lostRequests: rebuilder.lostRequests })
  })
  return report
}

/** Notes in `report` what is lost, and finds what is known of the session's start. A newer version's log throws. */
async function survey(store: SessionStore, id: string, report: Repair): Promise<{ cwd?: string; parent?: string }> {
  let start: { cwd?: string; parent?: string } | undefined
  let [nextSeq, damagedSince] = [0, 0]
  for await (const { line, event } of store.salvage(id)) {
    if (!event) {
      const run = report.lost.at(-1)
      if (run?.to === line - 1) run.to = line
      else report.lost.push({ from: line, to: line })
      damagedSince++
      continue
    }
    // Only for its throw, at an event of a newer version.
    faultOf({ ...EMPTY, seq: event.seq }, event)
    report.lostEvents += event.seq - nextSeq
    report.lostSettings = event.type !== 'session/settings' && (report.lostSettings || event.seq > nextSeq)
    nextSeq = event.seq + 1
    damagedSince = 0
    if (event.type === 'session/start') start = event.data
    if (event.type === 'session/settings') start ??= { cwd: event.data.cwd }
  }
  report.lostEvents += damagedSince
  report.lostSettings ||= damagedSince > 0
  return start ?? {}
}

type Draft = EventDraft | Pick<SessionEvent & { ignorable: true }, 'type' | 'data' | 'ignorable'>

const MAKES_MESSAGE = ['user/message', 'assistant/message', 'tool/result', 'compaction/summary']

/** Copies the surviving events of a damaged log into a new one, bridging each gap so that the protocol holds. */
class LogRebuilder {
  state: SessionState = EMPTY
  /** Sound events that make no sense without a lost one, such as the result of a lost call. */
  orphans = 0
  lostRequests = 0
  readonly #writer: LogWriter
  readonly #bodies: BodyBuilder
  /** The new seq of each event that made a message, for the events that point at one. */
  readonly #seqs = new Map<number, number>()
  #time = Date.now()

  constructor(writer: LogWriter, blobs: Blobs, findCodec: FindCodec) {
    this.#writer = writer
    this.#bodies = new BodyBuilder(blobs, findCodec)
  }

  /** Copies `event` if there can be a place for it. */
  async copy(event: SessionEvent): Promise<void> {
    this.#time = event.time
    if (event.ignorable) return this.write(event)
    if (event.type === 'request/sent' && event.data.input) return this.#copyAuxiliary(event.data, event.data.input)
    this.#prepareFor(event)
    if (MAKES_MESSAGE.includes(event.type)) this.#seqs.set(event.seq, this.state.seq)
    if (event.type === 'request/sent') return this.#copyRequest(event)
    const draft = this.#renumbered(event)
    if (faultOf(this.state, this.#placed(draft))) this.orphans++
    else this.write(draft)
  }

  write(draft: Draft, time = this.#time): void {
    const event = this.#placed(draft, time)
    this.#writer.append(event)
    this.state = apply(this.state, event)
  }

  #placed({ type, data, ...rest }: Draft, time = this.#time): SessionEvent {
    const ignorable = 'ignorable' in rest ? rest.ignorable : undefined
    return { seq: this.state.seq, time, type, data, ignorable } as SessionEvent
  }

  /** Writes the events that must have come before `event`, where they are missing. */
  #prepareFor({ type, data }: CoreEvent): void {
    const phase = this.state.step?.phase
    if (type === 'turn/start') this.#closeTurn()
    else if (type === 'step/start' || type === 'turn/end') this.#closeStep()
    else if (type === 'step/end') this.#settleStep()
    else if (type === 'user/message' && phase !== 'input') this.#newStep()
    else if (type === 'request/header' || type === 'request/sent') this.#readyToSend()
    else if (type === 'assistant/message' && phase !== 'streaming') {
      this.#readyToSend()
      this.#writeRequest({ bytes: 0, sha256: '', lost: true })
    } else if (type === 'tool/dispatched' || type === 'tool/result') this.#announce(data.callId)
    if (type === 'step/start') this.#openTurn()
  }

  #renumbered(event: CoreEvent): Draft {
    const { turns, steps } = this.state.counts
    if (event.type === 'turn/start') return { ...event, data: { ...event.data, turn: turns + 1 } }
    if (event.type === 'turn/end') return { ...event, data: { ...event.data, turn: turns } }
    if (event.type === 'step/start') return { ...event, data: { step: steps + 1 } }
    if (event.type === 'step/end') return { ...event, data: { step: steps } }
    if (event.type === 'compaction/summary') {
      const keep = event.data.keep.flatMap((seq) => this.#seqs.get(seq) ?? [])
      return { ...event, data: { ...event.data, before: this.#from(event.data.before), keep } }
    }
    if (event.type !== 'compaction/prune') return event
    const results = event.data.results.map(({ seq, content }) => ({ seq: this.#seqs.get(seq) ?? -1, content }))
    return { ...event, data: { ...event.data, results } }
  }

  /** The new seq of the first surviving message from the old seq `seq` on. */
  #from(seq: number): number {
    return [...this.#seqs].find(([old]) => old >= seq)?.[1] ?? this.state.seq
  }

  async #copyAuxiliary(sent: EventData['request/sent'], input: AuxiliaryInput): Promise<void> {
    const before = input.before === undefined ? undefined : this.#from(input.before)
    const data = { ...sent, n: this.state.counts.requests + 1, input: { ...input, before } }
    if (faultOf(this.state, this.#placed({ type: 'request/sent', data }))) return void this.orphans++
    const sound = await this.#rebuilds(this.state, data)
    if (!sound) this.lostRequests++
    this.write({ type: 'request/sent', data: { ...data, lost: sound ? undefined : true } })
  }

  async #copyRequest({ data: sent }: CoreEvent<'request/sent'>): Promise<void> {
    if (await this.#rebuilds(this.state, sent)) return this.#writeRequest(sent)

    // A lost user/message is still in the inbox. The request's hash proves whether that is what the model saw.
    const due = this.state.step?.phase === 'input' ? this.state.inbox.filter(({ kind }) => kind !== 'follow-up') : []
    const claims = due.map(
      ({ id, kind: _, ...input }): Draft => ({ type: 'user/message', data: { ...input, input: id } }),
    )
    const claimed = claims.reduce((state, claim) => apply(state, this.#placed(claim)), this.state)
    if (claims.length > 0 && (await this.#rebuilds(claimed, sent))) {
      for (const claim of claims) this.write(claim)
      return this.#writeRequest(sent)
    }
    // Standing context stays queued: it is as true at the next step. A prompt must not be answered twice.
    const ids = due.filter(({ topic }) => topic === undefined).map(({ id }) => id)
    if (ids.length > 0)
      this.write({ type: 'inbox/removed', data: { ids, by: 'plugin:core', reason: 'lost in a repair' } })
    this.#writeRequest({ ...sent, lost: true })
  }

  #rebuilds(state: SessionState, sent: EventData['request/sent']): Promise<boolean> {
    return matchingBody(this.#bodies, state, sent).then(Boolean, (error) => {
      // A request that lacks only its codec is not lost.
      if (codeOf(error) === 'CODEC_MISSING') throw error
      return false
    })
  }

  #writeRequest({ bytes, sha256, lost }: { bytes: number; sha256: string; lost?: true }): void {
    const { counts, step } = this.state
    if (lost) this.lostRequests++
    const data = { n: counts.requests + 1, attempt: (step?.attempts ?? 0) + 1, bytes, sha256, lost }
    this.write({ type: 'request/sent', data })
  }

  #readyToSend(): void {
    const { step, turn } = this.state
    if (!step || step.phase === 'replied' || turn?.stop) this.#newStep()
    else this.#settleStep()
  }

  #newStep(): void {
    this.#closeStep()
    this.#openTurn()
    this.write({ type: 'step/start', data: { step: this.state.counts.steps + 1 } })
  }

  #openTurn(): void {
    if (this.state.turn?.stop) this.#closeTurn()
    if (!this.state.turn) this.write({ type: 'turn/start', data: { turn: this.state.counts.turns + 1 } })
  }

  #closeTurn(): void {
    this.#closeStep()
    const { turn, counts } = this.state
    if (turn) this.write({ type: 'turn/end', data: { turn: counts.turns, ...(turn.stop ?? { reason: 'superseded' }) } })
  }

  #closeStep(): void {
    this.#settleStep()
    if (this.state.step) this.write({ type: 'step/end', data: { step: this.state.counts.steps } })
  }

  #settleStep(): void {
    const { step } = this.state
    if (step?.phase === 'streaming') {
      this.write({ type: 'request/failed', data: { code: 'LOST', message: 'the reply was lost from the log.' } })
    }
    // A sub-call comes after its parent in the list, and must settle before it.
    for (const { block, phase, parent } of step?.calls.toReversed() ?? []) {
      if (phase === 'settled') continue
      this.#announce(block.id)
      const { isError, code, content } = outcomeUnknown()
      this.write({ type: 'tool/result', data: { callId: block.id, name: block.name, isError, code, content, parent } })
    }
  }

  #announce(callId: string): void {
    const call = this.state.step?.calls.find(({ block, phase }) => block.id === callId && phase === 'proposed')
    if (!call) return
    const { name, arguments: json } = call.block
    this.write({ type: 'tool/call', data: { callId, name, arguments: JSON.parse(json) } })
  }
}
