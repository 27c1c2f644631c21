import type { ComponentChildren, JSX } from 'preact'
import { decider } from '../../src/ui/view/verdicts.ts'
import { duration, size, thousands } from '../../src/ui/view/wording.ts'
import { linkTo } from '../data/route.ts'
import { firstWhere } from './clock.ts'
import { dataOf, type Span, type Trace } from './trace.ts'

type Fact = [name: string, value: ComponentChildren]

interface Props {
  id: string
  trace: Trace
  span: Span
}

/** What is known of a span: its times, and for a call who allowed it and why. */
export function Facts(props: Props): JSX.Element {
  const { kind, start, end, failure } = props.span
  const facts: Fact[] = [
    ['Took', end === undefined ? 'It has not ended' : duration(end - start)],
    ['Ended with', failure && <span class="badge bad">{failure}</span>],
    ...(kind === 'turn'
      ? []
      : kind === 'call' || kind === 'question' || kind === 'approval'
        ? ofCall(props)
        : ofRequest(props)),
  ]
  return (
    <dl class="timeline-facts">
      {facts
        .filter(([, value]) => value)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  )
}

function ofRequest({ id, trace, span }: Props): Fact[] {
  const reply = dataOf(span, 'assistant/message') ?? dataOf(span, 'request/answered')
  const [sent, usage] = [requestBefore(trace, span.seq), reply?.usage]
  return [
    ['First token', span.active !== undefined && `after ${duration(span.active - span.start)}`],
    ['Failure', dataOf(span, 'request/failed')?.message],
    ['Model', reply && `${reply.provider}/${reply.model}`],
    ['Input', usage && `${thousands(usage.input)} tokens, ${thousands(usage.cacheRead ?? 0)} of them cached`],
    ['Output', usage && `${thousands(usage.output)} tokens`],
    ['Body', sent && <a href={linkTo(id, 'requests', sent.n)}>{`Inspect request ${sent.n} (${size(sent.bytes)})`}</a>],
  ]
}

function ofCall({ id, trace, span }: Props): Fact[] {
  const call = span.kind === 'approval' ? (span.parent ?? span) : span
  const [asked, decided] = [dataOf(call, 'approval/asked'), dataOf(call, 'approval/decided')]
  const [dispatched, result] = [dataOf(call, 'tool/dispatched'), dataOf(call, 'tool/result')]
  const denier = !dispatched && (result?.by ?? (decided?.answer === 'reject' && decided.by))
  const intents = dispatched?.intents ?? asked?.intents ?? result?.intents
  const [sent, child] = [requestBefore(trace, call.seq), result?.details?.child]
  const waited = span.active === undefined ? 0 : span.active - span.start
  return [
    ['Waited', waited >= 50 && `${duration(waited)} of that, to start`],
    ['Allowed by', dispatched && `${decider(dispatched.by)}${decided ? `, ${decided.answer}` : ''}`],
    ['Denied by', denier && decider(denier)],
    ['Asked by', asked && decider(asked.by)],
    ['Because', asked?.reason],
    ['Feedback', decided?.feedback],
    ['Granted', decided?.answer === 'always' && decided.grants?.join(', ')],
    [
      'Intents',
      intents?.length && <pre>{intents.map(({ action, resource }) => `${action}(${resource})`).join('\n')}</pre>,
    ],
    [
      span.kind === 'approval' ? 'For' : 'Inside',
      span.parent && <a href={linkTo(id, 'timeline', span.parent.seq)}>{span.parent.label}</a>,
    ],
    ['Called in', sent && <a href={linkTo(id, 'requests', sent.n)}>The reply to request {sent.n}</a>],
    ['Subagent', typeof child === 'string' && <a href={linkTo(child, 'timeline')}>Open its session</a>],
  ]
}

function requestBefore({ requests }: Trace, seq: number): Trace['requests'][number]['data'] | undefined {
  return requests[firstWhere(requests, (sent) => sent.seq > seq) - 1]?.data
}
