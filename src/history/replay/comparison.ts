import { structuredPatch } from 'diff'
import type { CoreEvent, Decider } from '../../core/protocol/events.ts'
import type { JsonObject } from '../../core/protocol/json.ts'
import { messagesOf, type SessionState } from '../../core/protocol/state.ts'
import { count, head, printable } from '../../core/protocol/text.ts'
import { requestParts } from '../../core/session/compaction.ts'
import { headerParts, messageParts, type Part } from '../parts.ts'
import { type RecordedCall, type RecordedRequest, type Recording, wasJudged } from './recording.ts'

/** The first point at which a replay left the record. */
export interface Divergence {
  /** `course`: the replay went on where the record stops, or the other way round. */
  kind: 'request' | 'verdict' | 'course' | 'result' | 'file'
  message: string
  /** The recorded event. */
  seq?: number
  request?: number
  part?: Pick<Part, 'kind' | 'name' | 'source'>
  call?: { callId: string; name: string; arguments: JsonObject }
  file?: string
  /** Empty where one side has nothing. */
  recorded: string
  replayed: string
}

export interface ReplayReport {
  id: string
  matches: boolean
  /** How many requests, verdicts and, with live tools, results and files were found to match. */
  checked: { requests: number; verdicts: number; results: number; files: number }
  divergence?: Divergence
  /** The version that wrote the log, if not this one. The built-in tools and sections then have its wording. */
  recordedBy?: string
  /** The plugins that were not run because they do not say how they replay, if there are any. */
  notRun?: string[]
}

const MAX_DIFF_LINES = 80
const MAX_LINE = 2000

/** A report for a person, safe for a terminal. */
export function describeReplay({ id, checked, divergence, recordedBy, notRun }: ReplayReport): string {
  const { requests, verdicts, results, files } = checked
  const live = results + files > 0 ? [count(results, 'live result'), count(files, 'file')] : []
  const tally = [count(requests, 'request'), count(verdicts, 'verdict'), ...live].join(', ')
  const notes = [
    ...(recordedBy ? [`Reprise ${recordedBy} recorded it, so the built-in tools and prompt keep that wording.`] : []),
    ...(notRun ? [notRunNote(notRun)] : []),
  ]
  if (!divergence) return printable([`Session ${id} replays as recorded: ${tally}.`, ...notes].join('\n'))
  const { message, seq, call, recorded, replayed } = divergence
  const lines = [
    `Session ${id} diverges${seq === undefined ? '' : ` at event ${seq}`}: ${message}.`,
    ...(call ? [`${call.name} ${JSON.stringify(call.arguments)}`] : []),
    '--- recorded',
    '+++ replayed',
    ...diffLines(recorded, replayed),
    `Matched until then: ${tally}.`,
    ...notes,
  ]
  return printable(lines.map((line) => (line.length > MAX_LINE ? `${head(line, MAX_LINE)}…` : line)).join('\n'))
}

/** What it means that these plugins were left out, and the way to have them run. */
export function notRunNote(plugins: readonly string[]): string {
  return `Not run, and so not tested: ${plugins.join(', ')}. A plugin with no side effects can export replay = 'pure'.`
}

function diffLines(recorded: string, replayed: string): string[] {
  const whole = (text: string): string => text && `${text}\n`
  const patch = structuredPatch('', '', whole(recorded), whole(replayed), '', '', { context: 2, timeout: 2000 })
  const lines = patch?.hunks.flatMap((hunk, at) => (at > 0 ? ['…', ...hunk.lines] : hunk.lines))
  if (!lines) return ['(too different for a diff; --json has both)']
  const more = lines.length - MAX_DIFF_LINES
  return more > 0 ? [...lines.slice(0, MAX_DIFF_LINES), `… and ${count(more, 'more line')}; --json has both`] : lines
}

/** Compares each request and verdict of a replay with the recorded one, and keeps the first difference. */
export class Comparison {
  readonly checked: ReplayReport['checked'] = { requests: 0, verdicts: 0, results: 0, files: 0 }
  divergence: Divergence | undefined
  readonly #calls: Recording['calls']
  readonly #requests: readonly RecordedRequest[]
  readonly #judged = new Set<string>()

  constructor(calls: Recording['calls'], requests: readonly RecordedRequest[]) {
    this.#calls = calls
    this.#requests = requests
  }

  /** The recorded request that was last matched. */
  get current(): RecordedRequest | undefined {
    return this.#requests[this.checked.requests - 1]
  }

  /** The recorded request that is to come next. */
  get due(): RecordedRequest | undefined {
    return this.#requests[this.checked.requests]
  }

  diverge(divergence: Divergence): void {
    this.divergence ??= divergence
  }

  /** Takes an event of the replay, and the state after it. */
  hear({ type, data }: CoreEvent, state: SessionState): void {
    if (type === 'request/sent') this.#request(data, state)
    else if (type === 'approval/asked') this.#verdict(data.callId, 'ask', verdictText('ask', data.by))
    else if (type === 'tool/dispatched') this.#verdict(data.callId, 'allow', verdictText('allow', data.by))
    else if (type === 'tool/result' && data.by) this.#verdict(data.callId, 'deny', verdictText('deny', data.by))
    else if (type === 'tool/result') this.#verdict(data.callId, 'refuse', `${data.code}: ${data.content}`)
    else if (type === 'turn/end' && this.due && this.due.before.counts.turns <= data.turn) {
      const ending = [`the turn ends as ${data.reason}`, data.code, data.message].filter(Boolean).join(': ')
      this.diverge({ ...missing(this.due, state), replayed: ending })
    }
  }

