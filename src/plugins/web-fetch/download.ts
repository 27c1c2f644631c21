import { lookup } from 'node:dns/promises'
import type { IncomingMessage } from 'node:http'
import { codeOf, messageOf, oneLine, plainRequest, ToolError, untilAborted } from '../../api.ts'
import { destinationOf } from '../../core/protocol/addresses.ts'
import { type Body, readBody } from './body.ts'
import { hostOf, webUrl } from './url.ts'

const MAX_REDIRECTS = 10
const REDIRECTS = [301, 302, 303, 307, 308]
const PASSING_STATUSES = [408, 429, 500, 502, 503, 504]
const PASSING_CODES = ['ECONNRESET', 'ECONNREFUSED', 'EPIPE', 'ETIMEDOUT', 'EAI_AGAIN', 'ENETUNREACH', 'EHOSTUNREACH']
const HEADERS = {
  accept: 'text/markdown, text/html;q=0.9, */*;q=0.5',
  'accept-encoding': 'gzip, br',
  'user-agent': 'Reprise',
}

export interface DownloadOptions {
  timeoutMs: number
  maxBytes: number
  env: Record<string, string>
  /** An allow rule names the host, so it may lead to any address. */
  named: boolean
  /** The redirects so far, to which this download adds its own. */
  trail: string[]
}

export interface Download extends Body {
  url: URL
}

/** Gets `url`, following redirects on its host. At a redirect to another host it stops, and gives that URL alone. */
export async function download(
  url: URL,
  options: DownloadOptions,
  cancel: AbortSignal,
): Promise<Download | { url: URL }> {
  const deadline = new AbortController()
  const signal = AbortSignal.any([cancel, deadline.signal])
  const late = `${url.host} did not finish its answer in ${options.timeoutMs / 1000} s. Try later, or another source.`
  const timer = setTimeout(() => deadline.abort(new ToolError(late, { code: 'FETCH_TIMEOUT' })), options.timeoutMs)
  try {
    return await untilAborted(follow(url, options, signal), signal)
  } catch (error) {
    signal.throwIfAborted()
    if (error instanceof ToolError) throw error
    const transient = PASSING_CODES.includes(codeOf(error) ?? '') || (error as { retryable?: boolean }).retryable
    const cause = oneLine(messageOf(error) || (codeOf(error) ?? 'no answer'), 400)
    throw new ToolError(`Could not fetch from ${url.host}: ${cause}`, { code: 'FETCH_FAILED', transient, cause: error })
  } finally {
    clearTimeout(timer)
  }
}

async function follow(url: URL, options: DownloadOptions, signal: AbortSignal): Promise<Download | { url: URL }> {
  const response = await request(url, options, signal)
  const { statusCode = 0, statusMessage = '', headers } = response
  if (statusCode >= 200 && statusCode < 300) {
    return { url, ...(await readBody(response, options.maxBytes).finally(() => response.destroy())) }
  }
  response.destroy()
  if (!REDIRECTS.includes(statusCode) || !headers.location) {
    const status = oneLine(`${statusCode} ${statusMessage}`, 80)
    const transient = PASSING_STATUSES.includes(statusCode)
    const way = transient ? 'Try later' : 'Check the URL; no credentials or cookies are sent'
    throw new ToolError(`${oneLine(url.href, 200)} answered ${status}. ${way}.`, { code: 'FETCH_STATUS', transient })
  }
  // Node reads a header as Latin-1, and servers write a location as UTF-8.
  const next = webUrl(Buffer.from(headers.location, 'latin1').toString(), url)
  if (options.trail.push(next.href) > MAX_REDIRECTS) {
    const message = `Gave up after ${MAX_REDIRECTS} redirects. The site may need cookies: try another source.`
    throw new ToolError(message, { code: 'FETCH_REDIRECTS' })
  }
  return hostOf(next) === hostOf(url) ? follow(next, options, signal) : { url: next }
}

async function request(url: URL, { env, named }: DownloadOptions, signal: AbortSignal): Promise<IncomingMessage> {
  const host = hostOf(url)
  let unresolved: unknown
  // A name that does not resolve here may still be one that a proxy knows. With no proxy, the request fails.
  const destination = await destinationOf(host, named, async (name) => {
    try {
      return (await lookup(name, { all: true })).map(({ address }) => address)
    } catch (error) {
      unresolved = error
      return []
    }
  })
  if ('refused' in destination) {
    const { refused, kind } = destination
    const message = `${host} leads to ${refused}, which is not a public address (${kind}). It needs the allow rule fetch(${host}).`
    throw new ToolError(message, { code: 'FETCH_PRIVATE' })
  }
  try {
    return await plainRequest(url, { env, signal, headers: HEADERS, addresses: destination.addresses })
  } catch (error) {
    throw codeOf(error) === 'ENOTFOUND' ? (unresolved ?? error) : error
  }
}
