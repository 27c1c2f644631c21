import { structuredPatch } from 'diff'
import type { Decider, EventData } from '../../core/protocol/events.ts'
import type { JsonObject } from '../../core/protocol/json.ts'
import { messagesOf, type SessionState } from '../../core/protocol/state.ts'
import { count, head, printable } from '../../core/protocol/text.ts'
import { requestParts } from '../../core/session/request-parts.ts'
import { headerParts, messageParts, type Part } from '../../history/parts.ts'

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
}

/** A request, by what it is made of. */
export interface Asked {
  sent: EventData['request/sent']
  before: SessionState
}

const MAX_DIFF_LINES = 80
const MAX_LINE = 2000

/** The first part in which two requests differ. */
export function requestDivergence(recorded: Asked & { seq: number }, replayed: Asked): Divergence {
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
export function verdictText(kind: string, by: Decider | undefined): string {
  if (by?.kind === 'mode') return `${kind} by the mode ${by.mode}`
  if (by?.kind === 'rule') return `${kind} by the rule ${by.rule} of ${by.origin}`
  if (by?.kind === 'grant') return `${kind} by the grant ${by.rule}`
  return by?.kind === 'plugin' ? `${kind} by the plugin ${by.plugin}` : kind
}

/** A report for a person, safe for a terminal. */
export function describeReplay({ id, checked, divergence }: ReplayReport): string {
  const { requests, verdicts, results, files } = checked
  const live = results + files > 0 ? [count(results, 'live result'), count(files, 'file')] : []
  const tally = [count(requests, 'request'), count(verdicts, 'verdict'), ...live].join(', ')
  if (!divergence) return printable(`Session ${id} replays as recorded: ${tally}.`)
  const { message, seq, call, recorded, replayed } = divergence
  const lines = [
    `Session ${id} diverges${seq === undefined ? '' : ` at event ${seq}`}: ${message}.`,
    ...(call ? [`${call.name} ${JSON.stringify(call.arguments)}`] : []),
    '--- recorded',
    '+++ replayed',
    ...diffLines(recorded, replayed),
    `Matched until then: ${tally}.`,
  ]
  return printable(lines.map((line) => (line.length > MAX_LINE ? `${head(line, MAX_LINE)}…` : line)).join('\n'))
}

function diffLines(recorded: string, replayed: string): string[] {
  const whole = (text: string): string => text && `${text}\n`
  const patch = structuredPatch('', '', whole(recorded), whole(replayed), '', '', { context: 2, timeout: 2000 })
  const lines = patch?.hunks.flatMap((hunk, at) => (at > 0 ? ['…', ...hunk.lines] : hunk.lines))
  if (!lines) return ['(too different for a diff; --json has both)']
  const more = lines.length - MAX_DIFF_LINES
  return more > 0 ? [...lines.slice(0, MAX_DIFF_LINES), `… and ${count(more, 'more line')}; --json has both`] : lines
}
