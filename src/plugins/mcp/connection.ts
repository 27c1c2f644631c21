import { homedir } from 'node:os'
import { resolve } from 'node:path'
import {
  type CallToolResult,
  Client,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  type StandardSchemaV1,
  type Transport,
} from '@modelcontextprotocol/client'
import {
  codeOf,
  type HostService,
  isRecord,
  type JsonObject,
  MAX_DELAY_MS,
  messageOf,
  oneLine,
  printable,
  type ToolContext,
  tail,
  VERSION,
  within,
} from '../../api.ts'
import { httpTransport, refusalOf, UNANSWERED } from './http.ts'
import { StdioTransport } from './stdio.ts'
import type { ServerConfig } from './types.ts'

const MAX_PAGES = 100
const MAX_TOOLS = 1000
const QUOTED_STDERR = 500
const QUOTED_ERROR = 2000
const SHORTEST_SECRET = 4

/** The client's own schema would refuse a whole page for one malformed tool. */
const ANY_PAGE: StandardSchemaV1<unknown, Record<string, unknown>> = {
  '~standard': { version: 1, vendor: 'reprise', validate: (value) => ({ value: isRecord(value) ? value : {} }) },
}

/** A server's tools as it sent them, and the limit that cut the list short, if one did. */
export interface Listing {
  tools: unknown[]
  limit?: string
}

/** One life of a server, from its handshake until it dies or is closed. */
export class Connection {
  /** Called when the server says that its tools have changed. */
  onToolsChanged?: () => void
  /** Called with the cause when the server goes away. */
  onLost?: (cause: string) => void
  readonly #client = new Client({ name: 'reprise', version: VERSION })
  readonly #config: ServerConfig
  readonly #host: HostService
  readonly #mask: Mask
  #transport: Transport | undefined
  #breach: string | undefined

  constructor(config: ServerConfig, host: HostService) {
    this.#config = config
    this.#host = host
    this.#mask = maskFor(config, SHORTEST_SECRET)
    this.#client.setNotificationHandler('notifications/tools/list_changed', () => this.onToolsChanged?.())
    this.#client.onclose = () => this.onLost?.(this.explain('the connection closed'))
  }

  async open(ms: number): Promise<void> {
    this.#transport = transportFor(this.#config, this.#host, (fault) => {
      this.#breach = fault
      // Left open, the client would resume the stream, and get the same message again.
      void this.#transport?.close()
    })
    const connecting = this.#client.connect(this.#transport, { timeout: MAX_DELAY_MS }).then(() => true)
    if (!(await within(connecting, ms))) throw new Error(`it did not answer within ${ms / 1000} s`)
  }

  async list(timeout: number): Promise<Listing> {
    const tools = new Map<unknown, unknown>()
    const cursors = new Set<string>()
    const listing = (limit?: string): Listing => ({ tools: [...tools.values()].slice(0, MAX_TOOLS), limit })
    if (!this.#client.getServerCapabilities()?.tools) return listing()
    for (let params = {}; cursors.size < MAX_PAGES; ) {
      const page = await this.#client.request({ method: 'tools/list', params }, ANY_PAGE, { timeout })
      if (!Array.isArray(page.tools)) throw new Error('its answer to tools/list holds no list of tools')
      for (const tool of page.tools) if (!tools.has(tool?.name)) tools.set(tool?.name, tool)
      if (tools.size > MAX_TOOLS) return listing(`${MAX_TOOLS} tools`)
      const cursor = page.nextCursor
      if (typeof cursor !== 'string' || !cursor || cursors.has(cursor)) return listing()
      cursors.add(cursor)
      params = { cursor }
    }
    return listing(`${MAX_PAGES} pages of tools`)
  }

  /** The call's time limit is the pipeline's, and arrives through the signal. */
  call(name: string, args: JsonObject, context: Pick<ToolContext, 'signal' | 'progress'>): Promise<CallToolResult> {
    return this.#client.request(
      { method: 'tools/call', params: { name, arguments: args } },
      {
        signal: context.signal,
        timeout: MAX_DELAY_MS,
        onprogress: ({ progress, total, message }) =>
          context.progress(`${this.#mask(message ?? (total ? `${progress}/${total}` : `${progress}`))}\n`),
      },
    )
  }

  /** The cause of a failure, with the end of the server's stderr if it died, and no secret. */
  explain(error: unknown): string {
    if (this.#breach) return this.#breach
    const quote = (text: string): string => printable(oneLine(this.#mask(text), QUOTED_ERROR)).replace(/\.$/, '')
    const transport = this.#transport
    if (transport instanceof StdioTransport && transport.ending) {
      const said = quote(tail(this.#mask(transport.stderr), QUOTED_STDERR))
      return said ? `${transport.ending} (stderr: ${said})` : transport.ending
    }
    const refusal = refusalOf(error)
    if (refusal) return [refusal.status, quote(refusal.said)].filter(Boolean).join(': ')
    return quote(messageOf(error) || (codeOf(error) ?? 'no reason was given'))
  }

  async close(): Promise<void> {
    this.onLost = undefined
    this.onToolsChanged = undefined
    await this.#transport?.close()
  }
}

/** Whether `error` is something that the server said, so that the connection is still good. */
export function isAnswer(error: unknown): boolean {
  if (error instanceof ProtocolError) return !error.message.endsWith(UNANSWERED.message)
  if (error instanceof SdkHttpError) return error.status === 429
  return error instanceof SdkError && error.code === SdkErrorCode.InvalidResult
}

function transportFor(config: ServerConfig, host: HostService, onBreach: (fault: string) => void): Transport {
  const { command, args = [], cwd = '.', env, url, type = command ? 'stdio' : 'http' } = config
  if (type !== 'stdio' && url) return httpTransport(config, host.env(), onBreach)
  if (!command) throw new Error('it needs a command or a url')
  const expanded = (path: string): string => path.replace(/^~(?=\/|$)/, homedir)
  const folder = resolve(host.cwd, expanded(cwd))
  return new StdioTransport({ argv: [expanded(command), ...args], cwd: folder, env: { ...host.env(), ...env } })
}

type Mask = (text: string) => string

/** Replaces each of a server's `env` and `headers` values, of at least `shortest` characters, by its name. */
export function maskFor({ env, headers }: ServerConfig, shortest: number): Mask {
  const names = new Map<string, string>()
  for (const [name, given] of [...Object.entries(env ?? {}), ...Object.entries(headers ?? {})]) {
    const value = given.trim()
    // A server may quote a token without its scheme, or inside JSON.
    const forms = [value, value.replace(/^(?:bearer|basic|token) +/i, ''), JSON.stringify(value).slice(1, -1)]
    for (const form of forms) if (form.length >= shortest) names.set(form, name)
  }
  if (names.size === 0) return (text) => text
  const longestFirst = [...names.keys()].sort((a, b) => b.length - a.length)
  const pattern = new RegExp(longestFirst.map((form) => form.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|'), 'g')
  return (text) => text.replace(pattern, (form) => `[value of ${names.get(form)}]`)
}
