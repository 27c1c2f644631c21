import type { Agent, Fold, PluginContext } from '../../api.ts'

/** Whether the model has given a whole answer, and no other plugin has sent it back to work. */
export function hasAnswered({ state: { turn, inbox, lastReply } }: Agent): boolean {
  const whole = lastReply?.stop !== 'length' && lastReply?.stop !== 'refusal'
  return whole && !turn?.stop && inbox.every(({ kind }) => kind === 'follow-up')
}

/** Registers a count of the times that this plugin has sent the model back in the open turn. */
export function countFeedback(ctx: PluginContext): Fold<number> {
  const source = `plugin:${ctx.name}`
  const fold: Fold<number> = {
    cacheAs: 'feedback',
    init: () => 0,
    apply(times, { type, data }) {
      if (type === 'turn/start') return 0
      return type === 'inbox/queued' && data.source === source && data.topic === undefined ? times + 1 : times
    },
  }
  ctx.sessions.fold(fold)
  return fold
}

/** The JSON text of an answer: all of it, less a Markdown fence around it. */
export function jsonOf(answer: string): string {
  const text = answer.trim()
  return /^(`{3,})[\w-]*[ \t]*\r?\n([\s\S]*)\1$/.exec(text)?.[2]?.trim() ?? text
}
