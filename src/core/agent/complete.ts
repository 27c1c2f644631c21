import type { Hooks } from '../kernel/hooks.ts'
import type { Agent } from '../protocol/agent.ts'
import { attempt } from '../protocol/attempt.ts'
import type { Spent } from '../protocol/events.ts'
import { asLogged, type Json } from '../protocol/json.ts'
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

/** Makes one request outside any session's history, through `llm/stream`. It is not retried. */
export async function complete(
  means: Means,
  request: CompletionRequest,
  onSpent?: (spent: Spent) => void,
): Promise<Completion> {
  const { providers, hooks } = means
  const { prompt, system, purpose, agent: _, signal = new AbortController().signal, ...choice } = request
  await providers.prepare(choice.model, signal)
  const target = providers.resolve(choice)
  const [content, text] = asLogged([prompt, system ?? ''] as const, (part) => means.redact(part))
  const header = { spec: target.spec, system: text ? [{ id: 'system', source: 'user' as const, text }] : [], tools: [] }
  const history = historyOf([{ role: 'user', seq: 0, source: 'user', content }])
  const body = await new BodyBuilder(NO_BLOBS, target.findCodec).build(header, history)
  return sendForText(hooks, { signal, attempt: 1, purpose, target, body, onSpent })
}

/** Logs what a request of `plugin` spends in the session `id`, or else in the one that is at work among the `open`. */
export function charger(open: ReadonlyMap<string, Agent>, plugin: string, id?: string): (spent: Spent) => void {
  const possible = [...open.values()].filter(({ state }) => (id ? state.id === id : !open.has(state.parent ?? '')))
  const busy = possible.filter(({ state }) => state.turn)
  const payers = busy.length > 0 ? busy : possible
  return (spent) => {
    // It may be any one's among several, so the cost of none is exact.
    const share = payers.length > 1 ? { ...spent, usage: undefined, partial: true } : spent
    // A session may have closed meanwhile.
    for (const agent of payers) attempt(() => agent.record('spent', { ...share, plugin } as Json))
  }
}
