// A skill's instructions hold for the whole task, so they come back after compaction has taken them.
import { type Agent, estimateTokens, type Fold, head, messagesOf } from '../../api.ts'

const HEADING = /^Skill "([^"\n]+)"\. Its relative paths start at /
const TOKENS_EACH = 5000
const TOKENS_IN_ALL = 25_000
/** More would only set off the next compaction. */
const SHARE_OF_WINDOW = 0.2
const CUT = '\n\n[Cut to free context. Load the skill again for the rest.]'

interface Loaded {
  /** The newest message that holds each skill, in the order in which they were loaded. */
  skills: Map<string, { seq: number; content: string }>
  /** The history has been rewritten since the model last replied. */
  isCompacted: boolean
}

export const loaded: Fold<Loaded> = {
  cacheAs: 'loaded',
  init: () => ({ skills: new Map(), isCompacted: false }),
  apply(value, { type, data, seq }) {
    if (type === 'assistant/message') value.isCompacted = false
    else if (type === 'compaction/summary' || type === 'compaction/prune') value.isCompacted = true
    else if (type === 'tool/result' ? data.name === 'skill' : type === 'user/message' && isOurs(data.source)) {
      const { content, source } = data as { content: string; source?: string }
      const name = HEADING.exec(content)?.[1]
      if (name && source !== 'plugin:skills') value.skills.delete(name)
      if (name) value.skills.set(name, { seq, content })
    }
    return value
  },
}

function isOurs(source: string): boolean {
  return source === 'plugin:commands' || source === 'plugin:skills'
}

/** What the model reads of a skill once it is loaded. */
export function withHeading({ name, folder }: { name: string; folder: string }, text: string): string {
  return `Skill "${name}". Its relative paths start at ${folder}\n\n${text}`
}

/** Gives the model again those that have left its context. The latest have the first claim on the room. */
export function restore(agent: Agent, window = Number.POSITIVE_INFINITY): void {
  const parts = messagesOf(agent.state.history).flatMap<{ seq: number; pruned?: object }>((message) =>
    message.role === 'results' ? message.results : message.role === 'user' ? [message] : [],
  )
  const whole = new Set(parts.filter(({ pruned }) => !pruned).map(({ seq }) => seq))
  let room = Math.min(TOKENS_IN_ALL, window * SHARE_OF_WINDOW)
  const due: string[] = []
  for (const { seq, content } of [...agent.view(loaded).skills.values()].reverse()) {
    const [tokens, allowed] = [estimateTokens(Buffer.byteLength(content)), Math.min(TOKENS_EACH, room)]
    if (allowed < 100) break
    room -= Math.min(tokens, allowed)
    if (whole.has(seq)) continue
    due.unshift(tokens <= allowed ? content : head(content, Math.floor((content.length * allowed) / tokens)) + CUT)
  }
  // It may be queued from before a crash.
  for (const text of due) if (!agent.state.inbox.some(({ content }) => content === text)) agent.inject(text)
}
