import { lookup } from 'node:dns/promises'
import type { IncomingMessage } from 'node:http'
import { pipeline, type Readable } from 'node:stream'
import { createBrotliDecompress, createUnzip } from 'node:zlib'
import { codeOf, destinationOf, messageOf, oneLine, plainRequest, ToolError, untilAborted } from '../../api.ts'
import { hostOf, webUrl } from './url.ts'

const TEXT_TYPE = /^text\/|^application\/(x-)?(json|ndjson|xml|javascript|ecmascript|yaml|toml|sh)$|\+(json|xml|yaml)$/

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

export interface Download {
  url: URL
  /** The media type, or nothing if the server gave none. */
  type: string
  charset: string | undefined
  body: Buffer
  /** There was more than the limit. */
  cut: boolean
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
    return readBody(url, response, options.maxBytes).finally(() => response.destroy())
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

/** Reads a textual response, decompressed, up to `maxBytes`. Any other type is refused unread. */
async function readBody(url: URL, response: IncomingMessage, maxBytes: number): Promise<Download> {
  const header = response.headers['content-type']?.toLowerCase() ?? ''
  const type = header.split(/[;,]/)[0]?.trim() ?? ''
  if (type && !TEXT_TYPE.test(type)) throw unsupported(`is ${oneLine(type, 80)}`)
  const chunks: Buffer[] = []
  let size = 0
  for await (const chunk of decompressed(response)) {
    chunks.push(chunk)
    size += chunk.length
    if (size > maxBytes) break
  }
  const body = Buffer.concat(chunks, Math.min(size, maxBytes))
  if (!type && body.subarray(0, 1024).includes(0)) throw unsupported('is binary')
  return { url, type, charset: /charset=["']?([\w-]+)/.exec(header)?.[1], body, cut: size > maxBytes }
}

function decompressed(response: IncomingMessage): Readable {
  const coding = response.headers['content-encoding']?.trim().toLowerCase() || 'identity'
  if (coding === 'identity') return response
  if (!['gzip', 'x-gzip', 'deflate', 'br'].includes(coding)) throw unsupported(`is packed as ${oneLine(coding, 80)}`)
  // An error on either side reaches whoever reads the result.
  return pipeline(response, coding === 'br' ? createBrotliDecompress() : createUnzip(), () => {})
}

function unsupported(fault: string): ToolError {
  const message = `The answer ${fault}, and only HTML, text and JSON can be read. Download it with a command instead.`
  return new ToolError(message, { code: 'FETCH_UNSUPPORTED' })
}
