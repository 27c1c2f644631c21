import { structuredPatch } from 'diff'
import type { JsonObject } from '../../core/protocol/json.ts'
import { count, head, printable } from '../../core/protocol/text.ts'
import type { Part } from '../parts.ts'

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
  /** The plugins that were not run because they do not say how they replay, if there are any. */
  notRun?: string[]
}

const MAX_DIFF_LINES = 80
const MAX_LINE = 2000

/** A report for a person, safe for a terminal. */
export function describeReplay({ id, checked, divergence, notRun }: ReplayReport): string {
  const { requests, verdicts, results, files } = checked
  const live = results + files > 0 ? [count(results, 'live result'), count(files, 'file')] : []
  const tally = [count(requests, 'request'), count(verdicts, 'verdict'), ...live].join(', ')
  const notes = notRun ? [notRunNote(notRun)] : []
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
