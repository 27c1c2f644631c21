import type { IncomingHttpHeaders } from 'node:http'
import { AFTER_REFUSAL, codeOf, ModelError, type ModelErrorCode, messageOf } from '../protocol/errors.ts'
import type { Route } from '../protocol/requests.ts'
import { oneLine } from '../protocol/text.ts'
import {
  ProxyError,
  type ProxySetting,
  type ProxyVariables,
  proxyFor,
  proxyName,
  proxyRefusal,
} from '../protocol/user-proxy.ts'
import { classify, isOverAllowance, isTemplateFault, readReport, resetMs, retryAfterMs } from './error-report.ts'

/** Whom a request went to, as far as an error needs to know. */
export interface Peer {
  provider: string
  route: Route
  /** Where the key came from, such as `DEEPSEEK_API_KEY`. */
  keyHint?: string | undefined
  env?: ProxyVariables
}

export const AFTER_OVERFLOW =
  'The conversation no longer fits. Start a new session, or choose a larger model with --model.'

const QUOTED_LENGTH = 600
const SHORTEST_SECRET = 8
const CERTIFICATE = /CERT|UNABLE_TO_(VERIFY|GET_ISSUER)|INVALID_(CA|PURPOSE)|PATH_LENGTH_EXCEEDED|HOSTNAME_MISMATCH/

/** A failure that a provider reported inside a 200 stream. `data` is what it sent: JSON or plain words. */
export class StreamFailure extends ModelError {
  readonly #data: string

  constructor(data: string, peer?: Peer) {
    const report = readReport(data)
    const code = classify(report, report.status)
    const said = `${peer?.provider ?? 'the provider'} failed during its reply${quote(report.message, peer)}`
    super(code, `${said}${advice(code, report.status, report.message, peer)}`, {
      status: report.status,
      retryAfterMs: report.retryAfterMs,
    })
    this.#data = data
  }

