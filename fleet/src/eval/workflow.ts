import { proxyActivities } from '@temporalio/workflow'

export interface EvalActivities {
  evalJob(id: string): Promise<void>
}

/** Has a worker do a job of `reprise eval`. If that worker falls silent, another starts it anew. */
export function runEvalJob(id: string): Promise<void> {
  return proxyActivities<EvalActivities>({
    startToCloseTimeout: '365 days',
    heartbeatTimeout: '30 s',
    retry: { initialInterval: '1 s', maximumInterval: '30 s', maximumAttempts: 10 },
  }).evalJob(id)
}
