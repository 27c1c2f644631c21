import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { complete } from '../core/agent/complete.ts'
import type { DelegationService, LlmService, Plugin, PluginContext } from '../core/agent/plugin.ts'
import { type ConfiguredPlugin, Runtime } from '../core/agent/runtime.ts'
import { RepriseError } from '../core/protocol/errors.ts'
import { FORMAT } from '../core/protocol/events.ts'
import type { JsonObject } from '../core/protocol/json.ts'
import type { TrustService } from '../core/protocol/services.ts'
import type { Settings } from '../core/protocol/settings.ts'
import { within } from '../core/protocol/signals.ts'
import { VERSION } from '../core/protocol/version.ts'
import { fileStore } from '../core/session/file-store.ts'
import type { Journal } from '../core/session/journal.ts'
import { newSessionId } from '../core/session/names.ts'
import type { SessionStore } from '../core/session/store.ts'
import type { FindCodec } from '../core/wire/codec.ts'
import type { Environment } from '../core/wire/directory.ts'
import { finishCutOff, unfinished } from '../history/checkpoints/unfinished.ts'
import { findSession, workspaceToUse } from '../history/lookup.ts'
import { openMachines } from '../machine/local.ts'
import { SessionSecrets } from '../machine/secrets/session.ts'
import { LOGINS_FILE } from '../plugins/mcp/types.ts'
import type { PluginCatalog } from '../plugins/plugin-manager.ts'
import { REQUIRED } from './built-ins.ts'
import { checkedPlugin, configOf } from './compose.ts'
import type { ConfigRow, LoadedConfig } from './config/index.ts'
import { agentLogins, credentialSettings } from './config/servers.ts'
import { storedKeys } from './credentials.ts'
import { type HarnessOptions, siteOf } from './harness-options.ts'
import { CLEAN_UP_MS, type HarnessParts, OpenSessions } from './open-sessions.ts'
import { realFolder } from './places.ts'
import type { CatalogHost } from './plugin-catalog.ts'
import { configStamp, PluginSet, type ReloadOutcome } from './plugin-set.ts'
import type { RunOptions, Session } from './session.ts'
import type { SessionOptions } from './settings.ts'
import { isTrustedItem } from './trusted-items.ts'
import type { RunResult, TurnEvent } from './turn-events.ts'

export type { HarnessOptions }

/** Reads the config, and loads the plugins. Nothing is contacted or written until a session starts. */
export async function createHarness(options: HarnessOptions = {}): Promise<Harness> {
  const site = siteOf(options)
  const { home, cwd, env, warn } = site
  const stamp = configStamp(home)
  const config = await site.readConfig()
  for (const notice of config.notices) warn(notice)
  const guest =
    site.guest &&
    (await import('../machine/sandbox/guest.ts')).keptFromKeys(site.guest, env, config.sandbox?.hidden ?? [], cwd)
  const where = (id: string): string | undefined => config.where(['providers', id])
  const store = options.store ?? fileStore(home)
  const keys = await storedKeys(home)
  const directory = { env, childEnv: config.env, configured: config.providers, storedKeys: keys, where }
  const logins = [join(home, LOGINS_FILE), ...agentLogins(config, env)]
  const sources = { home, env, credentials: credentialSettings(config), logins, given: guest?.secrets }
  const controls: string[] = []
  const runtime: Runtime = new Runtime({
    machines: openMachines({
      home,
      config: {
        ...config.sandbox,
        controls,
        keepsPorts: options.keepsPorts || guest !== undefined,
        guest: guest && { ...guest, given: Object.keys(config.env ?? {}) },
      },
      runtime: () => runtime,
    }),
    ...directory,
    home,
    cwd,
    store,
    warn,
    findSecrets: (scope) => new SessionSecrets(scope, sources),
  })
  const extra = options.plugins ?? []
  const plugins = new PluginSet({ ...site, guest, runtime, config, stamp, extra, imported: new Map(), controls })
  const harness = new Harness({
    ...site,
    runtime,
    plugins,
    config,
    store,
    options: guest ? { ...options, sandbox: 'on' } : options,
    sources,
  })
  try {
    await plugins.start()
  } catch (error) {
    await runtime.kernel.unloadAll()
    throw error
  }
  return harness
}

/** What reading and editing the plugins' rows needs. */
export function catalogHost(options: HarnessOptions): CatalogHost {
  const site = siteOf(options)
  const { home, cwd, env } = site
  const tryOut = async (row: ConfigRow): Promise<void> => {
    // Without this process's patches and flags, as the next start may be.
    await (await createHarness({ home, cwd, env, config: { plugins: [row] }, onWarning() {} })).close()
  }
  return { ...site, tryOut }
}

