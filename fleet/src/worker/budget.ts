import { type PluginContext, type Spend, spentBy } from 'reprise-harness'
import { dollars } from 'reprise-harness/kit'
import type { Claim } from './claim.ts'

/** Adds the cost of each reply and tool to `before`, and stops the turn between steps once the batch has spent its budget. */
export function keepBudget(ctx: PluginContext, claim: Claim, before: number, onError: (error: unknown) => void): void {
  const { budget } = claim
  if (budget === null) return
  let total = Promise.resolve(before)
  let unpriced: string | undefined
  const add = ({ provider, model, usage, time }: Omit<Spend, 'usage'> & Partial<Spend>, stop?: string): void => {
    total = total.then(async (sum) => {
      const cost = usage && (await ctx.llm.cost(provider, model, usage, time))
      if (cost === undefined && stop !== 'cancelled') unpriced = `${provider}/${model}`
      return sum + (cost ?? 0)
    })
  }
  ctx.on('session/event', (event) => {
    const { type, data, time } = event
    if (type === 'assistant/message' || type === 'request/answered') add({ ...data, time }, data.stop)
    // A subagent's own events have been counted.
    if (type !== 'tool/result' || !data.details?.child) for (const spend of spentBy(event)) add(spend)
  })
  ctx.on('agent/between-steps', async ({ agent }) => {
    await total.then((cost) => claim.setCost(cost)).catch(onError)
    if (unpriced) {
      const message = `the batch has a budget, but ${unpriced} has no known price or usage. Give it a price in the workers' config.`
      agent.stop({ reason: 'failed', code: 'PRICE_UNKNOWN', message })
    } else if (claim.isOverBudget) {
      agent.stop({
        reason: 'limit',
        code: 'BATCH_BUDGET',
        message: `the batch has spent its ${dollars(claim.budget ?? budget)}.`,
      })
    }
  })
}
