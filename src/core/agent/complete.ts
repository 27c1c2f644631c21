import type { Hooks } from '../kernel/hooks.ts'
import { asLogged } from '../protocol/json.ts'
import type { Completion } from '../protocol/messages.ts'
import { historyOf } from '../protocol/state.ts'
import { BodyBuilder } from '../wire/body.ts'
import type { ProviderDirectory } from '../wire/directory.ts'
import { sendForText } from '../wire/send.ts'
import type { CompletionRequest } from './plugin.ts'
import type { Seams } from './seams.ts'

interface Means {
  providers: ProviderDirectory
  hooks: Hooks<Seams>
  redact(text: string): string
}

const NO_BLOBS = { get: (): Promise<Uint8Array> => Promise.resolve(new Uint8Array()) }

/** Makes one request outside any session, through `llm/stream`. It is neither logged nor retried. */
export async function complete(means: Means, request: CompletionRequest): Promise<Completion> {
  const { providers, hooks } = means
  const { prompt, system, purpose, signal = new AbortController().signal, ...choice } = request
  await providers.prepare(choice.model, signal)
  const target = providers.resolve(choice)
  const [content, text] = asLogged([prompt, system ?? ''] as const, (part) => means.redact(part))
  const header = { spec: target.spec, system: text ? [{ id: 'system', source: 'user' as const, text }] : [], tools: [] }
  const history = historyOf([{ role: 'user', seq: 0, source: 'user', content }])
  const body = await new BodyBuilder(NO_BLOBS, target.findCodec).build(header, history)
  return sendForText(hooks, { signal, attempt: 1, purpose, target, body })
}