/** The plugin rows of the home's config. It needs no harness, so it works while a plugin is broken. */
export function pluginCatalog(options: HarnessOptions): PluginCatalog {
  const host = catalogHost(options)
  return {
    list: async () => (await import('./plugin-catalog.ts')).listPlugins(host),
    describe: async (change, folder) => (await import('./plugin-catalog.ts')).describeChange(host, change, folder),
    change: async (...given) => (await import('./plugin-catalog.ts')).changePlugin(host, ...given),
    configure: async (id, config) => (await import('./plugin-catalog.ts')).configurePlugin(host, id, config),
  }
}

/** A set of plugins under one configuration, which can run any number of sessions. */
export class Harness {
  readonly cwd: string
  readonly home: string
  readonly config: LoadedConfig
  readonly store: SessionStore
  /** Listens on a seam, for every session. */
  readonly on: PluginContext['on']
  /** @internal */
  readonly runtime: Runtime
  /** @internal */
  readonly env: Environment
  readonly #parts: HarnessParts
  readonly #options: HarnessOptions
  readonly #plugins: PluginSet
  readonly #ctx: PluginContext
  readonly #sessions: OpenSessions

  /** @internal */
  constructor(parts: HarnessParts) {
    const { runtime, plugins, config, cwd, home, env, store, options } = parts
    this.runtime = runtime
    this.config = config
    this.cwd = cwd
    this.home = home
    this.env = env
    this.store = store
    this.#parts = parts
    this.#options = options
    this.#ctx = runtime.contextFor({ plugin: 'app', order: {}, hold: (dispose) => () => void dispose() })
    this.on = this.#ctx.on
    this.#ctx.sessions.fold(unfinished)
    this.#plugins = plugins
    this.#sessions = new OpenSessions(parts, this.#ctx)
    this.#ctx.provide('plugins', pluginCatalog({ ...options, cwd, home }))
    this.#ctx.provide('trust', { covers: (agent, item) => isTrustedItem(home, agent.cwd, item) } satisfies TrustService)
    this.#ctx.provide('delegation', {
      run: async (parent, task) =>
        (await import('./delegation.ts')).delegate(this.#sessions, parent, task, { home, env }),
    } satisfies DelegationService)
    // What commands left running ends before other plugins take their last look at the workspace.
    this.on('agent/closing', ({ agent }) => runtime.machines.close(agent))
    this.on('agent/between-steps', ({ agent }) => plugins.beforeStep(agent.id, this.#sessions.all), { after: ['*'] })
  }

  /** Finds the plugins' codecs too. Give it to `verify`, `why` and the like. */
  get findCodec(): FindCodec {
    return this.runtime.providers.codecs.find
  }

  /** @internal What binds its work, if that is a guest's. A harness that runs the same work's tests needs it too. */
  get guestTerms(): Pick<HarnessOptions, 'guest' | 'plugins'> {
    const { guest, plugins } = this.#options
    return guest ? { guest, plugins } : {}
  }

  /** @internal The plugins that are loaded, by id. */
  get plugins(): ReadonlyMap<string, ConfiguredPlugin> {
    return this.#plugins.composed
  }

  /** Runs one turn in a new session, and closes it. */
  async run(prompt: string, options: SessionOptions & RunOptions = {}): Promise<RunResult & { sessionId: string }> {
    const session = await this.#startFor(options)
    try {
      return { ...(await session.run(prompt, options)), sessionId: session.id }
    } finally {
      await session.close()
    }
  }

  /** The same, as the events of that turn. */
  async *stream(
    prompt: string,
    options: SessionOptions & RunOptions = {},
  ): AsyncGenerator<TurnEvent & { sessionId: string }, void> {
    const session = await this.#startFor(options)
    try {
      for await (const event of session.stream(prompt, options)) yield { ...event, sessionId: session.id }
    } finally {
      await session.close()
    }
  }

  #startFor({ signal: _, images: __, recheck: ___, ...options }: SessionOptions & RunOptions): Promise<Session> {
    return this.start(options)
  }

