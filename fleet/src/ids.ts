/** Tasks are numbered from 1. A task's id is also that of its session. */
export const taskId = (batch: string, place: number): string => `${batch}-${place}`

/** Each run of a task has a workflow of its own, so that none is taken for an earlier one that is still ending. */
export const workflowId = (task: string, run: number): string => (run > 0 ? `${task}/${run}` : task)
