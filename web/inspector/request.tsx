import type { JSX } from 'preact'
import type { CoreEvent } from '../../src/core/protocol/events.ts'
import type { RequestStats, Why } from '../../src/ui/server/api.ts'
import { costText, size, thousands } from '../../src/ui/view/wording.ts'
import { type Resource, useResource } from '../data/resource.ts'
import { linkTo } from '../data/route.ts'
import { Empty, Failed, Loading } from '../ui/states.tsx'
import { Body } from './body.tsx'
import { cacheVerdict } from './cache.ts'
import { Difference } from './difference.tsx'
import { Parts } from './parts.tsx'
import { type SentBody, useSentBody } from './sent-body.ts'

const PANES = ['Parts', 'Diff', 'Body'] as const
export type Pane = (typeof PANES)[number]

interface Props {
  id: string
  sent: CoreEvent<'request/sent'>
  /** The number of the request to compare it with. */
  previous?: number
  stats: ReadonlyMap<number, RequestStats>
  pane: Pane
  onPane(pane: Pane): void
}

/** One request: its figures, its hash, and its parts, their changes or its body. */
export function Request({ id, sent, previous, stats, pane, onPane }: Props): JSX.Element {
  const { n, bytes, sha256 } = sent.data
  const body = useSentBody(`/sessions/${id}/requests/${n}`)
  const why = useResource<Why>(`/sessions/${id}/requests/${n}/parts`)
  const own = stats.get(n)
  const { usage, cost, partial, failed } = own ?? {}
  const verdict = own && cacheVerdict(own, previous === undefined ? undefined : stats.get(previous))
  const figures = {
    Model: own?.model,
    Size: size(bytes),
    'Tokens in': usage && thousands(usage.input),
    Cached:
      usage?.input && usage.cacheRead !== undefined
        ? `${Math.round((usage.cacheRead / usage.input) * 100)}%`
        : undefined,
    'Tokens out': usage && thousands(usage.output),
    Cost: cost === undefined ? undefined : costText(cost, partial),
    ...(failed && { Failed: failed }),
  }
  const content = (): JSX.Element => {
    const { error, reload } = pane === 'Body' ? body : why
    if (error) return <Failed error={error} retry={reload} />
    if (pane === 'Body')
      return body.value ? <Body bytes={body.value.bytes} fileName={`${id}-request-${n}.json`} /> : <Loading />
    if (!why.value) return <Loading />
    if (pane === 'Parts') return <Parts id={id} parts={why.value.parts} />
    if (previous !== undefined) return <Difference id={id} why={why.value} previous={previous} />
    return <Empty title="Nothing came before">This is the first request, so all of it is new.</Empty>
  }
  return (
    <>
      <div class="inspector-head">
        <dl class="inspector-figures">
          {Object.entries(figures).map(([name, value]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value ?? '–'}</dd>
            </div>
          ))}
        </dl>
        <Hash logged={sha256} body={body} />
        <p>
          <span class={verdict?.isMiss ? 'badge warn' : 'badge'}>{verdict?.isMiss ? 'Cache miss' : 'Cache'}</span>
          <span>{verdict?.text}</span>
        </p>
      </div>
      <div class="inspector-panes">
        {PANES.map((name) => (
          <button type="button" key={name} aria-pressed={name === pane} onClick={() => onPane(name)}>
            {name}
          </button>
        ))}
        <a href={linkTo(id, 'timeline', sent.seq)}>Show in the timeline</a>
      </div>
      {content()}
    </>
  )
}

function Hash({ logged, body: { value, error } }: { logged: string; body: Resource<SentBody> }): JSX.Element {
  const differs = value?.sha256 !== undefined && value.sha256 !== logged
  const [tone, words] =
    value?.sha256 === logged
      ? ['good', '✓ Hash matches']
      : differs
        ? ['bad', 'Hash differs']
        : error || value
          ? ['warn', 'Not checked']
          : ['', 'Checking…']
  return (
    <p title="This browser computes the body's SHA-256, and compares it with the one that was logged when it was sent.">
      <span class={`badge ${tone}`}>{words}</span>
      <code class="muted">{differs ? `logged ${logged}, computed ${value.sha256}` : `sha256 ${logged}`}</code>
    </p>
  )
}
