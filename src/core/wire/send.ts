import type { Hooks } from '../kernel/hooks.ts'
import { ModelError, messageOf, RepriseError } from '../protocol/errors.ts'
import type { Spent } from '../protocol/events.ts'
import { answerOf, type Completion, type Usage } from '../protocol/messages.ts'
import type { StreamEvent } from '../protocol/requests.ts'
import { narrowed, untilAborted } from '../protocol/signals.ts'
import { batchesOf, isPassive } from '../protocol/streams.ts'
import { Assembly } from './assembly.ts'
import type { Body } from './body.ts'
import type { Decoder } from './codec.ts'
import type { Target } from './directory.ts'
import { withoutKey } from './keys.ts'
import type { LlmSeams, StreamCall } from './seams.ts'
import { streamResponse } from './transport.ts'

type StreamHooks = Pick<Hooks<LlmSeams>, 'stream' | 'every'>

export interface Attempt extends Pick<StreamCall, 'agent' | 'signal' | 'attempt' | 'purpose'> {
  target: Target
  body: Body
  /** Resolves once the request is on record. Until then, nothing that could send it gets to. */
  synced?: Promise<void>
  /** Is told what the provider may bill, whether or not the attempt comes to a reply. */
  onSpent?(spent: Spent): void
}

/**
 * Sends one attempt through `llm/stream`, handing each event to `take`, with whether the finish came along with it.
 * It fails with a `ModelError`, or with the signal's reason at once, even if a plugin's stream ignores the signal.
 */
export async function send(
  hooks: StreamHooks,
  { target, body, agent, signal, attempt, purpose, synced, onSpent }: Attempt,
  take: (event: StreamEvent, isEnding: boolean) => void,
): Promise<void> {
  const { spec, route, key, keyHint, env, server } = target
  let decoder: Decoder | undefined
  let finished: Usage | undefined
  let hasBegun = false
  const request = (call: StreamCall): AsyncIterable<StreamEvent> => {
    decoder = target.findCodec(spec.protocol, spec.revision).decoder()
    return streamResponse({
      route: withPurpose(call),
      signal: call.signal,
      body: body.parts,
      synced,
      decoder,
      provider: spec.provider,
      keyHint,
      env,
    })
  }
  const consume = async (): Promise<void> => {
    // The transport itself waits for the sync. A local server's guard and outside plugins get the body before it does.
    if (server || !hooks.every('llm/stream', isPassive)) await synced
    signal.throwIfAborted()
    const stream = hooks.stream(
      'llm/stream',
      {
        spec,
        route,
        body: () => Buffer.concat(body.parts),
        agent,
        signal,
        attempt,
        purpose,
        isLocal: server !== undefined,
      },
      (chosen) => (server && chosen.route.url === route.url ? server.guard(chosen, request) : request(chosen)),
      {
        inward: (current, replacement) =>
          Object.assign({}, current, {
            route: replacement.route ?? current.route,
            signal: narrowed(current.signal, replacement.signal),
          }),
      },
    )
    for await (const batch of batchesOf(stream)) {
      for (const event of batch) {
        if (signal.aborted) return
        hasBegun ||= event.type !== 'connected'
        if (event.type === 'finish') finished = event.usage
        take(event, batch.at(-1)?.type === 'finish')
      }
    }
  }
  try {
    await untilAborted(consume(), signal)
  } catch (error) {
    signal.throwIfAborted()
    throw asModelError(error, key)
  } finally {
    const usage = finished ?? decoder?.usage
    if (usage || hasBegun || (decoder && signal.aborted))
      onSpent?.({ provider: spec.provider, model: spec.model, usage, partial: finished ? undefined : true })
  }
}

/** Sends one attempt, and gives its answer as text. */
export async function sendForText(hooks: StreamHooks, attempt: Attempt): Promise<Completion> {
  const assembly = new Assembly()
  await send(hooks, attempt, (event) => assembly.push(event))
  const { blocks, stop, usage } = assembly.complete(() => false, 'call')
  return { text: answerOf(blocks), stop, usage }
}

function withPurpose({ route, purpose }: StreamCall): StreamCall['route'] {
  return purpose ? { ...route, headers: { ...route.headers, 'x-reprise-purpose': purpose } } : route
}

function asModelError(cause: unknown, key: string | undefined): RepriseError {
  const message = `a plugin on llm/stream failed: ${messageOf(cause)}. Fix or disable the plugin.`
  const error = cause instanceof RepriseError ? cause : new ModelError('PLUGIN_FAILED', message, { cause })
  error.message = withoutKey(error.message, key)
  return error
}
