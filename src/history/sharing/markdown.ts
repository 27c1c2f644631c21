import { oneLine, printable } from '../../core/protocol/text.ts'
import type { Entry } from './transcript.ts'

const HEADINGS: Partial<Record<Entry['kind'], string>> = { session: '#', user: '##', answer: '###' }

/** A transcript as Markdown. All content is fenced, so that no viewer renders or fetches any of it. */
export async function* markdown(entries: AsyncIterable<Entry>): AsyncGenerator<string> {
  for await (const { kind, label, text } of entries) {
    const heading = printable(oneLine(label, 200)).replace(/[\\`*_[\]<>&#!|~$@.]|:(?! )/g, '\\$&')
    yield `${HEADINGS[kind] ?? '####'} ${heading}\n\n${text === '' ? '' : fenced(printable(text))}`
  }
}

/** The fence is longer than any run of backticks within it. */
function fenced(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2)
  const fence = '`'.repeat(longest + 1)
  return `${fence}text\n${text.trimEnd()}\n${fence}\n\n`
}
