import type { AuxiliaryRequest } from '../protocol/agent.ts'
import { ModelError, RepriseError } from '../protocol/errors.ts'
import { type ChunkPart, SIDE_QUESTION, type Spent } from '../protocol/events.ts'
import { asLogged } from '../protocol/json.ts'
import type { Completion, Source } from '../protocol/messages.ts'
import type { ModelChoice, ModelSpec } from '../protocol/requests.ts'
import { prepareControllers, sleep, untilAborted } from '../protocol/signals.ts'
import { requestParts } from '../session/compaction.ts'
import type { Journal } from '../session/journal.ts'
import { Assembly } from '../wire/assembly.ts'
import { BodyBuilder } from '../wire/body.ts'
import { takesCacheKey } from '../wire/codecs.ts'
import { loadClient } from '../wire/connection.ts'
import type { Target } from '../wire/directory.ts'
import { send, sendForText } from '../wire/send.ts'
import { admitLateContext } from './input.ts'
import type { RetryDecision } from './seams.ts'
import type { TurnContext } from './turn-context.ts'

const CHUNK_MS = 50

/** Makes one attempt at the step's request. If it fails and may be retried, the log owes the next one. */
export async function requestReply(turn: TurnContext): Promise<void> {
  const { journal, hooks, agent, signal } = turn
  const target = await chooseTarget(turn)
  const { provider, model } = target.spec
  if (journal.state.step?.phase === 'input') admitLateContext(journal)
  const header = await turn.headers.current(target.spec)
  const body = await turn.bodies.build(header, journal.state.history)
  signal.throwIfAborted()
  const n = journal.state.counts.requests + 1
  const attempt = (journal.state.step?.attempts ?? 0) + 1
  const synced = journal.commit('request/sent', { n, attempt, bytes: body.bytes, sha256: body.sha256 })
  // The request is set up while the disk works. A turn's first sync may be long, which must not count as a stall.
  prepareControllers()
  loadClient()
  if (journal.state.turn?.steps === 1) await synced

  const assembly = new Assembly()
  const chunks = new ChunkWriter(journal)
  let spent: Spent | undefined
  const onSpent = (told: Spent): void => {
    spent = told
  }
  try {
    await send(hooks, { agent, signal, attempt, target, body, synced, onSpent }, (event, isEnding) => {
      const kind = assembly.push(event)
      if (!kind || event.type !== 'delta') return
      const delta = { type: 'delta', index: event.index, kind, text: event.text } as const
      chunks.add(delta, isEnding)
      agent.notify(delta)
    }).finally(() => chunks.flush())
    const { blocks, usage, stop } = assembly.complete((id) => journal.hasCall(id), `call_r${n}`)
    journal.append('assistant/message', { provider, model, blocks, usage, stop })
  } catch (error) {
    await synced
    const partial = signal.aborted && assembly.partial()
    if (partial) return journal.append('assistant/message', { provider, model, ...partial, spent })
    if (!(error instanceof RepriseError)) throw error
    const status = error instanceof ModelError ? error.status : undefined
    journal.append('request/failed', { code: error.code, message: error.message, status, spent })
    if (!(error instanceof ModelError) || error.final) throw error
    await waitForRetry(turn, error, target.spec, attempt)
  }
}

/** Ends a request whose process is gone. The provider may bill it all the same. */
export function dropRequest(journal: Journal, purpose?: string): void {
  const { provider = '', model = '' } = journal.state.header?.spec ?? {}
  const spent = { provider, model, partial: true } as const
  journal.append('request/failed', { code: 'INTERRUPTED', message: 'the reply was never completed.', purpose, spent })
}

async function chooseTarget({ journal, hooks, agent, signal, runtime, headers }: TurnContext): Promise<Target> {
  const { model, effort } = journal.state.settings
  const choosing = hooks.waterfall('agent/request', { agent, signal, model, effort }, choiceOf, {
    outward: (choice) => choiceOf({ ...choice, model: choice.model ?? model }),
  })
  const choice = await untilAborted(choosing, signal)
  const asking = runtime.providers.prepare(choice.model, signal)
  if (asking) await asking
  const target = runtime.providers.resolve(choice)
  if (takesCacheKey(target.spec)) target.spec.cacheKey ??= headers.cacheKey()
  return target
}

