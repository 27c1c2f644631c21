// The official exporter is not used: it adds the headers of any ambient OTEL_EXPORTER_OTLP_HEADERS, which are another
// service's credentials, and its requests cannot be cancelled at close.
import { validateHeaderName, validateHeaderValue } from 'node:http'
import { plainRequest, RepriseError } from '../../api.ts'
import type { PlacedSpan } from './spans.ts'

/** The most spans in one request. */
export const BATCH = 64
const TIMEOUT_MS = 10_000
const MAX_REPLY = 64_000

export interface Collector {
  url: URL
  headers: Readonly<Record<string, string>>
}

/** Checks an endpoint and its headers, without ever quoting them. A URL with no path gets the standard one. */
export function collectorAt(endpoint: string, headers: Collector['headers'] = {}): Collector {
  const url = URL.canParse(endpoint) ? new URL(endpoint) : undefined
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password)
    throw new RepriseError(
      'CONFIG_INVALID',
      'The telemetry endpoint must be a URL such as http://localhost:4318. Credentials go in its headers.',
    )
  if (url.pathname === '/') url.pathname = '/v1/traces'
  try {
    for (const [name, value] of Object.entries(headers)) {
      validateHeaderName(name)
      validateHeaderValue(name, value)
    }
  } catch {
    throw new RepriseError('CONFIG_INVALID', 'A telemetry header is not valid in HTTP. Write each as NAME: VALUE.')
  }
  return { url, headers }
}

/** Posts one batch as OTLP. A failure never quotes the reply, which may echo the headers. */
export async function deliver(
  { url, headers }: Collector,
  spans: readonly PlacedSpan[],
  env: Readonly<Record<string, string | undefined>>,
  cancel?: AbortSignal,
): Promise<void> {
  const body = (await import('./otlp.ts')).otlpOf(spans)
  const late = new AbortController()
  const timer = setTimeout(() => late.abort(new Error('it did not answer in time')), TIMEOUT_MS)
  try {
    const response = await plainRequest(url, {
      env,
      body,
      method: 'POST',
      headers: { ...headers, 'content-type': 'application/json' },
      signal: cancel ? AbortSignal.any([cancel, late.signal]) : late.signal,
    })
    let reply = ''
    for await (const part of response) {
      reply += part
      if (reply.length > MAX_REPLY) break
    }
    const { statusCode = 0 } = response
    if (statusCode < 200 || statusCode > 299) throw new Error(`it answered with status ${statusCode}`)
    const rejected = /"rejectedSpans"\s*:\s*"?([1-9]\d*)/.exec(reply)?.[1]
    if (rejected) throw new Error(`it rejected ${rejected} of them`)
  } finally {
    clearTimeout(timer)
  }
}
