import { type Agent, type CallResult, count, head, type Message, tail } from '../../api.ts'
import { contentTokens } from './gauge.ts'

/** Output of more characters than this is worth a pointer. */
const BULKY = 1200
/** How much of its start and of its end stays. */
const EXCERPT = 150
const POINTER_TOKENS = 170

/** The results among `messages` that are worth pruning. */
export function bulkyResults(messages: readonly Message[]): CallResult[] {
  return messages
    .flatMap((message) => (message.role === 'results' ? message.results : []))
    .filter(({ content, images }) => content.length > BULKY || images?.length)
}

/** About how many tokens pruning `results` frees. */
export function savingOf(results: readonly CallResult[]): number {
  return results.reduce((sum, result) => sum + contentTokens(result) - POINTER_TOKENS, 0)
}

/** Moves `results` out of the context, leaving pointers that `read` opens. */
export async function prune(agent: Agent, results: readonly CallResult[]): Promise<void> {
  if (results.length === 0) return
  const pruned = []
  for (const result of results) pruned.push({ seq: result.seq, content: await pointerTo(agent, result) })
  agent.prune(pruned)
}

async function pointerTo({ blobs }: Agent, { content, images = [] }: CallResult): Promise<string> {
  const dropped = images.length > 0 ? `\n[${count(images.length, 'image')} removed to free context.]` : ''
  if (content.length <= BULKY) return content + dropped
  const place = blobs.locate(await blobs.put(Buffer.from(content)))
  const pointer = `[Shortened to free context. If you need the rest, read it in parts from ${place} ]`
  return `${head(content, EXCERPT)}\n${pointer}\n${tail(content, EXCERPT)}${dropped}`
}
