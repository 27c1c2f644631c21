import type { JSX } from 'preact'
import { count } from '../../src/core/protocol/text.ts'
import type { Stats } from '../../src/ui/server/api.ts'
import { dollars, duration, thousands } from '../../src/ui/view/wording.ts'

const WAITS = [
  ['model', 'model', 'accent'],
  ['tools', 'tools', 'teal'],
  ['approvals', 'waiting for a person', 'amber'],
  ['backoff', 'waiting to retry', 'pink'],
] as const

/** A session's headline figures, and where its time went. */
export function Totals({ stats: { requests, subagents, total } }: { stats: Stats }): JSX.Element {
  const { usage, cost, unpriced, ms } = total
  const hasUsage = usage.input > 0 || requests.some((request) => request.usage)
  const tokens = (n: number): string => (hasUsage ? thousands(n) : 'Unknown')
  const silent = requests.filter((request) => !request.usage && !request.failed).length
  const failed = requests.filter((request) => request.failed).length
  const breaks = requests.filter((request) => request.prefixBreak).length
  const shared = subagents.length > 0 ? `with ${count(subagents.length, 'subagent')}` : ''
  const figures = [
    [
      'Requests',
      String(total.requests),
      failed > 0 ? `${failed} failed` : `in ${count(requests.at(-1)?.turn ?? 0, 'turn')}`,
    ],
    ['Input tokens', tokens(usage.input), silent > 0 ? `no usage for ${count(silent, 'request')}` : shared],
    [
      'Cached',
      usage.input > 0 ? `${Math.round((100 * usage.cacheRead) / usage.input)}%` : 'Unknown',
      count(breaks, 'prefix break'),
    ],
    [
      'Output tokens',
      tokens(usage.output),
      usage.reasoning > 0 ? `${thousands(usage.reasoning)} of reasoning` : shared,
    ],
    [
      'Cost',
      cost === undefined ? 'Unknown' : dollars(cost),
      unpriced > 0 ? `no cost for ${count(unpriced, 'reply', 'replies')}` : shared,
    ],
  ]
  return (
    <>
      <section class="charts-totals" aria-label="Totals">
        {figures.map(([name, figure, remark]) => (
          <dl key={name}>
            <dt>{name}</dt>
            <dd class="charts-figure">{figure}</dd>
            <dd>{remark}</dd>
          </dl>
        ))}
      </section>
      <section class="charts-card" aria-label="Where the time went">
        <header>
          <h2>Where the time went</h2>
          <span class="muted">{duration(totalTime(ms))}</span>
        </header>
        <div class="charts-time">
          {WAITS.map(
            ([kind, , colour]) =>
              ms[kind] > 0 && <i key={kind} class={`charts-${colour}`} style={{ flexGrow: ms[kind] }} />,
          )}
        </div>
        <ul class="charts-legend">
          {WAITS.map(([kind, name, colour]) => (
            <li key={kind}>
              <i class={`charts-${colour}`} /> {name} <b>{duration(ms[kind])}</b>
            </li>
          ))}
        </ul>
      </section>
    </>
  )
}

function totalTime(ms: Stats['total']['ms']): number {
  return WAITS.reduce((sum, [kind]) => sum + ms[kind], 0)
}
