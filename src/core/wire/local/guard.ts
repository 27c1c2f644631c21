import { ModelError } from '../../protocol/errors.ts'
import type { ServerKind, StreamEvent } from '../../protocol/requests.ts'
import { AFTER_OVERFLOW } from '../failures.ts'
import type { StreamCall } from '../seams.ts'
import { type Ask, KINDS, type Served } from './kinds.ts'
import { wouldBeCut } from './ollama-fit.ts'

/** A local server, as far as the guard needs it. */
interface Server {
  readonly kind: ServerKind
  readonly told: Set<string>
  served(model: string): Served | undefined
  refresh(model: string, request: AbortSignal): Promise<Served | undefined>
  asker(signal: AbortSignal): Ask
}

/** A smaller window is worth a warning, once a third of it is in use. */
const ROOMY = 32_000

/** A local server's reply, unless it is to a prompt that the server cut: that is an overflow, with the server's remedy. */
export async function* guardWindow(
  server: Server,
  { spec, signal, agent, body }: StreamCall,
  reply: () => AsyncIterable<StreamEvent>,
): AsyncGenerator<StreamEvent> {
  const { model } = spec
  const { title, remedy } = KINDS[server.kind]
  const warn = (text: string): void => {
    if (!server.told.has(text)) agent?.notify({ type: 'notice', level: 'warning', text })
    server.told.add(text)
  }
  const loaded = (): string => {
    const window = server.served(model)?.contextWindow?.toLocaleString('en-US')
    return `${title} has loaded ${model} with a ${window ? `context length of ${window} tokens` : 'small window'}`
  }
  const canGrow = (): boolean => {
    const { contextWindow = 0, largestWindow = Number.POSITIVE_INFINITY } = server.served(model) ?? {}
    return contextWindow < largestWindow
  }
  const way = (): string => (canGrow() ? remedy : 'It can have no more: choose a larger model with --model.')
  const cut = (): ModelError => new ModelError('CONTEXT_OVERFLOW', `${loaded()}, and cuts what does not fit. ${way()}`)

  if (spec.toolCalls === false && server.served(model)?.toolCalls === false) {
    warn(`${title} has no tool support for ${model}, so the tools are in its prompt. A model with it will do better.`)
  }
  if (server.kind === 'ollama' && spec.protocol === 'openai-chat' && !server.served(model)?.remote) {
    const isCut = await wouldBeCut(server.asker(signal), Buffer.from(body()).toString())
    if (isCut) await server.refresh(model, signal)
    if (isCut) throw cut()
  }
  try {
    for await (const event of reply()) {
      if (event.type === 'finish' && event.usage) {
        const { input, output } = event.usage
        const window = (await server.refresh(model, signal))?.contextWindow ?? Number.POSITIVE_INFINITY
        // To go on past the end of its window, a server forgets the start.
        if (input + output > window + 1) throw cut()
        if (window < ROOMY && input > window / 3 && canGrow())
          warn(`${loaded()}, which is little: what does not fit is lost. ${remedy}`)
      }
      yield event
    }
  } catch (error) {
    const isOverflow = error instanceof ModelError && error.code === 'CONTEXT_OVERFLOW'
    if (isOverflow && server.served(model)) error.message = error.message.replace(AFTER_OVERFLOW, way)
    throw error
  }
}
