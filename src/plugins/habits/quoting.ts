// Whether a model means the markup that it writes, or only shows it.
import type { History, StreamEvent } from '../../api.ts'

/** Where a tag stands: in code or a quote, at the start of a line, after a sentence, after a lead-in, or within a sentence. */
export type Place = 'quoted' | 'line' | 'after-sentence' | 'introduced' | 'mid-sentence'

const HEAD_LENGTH = 200
const TAIL_LENGTH = 16
const FENCE = /^\s*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}(?!.*`)|~{3,})(.*)/
/** Not the dot of "e.g." or of a list's number. */
const SENTENCE_END = /(?:[^\s.\d]{2}\.|[!?。！？]) *$/

/** Follows Markdown as it streams. It keeps only both ends of the open line, so its cost is linear. */
export class Markdown {
  #fence: string | undefined
  #head = ''
  #tail = ''

  add(text: string): this {
    let from = 0
    for (let end = text.indexOf('\n'); end >= 0; end = text.indexOf('\n', from)) {
      this.#endLine(this.#head + text.slice(from, Math.min(end, from + HEAD_LENGTH)))
      from = end + 1
    }
    const rest = text.slice(from)
    if (this.#head.length < HEAD_LENGTH) this.#head += rest.slice(0, HEAD_LENGTH)
    this.#tail = (this.#tail + rest).slice(-TAIL_LENGTH)
    return this
  }

  /** The place of whatever comes next. Inline code counts as within a sentence. */
  get place(): Place {
    if (this.#fence || /^(?: {4}| *[\t>])/.test(this.#head)) return 'quoted'
    if (/^ *$/.test(this.#head)) return 'line'
    if (SENTENCE_END.test(this.#tail)) return 'after-sentence'
    return /(?:^|[:：]) *$/.test(this.#tail) ? 'introduced' : 'mid-sentence'
  }

  #endLine(line: string): void {
    const [, marks, rest] = FENCE.exec(line) ?? []
    if (!this.#fence) this.#fence = marks
    else if (marks?.startsWith(this.#fence) && !rest?.trim()) this.#fence = undefined
    this.#head = ''
    this.#tail = ''
  }
}

/** Words with which prose presents what follows, instead of announcing an action. */
const PRESENTS = new RegExp(
  [
    /example|e\.g\.|for instance|such as|like (this|so)|looks? like|as follows|\b(format|syntax|markup)\b/,
    /\b(would|could|might|contains?|says|reads|holds|shows|writes)\b|(\bnot|n['’]t|never) (\w+ ){0,2}(run|execut|call)/,
    /例如|示例|比如|如下|格式|不会|例えば|ejemplo|exemple|exemplo|beispiel|пример/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'i',
)

/** Whether the paragraph that `prose` ends in may be showing what comes next. */
export function presents(prose: string): boolean {
  return PRESENTS.test(prose.trimEnd().slice(-300).split('\n\n').at(-1) ?? '')
}

/** What `read`, `grep -n` and `cat -n` put before a line. */
const LINE_NUMBER = /^(?:[^\s:]+[:-])? *\d+[\t:|-]/gm

/** A test of whether some markup stands in a message to the model or in a result. Only those that hold `tag` are searched. */
export function echoTest(history: History | undefined, tag: RegExp): (markup: string) => boolean {
  const sources: string[] = []
  for (let node = history; node; node = node.earlier) {
    const { message } = node
    // A summary is the model's own words.
    if (message.role === 'assistant' || (message.role === 'user' && message.summary)) continue
    for (const { content } of message.role === 'user' ? [message] : message.results)
      if (tag.test(content)) sources.push(letters(content), letters(content.replace(LINE_NUMBER, '')))
  }
  return (markup) => {
    const wanted = sources.length > 0 ? letters(markup) : ''
    return sources.some((source) => source.includes(wanted))
  }
}

/** Layout, escapes and the marks of a quote or a comment may differ in a copy. */
function letters(text: string): string {
  return text.replace(/\\+[nrt]|[^\p{L}\p{N}]/gu, '')
}

/** The event that passes on `text`, unless there is none. */
export function delta(index: number, text: string): StreamEvent[] {
  return text ? [{ type: 'delta', index, text }] : []
}
