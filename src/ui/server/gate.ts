import { randomBytes, timingSafeEqual } from 'node:crypto'
import type { Context, MiddlewareHandler } from 'hono'
import { getCookie, setCookie } from 'hono/cookie'
import { RepriseError } from '../../core/protocol/errors.ts'
import { sha256 } from '../../core/protocol/hash.ts'

const HEADERS = {
  'Content-Security-Policy': [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' blob:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join('; '),
  'X-Content-Type-Options': 'nosniff',
  'Referrer-Policy': 'no-referrer',
  'Cross-Origin-Resource-Policy': 'same-origin',
  'Cross-Origin-Opener-Policy': 'same-origin',
}

/** An event source can send no header. */
const STREAM = /^\/api\/sessions\/[^/]+\/events$/

const isBrowser = (c: Context): boolean =>
  Boolean(c.req.header('sec-fetch-dest') ?? c.req.header('upgrade-insecure-requests'))

const newSecret = (): string => randomBytes(24).toString('base64url')

function isSame(given: string | undefined, secret: string | undefined): boolean {
  if (given === undefined || secret === undefined) return false
  return timingSafeEqual(Buffer.from(sha256(given)), Buffer.from(sha256(secret)))
}

/** Decides who gets in: only requests to this very address, from its own pages, that hold the token. */
export class Gate {
  readonly token = newSecret()
  /** Known once the server listens. */
  port = 0
  /** For scripts with a cookie jar. A browser never gets it, since it would send it to every port of the host. */
  readonly #cookie = newSecret()
  #ticket: string | undefined

  /** A token that works once, for a URL that other users of the machine could read in the list of processes. */
  ticket(): string {
    this.#ticket = newSecret()
    return this.#ticket
  }

  readonly guard: MiddlewareHandler = async (c, next) => {
    for (const [name, value] of Object.entries(HEADERS)) c.header(name, value)
    c.header('Cache-Control', 'no-store')
    const host = c.req.header('host')?.toLowerCase()
    const origin = c.req.header('origin')
    const hosts = ['127.0.0.1', 'localhost'].map((name) => new URL(`http://${name}:${this.port}`).host)
    if (!host || !hosts.includes(host))
      throw new RepriseError('FORBIDDEN', `this server answers only as http://127.0.0.1:${this.port}.`)
    const isApi = /^\/api(\/|$)/.test(c.req.path)
    // A page on another port is the same site.
    const isForeign = isApi && /-site$/.test(c.req.header('sec-fetch-site') ?? '')
    if (isForeign || (origin !== undefined && origin !== `http://${host}`))
      throw new RepriseError('FORBIDDEN', 'this server takes no requests from the pages of another origin.')
    const bearer = /^Bearer +(\S+)$/i.exec(c.req.header('authorization') ?? '')?.[1]
    if (c.req.path === '/api/token' && this.#redeems(bearer)) return c.json(this.token)
    if (isApi && !this.#admits(c, bearer)) {
      c.header('WWW-Authenticate', 'Bearer')
      const way = 'Open the URL that "reprise web" printed, or send its token as "Authorization: Bearer TOKEN".'
      throw new RepriseError('UNAUTHORIZED', `the token is missing or wrong. ${way}`)
    }
    const offered = isApi ? undefined : c.req.query('token')
    if (offered === undefined || isBrowser(c)) return next()
    if (this.#redeems(offered))
      setCookie(c, this.#cookieName, this.#cookie, { httpOnly: true, sameSite: 'Strict', path: '/api' })
    return c.redirect('/', 303)
  }

  #admits(c: Context, bearer: string | undefined): boolean {
    const given = bearer ?? (STREAM.test(c.req.path) ? c.req.query('token') : undefined)
    return isSame(given, this.token) || isSame(getCookie(c, this.#cookieName), this.#cookie)
  }

  #redeems(offered: string | undefined): boolean {
    if (!isSame(offered, this.#ticket)) return isSame(offered, this.token)
    this.#ticket = undefined
    return true
  }

  get #cookieName(): string {
    return `reprise-${this.port}`
  }
}
