import './audit.css'
import type { JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { isWithin } from '../../src/core/protocol/intents.ts'
import { count } from '../../src/core/protocol/text.ts'
import type { AuditEntry, SessionRow } from '../../src/ui/server/api.ts'
import { aimsOf, decidedBy, notesOf, outcomeOf } from '../../src/ui/view/verdicts.ts'
import { visible } from '../../src/ui/view/visible.ts'
import type { Feed, ViewProps } from '../data/feed.ts'
import { useResource } from '../data/resource.ts'
import { linkTo } from '../data/route.ts'
import { Empty, Failed, Loading } from '../ui/states.tsx'
import { VirtualList } from '../ui/virtual-list.tsx'
import { Grants } from './grants.tsx'

const FILTERS = {
  All: () => true,
  Allowed: ({ verdict }) => verdict === 'allow',
  Denied: ({ verdict }) => verdict === 'deny',
  Asked: ({ approval }) => approval !== undefined,
  Failed: ({ outcome }) => outcome === 'failed' || outcome === 'unknown',
} satisfies Record<string, (entry: AuditEntry) => boolean>
type Filter = keyof typeof FILTERS
const TONES = { allow: 'good', deny: 'bad', undecided: 'warn' }

/** Every call with its verdict, and the grants that stand for this project. */
export function Audit({ feed, at }: ViewProps): JSX.Element {
  const cwd = useWorkspace(feed)
  // What a person is asked, and what they answer, is news at once.
  const approval = feed.events.findLast(({ type }) => /^(approval|permit)\//.test(type))?.seq
  const version = `${feed.milestone} ${approval}`
  const hasLog = feed.events.length > 0
  const { value, error, reload } = useResource<AuditEntry[]>(hasLog ? `/sessions/${feed.id}/audit` : undefined, version)
  return (
    <div class="audit">
      {error ? (
        <Failed error={error} retry={reload} />
      ) : hasLog && !value ? (
        <Loading />
      ) : value?.length ? (
        <Verdicts id={feed.id} entries={value} cwd={cwd} at={at} />
      ) : (
        <Empty title="No calls yet">Each tool call is listed here with who allowed or denied it, and why.</Empty>
      )}
      {cwd && <Grants workspace={cwd} version={version} />}
    </div>
  )
}

function useWorkspace({ id, standing }: Feed): string | undefined {
  const open = standing.conversation?.cwd
  const { value } = useResource<SessionRow[]>(open ? undefined : '/sessions')
  return open ?? value?.find((row) => row.id === id)?.cwd
}

function Verdicts({
  id,
  entries,
  cwd,
  at,
}: {
  id: string
  entries: AuditEntry[]
  cwd?: string
  at?: number
}): JSX.Element {
  const [filter, setFilter] = useState<Filter>('All')
  const [query, setQuery] = useState('')
  const showPath = (path: string): string =>
    cwd && isWithin(path, cwd) ? path.slice(cwd.length).replace(/^\//, '') || '.' : path
  const textOf = (entry: AuditEntry): string =>
    [entry.name, entry.verdict, decidedBy(entry), outcomeOf(entry), ...aimsOf(entry, showPath), ...notesOf(entry)].join(
      '\n',
    )
  const { shown, counts, selected } = useMemo(() => {
    const wanted = query.trim().toLowerCase()
    const found = wanted ? entries.filter((entry) => textOf(entry).toLowerCase().includes(wanted)) : entries
    const shown = found.filter(FILTERS[filter])
    const counts = Object.values(FILTERS).map((test) => found.filter(test).length)
    return { shown, counts, selected: shown.findIndex(({ seq }) => seq === at) }
  }, [entries, filter, query, cwd, at])

  function row(index: number): JSX.Element | undefined {
    const entry = shown[index]
    return (
      entry && (
        <article class="audit-row" aria-label={`Call ${entry.seq}`} aria-current={index === selected}>
          <span class={`badge ${TONES[entry.verdict]}`}>{entry.verdict}</span>
          <div class="audit-call">
            <b>{visible(entry.name)}</b>
            {aimsOf(entry, showPath).map((aim) => (
              <code key={aim}>{visible(aim)}</code>
            ))}
          </div>
          <div class="audit-who">
            {visible(decidedBy(entry))}
            {notesOf(entry).map((note) => (
              <small key={note}>{visible(note)}</small>
            ))}
          </div>
          <span class={`audit-outcome ${entry.outcome}`}>{visible(outcomeOf(entry))}</span>
          <a href={linkTo(id, 'timeline', entry.seq)} title={`Event ${entry.seq} in the timeline`}>
            {new Date(entry.time).toTimeString().slice(0, 8)}
            <span class="unseen"> in the timeline</span>
          </a>
        </article>
      )
    )
  }
  return (
    <div class="audit-verdicts">
      <div class="audit-bar">
        <input
          type="search"
          aria-label="Filter calls"
          placeholder="Filter by tool, path, rule…"
          value={query}
          onInput={(event) => setQuery(event.currentTarget.value)}
        />
        {(Object.keys(FILTERS) as Filter[]).map((name, index) => (
          <button key={name} type="button" aria-pressed={name === filter} onClick={() => setFilter(name)}>
            {name} <span class="muted">{counts[index]}</span>
          </button>
        ))}
      </div>
      <div class="audit-row audit-head" aria-hidden="true">
        {['Verdict', 'Call and intents', 'Decided by', 'Outcome', 'Time'].map((name) => (
          <span key={name}>{name}</span>
        ))}
      </div>
      {shown.length === 0 ? (
        <Empty title="No call matches">
          Loosen the filter to see the {count(entries.length, 'call')} of this session.
        </Empty>
      ) : (
        <VirtualList
          key={filter + query}
          count={shown.length}
          estimate={58}
          renderRow={row}
          label="Verdicts"
          scrollTo={selected < 0 ? undefined : selected}
        />
      )}
    </div>
  )
}
