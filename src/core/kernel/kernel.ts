import { messageOf, RepriseError } from '../protocol/errors.ts'
import type { Disposer, Order, Owner } from './registry.ts'

/** A plugin, ready to be applied. */
export interface Loadable extends Order {
  id: string
  inject?: readonly string[]
  apply(owner: Owner): unknown
}

/** Loads and unloads plugins, and keeps the services that they offer one another. */
export class Kernel {
  readonly #report: (error: RepriseError) => void
  readonly #services = new Map<string, { service: object; plugin?: string }>()
  readonly #plugins = new Map<string, { plugin: Loadable; lifetime: Lifetime }>()
  readonly #agents = new Map<string, Lifetime>()

  /** `builtIn` are the services that exist before any plugin; `report` hears of clean-ups that failed. */
  constructor(builtIn: readonly string[], report: (error: RepriseError) => void) {
    this.#report = report
    for (const name of builtIn) this.#services.set(name, { service: {} })
  }

  /** The ids of the loaded plugins, in the order in which they loaded. */
  get loaded(): string[] {
    return [...this.#plugins.keys()]
  }

  /** Applies each plugin after those that provide what it injects. One that fails leaves nothing behind. */
  async load(plugins: readonly Loadable[]): Promise<void> {
    const waiting = [...plugins]
    const lacks = (plugin: Loadable): string[] => plugin.inject?.filter((name) => !this.#services.has(name)) ?? []
    while (waiting.length > 0) {
      const plugin = waiting.find((candidate) => lacks(candidate).length === 0)
      if (!plugin) {
        const needs = waiting.map((stuck) => `plugin "${stuck.id}" needs the service "${lacks(stuck).join('", "')}"`)
        throw loadError(`${needs.join('; ')}, which no loaded plugin provides. Add or enable one that does.`)
      }
      waiting.splice(waiting.indexOf(plugin), 1)
      await this.#apply(plugin)
    }
  }

  /** Undoes all that a plugin registered, after unloading those that inject its services. */
  async unload(id: string): Promise<void> {
    const loaded = this.#plugins.get(id)
    if (!loaded) return
    this.#plugins.delete(id)
    for (const { plugin } of [...this.#plugins.values()].reverse()) {
      if (plugin.inject?.some((name) => this.#services.get(name)?.plugin === id)) await this.unload(plugin.id)
    }
    await loaded.lifetime.end()
  }

  async unloadAll(): Promise<void> {
    for (const id of this.loaded.reverse()) await this.unload(id)
  }

  provide(owner: Owner, name: string, service: object): Disposer {
    const taken = this.#services.get(name)
    if (taken) throw loadError(`the service "${name}" is already provided by ${taken.plugin ?? 'the harness'}.`)
    this.#services.set(name, { service, plugin: owner.plugin })
    return owner.hold(() => this.#services.delete(name))
  }

  /** A service that a plugin provides. */
  get(name: string): object | undefined {
    const found = this.#services.get(name)
    return found?.plugin === undefined ? undefined : found.service
  }

  /** An owner whose registrations hold for one agent, and end with that agent or the plugin, whichever goes first. */
  scope(owner: Owner, agent: string): Owner {
    const lifetime = this.#agents.get(agent) ?? this.#lifetime(owner.plugin)
    this.#agents.set(agent, lifetime)
    return { ...owner, agent, hold: (dispose) => lifetime.hold(owner.hold(dispose)) }
  }

  async endScope(agent: string): Promise<void> {
    const lifetime = this.#agents.get(agent)
    this.#agents.delete(agent)
    await lifetime?.end()
  }

  async #apply(plugin: Loadable): Promise<void> {
    const { id, before, after } = plugin
    if (this.#plugins.has(id)) throw loadError(`two plugins are named "${id}". Rename one, or give its row another id.`)
    const lifetime = this.#lifetime(id)
    this.#plugins.set(id, { plugin, lifetime })
    try {
      await plugin.apply({ plugin: id, order: { before, after }, hold: (dispose) => lifetime.hold(dispose) })
    } catch (cause) {
      await this.unload(id)
      if (cause instanceof RepriseError) throw cause
      throw loadError(`plugin "${id}" failed to load: ${messageOf(cause)}. Fix or disable the plugin.`, cause)
    }
  }

  #lifetime(plugin: string): Lifetime {
    return new Lifetime((cause) => {
      const message = `plugin "${plugin}" failed to clean up: ${messageOf(cause)}`
      this.#report(new RepriseError('PLUGIN_FAILED', message, { cause }))
    })
  }
}

function loadError(message: string, cause?: unknown): RepriseError {
  return new RepriseError('PLUGIN_LOAD_FAILED', message, { cause })
}

type CleanUp = () => unknown

/** The things to undo when a plugin unloads or an agent closes. */
class Lifetime {
  readonly #cleanUps = new Set<CleanUp>()
  readonly #report: (error: unknown) => void
  #ended = false

  constructor(report: (error: unknown) => void) {
    this.#report = report
  }

  /** Has `cleanUp` run at the end, or at once if that has passed. The disposer runs it early. It runs once. */
  hold(cleanUp: CleanUp): Disposer {
    const held: CleanUp = () => cleanUp()
    this.#cleanUps.add(held)
    if (this.#ended) void this.#run(held)
    return () => void this.#run(held)
  }

  /** Undoes everything, newest first. One that fails is reported, and the others still run. */
  async end(): Promise<void> {
    this.#ended = true
    for (const cleanUp of [...this.#cleanUps].reverse()) await this.#run(cleanUp)
  }

  async #run(cleanUp: CleanUp): Promise<void> {
    if (!this.#cleanUps.delete(cleanUp)) return
    try {
      await cleanUp()
    } catch (error) {
      this.#report(error)
    }
  }
}
