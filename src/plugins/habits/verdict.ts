import type { History } from '../../api.ts'
import { HEAD, type Reading, readBare, readCalls, type WrittenCall } from './markup.ts'
import { echoTest, Markdown, presents } from './quoting.ts'

/**
 * What the markup in a text comes to. Only `calls` runs anything; they reach from `start` to the text's end.
 * `ambiguous` markup may only be shown. `misplaced` markup is meant, but runs into the prose.
 */
export type Verdict =
  | { kind: 'quoted' | 'echo' | 'ambiguous' | 'misplaced' | 'unreadable' }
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
  return (context.isReasoning ? undefined : judgeBare(text, context)) ?? judgeTagged(text, context)
}

/** JSON with no tag is a call only as the whole reply. */
function judgeBare(text: string, context: Context): Verdict | undefined {
  const fenced = /^\s*```(?:json)?\n(\s*\{.*)```\s*$/s.exec(text)?.[1]
  const whole = readBare(fenced ?? text, context)
  const lastAt = text.lastIndexOf('\n{')
  const call = whole ?? (lastAt > 0 ? readBare(text.slice(lastAt), context) : undefined)
  const prose = whole ? '' : text.slice(0, lastAt)
  if (!call || HEAD.test(prose) || new Markdown().add(`${prose}\n`).place === 'quoted') return undefined
  if (isCopy(call, echoTest(context.history, /"name"/))) return { kind: 'echo' }
  if (fenced || presents(prose)) return { kind: 'ambiguous' }
  return whole ? { kind: 'calls', calls: [call], start: 0 } : { kind: 'misplaced' }
}

function judgeTagged(text: string, context: Context): Verdict {
  const heads = new RegExp(HEAD.source, 'g')
  const markdown = new Markdown()
  const doubtful: WrittenCall[] = []
  let final: { calls: WrittenCall[]; start: number } | undefined
  let isMisplaced = false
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
    const isShown = isLast && !context.isReasoning && presents(text.slice(0, start))
    const isInSentence = place === 'mid-sentence'
    const mayBeMeant = isInSentence ? isSound && (isLaidOut || !isShown) : isSound || isLaidOut || isOpen(calls)
    isMisplaced = isLast && isSound && isInSentence && !isShown
    if (isLast && !isShown && (place === 'line' || (isSound && !isInSentence))) final = { calls, start }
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
  const echoes = all.filter((call) => isCopy(call, isEcho)).length
  if (echoes === all.length) return { kind: 'echo' }
  if (isMisplaced && echoes === 0) return { kind: 'misplaced' }
  if (!final || echoes > 0 || all.length > final.calls.length) return { kind: 'ambiguous' }
  return all.every(({ name }) => name) ? { kind: 'calls', ...final } : { kind: 'unreadable' }
}

/** A copy may have a call's two keys in either order. */
function isCopy({ name, arguments: args, markup }: WrittenCall, isEcho: (text: string) => boolean): boolean {
  const reordered = args ? [`name ${name} arguments ${args} tool_call`, `arguments ${args} name ${name}`] : []
  return name !== '' && [markup, ...reordered].some(isEcho)
}

/** Whether a call was begun in earnest, and the text ends within it. */
function isOpen(calls: readonly WrittenCall[]): boolean {
  return calls.some(({ name, markup }) => name !== '' && !/[.!?。`]\s*$/.test(markup))
}
