import {
  type Agent,
  addCost,
  type Cost,
  type Fold,
  type LlmService,
  type PluginContext,
  RepriseError,
  type Spend,
  type TurnOutcome,
  usedIn,
} from '../../api.ts'

/** Holds each top-level turn, together with its subagents, to `maxCost` USD. */
export function limitCost(ctx: PluginContext, maxCost: number): void {
  const open = new Map<string, Agent>()
  const warned = new Set<string>()
  ctx.sessions.fold(spending)
  ctx.on('agent/opened', async ({ agent }) => {
    await demandPrice(ctx, agent.state.settings.model)
    open.set(agent.id, agent)
  })
  ctx.on('agent/closing', ({ agent }) => void open.delete(agent.id))

  /** `agent` and then its ancestors, each of which now counts the turn of the one before. */
  const enlist = (agent: Agent): Agent[] => {
    const parent = open.get(agent.state.parent ?? '')
    if (!parent) return [agent]
    const { running } = parent.view(spending)
    running.set(agent.id, (running.get(agent.id) ?? new Set()).add(agent.view(spending)))
    return [agent, ...enlist(parent)]
  }

  ctx.on('agent/between-steps', async ({ agent, signal }) => {
    // The plugin may have been loaded after the session was opened.
    open.set(agent.id, agent)
    const line = enlist(agent)
    const cost = await (line.at(-1) ?? agent).view(spending).cost(ctx.llm)
    if (cost.unmetered && !warned.has(cost.unmetered)) {
      warned.add(cost.unmetered)
      const text = `${cost.unmetered} replied without its usage. Such replies do not count toward --max-cost.`
      agent.notify({ type: 'notice', level: 'warning', text })
    }
    const outcome = verdict(cost, maxCost)
    if (outcome && !signal.aborted) for (const each of line) each.stop(outcome)
  })
}

function verdict({ usd, unpriced }: Cost, maxCost: number): TurnOutcome | undefined {
  if (unpriced) return { reason: 'limit', code: 'PRICE_UNKNOWN', message: noPrice(unpriced) }
  if (usd < maxCost) return undefined
  const message = `the turn has cost $${Number(usd.toPrecision(4))}, and its limit is $${maxCost} (--max-cost).`
  return { reason: 'limit', code: 'COST_LIMIT', message }
}

async function demandPrice(ctx: PluginContext, id: string): Promise<void> {
  const [provider = '', ...model] = id.split('/')
  const { price, reportsCost } = await ctx.llm.facts(provider, model.join('/'))
  if (!price && !reportsCost) throw new RepriseError('CONFIG_INVALID', noPrice(id))
}

export function noPrice(id: string): string {
  const key = `providers.${id.split('/')[0]}.price`
  return `--max-cost needs the price of ${id}, which is not known. Set ${key} to { input, output }, in USD per million tokens.`
}

/** What one turn has spent. Prices load lazily and a fold cannot wait, so spends queue here until they are asked for. */
class Tally {
  /** The turns of the subagents whose results have not come, by session. A result takes their place. */
  readonly running = new Map<string, Set<Tally>>()
  readonly queued: Spend[] = []
  #priced: Promise<Cost> = Promise.resolve({ usd: 0 })

  /** The cost so far, with that of its running subagents. Each spend is priced once. */
  async cost(llm: LlmService): Promise<Cost> {
    const fresh = this.queued.splice(0)
    this.#priced = this.#priced.then((sum) => addCost(sum, fresh, llm.cost))
    const children = [...this.running.values()].flatMap((turns) => [...turns].map((turn) => turn.cost(llm)))
    const costs = await Promise.all([this.#priced, ...children])
    return Object.assign({}, ...costs, { usd: costs.reduce((total, { usd }) => total + usd, 0) })
  }
}

/** The tally of a session's newest turn. */
const spending: Fold<Tally> = {
  init: () => new Tally(),
  apply(tally, event) {
    const { type, data } = event
    if (type === 'turn/start') return new Tally()
    if (type === 'tool/result' && data.details?.spent && typeof data.details.child === 'string')
      tally.running.delete(data.details.child)
    tally.queued.push(...usedIn(event))
    return tally
  },
}
