import type { IncomingMessage } from 'node:http'
import { ModelError } from '../protocol/errors.ts'
import type { Codec } from './codec.ts'
import { BUILT_IN_CODECS } from './codecs.ts'
import { plainRequest } from './connection.ts'
import type { Access, Environment } from './directory.ts'
import { MAX_ERROR_LENGTH } from './event-reader.ts'
import { type Peer, socketFailure, statusFailure } from './failures.ts'
import { withoutKey } from './keys.ts'
import { withPath } from './providers.ts'
import { streamResponse } from './transport.ts'

/** What a provider made of a key. `unknown`: it gave no answer that settles the matter. */
export type KeyCheck = { verdict: 'valid' } | { verdict: 'no-credit' | 'refused' | 'unknown'; reason: string }

export interface KeyQuestion {
  provider: string
  access: Access
  key: string | undefined
  /** Where the key came from, for the reason. */
  keyHint?: string | undefined
  /** The model to ask where no check is free. By default the provider's. */
  model?: string | undefined
  env: Environment
  signal?: AbortSignal | undefined
}

const TIMEOUT_MS = 20_000

/** Their list of models is free, and needs the key. Those of OpenRouter and llama.cpp are public. */
const LISTS_MODELS = /^(deepseek|openai|anthropic|gemini|groq|mistral|xai|together|cerebras|moonshot|azure|vllm)$/

/** Asks a provider whether it takes a key: for free where it can, else with the shortest reply. */
export async function checkKey(question: KeyQuestion): Promise<KeyCheck> {
  const { provider, access, key } = question
  const deadline = AbortSignal.timeout(TIMEOUT_MS)
  const signal = question.signal ? AbortSignal.any([question.signal, deadline]) : deadline
  const model = question.model ?? access.defaultModel
  try {
    if (await askForFree(question, signal)) return { verdict: 'valid' }
    if (!model) {
      const reason = `${provider} can be checked only by asking a model. Set providers.${provider}.defaultModel in the config.`
      return { verdict: 'unknown', reason }
    }
    await askModel(question, model, signal)
    return { verdict: 'valid' }
  } catch (error) {
    question.signal?.throwIfAborted()
    if (deadline.aborted) {
      const reason = `${provider} did not answer within ${TIMEOUT_MS / 1000} s. Check the network, and its base URL.`
      return { verdict: 'unknown', reason }
    }
    if (!(error instanceof ModelError)) throw error
    const reason = withoutKey(error.message, key)
    return { verdict: error.code === 'AUTH' ? 'refused' : error.code === 'QUOTA' ? 'no-credit' : 'unknown', reason }
  }
}

/** False if the provider has no such endpoint. */
async function askForFree(question: KeyQuestion, signal: AbortSignal): Promise<boolean> {
  const endpoint = question.provider === 'openrouter' ? 'key' : LISTS_MODELS.test(question.provider) && 'models'
  if (!endpoint) return false
  const { path } = question.access.codec
  const peer = peerAt(question, `${path.startsWith('/v1/') ? '/v1' : ''}/${endpoint}`)
  const { url, headers } = peer.route
  const failed = (error: unknown): never => {
    throw socketFailure(error, peer)
  }
  const response = await plainRequest(new URL(url), { headers, env: question.env, signal }).catch(failed)
  const body = await startOf(response).catch(failed)
  const status = response.statusCode ?? 0
  if (status === 404 || status === 405) return false
  if (status >= 300) throw statusFailure(status, response.headers, body, peer)
  // A web site or a captive portal answers 200 to any key.
  return /^\s*[[{]/.test(body)
}

async function askModel(question: KeyQuestion, model: string, signal: AbortSignal): Promise<void> {
  const { codec } = question.access
  const body = [Buffer.from(shortestRequest(codec, question.provider, model))]
  const request = { ...peerAt(question, codec.path), body, signal, decoder: codec.decoder() }
  try {
    for await (const { type } of streamResponse(request)) if (type !== 'connected') return
  } catch (error) {
    // One token may well come to nothing.
    if (!(error instanceof ModelError && error.code === 'EMPTY')) throw error
  }
}

function shortestRequest(codec: Codec, provider: string, model: string): string {
  const { protocol, revision } = codec
  const json = (fields: object): string => JSON.stringify({ model, stream: true, ...fields })
  // The Responses API takes no lower limit.
  if (protocol === 'openai-responses') return json({ input: 'Hi', max_output_tokens: 16, store: false })
  if (BUILT_IN_CODECS.includes(codec)) return json({ messages: [{ role: 'user', content: 'Hi' }], max_tokens: 1 })
  const header = { spec: { provider, model, protocol, revision, maxTokens: 16 }, system: [], tools: [] }
  const { text, items } = codec.open(header)
  const greeting = codec.message({ role: 'user', seq: 0, source: 'user', content: 'Hi' }, header, () => '')
  return `${text}${[...items, ...greeting].join()}]}`
}

function peerAt({ provider, access, key, keyHint, env }: KeyQuestion, path: string): Peer & { env: Environment } {
  return {
    provider,
    route: { url: withPath(new URL(access.baseUrl), path), headers: access.headers(key) },
    keyHint,
    env,
  }
}

async function startOf(response: IncomingMessage): Promise<string> {
  let text = ''
  for await (const part of response.setEncoding('utf8')) {
    text += part
    if (text.length >= MAX_ERROR_LENGTH) break
  }
  return text
}
