import type { Agent, Fold, PluginContext } from '../../api.ts'
import { canonicalModel } from '../../core/protocol/requests.ts'

/** The other provider that each call of the open turn was allowed to use. */
export const allowedProviders: Fold<ReadonlyMap<string, string>> = {
  init: () => new Map(),
  apply(allowed, { type, data }) {
    if (type === 'turn/end' && allowed.size > 0) return new Map()
    if (type !== 'tool/dispatched') return allowed
    const intent = data.intents?.find(({ action }) => action === 'provider')
    return intent ? new Map(allowed).set(data.callId, intent.resource) : allowed
  },
}

/** Who would get the work of a subagent on `model`, unless they get that of `agent` already. */
export async function otherProvider(ctx: PluginContext, agent: Agent, model?: string): Promise<string | undefined> {
  const own = agent.state.settings.model
  // A name with no provider is refused when the child opens.
  if (!model?.includes('/') || canonicalModel(model) === own) return undefined
  const [theirs, ours] = await Promise.all([recipientOf(ctx, canonicalModel(model)), recipientOf(ctx, own)])
  return theirs === ours || `${theirs}:cloud` === ours ? undefined : theirs
}

/** Ollama passes some models on to its own service. The name tells even if the server does not answer. */
async function recipientOf({ llm }: PluginContext, id: string): Promise<string> {
  const [provider = '', ...name] = id.split('/')
  const isRemote = /[:-]cloud$/i.test(id) || (await llm.facts(provider, name.join('/'))).remote
  return isRemote ? `${provider}:cloud` : provider
}
