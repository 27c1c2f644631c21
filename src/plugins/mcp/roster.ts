import { type Agent, type Disposer, hasEffects, messageOf, type PluginContext, type Tool } from '../../api.ts'
import type { Listing } from './connection.ts'
import { prefixes } from './names.ts'
import { hasPortableKeys } from './schemas.ts'
import { Server } from './server.ts'
import { instructionsOf, toolsOf } from './tools.ts'
import type { ServerConfig, ServerStatus } from './types.ts'

const DEFER_ABOVE_BYTES = 8000

interface Member {
  server: Server
  prefix: string
  /** The listing that `tools` was made from. */
  listing?: Listing
  tools: Tool[]
  instructions?: string
  deferred: boolean
  registered: Map<string, { spec: string; dispose: Disposer }>
}

/** All the enabled servers, and the registration of their tools. */
export class Roster {
  readonly #ctx: PluginContext
  readonly #members: Member[]
  #started: Promise<unknown> | undefined
  #closed = false

  constructor(ctx: PluginContext, servers: Record<string, ServerConfig>) {
    this.#ctx = ctx
    const effects = new Set<string>()
    let mayBeChanged = false
    // The call that a server dies in does not count, or no restart would ever be free.
    ctx.on('session/event', ({ type, data, agent }) => {
      if (type === 'tool/dispatched' && hasEffects(data.intents)) effects.add(`${agent.id}/${data.callId}`)
      if (type !== 'tool/result' || !effects.delete(`${agent.id}/${data.callId}`)) return
      mayBeChanged ||= data.code !== 'MCP_DISCONNECTED'
    })
    ctx.on('agent/closing', async ({ agent }) => {
      await Promise.all(this.#members.map(({ server }) => server.release(agent.id)))
    })
    this.#members = [...prefixes(Object.keys(servers).sort())].flatMap(([name, prefix]) => {
      const config = servers[name]
      if (!config || config.disabled) return []
      const server = new Server(name, config, ctx.host, () => mayBeChanged)
      return { server, prefix, tools: [], deferred: false, registered: new Map() }
    })
  }

  /** Starts all servers the first time, and makes the registered tools those that the servers now have. */
  async update(): Promise<void> {
    this.#started ??= Promise.all(this.#members.map(({ server }) => server.start()))
    await this.#started
    await Promise.all(this.#members.map(({ server }) => server.settle()))
    const changed = this.#members.filter(({ server, listing }) => server.listing !== listing)
    if (changed.length === 0 || this.#closed) return
    for (const member of changed) {
      member.tools = toolsOf(member.server, member.prefix)
      member.instructions = instructionsOf(member.server)
      member.listing = member.server.listing
    }
    const bytes = this.#members.flatMap(({ tools }) => tools).reduce((sum, tool) => sum + promptBytes(tool), 0)
    for (const member of this.#members) {
      member.deferred = member.server.config.deferred ?? bytes > DEFER_ABOVE_BYTES
      this.#register(member)
    }
  }

  /** Gives `agent` the instructions of the servers whose tools it has. As context, a change only appends. */
  instruct(agent: Agent): void {
    for (const { server, prefix, tools, instructions } of this.#members) {
      if (!instructions) continue
      const applies =
        tools.length === 0 || this.#ctx.tools.offer(agent).tools.some(({ name }) => name.startsWith(prefix))
      if (applies) agent.inject(instructions, { topic: `instructions/${server.name}` })
    }
  }

  status(name: string): ServerStatus | undefined {
    const member = this.#members.find(({ server }) => server.name === name)
    if (!member) return undefined
    const { state, error } = member.server
    const tools = [...member.registered.keys()].sort()
    return { name, state, tools, deferred: member.deferred, ...(error && { error }) }
  }

  async close(): Promise<void> {
    this.#closed = true
    await Promise.all(this.#members.map(({ server }) => server.close()))
  }

  /** A tool that has not changed keeps its registration, so that a restart changes no request. */
  #register(member: Member): void {
    const wanted = new Map(
      member.tools.map((tool) => [
        tool.name,
        { ...tool, deferred: member.deferred || !hasPortableKeys(tool.parameters) },
      ]),
    )
    for (const [name, { spec, dispose }] of member.registered) {
      if (spec === JSON.stringify(wanted.get(name))) continue
      dispose()
      member.registered.delete(name)
    }
    for (const [name, tool] of wanted) {
      if (member.registered.has(name)) continue
      try {
        member.registered.set(name, { spec: JSON.stringify(tool), dispose: this.#ctx.tools.register(tool) })
      } catch (error) {
        member.server.warn(`has a tool that is left out: ${messageOf(error)}`)
      }
    }
  }
}

function promptBytes({ name, description, parameters }: Tool): number {
  return Buffer.byteLength(JSON.stringify({ name, description, parameters }))
}
