import type { History } from '../api.ts'
import { HEAD, type Reading, readBare, readCalls, type WrittenCall } from './markup.ts'
import { echoTest, Markdown } from './quoting.ts'

/** What the markup in a text comes to. Only `calls` runs anything; they reach from `start` to the text's end. */
export type Verdict =
  | { kind: 'quoted' | 'echo' | 'ambiguous' | 'unreadable' }
  | { kind: 'calls'; calls: readonly WrittenCall[]; start: number }

export interface Context extends Reading {
  history: History | undefined
  /** Reasoning may draft calls before it makes one. */
  isReasoning?: boolean
}

/** A tag that is only named is read to the text's end, so only this many are tried. */
const MAX_MENTIONS = 100

/** A model that makes a call stops after it, so only markup that ends the text, and stands apart from its prose, is one. */
export function judge(text: string, context: Context): Verdict {
  const bare = context.isReasoning ? undefined : readBare(text, context)
  if (bare)
    return echoTest(context.history, /"name"/)(bare.markup)
      ? { kind: 'echo' }
      : { kind: 'calls', calls: [bare], start: 0 }
  const heads = new RegExp(HEAD.source, 'g')
  const markdown = new Markdown()
  const doubtful: WrittenCall[] = []
  let final: { calls: WrittenCall[]; start: number } | undefined
  let seen = 0
  let mentions = 0
  for (let head = heads.exec(text); head; head = heads.exec(text)) {
    const start = head.index
    const { place } = markdown.add(text.slice(seen, start))
    seen = start
    if (place === 'quoted' || (place !== 'line' && mentions > MAX_MENTIONS)) continue
    const { calls, end } = readCalls(text, start, context)
    const isSound = calls.every((call) => call.arguments !== undefined)
    const isLast = end === text.length
    // Prose does not break its line right after a tag that it only names.
    const isLaidOut = /^[^>\n]*>\r?\n/.test(text.slice(start, start + 100))
    const mayBeMeant = place === 'mid-sentence' ? isSound && isLaidOut : isSound || isLaidOut || isOpen(calls)
    if (isLast && (place === 'line' || (place === 'after-sentence' && isSound))) final = { calls, start }
    else if (place === 'line' || (isLast && mayBeMeant)) doubtful.push(...calls)
    else if (!isSound) {
      mentions++
      continue
    }
    // A fence in an argument's value is none of the text's.
    markdown.add(text[end - 1] === '\n' ? '\n' : '…')
    seen = end
    heads.lastIndex = end
  }

  const all = [...(context.isReasoning ? [] : doubtful), ...(final?.calls ?? [])]
  if (all.length === 0) return { kind: 'quoted' }
  const isEcho = echoTest(context.history, HEAD)
  const echoes = all.filter(({ name, markup }) => name !== '' && isEcho(markup)).length
  if (echoes === all.length) return { kind: 'echo' }
  if (!final || echoes > 0 || all.length > final.calls.length) return { kind: 'ambiguous' }
  return all.every(({ name }) => name) ? { kind: 'calls', ...final } : { kind: 'unreadable' }
}

/** Whether a call was begun in earnest, and the text ends within it. */
function isOpen(calls: readonly WrittenCall[]): boolean {
  return calls.some(({ name, markup }) => name !== '' && !/[.!?。`]\s*$/.test(markup))
}
