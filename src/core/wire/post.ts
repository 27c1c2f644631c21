// One unstreamed request to a provider, for what no codec encodes, such as a search on its server.
import { RepriseError } from '../protocol/errors.ts'
import type { Spent } from '../protocol/events.ts'
import { isRecord, type JsonObject, parseJson } from '../protocol/json.ts'
import type { Usage } from '../protocol/messages.ts'
import type { ProviderPost } from '../protocol/requests.ts'
import { wholeUsage } from './anthropic/decode.ts'
import { plainRequest, readText } from './connection.ts'
import { readUsage } from './decoding.ts'
import type { ProviderDirectory } from './directory.ts'
import { socketFailure, statusFailure } from './failures.ts'
import { withoutKey } from './keys.ts'
import { usageOf } from './openai-responses/decode.ts'
import { withPath } from './providers.ts'

/** Gives the JSON object that the provider answers. It fails as a model's request does, or with the signal's reason. */
export async function post(
  providers: ProviderDirectory,
  request: ProviderPost,
  onSpent: (spent: Spent) => void,
): Promise<JsonObject> {
  const { model, protocol, root = '', body, signal } = request
  const { spec, key, keyHint, env } = providers.resolve({ model })
  const access = providers.access(spec.provider)
  const codec = protocol ? providers.codecs.find(protocol) : access.codec
  // Only the path changes, so the key stays with the provider's own server.
  const url = withPath(new URL(withPath(new URL(access.baseUrl), `/${root}`)), codec.path)
  const headers = { ...(codec !== access.codec && codec.headers(key)), ...access.headers(), accept: 'application/json' }
  const peer = { provider: spec.provider, route: { url, headers }, keyHint, env }
  const named = { provider: spec.provider, model: spec.model }
  signal.throwIfAborted()
  try {
    const sent = JSON.stringify({ model: spec.model, ...body })
    const response = await plainRequest(new URL(url), { env, signal, method: 'POST', headers, body: sent })
    const [status, text] = [response.statusCode ?? 0, await readText(response)]
    if (status >= 300) throw statusFailure(status, response.headers, text, peer)
    const answer = parseJson(text)
    const usage = usageIn(codec.protocol, answer)
    onSpent(usage ? { ...named, usage } : { ...named, partial: true })
    if (isRecord(answer)) return answer as JsonObject
    throw new RepriseError('INVALID_REQUEST', `${spec.provider} did not answer with a JSON object. Check its base URL.`)
  } catch (error) {
    if (signal.aborted) onSpent({ ...named, partial: true })
    signal.throwIfAborted()
    const failure = error instanceof RepriseError ? error : socketFailure(error, peer)
    failure.message = withoutKey(failure.message, key)
    throw failure
  }
}

/** The usage of a reply in `protocol` that was not streamed. */
export function usageIn(protocol: string, reply: unknown): Usage | undefined {
  const read = protocol === 'anthropic' ? wholeUsage : protocol === 'openai-responses' ? usageOf : readUsage
  return read(isRecord(reply) && reply.usage)
}
