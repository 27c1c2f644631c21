import { type Fold, type Message, messagesOf, type PluginContext } from '../../api.ts'

interface Declined {
  /** The `seq` of the last reply that was no refusal. */
  accepted: number
  /** `PROVIDER/MODEL` of the last request. */
  asked: string
  /** A refusal that nothing has been done about. */
  refusal?: { seq: number; model: string }
}

const NOTE = '[Left out: the provider declined the request that held this. Do not ask for it again.]'

const declined: Fold<Declined> = {
  init: () => ({ accepted: 0, asked: '' }),
  apply(value, { type, data, seq }) {
    if (type === 'session/settings') value.asked = data.model
    else if (type === 'assistant/message' && data.stop !== 'refusal')
      Object.assign(value, { accepted: seq, refusal: undefined })
    else if (type === 'assistant/message' || (type === 'request/failed' && data.code === 'REFUSED' && !data.purpose)) {
      value.refusal = { seq, model: value.asked }
    }
    return value
  },
}

/** A provider that has declined a history declines it again, so what was new in it does not go to that model twice. */
export function leaveOutDeclined(ctx: PluginContext): void {
  ctx.sessions.fold(declined)
  ctx.on('agent/between-steps', ({ agent }) => {
    const { accepted, refusal } = agent.view(declined)
    if (refusal?.model !== agent.state.settings.model) return
    const seqs = messagesOf(agent.state.history)
      .flatMap(removableIn)
      .filter((seq) => seq > accepted && seq <= refusal.seq)
    if (seqs.length === 0) return
    const text = 'What the provider declined left the context'
    agent.prune(
      seqs.map((seq) => ({ seq, content: NOTE })),
      text,
    )
    agent.notify({ type: 'notice', level: 'info', text: `${text}.`, transient: true })
  })
}

/** Standing context and a summary stay: nothing would bring them back. */
function removableIn(message: Message): number[] {
  if (message.role === 'user' && (message.topic !== undefined || message.summary)) return []
  const parts = message.role === 'results' ? message.results : [message]
  return parts.filter(({ pruned }) => !pruned).map(({ seq }) => seq)
}
