import { normalHost, oneLine, ToolError } from '../../api.ts'

const MAX_LENGTH = 8192

/** Parses a URL that may be fetched, or a redirect from `base` to one. */
export function webUrl(text: string, base?: URL): URL {
  const refusal = (fault: string): ToolError =>
    new ToolError(`${base ? `The redirect from ${oneLine(base.href, 200)}` : 'The URL'} ${fault}.`, {
      code: 'FETCH_BAD_URL',
    })
  const url = URL.parse(text, base?.href)
  if (!url || !/^https?:$/.test(url.protocol) || hostOf(url) === '') {
    throw refusal('is not a whole http:// or https:// address. Only those can be fetched')
  }
  if (url.username || url.password) throw refusal('holds credentials, which are never sent. Use a public address')
  if (url.href.length > MAX_LENGTH) throw refusal(`is over ${MAX_LENGTH} characters long. Use a shorter one`)
  return url
}

/** The host as permissions judge it. */
export function hostOf({ hostname }: URL): string {
  return normalHost(hostname)
}