  /** The same failure, worded for the peer that a decoder does not know. */
  from(peer: Peer): StreamFailure {
    return new StreamFailure(this.#data, peer)
  }
}

/** The error for a response whose status is not 2xx. */
export function statusFailure(status: number, headers: IncomingHttpHeaders, body: string, peer: Peer): ModelError {
  if (status >= 300 && status < 400) {
    const target = addressOf(headers.location, peer.route.url) ?? 'another address'
    const message = `${peer.provider} redirected the request to ${target} (${status}). Redirects are not followed, since the key would go with them. Correct the provider's base URL.`
    return new ModelError('INVALID_REQUEST', scrub(message, peer), { status })
  }
  const url = URL.parse(peer.route.url)
  // Without a tunnel, the proxy's own answers arrive as if they were the server's.
  const proxy = url?.protocol === 'http:' ? peer.env && proxyFor(url, peer.env) : undefined
  if (url && proxy && (status === 407 || (status === 403 && !/^\s*[[{]/.test(body)))) {
    return socketFailure(proxyRefusal(proxy, url.host, status), peer)
  }
  const report = readReport(body)
  const code = classify(report, status)
  const through = proxy ? ` through ${proxyName(proxy)}` : ''
  const message = `${peer.provider} answered ${status}${through}${quote(withoutCredentials(report.message, proxy), peer)}${advice(code, status, report.message, peer)}`
  // A reset is when a limit is whole again, which is later than need be, so it comes last.
  const wait = retryAfterMs(headers) ?? report.retryAfterMs ?? (code === 'RATE_LIMIT' ? resetMs(headers) : undefined)
  return new ModelError(code, message, { status, retryAfterMs: wait })
}

/** The error for a 2xx response that holds a document instead of events. */
export function notAStream(body: string, peer: Peer): ModelError {
  const start = body.trimStart()
  if (/^[[\s]*\{\s*"(error"\s*:\s*[{"]|(object|type)"\s*:\s*"error")/.test(start)) return new StreamFailure(body, peer)
  const kind = start.startsWith('<') ? 'an HTML page' : /^[[{]/.test(start) ? 'JSON' : 'other data'
  return new ModelError(
    'INVALID_REQUEST',
    `${addressOf(peer.route.url)} answered with ${kind}, not an event stream${quote(readReport(body).message, peer)} Check that the base URL of ${peer.provider} leads to an API that streams; most end in /v1.`,
  )
}

/** The error for a request that could not be made, or whose connection failed. */
export function socketFailure(error: unknown, peer: Peer): ModelError {
  const { provider, route } = peer
  const code = codeOf(error) ?? ''
  const origin = URL.parse(route.url)?.origin ?? ''
  const reason = scrub(messageOf(error), peer).trim() || code
  const transport = (message: string, retryable = true): ModelError =>
    new ModelError('TRANSPORT', message, { retryable, cause: error })

  if (error instanceof ProxyError) return transport(error.message, error.retryable)
  if (code === 'ERR_INVALID_URL' || code === 'ERR_INVALID_PROTOCOL') {
    return new ModelError('INVALID_REQUEST', `the base URL of ${provider} is not an http or https URL. Correct it.`)
  }
  if (code === 'ERR_INVALID_CHAR' || code === 'ERR_INVALID_HTTP_TOKEN') {
    const message = `a header for ${provider} cannot be sent${quote(reason)} Look for a line break or a stray character in ${peer.keyHint ?? 'its key'} and its headers.`
    return new ModelError('INVALID_REQUEST', message)
  }
  if (isCertificateFault(code)) {
    const message = `the certificate of ${origin} is not trusted${quote(reason)} If a private authority signed it, name that authority's file in NODE_EXTRA_CA_CERTS.`
    return transport(message, false)
  }
  if (/wrong version number|packet length too long/.test(reason)) {
    return transport(`${origin} does not speak TLS. Check whether the base URL should start with http://.`, false)
  }
  if (code === 'ECONNREFUSED') {
    return transport(`${origin} refused the connection. Start the server, or correct the base URL of ${provider}.`)
  }
  if (code === 'ENOTFOUND' || code === 'EAI_AGAIN') {
    return transport(`the host of ${origin} was not found. Check the network, and the base URL of ${provider}.`)
  }
  return transport(`the connection to ${origin} broke before ${provider} had finished its reply${quote(reason)}`)
}

/** Whether an error's code says that a certificate was not accepted. */
export function isCertificateFault(code: string): boolean {
  return CERTIFICATE.test(code)
}

function advice(code: ModelErrorCode, status: number | undefined, said: string, peer: Peer | undefined): string {
  switch (code) {
    case 'AUTH': {
      const access = status === 403 ? ', and that it may use this model' : ''
      return peer?.keyHint ? ` Check the key in ${peer.keyHint}${access}.` : ` Check the provider's API key${access}.`
    }
    case 'REFUSED':
      return ` ${AFTER_REFUSAL}`
    case 'QUOTA':
      return ' Add credit to the account or raise its limit, or choose another model with --model.'
    case 'CONTEXT_OVERFLOW':
      return ` ${AFTER_OVERFLOW}`
    case 'REQUEST_TOO_LARGE':
      return isOverAllowance(said)
        ? " One request is more than the account's rate limit allows. Raise that limit, lower maxTokens, or choose another model with --model."
        : ' The request has too many bytes for the server, or for a proxy before it. Raise that limit, or start a new session.'
    case 'INVALID_REQUEST':
      if (said.includes('requires --jinja')) return ' Start llama-server again with --jinja, which tool calls need.'
      if (isTemplateFault(said)) {
        return " The model's chat template refused the request. Give the server a template that takes tools, or choose another model with --model."
      }
      return status === 404 || status === 405
        ? ` Check the model's name and the provider's base URL.${orChat(peer)}`
        : ''
    default:
      return ''
  }
}

/** Most servers that call themselves compatible with OpenAI have no Responses API. */
function orChat(peer: Peer | undefined): string {
  if (!peer || !URL.parse(peer.route.url)?.pathname.endsWith('/responses')) return ''
  return ` If the server has only Chat Completions, set providers.${peer.provider}.protocol to openai-chat in the config.`
}

/** Ends a sentence with a server's own words: on one line, without control characters or our secrets. */
function quote(words: string, peer?: Peer): string {
  const line = oneLine((peer ? scrub(words, peer) : words).replace(/\p{Cc}/gu, ' '), QUOTED_LENGTH).toWellFormed()
  if (!line) return '.'
  return /[.!?…]$/.test(line) ? `: ${line}` : `: ${line}.`
}

/** Some servers echo the key that they refuse. */
function scrub(text: string, { route }: Peer): string {
  const url = URL.parse(route.url)
  const secrets = [...Object.entries(route.headers), ...(url?.searchParams ?? [])]
    .filter(([name]) => /auth|key|token|secret|cookie/i.test(name))
    .map(([, value]) => value.replace(/^(Bearer|Basic) /i, ''))
  return [...secrets, url?.password ?? '']
    .filter((secret) => secret.length >= SHORTEST_SECRET)
    .reduce((rest, secret) => rest.replaceAll(secret, '[redacted]'), text)
}

/** A proxy's error page may quote the request's headers. */
function withoutCredentials(text: string, proxy: ProxySetting | undefined): string {
  return proxy?.authorization ? text.replaceAll(proxy.authorization.slice('Basic '.length), '[redacted]') : text
}

/** A URL without the parts that may hold credentials. */
function addressOf(url: string | undefined, base?: string): string | undefined {
  if (url === undefined || !URL.canParse(url, base)) return undefined
  const { origin, pathname } = new URL(url, base)
  return `${origin}${pathname}`
}