function choiceOf({ model, effort, maxTokens, temperature }: ModelChoice): ModelChoice {
  return { model, effort, maxTokens, temperature }
}

/** Returns when it is time for the next attempt, and throws if there is to be none. */
async function waitForRetry(turn: TurnContext, error: ModelError, spec: ModelSpec, attempt: number): Promise<void> {
  const { hooks, agent, signal } = turn
  const giveUp = (): RetryDecision => ({ retry: false })
  const failure = { agent, signal, error, spec, attempt }
  const decision = await untilAborted(hooks.waterfall('agent/request-error', failure, giveUp), signal)
  if (!decision.retry) throw decision.error ?? error
  const { delayMs = 0 } = decision
  // Whoever has changed the request says so, and the error's own advice no longer applies.
  if (!error.retryable && delayMs === 0) return
  const text = `${error.code}: ${error.message} Attempt ${attempt + 1} follows`
  agent.notify({ type: 'notice', level: 'warning', text, until: Date.now() + delayMs })
  await sleep(delayMs, signal)
}

/** Makes one request beside the session's own, such as for a summary. It is logged and can be rebuilt like any other. */
export async function askAside(turn: TurnContext, source: Source, request: AuxiliaryRequest): Promise<Completion> {
  const { journal, runtime, hooks, agent } = turn
  const { purpose, prompt, before, signal } = request
  if (!/^[\w-]+$/.test(purpose)) throw new RepriseError('PLUGIN_FAILED', `${source} must give a purpose of one word.`)
  const input = asLogged({ source, prompt, before }, (text) => agent.redact(text))
  const { header } = journal.state
  const parts = requestParts(journal.state, input)
  if (!parts) throw new RepriseError('USAGE', 'this session has not asked a model yet.')
  const { spec } = parts.header
  const { provider, model } = spec
  await runtime.providers.prepare(`${provider}/${model}`, signal)
  const target = { ...runtime.providers.resolve({ model: `${provider}/${model}` }), spec }
  const body = await new BodyBuilder(journal.blobs, target.findCodec).build(parts.header, parts.history)
  signal.throwIfAborted()
  // A turn may have changed the header or rewritten the history meanwhile, and the log could not rebuild this body.
  if (journal.state.header !== header) return askAside(turn, source, request)
  const n = journal.state.counts.requests + 1
  journal.append('request/sent', { n, attempt: 1, bytes: body.bytes, sha256: body.sha256, purpose, input })
  await journal.sync()

  let spent: Spent | undefined
  const onSpent = (told: Spent): void => {
    spent = told
  }
  try {
    const { text, stop, usage } = await sendForText(hooks, {
      agent,
      signal,
      attempt: 1,
      purpose,
      target,
      body,
      onSpent,
    })
    // The answer's own event has it.
    spent = undefined
    const side = purpose === SIDE_QUESTION ? purpose : undefined
    journal.append('request/answered', { n, provider, model, stop, usage, purpose: side })
    if (stop === 'calls') throw new ModelError('EMPTY', 'the model called a tool instead of answering.')
    return { text, stop, usage }
  } catch (error) {
    if (error instanceof RepriseError)
      journal.append('request/failed', { code: error.code, message: error.message, purpose, spent })
    throw error
  }
}

/** Gathers a stream's deltas, and logs them as one `assistant/chunk` every 50 ms. */
class ChunkWriter {
  readonly #journal: Journal
  #parts: ChunkPart[] = []
  #timer: NodeJS.Timeout | undefined

  constructor(journal: Journal) {
    this.#journal = journal
  }

  /** If the stream `isEnding`, the caller is about to flush. */
  add({ index, kind, text }: ChunkPart, isEnding: boolean): void {
    const last = this.#parts.at(-1)
    if (last?.index === index) last.text += text
    else this.#parts.push({ index, kind, text })
    if (isEnding) return
    this.#timer ??= setTimeout(() => {
      try {
        this.flush()
      } catch {
        // A log that has failed stays failed, so the driver meets this error at its next append.
      }
    }, CHUNK_MS)
  }

  flush(): void {
    clearTimeout(this.#timer)
    this.#timer = undefined
    const parts = this.#parts
    this.#parts = []
    if (parts.length > 0) this.#journal.append('assistant/chunk', { parts })
  }
}
