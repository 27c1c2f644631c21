import type { JsonObject } from '../../protocol/json.ts'
import type { RequestHeader } from '../../protocol/requests.ts'
import type { Sequence } from '../codec.ts'
import { paragraphs } from '../encoding.ts'

type Content = string | JsonObject[]

/** These APIs take roles in any order. Any other server may apply a chat template that does not. */
const ANY_ORDER: readonly unknown[] = ['deepseek', 'gemini', 'openai']
const BETWEEN = JSON.stringify({ role: 'assistant', content: 'I have the results.' })

/** Makes user and assistant take turns: neighbouring user messages are joined, and none follows a tool's. */
export function alternation({ spec }: RequestHeader): Sequence | undefined {
  if (ANY_ORDER.includes(spec.dialect)) return undefined
  let held: Content[] = []
  let followsTool = false
  const rest = (): string[] => (held.length > 0 ? [JSON.stringify({ role: 'user', content: joined(held) })] : [])
  return {
    rest,
    push(item) {
      const isUser = item.startsWith('{"role":"user"')
      const settled = isUser ? (followsTool ? [BETWEEN] : []) : [...rest(), item]
      if (isUser) held.push(JSON.parse(item).content)
      else held = []
      followsTool = item.startsWith('{"role":"tool"')
      return settled
    },
  }
}

function joined(contents: readonly Content[]): Content {
  if (contents.every((content) => typeof content === 'string')) return paragraphs(contents)
  // Templates put nothing between parts.
  return contents.flatMap((content) =>
    typeof content === 'string' ? { type: 'text', text: `${content}\n\n` } : content,
  )
}
