import type { Agent } from 'reprise-harness'
import type { Claim } from './claim.ts'

export interface Failure {
  code?: string
  message?: string
}

/** The next task would meet these too. The last three come here only once the session's own retries are spent. */
const PROVIDER_WIDE = ['QUOTA', 'AUTH', 'MISSING_KEY', 'RATE_LIMIT', 'SERVER', 'TRANSPORT']
/** What one request holds can cause these too: it may crash a server, or trip a firewall. */
const AMBIGUOUS = ['AUTH', 'SERVER', 'TRANSPORT']
const TRIAL_MS = 60_000

/** Whether the agent's model answers a logged request that holds nothing of the task's. A cancel is no sign that it does not. */
export function answers(agent: Agent, stop: AbortSignal): Promise<boolean> {
  const signal = AbortSignal.any([stop, AbortSignal.timeout(TRIAL_MS)])
  return agent.ask({ prompt: 'Say OK.', purpose: 'trial', signal }).then(
    () => true,
    () => stop.aborted,
  )
}

/** Pauses the batch if a failure is the provider's and not this task's, and says whether it was. */
export async function haltFor(
  claim: Claim,
  { code = '', message = '' }: Failure,
  isUp?: () => Promise<boolean>,
): Promise<boolean> {
  if (!PROVIDER_WIDE.includes(code) || (AMBIGUOUS.includes(code) && (await isUp?.()))) return false
  const { model } = claim.spec
  const isForbidden = model && message.includes(' answered 403') && message.includes(model.replace(/^[^/]*\//, ''))
  // The task itself has named a model that these workers may not use.
  if (isForbidden || (model && code === 'MISSING_KEY')) return false
  // No command of the fleet's has that flag.
  await claim.halt({ code, message: message.replace(/,? or choose another model with --model/, '') })
  return true
}

/** Runs `use` with a signal that fires when the worker drains or the batch is paused. */
export async function untilPaused<T>(
  claim: Claim,
  draining: AbortSignal,
  use: (leaving: AbortSignal) => Promise<T>,
): Promise<T> {
  const leaving = new AbortController()
  const leave = (): void => leaving.abort()
  // Asked on a timer, so that a step costs no statement more. A failure to ask will also fail the next append.
  const look = (): Promise<unknown> =>
    claim.isPaused().then(
      (is) => is && leave(),
      () => {},
    )
  const timer = setInterval(look, Math.min(5000, claim.heartbeatMs / 4))
  if (draining.aborted || claim.wasPaused) leave()
  draining.addEventListener('abort', leave)
  try {
    return await use(leaving.signal)
  } finally {
    clearInterval(timer)
    draining.removeEventListener('abort', leave)
  }
}
