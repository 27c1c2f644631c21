import { legacyHookDecode, normalizeEncoding } from '@exodus/bytes/encoding.js'
import { head, oneLine, type ToolContext, ToolError } from '../../api.ts'
import { type Download, type DownloadOptions, download } from './download.ts'

const PAGE_CHARS = 30_000

/** What the model reads of `url`, from the character `offset` on. */
export async function fetchPage(
  url: URL,
  offset: number,
  context: ToolContext,
  options: DownloadOptions,
): Promise<string> {
  const got = await download(url, options, context.signal)
  const moved = got.url.href === url.href ? '' : `[Redirected to ${oneLine(got.url.href, 500)}]\n`
  if ('body' in got) return moved + (await pageOf(got, offset))

  const { isError, content, code } = await context.call('web_fetch', {
    url: got.url.href,
    ...(offset > 0 && { offset }),
  })
  // Never transient: the hop has had its own retries, and one more would ask a person again.
  if (isError) throw new ToolError(moved + content, { code })
  return moved + content
}

async function pageOf(got: Download, offset: number): Promise<string> {
  const text = await readable(got)
  if (offset > 0 && offset >= text.length) {
    throw new ToolError(`The offset ${offset} is past the end: the page has ${text.length} characters.`)
  }
  const shown = head(text.slice(offset), PAGE_CHARS).toWellFormed()
  const end = offset + shown.length
  if (end < text.length)
    return `${shown}\n[Characters ${offset} to ${end} of ${text.length}. Go on with offset ${end}.]`
  if (got.cut) return `${shown}\n[The download stopped at its limit of ${got.body.length} bytes.]`
  return shown || '[The page has no text. Its scripts, if any, were not run.]'
}

/** A download as text: HTML as Markdown, and all else as it is. */
async function readable({ url, type, charset, body }: Download): Promise<string> {
  const start = body.toString('latin1', 0, 2048)
  const isHtml = type ? /^(text\/html|application\/xhtml\+xml)$/.test(type) : /^\s*<(!doctype html|html)/i.test(start)
  const declared =
    isHtml || type.endsWith('xml')
      ? /<(?:meta[^<>]+charset|\?xml[^<>]+encoding)=["']?([\w-]+)/i.exec(start)?.[1]
      : undefined
  // A byte order mark outranks both, and an unknown charset gives way to the next.
  const text = legacyHookDecode(body, normalizeEncoding(charset ?? '') ?? normalizeEncoding(declared ?? '') ?? 'utf-8')
  return isHtml ? (await import('./markdown.ts')).toMarkdown(text, url) : text
}
