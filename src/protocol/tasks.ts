import { createHash } from 'node:crypto'

/** The start of the topic under which a subagent's task is queued. The task's key follows. */
export const TASK_TOPIC = 'task/'

/** Names the task that a session's call gives out. It is also the id of the subagent, if the call made a new one. */
export function taskKey(session: string, callId: string): string {
  return createHash('sha256').update(`${session} ${callId}`).digest('hex').slice(0, 12)
}
