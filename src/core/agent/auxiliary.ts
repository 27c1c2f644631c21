import type { AuxiliaryRequest } from '../protocol/agent.ts'
import { ModelError, RepriseError } from '../protocol/errors.ts'
import { asLogged } from '../protocol/json.ts'
import { type Completion, type Source, textOf } from '../protocol/messages.ts'
import { requestParts } from '../session/request-parts.ts'
import { Assembly } from '../wire/assembly.ts'
import { BodyBuilder } from '../wire/body.ts'
import { send } from '../wire/send.ts'
import type { TurnContext } from './turn-context.ts'

/** Makes one request beside the session's own, such as for a summary. It is logged and can be rebuilt like any other. */
export async function askAside(turn: TurnContext, source: Source, request: AuxiliaryRequest): Promise<Completion> {
  const { journal, runtime, hooks, agent } = turn
  const { purpose, prompt, before, signal } = request
  if (!/^[\w-]+$/.test(purpose)) throw new RepriseError('PLUGIN_FAILED', `${source} must give a purpose of one word.`)
  const input = asLogged({ source, prompt, before }, (text) => agent.redact(text))
  const parts = requestParts(journal.state, input)
  if (!parts) throw new RepriseError('USAGE', 'this session has not asked a model yet.')
  const { spec } = parts.header
  const { provider, model } = spec
  await runtime.providers.prepare(`${provider}/${model}`, signal)
  const target = { ...runtime.providers.resolve({ model: `${provider}/${model}` }), spec }
  const body = await new BodyBuilder(journal.blobs, target.findCodec).build(parts.header, parts.history)
  signal.throwIfAborted()
  const n = journal.state.counts.requests + 1
  journal.append('request/sent', { n, attempt: 1, bytes: body.bytes, sha256: body.sha256, purpose, input })
  await journal.sync()

  const assembly = new Assembly()
  try {
    await send(hooks, { agent, signal, attempt: 1, purpose, target, body }, (event) => assembly.push(event))
    const { blocks, stop, usage } = assembly.complete(() => false, 'call')
    journal.append('request/answered', { n, provider, model, stop, usage })
    if (stop === 'calls') throw new ModelError('EMPTY', 'the model called a tool instead of answering.')
    return { text: textOf(blocks), stop, usage }
  } catch (error) {
    if (error instanceof RepriseError)
      journal.append('request/failed', { code: error.code, message: error.message, purpose })
    throw error
  }
}
