import { priceListFor } from '../../../app/models.ts'
import { homeOf } from '../../../app/places.ts'
import { messageOf } from '../../../core/protocol/errors.ts'
import { count, printable } from '../../../core/protocol/text.ts'
import { type RequestStats, type Stats, stats as statsOf } from '../../../history/stats.ts'
import { breakOf } from '../../../history/wording.ts'
import { tableLines } from '../../view/table.ts'
import { type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { namedSession } from '../named-session.ts'
import { jsonLine, paintFor, print, warn } from '../terminal.ts'

const HEADINGS = [
  'request',
  'bytes',
  'rewritten',
  'in',
  'cached',
  'out',
  'cost',
  'model',
  'tools',
  'approvals',
  'backoff',
]

/** `reprise stats`. */
export async function stats(name: string, flags: PlaceFlags): Promise<number> {
  const { store, id } = await namedSession(name, flags)
  const prices = await priceListFor(homeOf(process.env), workspaceOfFlags(flags), process.env).catch(
    (error) => void warn(`Costs are unknown, since the config cannot be read: ${messageOf(error)}`),
  )
  const report = await statsOf(store, id, prices?.cost)
  await print(flags.json ? jsonLine(report) : `${linesOf(report).join('\n')}\n`)
  return 0
}

function linesOf({ requests, subagents, total }: Stats): string[] {
  const rows = [
    ...requests.map((request) => [
      String(request.n),
      ...cellsOf(request),
      printable(request.failed ?? request.purpose ?? ''),
    ]),
    ...subagents.map((child) => [printable(child.id), ...cellsOf(child), 'subagent']),
    ['total', ...cellsOf(total)],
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
      ? [`The cost leaves out ${count(total.unpriced, 'reply', 'replies')} with no known price.`]
      : []),
    ...(breaks.length > 0 ? breaks : ['Each request extended the one before.']),
  ]
}

function cellsOf({ bytes, rewrittenBytes, usage, cost, ms }: RequestStats | Stats['total']): string[] {
  const cached =
    usage?.input && usage.cacheRead !== undefined ? `${Math.round((100 * usage.cacheRead) / usage.input)}%` : '-'
  const times = [ms.model, ms.tools, ms.approvals, ms.backoff].map((time) =>
    time > 0 ? `${(time / 1000).toFixed(2)} s` : '-',
  )
  const dollars = cost === undefined ? (usage ? 'unknown' : '-') : `$${cost.toFixed(cost < 0.01 ? 5 : 3)}`
  return [bytes, rewrittenBytes, usage?.input ?? '-', cached, usage?.output ?? '-', dollars, ...times].map(String)
}
