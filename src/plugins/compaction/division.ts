import type { Message } from '../../api.ts'
import { blockTokens, contentTokens } from './gauge.ts'

/** The history, divided for a summary. */
export interface Division {
  /** The `seq` at which the newest steps begin. */
  before: number
  older: readonly Message[]
  /** Those of `older` that stay word for word. */
  keep: readonly number[]
  /** The rest of `older`. */
  replaced: readonly Message[]
}

/** An estimate for `messages`. */
export function tokensOf(messages: readonly Message[]): number {
  let tokens = 0
  for (const message of messages) {
    if (message.role === 'assistant') tokens += blockTokens(message.blocks)
    else for (const part of message.role === 'user' ? [message] : message.results) tokens += contentTokens(part)
  }
  return tokens
}

/** Where the newest steps begin: the last reply, and as many before it as `budget` tokens hold. */
export function startOfNewest(messages: readonly Message[], budget: number): number {
  let start: number | undefined
  let tokens = 0
  for (const [index, message] of [...messages.entries()].reverse()) {
    tokens += tokensOf([message])
    if (start !== undefined && tokens > budget) break
    if (message.role === 'assistant') start = index
  }
  return start ?? endOfSteps(messages)
}

/** Where the input begins that awaits a reply. An earlier prompt does not, even if it never got one. */
export function endOfSteps(messages: readonly Message[]): number {
  const request = messages.findLast((message) => message.role === 'user' && message.prompt)
  const isPast = (message: Message): boolean =>
    message.role !== 'user' || Boolean(message.summary || (message.prompt && message !== request))
  return messages.findLastIndex(isPast) + 1
}

/** Divides `messages` at `index`. The current request, the user's words since, and standing context are kept. */
export function divide(messages: readonly Message[], index: number): Division {
  const inputs = messages.filter((message) => message.role === 'user')
  const request = inputs.findLast(({ prompt }) => prompt)?.seq ?? Number.POSITIVE_INFINITY
  const newestOn = new Map(inputs.map(({ topic, seq }) => [topic, seq]))
  const stays = (message: Message): boolean => {
    if (message.role !== 'user') return false
    const { topic, seq, source } = message
    return topic === undefined ? seq === request || (seq > request && source === 'user') : newestOn.get(topic) === seq
  }
  const older = messages.slice(0, index)
  return {
    before: messages[index]?.seq ?? (messages.at(-1)?.seq ?? 0) + 1,
    older,
    keep: older.filter(stays).map(({ seq }) => seq),
    replaced: older.filter((message) => !stays(message)),
  }
}
