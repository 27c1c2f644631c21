import { messageOf } from '../../core/protocol/errors.ts'
import { fieldRow } from '../../core/protocol/fields.ts'
import type { JsonObject } from '../../core/protocol/json.ts'
import type { Mode } from '../../core/protocol/settings.ts'
import { count } from '../../core/protocol/text.ts'
import type { ApprovalPrompt } from '../../core/protocol/tools.ts'

/** Rows of printable cells as aligned lines. Columns named in `right` are right-aligned; the last is never padded. */
export function tableLines(rows: readonly (readonly string[])[], right: readonly number[] = []): string[] {
  const widths: number[] = []
  for (const row of rows) for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, cell.length)
  const pad = (cell: string, at: number): string =>
    right.includes(at) ? cell.padStart(widths[at] ?? 0) : cell.padEnd(widths[at] ?? 0)
  return rows.map((row) => row.map(pad).join('  ').trimEnd())
}

/** The first `most` of `names`, and how many are left: "a, b and 3 more". */
export function someOf(names: readonly string[], most: number): string {
  return names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '')
}

/** What the model is doing, by the kind of block that it streams. */
export const DOING = { text: 'Writing', reasoning: 'Thinking', call: 'Preparing a call' } as const

/** What an approval asks. Its text is untrusted. */
export function approvalTitle({ name, wanted, preview }: ApprovalPrompt, whose = ''): string {
  if (preview.kind === 'plan') return 'Go ahead with this plan?'
  return `Allow ${wanted ? `this ${wanted}` : name}${whose}?`
}

/** The label of the answer "once". */
export function onceLabel({ lasts }: { lasts?: boolean }): string {
  return lasts ? 'Allow for this session' : 'Allow once'
}

/** The arguments that say most about a call, by the names that tools commonly give them. */
const TELLING = [
  'command',
  'address',
  'pattern',
  'file_path',
  'url',
  'query',
  'question',
  'name',
  'prompt',
  'path',
  'code',
  'plan',
]

/** The argument that says most about a call. */
export function gist(args: JsonObject): string {
  const telling = TELLING.map((key) => args[key]).find((value) => typeof value === 'string')
  return telling ?? fieldRow(args)
}

/** A small cost keeps two digits, so that it never reads as free. */
export function dollars(amount: number): string {
  const decimals = amount > 0 ? Math.min(10, Math.max(2, 1 - Math.floor(Math.log10(amount)))) : 2
  return `$${amount.toFixed(decimals)}`
}

/** A cost, which may be only the part that was reported. */
export function costText(amount: number, atLeast = false): string {
  return `${atLeast ? 'at least ' : ''}${dollars(amount)}`
}

/** A count of tokens: "850", "12.3k", "1.2M". */
export function thousands(tokens: number): string {
  if (tokens < 1000) return String(tokens)
  return tokens < 999_950 ? `${(tokens / 1000).toFixed(1)}k` : `${(tokens / 1e6).toFixed(1)}M`
}

/** A count of bytes: "850 B", "12.3 kB", "1.2 MB". */
export function size(bytes: number): string {
  return `${thousands(bytes).replace(/[kM]?$/, ' $&')}B`
}

/** A length of time: "40 ms", "1.2 s", "3 min 5 s". */
export function duration(ms: number): string {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))} ms`
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`
  const seconds = Math.round(ms / 1000)
  const minutes = Math.floor(seconds / 60)
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`
}

/** The time that is left, rounded up: "9 s", "4 min 10 s", "2 h 5 min". */
export function countdown(ms: number): string {
  const seconds = Math.max(0, Math.ceil(ms / 1000))
  return seconds < 60 ? `${seconds} s` : duration(seconds * 1000)
}

/** How long ago something was: "just now", "5 minutes ago". */
export function ago(time: number): string {
  const minutes = Math.floor((Date.now() - time) / 60_000)
  if (minutes < 1) return 'just now'
  if (minutes < 60) return `${count(minutes, 'minute')} ago`
  return minutes < 24 * 60
    ? `${count(Math.floor(minutes / 60), 'hour')} ago`
    : `${count(Math.floor(minutes / 1440), 'day')} ago`
}

/** What each mode lets the agent do. */
export const MODE_MEANINGS: Readonly<Record<Mode, string>> = {
  plan: 'Reads only, and proposes a plan',
  ask: 'Asks before edits, and commands that may change something',
  auto: 'Edits the workspace and runs sandboxed commands; else asks',
  full: 'Never asks, unless a rule says so',
}

/** The message and the first frame, which tells whose code it was. */
export function traceOf(error: unknown): string {
  const frame = error instanceof Error ? /^\s+(at .*)$/m.exec(error.stack ?? '')?.[1] : undefined
  return frame ? `${messageOf(error)} (${frame})` : messageOf(error)
}

/** A share as a whole percentage. Of nothing, it is 0%. */
export function percent(part: number, whole = 1): string {
  return `${whole > 0 ? Math.round((100 * part) / whole) : 0}%`
}

/** A question, led by who asks it if that is not the model. */
export function questionText({ from, question }: { from?: string; question: string }): string {
  return from ? `${from} asks:\n\n${question}` : question
}

/** How a worktree stands against its project. */
export function worktreeState(worktree: { isWhole: boolean; changed: readonly string[]; commits: number }): string {
  const { isWhole, changed, commits } = worktree
  const files = changed.length > 0 ? `${count(changed.length, 'file')} to apply` : 'nothing to apply'
  return `${isWhole ? files : 'gone, or not complete'}${commits > 0 ? `, ${count(commits, 'commit')}` : ''}`
}

/** `text` for a reader of Markdown. The fence is longer than any in it, so nothing in it can pass for ours. */
export function fenced(text: string, language = ''): string {
  const longest = (text.match(/`{3,}/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2)
  const fence = '`'.repeat(longest + 1)
  return `${fence}${language}\n${text.replace(/\n$/, '')}\n${fence}`
}
