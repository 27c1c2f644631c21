import type { JSX } from 'preact'
import { count, oneLine } from '../../src/core/protocol/text.ts'
import type { Gauges } from '../../src/ui/server/api.ts'
import { seconds } from '../../src/ui/view/call-state.ts'
import { costText, countdown, thousands } from '../../src/ui/view/wording.ts'
import type { Feed } from '../data/feed.ts'
import { useResource } from '../data/resource.ts'
import { legible } from '../ui/legible.ts'
import type { Controls } from './controls.ts'
import { Todos, useNow } from './pieces.tsx'

/** What goes on beside the conversation: notices, tasks, jobs, the turn's activity and the queue. */
export function Progress({ feed, controls }: { feed: Feed; controls?: Controls }): JSX.Element {
  const { activity, notices, queued, tally } = feed.transcript
  const { conversation } = feed.standing
  const { isCutShort } = feed
  const doing = isCutShort || conversation?.prompt ? undefined : activity
  const now = useNow(doing !== undefined)
  const until = doing?.notice?.until
  const done = tally.todos.filter(({ status }) => status === 'completed').length
  const task = tally.todos.find(({ status }) => status === 'in_progress')
  return (
    <div class="chat-progress">
      {notices.map(({ level, text }) => (
        <p class={`chat-note ${level}`}>{legible(text)}</p>
      ))}
      {done < tally.todos.length && (
        <details>
          <summary>
            {done} of {count(tally.todos.length, 'task')} done{task && ` · ${legible(task.content)}`}
          </summary>
          <Todos todos={tally.todos} />
        </details>
      )}
      {conversation?.jobs.map(({ id, label }) => (
        <Line
          badge={`Job ${id}`}
          text={label}
          action="End"
          act={controls && (() => controls.run(`/jobs kill ${id}`))}
        />
      ))}
      {isCutShort && controls && (
        <Line
          badge="Unfinished"
          text="This turn was cut short."
          action="Continue"
          act={() => controls.run('/continue')}
        />
      )}
      {doing && (
        <div class="chat-line">
          <span class="shell-dot working" />
          <span role="status">{legible(doing.notice?.text ?? doing.what)}</span>{' '}
          {until === undefined ? seconds(now - doing.since) : `in ${countdown(until - now)}`}
        </div>
      )}
      {queued.map(({ id, kind, content }) => (
        <Line
          badge={kind === 'steer' ? 'Steering' : 'Queued'}
          text={content}
          action="Edit"
          act={controls && (() => controls.withdraw(id))}
        />
      ))}
    </div>
  )
}

function Line({
  badge,
  text,
  action,
  act,
}: {
  badge: string
  text: string
  action: string
  act?(): void
}): JSX.Element {
  return (
    <div class="chat-line">
      <span class="badge">{badge}</span>
      <span class="chat-gap">{legible(oneLine(text, 200))}</span>
      {act && (
        <button type="button" onClick={act}>
          {action}
        </button>
      )}
    </div>
  )
}

export function Footer({ feed }: { feed: Feed }): JSX.Element {
  const { conversation } = feed.standing
  const { context, cacheRate, requests } = feed.transcript.tally
  const path = conversation || requests === 0 ? undefined : `/sessions/${feed.id}/gauges`
  const stored = useResource<Gauges>(path, feed.milestone)
  const { cost, atLeast, window } = conversation ?? stored.value ?? {}
  const share = window ? ` (${Math.round((100 * context) / window)}%)` : ''
  return (
    <footer class="chat-footer">
      {context > 0 && <span>{`Context ${thousands(context)}${share}`}</span>}
      {cost !== undefined && requests > 0 && <span>Cost {costText(cost, atLeast)}</span>}
      {cacheRate !== undefined && feed.isWhole && <span>Cached {Math.round(100 * cacheRate)}%</span>}
    </footer>
  )
}
