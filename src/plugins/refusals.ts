import {
  type CallResult,
  count,
  type Fold,
  type Message,
  messagesOf,
  oneLine,
  type PluginContext,
  type RequestFailure,
  type UserMessage,
} from '../api.ts'

export const name = 'refusals'
export const replay = 'pure'
/** A request that is too large loses its images before it loses its history. */
export const before = ['compaction']

/** Keeps what a provider has refused from being sent again, which would block the session. */
export function apply(ctx: PluginContext): void {
  leaveOutImages(ctx)
  leaveOutDeclined(ctx)
  thinkIfNeedBe(ctx)
}

type Holder = UserMessage | CallResult

const NAMES_IMAGES = /image|vision|multi-?modal|picture/i
const TOO_MANY = /too many|at most|up to \d+|many-image|(maximum|max|limit) (of \d+ images|number)/i
const NAMES_OTHER =
  /max_\w*tokens|temperature|reasoning|thinking|template|tools|tool.?(choice|call|use)|(invalid|unknown) model|model.*not (found|exist)/i
/** Some servers fail on an image with a bare 500. That it is no passing fault shows by this attempt. */
const PERSISTENT = 3

/** Sends a request again without the images that it was refused for. The model gets a note in their place. */
function leaveOutImages(ctx: PluginContext): void {
  ctx.on('agent/request-error', (failure, next) => {
    const { agent, error, spec } = failure
    const holders = spec.vision ? suspects(failure) : []
    if (holders.length === 0) return next(failure)
    const why = error.code === 'REQUEST_TOO_LARGE' ? 'the request was too large' : 'the provider refused the request'
    const noted = holders.map(({ seq, content, images = [] }) => ({
      seq,
      content:
        `${content}\n\n[${count(images.length, 'image')} left out: ${why}. Do not guess at what is in it.]`.trim(),
    }))
    const total = holders.reduce((sum, { images = [] }) => sum + images.length, 0)
    agent.prune(noted, `${count(total, 'image')} left the context, as ${why}`)
    const text = `Going on without ${count(total, 'image')}. ${oneLine(error.message, 300)}`
    agent.notify({ type: 'notice', level: 'warning', text })
    return { retry: true }
  })
}

/** The likeliest to be at fault. If the request fails without them too, the rest follow. */
function suspects({ agent, error, spec, attempt }: RequestFailure): Holder[] {
  const messages = messagesOf(agent.state.history)
  const lastReply = messages.findLastIndex(
    (message) => message.role === 'assistant' && message.provider === spec.provider && message.model === spec.model,
  )
  const [accepted = [], fresh = []] = [messages.slice(0, lastReply + 1), messages.slice(lastReply + 1)].map((part) =>
    part
      .flatMap((message): readonly Holder[] =>
        message.role === 'assistant' ? [] : message.role === 'user' ? [message] : message.results,
      )
      .filter(({ images }) => images?.length),
  )
  const { code, status, message } = error
  if (code === 'REQUEST_TOO_LARGE') return accepted.length > 0 ? accepted : fresh
  const words = message.replaceAll(spec.model, '')
  if (code !== 'INVALID_REQUEST' && code !== 'SERVER' && !(status === 403 && NAMES_IMAGES.test(words))) return []
  if (NAMES_IMAGES.test(words)) {
    const [first, second] = TOO_MANY.test(message) ? [accepted, fresh] : [fresh, accepted]
    return first.length > 0 ? first : second
  }
  // Where the words name no cause, it may be an image that this model has yet to take.
  const isUnexplained = code === 'SERVER' ? status === 500 && attempt >= PERSISTENT : status !== 404
  return isUnexplained && !NAMES_OTHER.test(words) ? fresh : []
}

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
  cacheAs: 'declined',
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
function leaveOutDeclined(ctx: PluginContext): void {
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

/** What is tried in turn, where `off` is refused. */
const EFFORTS = ['off', 'low', 'default']

/** The effort that stands for `off`, by `PROVIDER/MODEL`. */
const substitutes: Fold<Map<string, string>> = {
  cacheAs: 'substitutes',
  init: () => new Map(),
  apply(value, { type, data }) {
    if (type !== 'plugin:refusals/effort') return value
    const { model, effort } = data as { model: string; effort: string }
    return value.set(model, effort)
  },
}

/** Has a model that refuses `--effort off` think as little as it will. */
function thinkIfNeedBe(ctx: PluginContext): void {
  ctx.sessions.fold(substitutes)
  ctx.on('agent/request', (request, next) => {
    const effort = request.agent.view(substitutes).get(request.model)
    return effort && (request.effort ?? 'off') === 'off' ? next({ ...request, effort }) : next()
  })
  ctx.on('agent/request-error', (failure, next) => {
    const { agent, error, spec } = failure
    const model = `${spec.provider}/${spec.model}`
    const tried = agent.view(substitutes).get(model) ?? 'off'
    const isRefused = error.code === 'INVALID_REQUEST' && /reasoning|thinking|effort/i.test(error.message)
    const effort = EFFORTS[EFFORTS.indexOf(tried) + 1]
    if (!isRefused || spec.effort !== tried || !effort) return next(failure)
    agent.record('effort', { model, effort })
    agent.notify({
      type: 'notice',
      level: 'warning',
      text: `${model} refuses the effort "${tried}". Trying "${effort}".`,
    })
    return { retry: true }
  })
}
