import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { extname } from 'node:path'
import { gzipSync } from 'node:zlib'
import { getRequestListener } from '@hono/node-server'
import { type Context, Hono, type MiddlewareHandler, type Next } from 'hono'
import { bodyLimit } from 'hono/body-limit'
import type { ContentfulStatusCode } from 'hono/utils/http-status'
import type { HarnessOptions } from '../../app/harness.ts'
import { homeOf } from '../../app/places.ts'
import { attempt } from '../../core/protocol/attempt.ts'
import { codeOf, messageOf, RepriseError, USAGE_CODES } from '../../core/protocol/errors.ts'
import { sharedController } from '../../core/protocol/signals.ts'
import { fileStore } from '../../core/session/file-store.ts'
import type { RemoteStore } from '../../core/session/store.ts'
import { MAX_IMAGE_BYTES } from '../../machine/images.ts'
import type { Failure } from './api.ts'
import type { ServerContext } from './context.ts'
import { Conversations } from './conversations.ts'
import { Gate } from './gate.ts'
import { changeRoutes } from './routes/changes.ts'
import { chatRoutes } from './routes/chat.ts'
import { choiceRoutes } from './routes/choices.ts'
import { evalRoutes } from './routes/evals.ts'
import { pluginRoutes } from './routes/plugins.ts'
import { recordRoutes } from './routes/record.ts'
import { sessionRoutes } from './routes/sessions.ts'
import { setupRoutes } from './routes/setup.ts'

/** The build puts the client beside the folder of this code's chunk. */
const FOLDER = new URL('../web/', import.meta.url)
const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
}

/** Serves the client's files. They hold no secret, so a page without the token can still say what is missing. */
function serveAsset(c: Context): Response {
  const name = c.req.path === '/' ? 'index.html' : c.req.path.slice(1)
  const type = TYPES[extname(name)]
  const bytes = type && /^[\w-]+\.\w+$/.test(name) ? attempt(() => readFileSync(new URL(name, FOLDER))) : undefined
  if (!type || !bytes) throw new RepriseError('NOT_FOUND', 'there is no such page. The workbench is at /.')
  // All but the page itself is named for its content.
  if (name !== 'index.html') c.header('Cache-Control', 'max-age=31536000, immutable')
  const headers = { 'Content-Type': type, Vary: 'Accept-Encoding' }
  if (!/\bgzip\b/.test(c.req.header('accept-encoding') ?? '')) return c.body(bytes, 200, headers)
  return c.body(gzipSync(bytes), 200, { ...headers, 'Content-Encoding': 'gzip' })
}

const MAX_BODY_MB = 8
const IMAGE_UPLOAD = /^\/api\/sessions\/[^/]+\/images$/

const STATUSES: Readonly<Record<string, ContentfulStatusCode>> = {
  ...Object.fromEntries(USAGE_CODES.map((code) => [code, 400])),
  AUTH: 400,
  UNAUTHORIZED: 401,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  SESSION_NOT_FOUND: 404,
  BLOB_NOT_FOUND: 404,
  BUSY: 409,
  CONFIG_CHANGED: 409,
  PROMPT_GONE: 409,
  SESSION_LOCKED: 409,
  SESSION_CLOSED: 409,
  BODY_TOO_LARGE: 413,
}

export interface Workbench {
  /** With the token. */
  url: string
  /** A URL whose token works once. */
  oneTimeUrl(): string
  /** Stops every turn, closes it in its log, and stops listening. */
  close(): Promise<void>
}

/** Serves the workbench on 127.0.0.1. Port 0 is any that is free. */
export async function serveWorkbench(given: HarnessOptions & { cwd: string }, port: number): Promise<Workbench> {
  const { env = process.env, home = homeOf(env), store = fileStore(home) } = given
  const options = { ...given, env, home, store }
  const closing = sharedController()
  const { approvals } = store as Partial<RemoteStore>
  const context: ServerContext = {
    options,
    conversations: new Conversations(options),
    approvals,
    closing: closing.signal,
  }
  const gate = new Gate()
  // The providers' code and plugins share this process, so its globals stay as they are.
  const server = createServer(getRequestListener(appOf(context, gate).fetch, { overrideGlobalObjects: false }))
  await once(server.listen(port, '127.0.0.1'), 'listening').catch((error) => {
    throw new RepriseError(
      'USAGE',
      `port ${port} cannot be used (${codeOf(error)}). Name another, or leave out --port.`,
    )
  })
  gate.port = (server.address() as AddressInfo).port
  const urlWith = (token: string): string => `http://127.0.0.1:${gate.port}/?token=${token}`
  return {
    url: urlWith(gate.token),
    oneTimeUrl: () => urlWith(gate.ticket()),
    async close() {
      server.close()
      await context.conversations.close()
      closing.abort()
      server.closeAllConnections()
    },
  }
}

/** The limit copies a request of unknown length, such as a DELETE, and Node cannot copy the adapter's stand-in. */
function nativeRequest(c: Context, next: Next): Promise<void> {
  const { url, method, headers, body, signal } = c.req.raw
  if (body && !headers.has('content-length'))
    c.req.raw = new Request(url, { method, headers, body, signal, duplex: 'half' })
  return next()
}

/** Every route of the workbench, behind its gate. */
export function appOf(context: ServerContext, gate: Gate): Hono {
  const limitOf = (megabytes: number, wayOut: string): MiddlewareHandler =>
    bodyLimit({
      maxSize: megabytes << 20,
      onError: () => {
        throw new RepriseError('BODY_TOO_LARGE', `the body is over ${megabytes} MB. ${wayOut}`)
      },
    })
  const usual = limitOf(MAX_BODY_MB, 'Put it in a file, and name the file.')
  const image = limitOf(MAX_IMAGE_BYTES / 1e6, 'Attach a smaller copy of the image.')
  const limit: MiddlewareHandler = (c, next) => (IMAGE_UPLOAD.test(c.req.path) ? image : usual)(c, next)
  const app = new Hono().use(gate.guard, nativeRequest, limit)
  for (const routes of [sessionRoutes, chatRoutes, recordRoutes, changeRoutes])
    app.route('/api/sessions', routes(context))
  return app
    .route('/api/choices', choiceRoutes(context))
    .route('/api/evals', evalRoutes(context))
    .route('/api/plugins', pluginRoutes(context))
    .route('/api', setupRoutes(context))
    .all('/api/*', (c) => {
      throw new RepriseError(
        'NOT_FOUND',
        `there is no ${c.req.method} ${c.req.path}. docs/reference/web.md has the routes.`,
      )
    })
    .get('*', serveAsset)
    .onError(failure)
}

function failure(error: unknown, c: Context): Response {
  const code = error instanceof RepriseError ? error.code : 'INTERNAL'
  return c.json({ error: { code, message: messageOf(error) } } satisfies Failure, STATUSES[code] ?? 500)
}
