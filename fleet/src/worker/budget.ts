import { addCost, type Cost, type PluginContext, usedIn } from 'reprise-harness'
import { dollars } from 'reprise-harness/kit'
import type { Claim } from './claim.ts'

/** Adds the cost of each reply and tool to `before`, and stops the turn between steps once the batch has spent its budget. */
export function keepBudget(ctx: PluginContext, claim: Claim, before: number, onError: (error: unknown) => void): void {
  const { budget } = claim
  if (budget === null) return
  let total = Promise.resolve<Cost>({ usd: before })
  ctx.on('session/event', (event) => {
    const spends = usedIn(event, { subagents: false })
    if (spends.length > 0) total = total.then((sum) => addCost(sum, spends, ctx.llm.cost))
  })
  ctx.on('agent/between-steps', async ({ agent }) => {
    const { usd, unmetered, unpriced = unmetered } = await total
    await claim.setCost(usd).catch(onError)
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
