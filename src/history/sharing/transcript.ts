import { createHash } from 'node:crypto'
import type { SessionEvent } from '../../core/protocol/events.ts'
import type { Block, ImageRef } from '../../core/protocol/messages.ts'
import { count, oneLine, printable } from '../../core/protocol/text.ts'
import { permitText } from '../../ui/view/verdicts.ts'
import { fenced } from '../../ui/view/wording.ts'

/** One piece of a transcript. Both its label and its text may be anybody's. */
export interface Entry {
  kind: 'session' | 'user' | 'answer' | 'call' | 'result' | 'error' | 'aside'
  label: string
  text: string
}

/** What a reader is shown of `event`. */
export function entriesOf(event: SessionEvent): Entry[] {
  const { type, data, time } = event
  switch (type) {
    case 'session/start': {
      const label = data.parent ? `Subagent ${data.id} of ${data.parent}` : `Session ${data.id}`
      const note = 'redacted' in data ? '\nRedacted: secrets are masked, and it can no longer be verified.' : ''
      return [{ kind: 'session', label, text: `${data.cwd}, ${new Date(time).toISOString()}${note}` }]
    }
    case 'session/settings':
      return [{ kind: 'aside', label: 'Settings', text: `${data.model}, ${data.mode} mode` }]
    case 'session/origin':
      return [{ kind: 'aside', label: 'Origin', text: `All above is a copy (${data.kind}) of session ${data.from}.` }]
    case 'user/message':
      if (data.source === 'user') return [{ kind: 'user', label: 'User', text: withImages(data) }]
      return [{ kind: 'aside', label: `From ${data.source}`, text: withImages(data) }]
    case 'assistant/message':
      return data.blocks.flatMap(blockEntries)
    case 'tool/call':
      return [{ kind: 'call', label: `Call: ${data.name}`, text: JSON.stringify(data.arguments, null, 2) }]
    case 'approval/decided':
      return [{ kind: 'aside', label: `Approval: ${data.answer}`, text: data.feedback ?? `by ${data.by.kind}` }]
    case 'permit/decided':
      return [{ kind: 'aside', label: `Permit: ${data.verdict}`, text: permitText(data) }]
    case 'tool/result':
      if (data.isError) return [{ kind: 'error', label: `${data.code ?? 'Error'}: ${data.name}`, text: data.content }]
      return [{ kind: 'result', label: `Result: ${data.name}`, text: withImages(data) }]
    case 'compaction/summary':
      return [{ kind: 'aside', label: 'Summary of earlier messages', text: data.content }]
    case 'request/failed':
      return [{ kind: 'error', label: `Request failed: ${data.code}`, text: data.message }]
    case 'turn/end':
      if (data.reason === 'completed') return []
      return [{ kind: 'error', label: `Turn ${data.turn}: ${data.reason}`, text: data.message ?? data.code ?? '' }]
    default:
      return []
  }
}

function blockEntries(block: Block): Entry[] {
  if (block.kind === 'call' || block.text.trim() === '') return []
  const { kind, text } = block
  return [kind === 'text' ? { kind: 'answer', label: 'Assistant', text } : { kind: 'aside', label: 'Thinking', text }]
}

/** A message's text, with a note in place of its images. */
export function withImages({ content, images = [] }: { content: string; images?: readonly ImageRef[] }): string {
  return images.length > 0 ? `${content}\n[${count(images.length, 'image')} not shown]` : content
}

const HEADINGS: Partial<Record<Entry['kind'], string>> = { session: '#', user: '##', answer: '###' }

/** A transcript as Markdown. All content is fenced, so that no viewer renders or fetches any of it. */
export async function* markdown(entries: AsyncIterable<Entry>): AsyncGenerator<string> {
  for await (const { kind, label, text } of entries) {
    const heading = printable(oneLine(label, 200)).replace(/[\\`*_[\]<>&#!|~$@.]|:(?! )/g, '\\$&')
    yield `${HEADINGS[kind] ?? '####'} ${heading}\n\n`
    if (text !== '') yield `${fenced(printable(text).trimEnd(), 'text')}\n\n`
  }
}

const STYLE = `
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.3rem; margin: 2.5rem 0 0 }
h2, summary { font-size: .85rem; font-weight: 600; margin: 0; opacity: .75 }
summary { cursor: pointer }
pre { margin: .25rem 0; white-space: pre-wrap; overflow-wrap: anywhere; font: .85rem/1.45 ui-monospace, monospace }
.user, .answer, details { margin: .75rem 0; padding: .25rem .75rem; border-left: 3px solid #8884 }
.user pre, .answer pre { font: inherit }
.user { margin-top: 2rem; border-color: #38f; background: #38f1 }
.answer { border-color: #2a6 }
.error { border-color: #e44 }
`

/** A transcript as one page, which has no script and may load nothing. */
export async function* html(entries: AsyncIterable<Entry>, title: string): AsyncGenerator<string> {
  const style = createHash('sha256').update(STYLE).digest('base64')
  yield `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'sha256-${style}'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${escaped(title)}</title>
<style>${STYLE}</style>
</head>
<body>
`
  for await (const entry of entries) yield `${element(entry)}\n`
  yield '</body>\n</html>\n'
}

function element({ kind, label, text }: Entry): string {
  const name = escaped(oneLine(label, 200))
  const body = `<pre>${escaped(text)}</pre>`
  if (kind === 'session') return `<header><h1>${name}</h1>${body}</header>`
  if (kind === 'user' || kind === 'answer') return `<section class="${kind}"><h2>${name}</h2>${body}</section>`
  const open = kind !== 'aside' && text.length < 1000 ? ' open' : ''
  return `<details class="${kind}"${open}><summary>${name}</summary>${body}</details>`
}

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;', "'": '&#39;' }

function escaped(text: string): string {
  return printable(text).replace(/[&<>"']/g, (special) => ENTITIES[special] ?? '')
}
