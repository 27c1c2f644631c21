import {
  type CallToolResult,
  type ElicitRequestParams,
  type ElicitResult,
  type Tool,
  UrlElicitationRequiredError,
} from '@modelcontextprotocol/client'
import {
  type Agent,
  type HostService,
  type JsonObject,
  MAX_DELAY_MS,
  messageOf,
  oneLine,
  printable,
  type ToolContext,
  ToolError,
  untilAborted,
  within,
  worktreeAt,
} from '../../api.ts'
import { Connection, isAnswer, type Listing } from './connection.ts'
import { elicit, Unanswered } from './elicitation.ts'
import { configIn } from './in-worktree.ts'
import { Access, LoginNeeded } from './oauth.ts'
import type { ServerConfig, ServerStatus } from './types.ts'

const STARTUP_MS = 10_000
/** A first `npx` or `docker run` may take this long, and go on in the background. */
const GIVE_UP_MS = 120_000

const OUTCOMES = { accept: 'The user answered.', decline: 'The user declined.', cancel: 'It was cancelled.' }

/** A configured server across its restarts. */
export class Server {
  readonly name: string
  readonly config: ServerConfig
  readonly access: Access | undefined
  state: ServerStatus['state'] = 'connecting'
  error: string | undefined
  /** Replaced each time the tools are listed, and kept while the server is down, so that a call can restart it. */
  listing: Listing = { tools: [] }
  readonly #given: ServerConfig
  readonly #host: HostService
  readonly #mayBeChanged: () => boolean
  readonly #startupMs: number
  readonly #patienceMs: number
  readonly #warned = new Set<string>()
  /** The calls in flight, each with what the model is to be told of the server's questions. */
  readonly #calls = new Map<ToolContext, string[]>()
  /** The same program as it runs for each agent that works in a worktree, by the agent's id. */
  readonly #apart = new Map<string, Server>()
  #awaitsLogin = false
  #closings: Promise<unknown> | undefined
  #current: { connection: Connection; ready: Promise<void> } | undefined
  #relisting: Promise<void> | undefined
  #relists = 0
  #closed = false

  /** `mayBeChanged` says whether a call may have changed files since the servers started. */
  constructor(name: string, config: ServerConfig, host: HostService, mayBeChanged: () => boolean) {
    this.#mayBeChanged = mayBeChanged
    this.name = name
    const worktree = config.command ? worktreeAt(host.home, host.cwd) : undefined
    this.config = worktree ? configIn(worktree, config) : config
    this.#given = config
    this.#host = host
    this.access = Access.suits(config) ? new Access(name, config, host) : undefined
    this.#startupMs = Math.min(config.startupMs ?? STARTUP_MS, MAX_DELAY_MS)
    this.#patienceMs = Math.max(this.#startupMs, GIVE_UP_MS)
  }

