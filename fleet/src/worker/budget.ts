import type { PluginContext } from 'reprise-harness'
import { dollars } from 'reprise-harness/kit'
import type { Claim } from './claim.ts'

/** Adds each reply's cost to `before`, and stops the turn between steps once the batch has spent its budget. */
export function keepBudget(ctx: PluginContext, claim: Claim, before: number, onError: (error: unknown) => void): void {
  const { budget } = claim
  if (budget === null) return
  let total = Promise.resolve(before)
  let unpriced: string | undefined
  ctx.on('session/event', ({ type, data, time }) => {
    if (type !== 'assistant/message' && type !== 'request/answered') return
    const { provider, model, usage, stop } = data
    total = total.then(async (sum) => {
      const cost = usage && (await ctx.llm.cost(provider, model, usage, time))
      if (cost === undefined && stop !== 'cancelled') unpriced = `${provider}/${model}`
      return sum + (cost ?? 0)
    })
  })
  ctx.on('agent/between-steps', async ({ agent }) => {
    await total.then((cost) => claim.setCost(cost)).catch(onError)
    if (unpriced) {
      const message = `the batch has a budget, but ${unpriced} has no known price or usage. Give it a price in the workers' config.`
      agent.stop({ reason: 'failed', code: 'PRICE_UNKNOWN', message })
    } else if (claim.isOverBudget) {
      agent.stop({ reason: 'limit', code: 'BATCH_BUDGET', message: `the batch has spent its ${dollars(budget)}.` })
    }
  })
}
