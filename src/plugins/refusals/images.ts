import {
  type CallResult,
  count,
  messagesOf,
  oneLine,
  type PluginContext,
  type RequestFailure,
  type UserMessage,
} from '../../api.ts'

type Holder = UserMessage | CallResult

const NAMES_IMAGES = /image|vision|multi-?modal|picture/i
const TOO_MANY = /too many|at most|up to \d+|many-image|(maximum|max|limit) (of \d+ images|number)/i
const NAMES_OTHER =
  /max_\w*tokens|temperature|reasoning|thinking|template|tools|tool.?(choice|call|use)|(invalid|unknown) model|model.*not (found|exist)/i
/** Some servers fail on an image with a bare 500. That it is no passing fault shows by this attempt. */
const PERSISTENT = 3

/** Sends a request again without the images that it was refused for. The model gets a note in their place. */
export function leaveOutImages(ctx: PluginContext): void {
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