  /** Connects, and waits no longer than `startupMs`. It never fails: a slow or broken server costs one warning. */
  async start(): Promise<void> {
    try {
      await within(this.#connect(), this.#startupMs)
      if (this.state !== 'connecting') return
      this.warn(`is not ready after ${this.#startupMs / 1000} s. Its tools join when it is; startupMs sets the wait.`)
    } catch (error) {
      const way = this.#awaitsLogin ? '' : ' Fix its entry in mcpServers, or set disabled: true.'
      this.warn(`is left out: ${messageOf(error)}.${way}`)
    }
  }

  /** Waits, once and no longer than `startupMs`, for the tools that a new login or an announced change brings. */
  async settle(): Promise<void> {
    if (this.#awaitsLogin && this.access?.hasNewToken()) await this.start()
    const relisting = this.#relisting
    this.#relisting = undefined
    if (relisting) await within(relisting, this.#startupMs)
  }

  /** Sends one call, at most once, restarting the server first if it is down. `notes` gets what was asked meanwhile. */
  async call(tool: Tool, args: JsonObject, context: ToolContext, notes: string[]): Promise<CallToolResult> {
    const { signal } = context
    const own = this.#for(context.agent)
    if (own !== this) return own.call(tool, args, context, notes)
    if (!this.#current && this.config.command && this.#mayBeChanged()) await this.#seekRestart(context)
    const connection = await untilAborted(this.#connect(), signal).catch((error) => {
      signal.throwIfAborted()
      throw this.#failure(
        'MCP_UNAVAILABLE',
        `could not be ${this.listing.tools.length > 0 ? 'restarted' : 'started'}, so nothing ran: ${messageOf(error)}.`,
      )
    })
    this.#calls.set(context, notes)
    try {
      return await connection.call(tool, args, context)
    } catch (error) {
      signal.throwIfAborted()
      const cause = connection.explain(error)
      if (error instanceof LoginNeeded) {
        this.warn(`refused a call: ${cause}.`)
        throw this.#failure('MCP_UNAVAILABLE', `refused the call: ${cause}. Only the user can do that.`)
      }
      if (error instanceof UrlElicitationRequiredError)
        for (const each of error.elicitations) await this.elicit(each, signal)
      if (isAnswer(error)) throw this.#failure('TOOL_FAILED', [`failed the call: ${cause}.`, ...notes].join('\n'))
      this.#drop(connection, cause)
      const outlook = 'The call may have had its effects, and was not repeated. The next call reconnects.'
      throw this.#failure('MCP_DISCONNECTED', `was lost: ${cause}. ${outlook}`)
    } finally {
      this.#calls.delete(context)
    }
  }

  /** Puts the server's request to the person whose call is in flight. The protocol does not say which call asks. */
  async elicit(params: ElicitRequestParams, withdrawn: AbortSignal): Promise<ElicitResult> {
    const calls = [...this.#calls]
    const sessions = new Set(calls.map(([{ agent }]) => agent.state.ancestors[0] ?? agent.id))
    const asked = `"${oneLine(params.message, 200)}"`
    const [context, notes] = (sessions.size === 1 && calls.at(-1)) || []
    if (!context || !notes) {
      this.warn(`asked ${asked}, which was declined, since it belongs to no one session's call.`)
      return { action: 'decline' }
    }
    const signal = AbortSignal.any([context.signal, withdrawn])
    const tell = (outcome: string): unknown => notes.push(`[The server asked the user ${asked}. ${outcome}]`)
    try {
      const result = await elicit(params, async (question, choices) => {
        const reply = await context.agent.question({ from: `The MCP server "${this.name}"`, question, choices, signal })
        if (!reply) throw new Unanswered()
        return reply.answer
      })
      tell(OUTCOMES[result.action])
      return result
    } catch (error) {
      if (signal.aborted) return { action: 'cancel' }
      if (!(error instanceof Unanswered)) throw error
      this.warn(`asked ${asked}, which was declined, since nobody answered.`)
      tell('Nobody answered, so it was declined.')
      return { action: 'decline' }
    }
  }

  /** Says `text` of the server, once. */
  warn(text: string): void {
    if (this.#closed || this.#warned.has(text)) return
    this.#warned.add(text)
    this.#host.warn(printable(`The MCP server "${this.name}" ${text}`))
  }

  async close(): Promise<void> {
    this.#closed = true
    if (this.#current) this.#drop(this.#current.connection, 'it was shut down')
    await Promise.all([this.#closings, ...[...this.#apart.keys()].map((id) => this.release(id))])
  }

  /** Ends what was started for this agent alone. */
  async release(id: string): Promise<void> {
    await this.#apart.get(id)?.close()
    this.#apart.delete(id)
  }

  /** A program works on the files where it runs, so an agent in a worktree gets its own, from its first call. */
  #for({ id, cwd }: Agent): Server {
    const { home } = this.#host
    if (!this.config.command || cwd === this.#host.cwd || this.#closed) return this
    const worktree = worktreeAt(home, cwd)
    if (!worktree || worktree.root === worktreeAt(home, this.#host.cwd)?.root) return this
    const host = { home, cwd, env: () => this.#host.env(), warn: (text: string) => this.#host.warn(text) }
    const own = this.#apart.get(id) ?? new Server(this.name, this.#given, host, this.#mayBeChanged)
    this.#apart.set(id, own)
    return own
  }

  /** It starts in the workspace with the user's rights, and even `npx` takes what it finds there first. */
  async #seekRestart({ agent, callId, signal }: ToolContext): Promise<void> {
    const isNew = this.state === 'connecting'
    const why = isNew ? `must start in the worktree ${agent.cwd}. That` : 'has stopped. Starting it again'
    const { verdict } = await agent.permit({
      name: 'restart',
      arguments: { server: this.name },
      intents: [{ action: 'restart', resource: this.name }],
      parent: callId,
      text: `The MCP server "${this.name}" ${why} may run what the model has changed, with your rights.`,
      scope: callId,
      signal,
    })
    const refusal = isNew
      ? 'was not allowed to start in this worktree.'
      : 'has stopped, and was not allowed to start again.'
    if (verdict !== 'allow') throw this.#failure('MCP_UNAVAILABLE', refusal)
  }

  async #connect(): Promise<Connection> {
    if (this.#closed) throw new Error('it was shut down')
    if (!this.#current) {
      const connection = new Connection(this, this.#host)
      this.#awaitsLogin = false
      this.state = 'connecting'
      this.#current = { connection, ready: this.#open(connection) }
    }
    const { connection, ready } = this.#current
    await ready
    return connection
  }

  async #open(connection: Connection): Promise<void> {
    try {
      await connection.open(this.#patienceMs)
      let isStale = false
      connection.onToolsChanged = () => {
        isStale = true
      }
      this.listing = await connection.list(this.#patienceMs)
      connection.onToolsChanged = () => {
        this.#relisting = this.#relist(connection)
      }
      connection.onLost = (cause) => this.#drop(connection, cause)
      if (isStale) connection.onToolsChanged()
      this.state = 'connected'
      this.error = undefined
    } catch (error) {
      const cause = connection.explain(error)
      this.#awaitsLogin = error instanceof LoginNeeded
      this.#drop(connection, cause)
      throw new Error(cause)
    }
  }

  /** Notices that come while a listing is under way cost one more listing in all. */
  async #relist(connection: Connection): Promise<void> {
    const turn = ++this.#relists
    await this.#relisting
    if (turn !== this.#relists) return
    try {
      this.listing = await connection.list(this.#patienceMs)
    } catch (error) {
      if (this.#current?.connection !== connection) return
      this.warn(`did not list its changed tools, so the old ones stay: ${connection.explain(error)}.`)
    }
  }

  #drop(connection: Connection, cause: string): void {
    if (this.#current?.connection !== connection) return
    this.#current = undefined
    this.state = 'failed'
    this.error = cause
    this.#closings = Promise.all([this.#closings, connection.close()])
  }

  #failure(code: string, text: string): ToolError {
    return new ToolError(`The MCP server "${this.name}" ${text}`, { code })
  }
}
