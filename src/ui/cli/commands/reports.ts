import { displayPath } from '../../../core/protocol/paths.ts'
import { count, estimateTokens, oneLine, printable } from '../../../core/protocol/text.ts'
import { type AuditEntry, audit as auditLog } from '../../../history/audit.ts'
import { workspaceOf } from '../../../history/lookup.ts'
import { type RequestStats, type Stats, stats as statsOf } from '../../../history/stats.ts'
import { why as whyOf } from '../../../history/why.ts'
import { breakOf, excerptOf, labelOf } from '../../../history/wording.ts'
import { aimsOf, decidedBy, notesOf, outcomeOf } from '../../view/verdicts.ts'
import { visible } from '../../view/visible.ts'
import { percent, tableLines } from '../../view/wording.ts'
import { pricerOf } from '../config.ts'
import { type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { namedSession, rebuilding } from '../named-session.ts'
import { jsonLine, paintFor, print, warn } from '../terminal.ts'

/** `reprise why`. */
export async function why(name: string, n: number, flags: PlaceFlags & { grep?: string }): Promise<void> {
  const { store, id } = await namedSession(name, flags)
  const report = await rebuilding(flags, (findCodec) => whyOf(store, id, n, { grep: flags.grep, findCodec }))
  const { parts, model, bytes, purpose } = report
  if (flags.json) await print(jsonLine(report))
  else if (parts.length === 0) warn(`No part of request ${n} holds that text.`)
  else {
    const rows = parts.map((part) => [
      part.seq,
      part.source,
      labelOf(part),
      part.bytes,
      part.tokens,
      excerptOf(part, flags.grep),
    ])
    const cells = rows.map((row) => row.map((cell) => printable(oneLine(String(cell), 60))))
    const [heading = '', ...lines] = tableLines(
      [['event', 'source', 'part', 'bytes', '~tokens', 'text'], ...cells],
      [0, 3, 4],
    )
    const shown = parts.reduce((sum, part) => sum + part.bytes, 0)
    const title = `Request ${n}${purpose ? ` (${purpose})` : ''} to ${model}: ${count(bytes, 'byte')}, hash checked.`
    const total = `${count(parts.length, 'part')}: ${count(shown, 'byte')} of text, about ${count(estimateTokens(shown), 'token')}.`
    await print(`${[printable(title), paintFor(process.stdout).dim(heading), ...lines, total].join('\n')}\n`)
  }
}

const HEADINGS = 'request bytes rewritten in cached out cost model tools approvals backoff'.split(' ')

/** `reprise stats`. */
export async function stats(name: string, flags: PlaceFlags): Promise<void> {
  const { store, id } = await namedSession(name, flags)
  const report = await statsOf(store, id, await pricerOf(workspaceOfFlags(flags)))
  await print(flags.json ? jsonLine(report) : `${linesOf(report).join('\n')}\n`)
}

function linesOf({ requests, tools, subagents, total }: Stats): string[] {
  const rows = [
    ...requests.map((request) => [
      String(request.n),
      ...cellsOf(request),
      printable(request.failed ?? request.purpose ?? ''),
    ]),
    ...tools.map((spend) => [printable(spend.name), ...cellsOf(spend), printable(`${spend.provider}/${spend.model}`)]),
    ...subagents.map((child) => [printable(child.id), ...cellsOf(child), 'subagent']),
    ['total', ...cellsOf({ ...total, partial: total.unpriced })],
  ]
  const [heading = '', ...lines] = tableLines([HEADINGS, ...rows], [...HEADINGS.keys()])
  const breaks = requests.flatMap(breakOf).map(printable)
  const headerBytes = requests.findLast(({ purpose }) => !purpose)?.headerBytes ?? 0
  return [
    paintFor(process.stdout).dim(heading),
    ...lines,
    '',
    `The system prompt and the tools' schemas take ${count(headerBytes, 'byte')} of each request.`,
    ...(total.cost !== undefined && total.unpriced > 0
      ? [`The cost is not known in full for ${count(total.unpriced, 'reply', 'replies')}.`]
      : []),
    ...(breaks.length > 0 ? breaks : ['Each request extended the one before.']),
  ]
}

function cellsOf(row: Partial<RequestStats | Stats['total']>): string[] {
  const { bytes, rewrittenBytes, usage, cost, partial, ms } = row
  const cached = usage?.input && usage.cacheRead !== undefined ? percent(usage.cacheRead, usage.input) : '-'
  const times = [ms?.model, ms?.tools, ms?.approvals, ms?.backoff].map((time = 0) =>
    time > 0 ? `${(time / 1000).toFixed(2)} s` : '-',
  )
  const absent = usage || partial ? 'unknown' : '-'
  const dollars = cost === undefined ? absent : `$${cost.toFixed(cost < 0.01 ? 5 : 3)}${partial ? '+' : ''}`
  return [
    bytes ?? '-',
    rewrittenBytes ?? '-',
    usage?.input ?? '-',
    cached,
    usage?.output ?? '-',
    dollars,
    ...times,
  ].map(String)
}

const AUDIT_HEADINGS = ['SEQ', 'TOOL', 'VERDICT', 'OUTCOME', 'DECIDED BY']

/** `reprise audit`. */
export async function audit(name: string, flags: PlaceFlags): Promise<void> {
  const { store, id } = await namedSession(name, flags)
  const entries = await auditLog(store, id)
  if (flags.json) await print(jsonLine(entries))
  else if (entries.length === 0) warn(`Session ${id} has made no call.`)
  else await print(auditTable(entries, (await workspaceOf(store, id)) ?? '/'))
}

/** A row for each call, and under it what is too long for a column. */
function auditTable(entries: readonly AuditEntry[], cwd: string): string {
  const paint = paintFor(process.stdout)
  const colours = { allow: String, deny: paint.red, undecided: paint.yellow }
  const [heading = '', ...rows] = tableLines([AUDIT_HEADINGS, ...entries.map(auditCells)])
  const margin = ' '.repeat(heading.indexOf('TOOL') + 2)
  const lines = entries.flatMap((entry, at) => [
    colours[entry.verdict](rows[at] ?? ''),
    ...[...aimsOf(entry, (path) => displayPath(cwd, path)), ...notesOf(entry)].map((note) =>
      paint.dim(margin + visible(note)),
    ),
  ])
  return `${[paint.bold(heading), ...lines].join('\n')}\n`
}

function auditCells(entry: AuditEntry): string[] {
  return [String(entry.seq), oneLine(entry.name, 64), entry.verdict, outcomeOf(entry), decidedBy(entry)].map(visible)
}