  #request(sent: RecordedRequest['sent'], before: SessionState): void {
    const { due } = this
    if (!due || due.before.counts.turns > before.counts.turns) {
      const last = before.history?.message
      const replayed =
        last?.role === 'user' ? `another request, after this from ${last.source}:\n${last.content}` : 'another request'
      const message = `turn ${before.counts.turns} goes on where the recorded one ended`
      this.diverge({ kind: 'course', message, seq: this.current?.outcome?.seq, recorded: 'the turn ends', replayed })
    } else if (due.sent.sha256 === sent.sha256) this.checked.requests++
    else this.diverge(requestDivergence(due, { sent, before }))
  }

  #verdict(callId: string, kind: string, replayed: string): void {
    const recorded = this.#calls.get(callId)
    if (!recorded || !wasJudged(recorded) || this.#judged.has(callId)) return
    this.#judged.add(callId)
    const [was, by] = verdictOf(recorded)
    if (was === kind) this.checked.verdicts++
    else this.diverge(verdictDivergence(recorded, verdictText(was, by), replayed))
  }
}

function verdictOf({ asked, dispatched, result }: RecordedCall): [kind: string, by: Decider | undefined] {
  if (asked) return ['ask', asked.by]
  return dispatched ? ['allow', dispatched.by] : ['deny', result?.by]
}

export function verdictDivergence({ seq, call }: RecordedCall, recorded: string, replayed: string): Divergence {
  return { kind: 'verdict', message: `the verdict on call ${call.callId} differs`, seq, call, recorded, replayed }
}

function missing({ seq, sent, before }: RecordedRequest, state: SessionState): Omit<Divergence, 'replayed'> {
  const last = before.history?.message
  const cause = last?.role === 'user' ? `, after this from ${last.source}:\n${last.content}` : ''
  const message = `turn ${state.counts.turns} ends before request ${sent.n}`
  return { kind: 'course', message, seq, request: sent.n, recorded: `request ${sent.n}${cause}` }
}

type Asked = Pick<RecordedRequest, 'sent' | 'before'>

/** The first part in which two requests differ. */
function requestDivergence(recorded: RecordedRequest, replayed: Asked): Divergence {
  const { n } = recorded.sent
  const where = { kind: 'request', seq: recorded.seq, request: n } as const
  const [was, now] = [partsOf(recorded), partsOf(replayed)]
  const at = Array.from({ length: Math.max(was.length, now.length) }).findIndex((_, i) => !same(was[i], now[i]))
  if (at < 0) {
    const [before, after] = [recorded, replayed].map((one) => JSON.stringify(one.before.header?.spec, null, 2) ?? '')
    if (before !== after) {
      const message = `request ${n} differs in the model's settings`
      return { ...where, message, recorded: before ?? '', replayed: after ?? '' }
    }
    const message = `request ${n} has the same parts but another hash, so the log was redacted, repaired or changed`
    return { ...where, message, recorded: recorded.sent.sha256, replayed: replayed.sent.sha256 }
  }
  const isKin = (a?: Part, b?: Part): boolean => a?.kind === b?.kind && a?.name === b?.name && a?.source === b?.source
  const isChange = isKin(was[at], now[at])
  const isNew = !isChange && (!was[at] || now.slice(at).some((part) => same(part, was[at])))
  const { kind, name, source } = (isNew ? now[at] : was[at]) as Part
  const what = [kind === 'system' ? 'system section' : kind, name && `"${name}"`].filter(Boolean).join(' ')
  return {
    ...where,
    message: `request ${n} ${isChange ? 'differs in the' : isNew ? 'has a new' : 'lacks the'} ${what} from ${source}`,
    part: { kind, name, source },
    recorded: isNew ? '' : shown(was[at]),
    replayed: isNew || isChange ? shown(now[at]) : '',
  }
}

function partsOf({ before, sent }: Asked): Part[] {
  const made = requestParts(before, sent.input)
  return made ? [...headerParts(made.header, 0), ...messagesOf(made.history).flatMap(messageParts)] : []
}

function same(a: Part | undefined, b: Part | undefined): boolean {
  return a?.kind === b?.kind && a?.name === b?.name && a?.text === b?.text && `${a?.images}` === `${b?.images}`
}

function shown(part: Part | undefined): string {
  if (part?.kind === 'tool') return JSON.stringify(JSON.parse(part.text), null, 2)
  return [part?.text, ...(part?.images ?? []).map((blob) => `[image ${blob}]`)].join('\n')
}

/** "deny by the rule write(b.txt) of --deny". */
function verdictText(kind: string, by: Decider | undefined): string {
  if (by?.kind === 'mode') return `${kind} by the mode ${by.mode}`
  if (by?.kind === 'rule') return `${kind} by the rule ${by.rule} of ${by.origin}`
  if (by?.kind === 'grant') return `${kind} by the grant ${by.rule}`
  return by?.kind === 'plugin' ? `${kind} by the plugin ${by.plugin}` : kind
}
