import { type Agent, messageOf, type PluginContext } from '../../api.ts'
import { taskKey } from '../../core/protocol/tasks.ts'
import { collectorAt, deliver } from './collector.ts'
import { type Place, placeOf } from './placement.ts'
import { SpanQueue } from './queue.ts'
import { type OpenSpan, spanFold } from './spans.ts'

/** Sends each span of every session soon after it ends. */
export function traceLive(
  ctx: PluginContext,
  endpoint: string,
  headers: Readonly<Record<string, string>> | undefined,
  content: boolean,
): void {
  const collector = collectorAt(endpoint, headers)
  const fold = spanFold(content)
  const queue = new SpanQueue(
    (spans, signal) => deliver(collector, spans, ctx.host.env(), signal),
    (cause) =>
      ctx.host.warn(
        `Spans did not reach ${collector.url.origin}: ${messageOf(cause)}. "reprise trace ID" sends a session's again.`,
      ),
  )
  const calling = new Map<string, Agent>()

  function place(agent: Agent, span: OpenSpan): Place {
    const parent = calling.get(agent.state.parent ?? '')
    const call = parent && [...parent.view(fold).calls].find(([callId]) => taskKey(parent.id, callId) === span.task)
    return placeOf(agent.id, span, call && place(parent, call[1]))
  }

  ctx.sessions.fold(fold)
  ctx.on('session/event', ({ agent, seq }) => {
    const { ended, calls } = agent.view(fold)
    if (calls.size > 0) calling.set(agent.id, agent)
    else calling.delete(agent.id)
    // Those that ended before this event were folded from the log when it was opened.
    for (const span of ended.splice(0))
      if (span.endSeq >= seq) queue.add({ ...span, ...place(agent, span), session: agent.id })
  })
  // After a crash, a call is taken up again with no new event.
  ctx.on('agent/opened', ({ agent }) => void calling.set(agent.id, agent))
  ctx.on('agent/closing', ({ agent }) => void calling.delete(agent.id))
  ctx.onDispose(() => queue.close())
}
