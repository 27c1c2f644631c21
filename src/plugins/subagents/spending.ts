import type { Fold, Usage } from '../../api.ts'
import { TASK_TOPIC } from '../../core/protocol/tasks.ts'

/** What one model was used for, summed. `time` is that of its last use. */
export type Spent = { provider: string; model: string; usage: Usage & Record<string, number>; time: number }

/** What a session has used itself and through its children, and how many it has started in this turn. */
export const spending: Fold<{ spent: Map<string, Spent>; children: number }> = {
  init: () => ({ spent: new Map(), children: 0 }),
  apply(value, { type, data, time }) {
    // What came before a task was spent by a fork's original, or reported for an earlier task.
    if (type === 'inbox/queued' && data.topic?.startsWith(TASK_TOPIC)) value.spent.clear()
    if (type === 'turn/start') value.children = 0
    if (type === 'tool/dispatched' && data.resumable) value.children++
    if ((type === 'assistant/message' || type === 'request/answered') && data.usage) {
      add(value.spent, { provider: data.provider, model: data.model, usage: data.usage as Spent['usage'], time })
    }
    if (type === 'tool/result' && Array.isArray(data.details?.spent))
      for (const part of data.details.spent) add(value.spent, part)
    return value
  },
}

function add(spent: Map<string, Spent>, more: Spent): void {
  // A reported cost stands for all of its usage, so usage without one is summed apart.
  const key = `${more.provider}/${more.model} ${'cost' in more.usage}`
  const usage: Spent['usage'] = Object.assign({ input: 0, output: 0 }, spent.get(key)?.usage)
  for (const kind in more.usage) usage[kind] = (usage[kind] ?? 0) + (more.usage[kind] ?? 0)
  spent.set(key, { provider: more.provider, model: more.model, usage, time: more.time })
}
