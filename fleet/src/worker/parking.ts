import {
  type Agent,
  type ApprovalAnswer,
  type ApprovalPrompt,
  approvalPrompt,
  type PluginContext,
} from 'reprise-harness'
import type { Pause } from '../workflows.ts'
import type { Failure } from './outage.ts'

export interface ParkingOptions {
  /** Posts the question, or gives the answer that it has. */
  ask(prompt: ApprovalPrompt): Promise<ApprovalAnswer | undefined>
  /** Pauses the batch if the failure is the provider's and not this task's, and says whether it was. */
  halt(failure: Failure, agent: Agent, signal: AbortSignal): Promise<boolean>
  /** Fires when the worker wants to stop, or the batch is paused. */
  draining: AbortSignal
  /** Is called when the session could be dropped, as in a crash, with nothing lost. */
  onRest(why: Exclude<Pause, 'done'>): void
  onError(error: unknown): void
}

const DIRECTLY = 'A call that a program makes cannot wait for a person here. Make it directly.'

/** Holds a session that must wait for a person or leave its worker, and tells when none of its calls is in flight. */
export function park(ctx: PluginContext, { ask, halt, draining, onRest, onError }: ParkingOptions): void {
  const agents = new Map<string, Agent>()
  let wanted: Exclude<Pause, 'done'> | undefined
  const look = (): void => {
    const isInFlight = ({ state }: Agent): boolean =>
      state.step?.calls.some(({ phase, resumable }) => phase === 'dispatched' && !resumable) ?? false
    if (wanted && ![...agents.values()].some(isInFlight)) onRest(wanted)
  }
  /** Never settles: the turn's signal ends the wait for it. */
  const hold = (why: typeof wanted): Promise<never> => {
    if (wanted !== 'parked') wanted = why
    look()
    return new Promise(() => {})
  }

  // A wait for a busy provider may take hours, and another worker can wait as well.
  let waitsUntil = 0
  const yieldIfWaiting = (): void => void (draining.aborted && Date.now() < waitsUntil && hold('yielded'))
  draining.addEventListener('abort', yieldIfWaiting)
  ctx.onDispose(() => draining.removeEventListener('abort', yieldIfWaiting))
  ctx.on('agent/live', (event) => {
    if (event.type !== 'notice' || !event.until) return
    waitsUntil = Math.max(waitsUntil, event.until)
    yieldIfWaiting()
  })

  ctx.on('agent/opened', ({ agent }) => void agents.set(agent.id, agent))
  ctx.on('agent/closing', ({ agent }) => void agents.delete(agent.id))
  ctx.on('tools/result', look)
  // A program waits for its subagent, and is itself in flight until that ends.
  const isAwaited = ({ state }: Agent): boolean =>
    state.ancestors.some((id) => agents.get(id)?.state.step?.calls.some(({ parent }) => parent))
  ctx.on('agent/between-steps', ({ agent }) =>
    (wanted || draining.aborted) && !isAwaited(agent) ? hold('yielded') : undefined,
  )
  // Held before the turn is stopped, the log still owes just this request, and the model never hears of the failure.
  ctx.on(
    'agent/request-error',
    async (failure, next) => {
      const decision = await next(failure)
      if (decision.retry) return decision
      const { agent, error, signal } = failure
      const { code, message } = decision.error ?? error
      const isHalted = await halt({ code, message: agent.redact(message) }, agent, signal).catch(onError)
      return isHalted && !isAwaited(agent) ? hold('yielded') : decision
    },
    { before: ['*'] },
  )
  ctx.on('approval/request', async (request) => {
    const { agent } = request
    // A permit is for work that is running, which a parked session would lose. So it counts as nobody being there.
    if (!agent.state.step?.calls.some(({ block }) => block.id === request.call.callId)) return undefined
    const lineage = [agent, ...agent.state.ancestors.flatMap((id) => agents.get(id) ?? [])]
    if (lineage.some(({ state }) => state.step?.calls.some(({ parent }) => parent)))
      return { answer: 'reject', feedback: DIRECTLY }
    // "Always" would hold for one worker and one clone, which is no use to anyone.
    const prompt = JSON.parse(agent.redact(JSON.stringify({ ...approvalPrompt(request, 0), grants: [] })))
    try {
      return (await ask(prompt)) ?? (await hold('parked'))
    } catch (error) {
      // A throw would count as nobody being there, and refuse the call for good.
      onError(error)
      return new Promise<never>(() => {})
    }
  })
}
