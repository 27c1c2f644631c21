import { hasEffects, type PluginContext } from '../api.ts'

export const name = 'permissions'

/** Lets the mode decide: outside `full`, a call with effects needs approval. */
export function apply(ctx: PluginContext): void {
  ctx.on('tools/pre-execute', ({ agent, intents }) => {
    const { mode } = agent.state.settings
    const by = { kind: 'mode', mode } as const
    if (mode === 'full' || !hasEffects(intents)) return { kind: 'allow', fallback: true, by }
    return { kind: mode === 'plan' ? 'deny' : 'ask', fallback: true, by, reason: `it has effects, in ${mode} mode` }
  })
}
