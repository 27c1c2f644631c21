import type { Download } from './download.ts'

const MARKS: Readonly<Record<string, string>> = { efbbbf: 'utf-8', feff: 'utf-16be', fffe: 'utf-16le' }

/** A download as text: HTML as Markdown, and all else as it is. */
export async function readable({ url, type, charset, body }: Download): Promise<string> {
  const start = body.toString('latin1', 0, 2048)
  const isHtml = type ? /^(text\/html|application\/xhtml\+xml)$/.test(type) : /^\s*<(!doctype html|html)/i.test(start)
  const marked = MARKS[body.toString('hex', 0, 3)] ?? MARKS[body.toString('hex', 0, 2)]
  const declared =
    isHtml || type.endsWith('xml')
      ? /<(?:meta[^<>]+charset|\?xml[^<>]+encoding)=["']?([\w-]+)/i.exec(start)?.[1]
      : undefined
  const text = decode(body, [marked, charset, declared])
  return isHtml ? (await import('./markdown.ts')).toMarkdown(text, url) : text
}

function decode(bytes: Buffer, charsets: readonly (string | undefined)[]): string {
  for (const charset of charsets.filter(Boolean)) {
    try {
      // Some versions of Node take windows-1252 for Latin-1, except in a stream.
      return new TextDecoder(charset).decode(bytes, { stream: true })
    } catch {
      // An unknown charset gives way to the next.
    }
  }
  return bytes.toString()
}