  /** Opens a new session. It fails before anything is written if the model cannot be used, or `id` is taken. */
  async start({ id = newSessionId(), ...options }: SessionOptions & { id?: string } = {}): Promise<Session> {
    this.#sessions.check(options)
    const settings = await this.newSettings(options)
    const start = { format: FORMAT, id, cwd: settings.cwd, version: VERSION }
    return (await this.#sessions.create(start, settings)).session
  }

  /** Opens a session by its id, a unique prefix of it, or `last`. Nothing runs until it is asked to. */
  async resume(name = 'last', options: SessionOptions = {}): Promise<Session> {
    this.#sessions.check(options)
    const id = await findSession(this.store, name, name === 'last' ? this.cwd : undefined)
    const journal = await this.#sessions.journalOf(id)
    const cwd = await this.#workspaceFor(journal, options.cwd).catch(async (error: unknown) => {
      await journal.close()
      throw error
    })
    const notice = await finishCutOff(journal, this)
    if (notice) this.runtime.warn(notice)
    const lifts = this.#options.drop?.includes('allowed-tools')
    const logged = lifts ? { ...journal.state.settings, allowedTools: undefined } : journal.state.settings
    // A log that was cut off before its settings has only a workspace.
    const given = { ...this.#options, ...options, cwd }
    const settings = (): Settings => this.#sessions.settings(given, journal.state.seq > 1 ? logged : undefined)
    return (await this.#sessions.attach(journal, settings)).session
  }

  /** A session whose own folder is gone or replaced belongs from now on to the one that it is `given`. */
  async #workspaceFor({ state: { id, settings } }: Journal, given: string | undefined): Promise<string | undefined> {
    const { moves } = this.store
    // A folder that has moved is recognised when its sessions are listed.
    if (moves && settings.cwd !== this.cwd) await this.store.list({ cwd: this.cwd })
    if (given === undefined) return workspaceToUse(this.store, id, settings.cwd)
    const now = await moves?.follow(id, settings.cwd)
    const cwd = realFolder(given, 'Name the workspace with -C DIR.')
    if (now && (now.isLost || !existsSync(now.cwd) || (cwd === settings.cwd && cwd !== now.cwd))) moves?.assign(id, cwd)
    return cwd
  }

  /** One request outside any session: nothing is logged. */
  async complete(request: Parameters<LlmService['complete']>[0]): ReturnType<LlmService['complete']> {
    this.#sessions.assertOpen()
    if (!request?.model) throw new RepriseError('USAGE', 'complete needs a model, such as defaultSettings().model.')
    return complete(this.runtime, request)
  }

  /** The settings that a new session would get. It throws if their model cannot be used. */
  defaultSettings(): Settings {
    return this.#sessions.settings(this.#options, undefined)
  }

  /** @internal The same, but if no model can be used, the error names those of the local servers. */
  async newSettings(options: SessionOptions = {}): Promise<Settings> {
    try {
      return this.#sessions.settings({ ...this.#options, ...options }, undefined)
    } catch (error) {
      throw await (await import('./models.ts')).withLocalOffer(error, this.runtime.providers)
    }
  }

  /** Loads one more plugin. Open sessions have it from their next step on. */
  async load(plugin: Plugin, config: unknown = {}): Promise<void> {
    this.#sessions.assertOpen()
    const row = { id: plugin.name, config: config as JsonObject, where: (): string => 'load()' }
    await this.#plugins.load([{ id: row.id, plugin: checkedPlugin(plugin), config: await configOf(plugin, row) }])
  }

  /** Reads the config again, and loads, unloads or restarts the plugins whose rows differ. A fault is a warning. */
  async reload(): Promise<ReloadOutcome> {
    this.#sessions.assertOpen()
    return this.#plugins.reload(this.#sessions.all)
  }

  /** @internal Takes up the whole config and the keys while sessions stay open. Gives the changed settings that cannot follow. */
  async renew(): Promise<string[]> {
    this.#sessions.assertOpen()
    return (await import('./renewal.ts')).renew(this.#parts, this.#sessions.all)
  }

  /** Undoes all that a plugin registered. */
  async unload(id: string): Promise<void> {
    if (REQUIRED.includes(id)) throw new RepriseError('USAGE', `the plugin "${id}" cannot be unloaded.`)
    await this.runtime.kernel.unload(id)
  }

  /** Closes every open session, and unloads the plugins. */
  async close(): Promise<void> {
    await this.#sessions.close()
    await within(this.#plugins.settled(), CLEAN_UP_MS)
    await within(this.runtime.kernel.unloadAll(), CLEAN_UP_MS)
  }
}

/** Has a harness, as the config is now, for as long as `use` takes. It starts no session. */
export async function withHarness<T>(options: HarnessOptions, use: (harness: Harness) => T | Promise<T>): Promise<T> {
  const harness = await createHarness(options)
  try {
    return await use(harness)
  } finally {
    await harness.close()
  }
}
