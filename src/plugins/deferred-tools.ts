import {
  count,
  isRecord,
  type JsonObject,
  type Offer,
  type PluginContext,
  type ReplayService,
  readJson,
  type Tool,
  type ToolInfo,
} from '../api.ts'

export const name = 'deferred-tools'
export const replay = 'pure'

const MAX_FOUND = 8

interface Found {
  tools: Pick<ToolInfo, 'name' | 'description' | 'parameters' | 'output' | 'hash'>[]
  more: number
}

const deferredOf = ({ tools }: Offer): ToolInfo[] => tools.filter(({ deferred }) => deferred)
const offeredWhen = (offer: Offer): boolean => deferredOf(offer).length > 0

/** Offers the two tools through which deferred ones are loaded and called, so that the provider's list never changes. */
export function apply(ctx: PluginContext): void {
  const findTools: Tool<{ query: string }, Found> = {
    name: 'find_tools',
    description: 'Loads the specs of deferred tools, so that they can be called. Give exact names, or keywords.',
    parameters: { type: 'object', properties: { query: { type: 'string', minLength: 1 } }, required: ['query'] },
    offeredWhen,
    intents: () => [],
    // A call that follows in the same message is admitted against what this one loads.
    barrier: true,
    execute({ query }, { agent }) {
      const matches = search(deferredOf(ctx.tools.offer(agent)), query)
      const tools = matches
        .slice(0, MAX_FOUND)
        .map(({ name, description, parameters, output, hash }) => ({ name, description, parameters, output, hash }))
      return { tools, more: matches.length - tools.length }
    },
    render({ tools, more }) {
      if (tools.length === 0) return 'No deferred tool matches. Try other words, or a name from the list.'
      const rest = more > 0 ? [`${count(more, 'more tool matches', 'more tools match')}. Narrow the query.`] : []
      return [...tools.map(({ hash: _, ...spec }) => JSON.stringify(spec)), ...rest].join('\n')
    },
    present: (_args, { value }) => ({
      kind: 'matches',
      verb: 'Find tools for',
      summary: value && count(value.tools.length, 'tool'),
    }),
    details: ({ tools }) => ({ specs: Object.fromEntries(tools.map(({ name, hash }) => [name, hash])) }),
  }
  const callTool: Tool<{ name: string; arguments?: JsonObject }, never> = {
    name: 'call_tool',
    description: 'Calls a deferred tool whose spec find_tools has loaded.',
    parameters: {
      type: 'object',
      properties: { name: { type: 'string' }, arguments: { type: 'object' } },
      required: ['name'],
    },
    offeredWhen,
    forward: ({ name, arguments: args = {} }) => ({ name, arguments: args }),
    execute() {
      throw new Error('call_tool has no body: admission puts the tool that it names in its place.')
    },
  }
  ctx.tools.register(findTools)
  ctx.tools.register(callTool)

  // The names are context, not part of a description, so that a change only appends.
  const told = new WeakMap<object, Offer>()
  ctx.on('agent/context', ({ agent }) => {
    const offer = ctx.tools.offer(agent)
    if (told.get(agent) === offer) return
    told.set(agent, offer)
    const names = deferredOf(offer).map((tool) => tool.name)
    const text = `Deferred tools, to load with find_tools before you call them: ${names.join(', ') || 'none any more'}.`
    if (names.length > 0 || `plugin:${ctx.name}/names` in agent.state.topics) agent.inject(text, { topic: 'names' })
  })
  ctx.get<ReplayService>('replay')?.deferredTools(
    ({ topics }) => /: ([\w-]+(?:, [\w-]+)*)\.$/.exec(topics[`plugin:${ctx.name}/names`] ?? '')?.[1]?.split(', ') ?? [],
    (content) =>
      content
        .split('\n')
        .map((line) => readJson(line).value)
        .filter(isRecord),
  )
}

/** The tools that the query names outright, or else those that share most words with it. */
function search(tools: readonly ToolInfo[], query: string): ToolInfo[] {
  const named = new Set(query.split(/[^\w-]+/))
  const exact = tools.filter((tool) => named.has(tool.name))
  if (exact.length > 0) return exact
  const words = query.toLowerCase().match(/[\p{L}\p{N}]{2,}/gu) ?? []
  const score = ({ name, description }: ToolInfo): number =>
    words.reduce(
      (sum, word) =>
        sum + 3 * Number(name.toLowerCase().includes(word)) + Number(description.toLowerCase().includes(word)),
      0,
    )
  const scored = tools.map((tool) => ({ tool, score: score(tool) })).filter((one) => one.score > 0)
  return scored.sort((a, b) => b.score - a.score).map(({ tool }) => tool)
}
