import { sha256 } from './hash.ts'

/** The start of the topic under which a subagent's task is queued. The task's key follows. */
export const TASK_TOPIC = 'task/'

/** Names the task that a session's call gives out. It is also the id of the subagent, if the call made a new one. */
export function taskKey(session: string, callId: string): string {
  return sha256(`${session} ${callId}`).slice(0, 12)
}
