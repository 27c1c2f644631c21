import { createHash } from 'node:crypto'
import { oneLine, printable } from '../../core/protocol/text.ts'
import type { Entry } from './transcript.ts'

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
