import { Driver } from '../core/agent/driver.ts'
import type { DelegationService, LlmService, Plugin, PluginContext } from '../core/agent/plugin.ts'
import { type ConfiguredPlugin, Runtime } from '../core/agent/runtime.ts'
import type { Moment } from '../core/agent/seams.ts'
import { messageOf, RepriseError } from '../core/protocol/errors.ts'
import { type EventData, FORMAT } from '../core/protocol/events.ts'
import type { JsonObject } from '../core/protocol/json.ts'
import type { Settings } from '../core/protocol/settings.ts'
import { within } from '../core/protocol/signals.ts'
import type { TurnResult } from '../core/protocol/state.ts'
import { VERSION } from '../core/protocol/version.ts'
import { fileStore } from '../core/session/file-store.ts'
import { Journal, type JournalOptions } from '../core/session/journal.ts'
import { newSessionId } from '../core/session/names.ts'
import type { SessionStore } from '../core/session/store.ts'
import type { FindCodec } from '../core/wire/codec.ts'
import type { Environment } from '../core/wire/directory.ts'
import { finishCutOff, unfinished } from '../history/checkpoints/unfinished.ts'
import { findSession } from '../history/lookup.ts'
import { openMachines } from '../machine/local.ts'
import { SessionSecrets } from '../machine/secrets/session.ts'
import type { PluginCatalog } from '../plugins/plugin-manager.ts'
import { REQUIRED } from './built-ins.ts'
import { checkedPlugin, configOf } from './compose.ts'
import { type Config, type ConfigRow, type LoadedConfig, loadConfig } from './config/index.ts'
import { keepRestrictions } from './config/restrictions.ts'
import { credentialSettings } from './config/servers.ts'
import { storedKeys } from './credentials.ts'
import type { ChildSessions } from './delegation.ts'
import { type Guarded, guardedSettings } from './guarded.ts'
import { homeOf, realFolder } from './places.ts'
import type { PluginPlaces } from './plugin-module.ts'
import { configStamp, PluginSet, type ReloadOutcome } from './plugin-set.ts'
import { type RunOptions, Session } from './session.ts'
import { type SessionOptions, settingsFor } from './settings.ts'

/** Those of `SessionOptions` apply to every session that the harness starts or resumes. */
export interface HarnessOptions extends SessionOptions {
  /** By default `$REPRISE_HOME`, or `~/.reprise`. */
  home?: string
  /** Where keys come from, and what commands inherit. By default the process's. */
  env?: Environment
  /** A last layer over the config files. */
  config?: Config
  patches?: readonly string[]
  profiles?: readonly string[]
  /** More plugins, as objects or as paths. */
  plugins?: readonly (Plugin | string)[]
  /** By default, files under the home. */
  store?: SessionStore
  /** Hears what a user should know but stops nothing, such as ignored config. By default it goes to stderr. */
  onWarning?(text: string): void
  /** @internal What a resumed session may go on without: flags and plugins by name, or `all`. */
  drop?: readonly string[]
  /** @internal Set by `withSafeguards`. Without it, a program answers for the plugins that it resumes with. */
  guarded?: Guarded
}

/** Reads the config, and loads the plugins. Nothing is contacted or written until a session starts. */
export async function createHarness(options: HarnessOptions = {}): Promise<Harness> {
  const site = siteOf(options)
  const { home, cwd, env, warn } = site
  const stamp = configStamp(home)
  const config = await site.readConfig()
  for (const notice of config.notices) warn(notice)
  const where = (id: string): string | undefined => config.where(['providers', id])
  const store = options.store ?? fileStore(home)
  const keys = await storedKeys(home)
  const directory = { env, configured: config.providers, storedKeys: keys, where }
  const sources = { home, env, credentials: credentialSettings(config) }
  const controls: string[] = []
  const runtime: Runtime = new Runtime({
    machines: openMachines({ home, config: { ...config.sandbox, controls }, runtime: () => runtime }),
    ...directory,
    home,
    cwd,
    store,
    warn,
    findSecrets: (scope) => new SessionSecrets(scope, sources),
  })
  const extra = options.plugins ?? []
  const plugins = new PluginSet({ ...site, runtime, config, stamp, extra, imported: new Map(), controls })
  const harness = new Harness({ runtime, plugins, config, cwd, home, env, store }, options)
  try {
    await plugins.start()
  } catch (error) {
    await runtime.kernel.unloadAll()
    throw error
  }
  return harness
}

/** The plugin rows of the home's config. It needs no harness, so it works while a plugin is broken. */
export function pluginCatalog(options: HarnessOptions): PluginCatalog {
  const site = siteOf(options)
  const { home, cwd, env } = site
  const tryOut = async (row: ConfigRow): Promise<void> => {
    // Without this process's patches and flags, as the next start may be.
    await (await createHarness({ home, cwd, env, config: { plugins: [row] }, onWarning() {} })).close()
  }
  const host = { ...site, tryOut }
  return {
    list: async () => (await import('./plugin-catalog.ts')).listPlugins(host),
    change: async (change, folder) => (await import('./plugin-catalog.ts')).changePlugin(host, change, folder),
    configure: async (id, config) => (await import('./plugin-catalog.ts')).configurePlugin(host, id, config),
  }
}

/** Where a harness is, and how it reads its config. */
export interface Site extends PluginPlaces {
  env: Environment
  warn(text: string): void
  readConfig(): Promise<LoadedConfig>
}

/** @internal */
export function siteOf(options: HarnessOptions): Site {
  const { env = process.env, onWarning: warn = (text) => console.warn(text) } = options
  const home = homeOf(options.home ? { REPRISE_HOME: options.home } : env)
  const cwd = realFolder(options.cwd ?? '.', 'Name the workspace with -C DIR.')
  const [patches, profiles] = [[...(options.patches ?? [])], [...(options.profiles ?? [])]]
  const sources = { cwd, home, env, patches, profiles, inline: options.config, pinned: new Map() }
  return {
    home,
    cwd,
    env,
    warn,
    readConfig: () => loadConfig(sources),
    isTrusted: async () => (await (await import('./trust.ts')).projectTrust(home, cwd)).status === 'trusted',
  }
}

/** How long plugins may take to clean up, so that one which hangs cannot keep the lock. */
const CLEAN_UP_MS = 10_000

interface Parts {
  runtime: Runtime
  plugins: PluginSet
  config: LoadedConfig
  cwd: string
  home: string
  env: Environment
  store: SessionStore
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
  readonly #options: HarnessOptions
  readonly #plugins: PluginSet
  readonly #ctx: PluginContext
  readonly #sessions = new Set<Session>()
  readonly #drivers = new Map<string, Driver>()
  #closed = false

  /** @internal */
  constructor({ runtime, plugins, config, cwd, home, env, store }: Parts, options: HarnessOptions) {
    this.runtime = runtime
    this.config = config
    this.cwd = cwd
    this.home = home
    this.env = env
    this.store = store
    this.#options = options
    this.#ctx = runtime.contextFor({ plugin: 'app', order: {}, hold: (dispose) => () => void dispose() })
    this.on = this.#ctx.on
    this.#ctx.sessions.fold(unfinished)
    this.#plugins = plugins
    this.#ctx.provide('plugins', pluginCatalog({ ...options, cwd, home }))
    this.#ctx.provide('delegation', {
      run: async (parent, task) => (await import('./delegation.ts')).delegate(this.#childSessions(), parent, task),
    } satisfies DelegationService)
    const follow = ({ agent }: Moment): Promise<void> =>
      plugins.beforeStep(
        [...this.#sessions].find(({ id }) => id === agent.id),
        this.#sessions,
      )
    // What commands left running ends before other plugins take their last look at the workspace.
    this.on('agent/closing', ({ agent }) => runtime.machines.close(agent))
    this.on('agent/between-steps', follow, { after: ['*'] })
  }

  /** Finds the plugins' codecs too. Give it to `verify`, `why` and the like. */
  get findCodec(): FindCodec {
    return this.runtime.providers.codecs.find
  }

  /** @internal The plugins that are loaded, by id. */
  get plugins(): ReadonlyMap<string, ConfiguredPlugin> {
    return this.#plugins.composed
  }

  /** Runs one turn in a new session, and closes it. */
  async run(prompt: string, options: SessionOptions & RunOptions = {}): Promise<TurnResult & { sessionId: string }> {
    const session = await this.start(options)
    try {
      return { ...(await session.run(prompt, options)), sessionId: session.id }
    } finally {
      await session.close()
    }
  }

  /** Opens a new session. It fails before anything is written if the model cannot be used, or `id` is taken. */
  async start({ id = newSessionId(), ...options }: SessionOptions & { id?: string } = {}): Promise<Session> {
    const settings = await this.newSettings(options)
    const start = { format: FORMAT, id, cwd: settings.cwd, version: VERSION }
    const journal = await Journal.create(start.id, start.cwd, this.#journalOptions())
    return (await this.#attach(journal, () => settings, start)).session
  }

  /** Opens a session by its id, a unique prefix of it, or `last`. Nothing runs until it is asked to. */
  async resume(name = 'last', options: SessionOptions = {}): Promise<Session> {
    const journal = await Journal.open(await findSession(this.store, name, this.cwd), this.#journalOptions())
    const notice = await finishCutOff(journal, this)
    if (notice) this.runtime.warn(notice)
    const logged = journal.state.settings
    // A log that was cut off before its settings has only a workspace.
    const given = { ...this.#options, cwd: logged.cwd, ...options }
    return (await this.#attach(journal, () => this.#settings(given, journal.state.seq > 1 ? logged : undefined)))
      .session
  }

  /** One request outside any session: nothing is logged. */
  async complete(request: Parameters<LlmService['complete']>[0]): ReturnType<LlmService['complete']> {
    this.#assertOpen()
    if (!request?.model) throw new RepriseError('USAGE', 'complete needs a model, such as defaultSettings().model.')
    return this.#ctx.llm.complete(request)
  }

  /** The settings that a new session would get. It throws if their model cannot be used. */
  defaultSettings(): Settings {
    return this.#settings(this.#options, undefined)
  }

  /** @internal The same, but if no model can be used, the error names those of the local servers. */
  async newSettings(options: SessionOptions = {}): Promise<Settings> {
    try {
      return this.#settings({ ...this.#options, ...options }, undefined)
    } catch (error) {
      throw await (await import('./models.ts')).withLocalOffer(error, this.runtime.providers)
    }
  }

  /** Loads one more plugin. Open sessions have it from their next step on. */
  async load(plugin: Plugin, config: unknown = {}): Promise<void> {
    this.#assertOpen()
    const row = { id: plugin.name, config: config as JsonObject, where: (): string => 'load()' }
    await this.#plugins.load([{ id: row.id, plugin: checkedPlugin(plugin), config: await configOf(plugin, row) }])
  }

  /** Reads the config again, and loads, unloads or restarts the plugins whose rows differ. A fault is a warning. */
  async reload(): Promise<ReloadOutcome> {
    this.#assertOpen()
    return this.#plugins.reload(this.#sessions)
  }

  /** Undoes all that a plugin registered. */
  async unload(id: string): Promise<void> {
    if (REQUIRED.includes(id)) throw new RepriseError('USAGE', `the plugin "${id}" cannot be unloaded.`)
    await this.runtime.kernel.unload(id)
  }

  /** Closes every open session, and unloads the plugins. */
  async close(): Promise<void> {
    this.#closed = true
    await Promise.allSettled([...this.#sessions].map((session) => session.close()))
    await within(this.#plugins.settled(), CLEAN_UP_MS)
    await within(this.runtime.kernel.unloadAll(), CLEAN_UP_MS)
  }

  #assertOpen(): void {
    if (this.#closed) throw new RepriseError('HARNESS_CLOSED', 'this harness is closed. Create another.')
  }

  #settings(options: SessionOptions, logged: Settings | undefined): Settings {
    const { providers } = this.runtime
    const settings = settingsFor(options, logged, {
      cwd: this.cwd,
      config: this.config,
      model: () => providers.defaultModel(),
    })
    providers.resolve(settings)
    return settings
  }

  #keepRestrictions(): (() => Promise<void>) | undefined {
    try {
      return this.config.restricted && keepRestrictions(this, this.config.restricted)
    } catch (error) {
      this.runtime.warn(`If a command changes the project's rules, the next run will not know: ${messageOf(error)}`)
      return undefined
    }
  }

  #childSessions(): ChildSessions {
    return {
      store: this.store,
      open: async (start, isNew, settings, parent) => {
        this.runtime.providers.resolve(settings)
        const options = this.#journalOptions()
        const journal = await (isNew ? Journal.create(start.id, start.cwd, options) : Journal.open(start.id, options))
        return this.#attach(journal, () => settings, isNew ? start : undefined, this.#drivers.get(parent.id))
      },
      watch: (agent, listener) =>
        this.#ctx.scope(agent).on('session/event', ({ type }) => type === 'session/settings' && listener()),
    }
  }

  #journalOptions(): JournalOptions {
    const { folds, warn } = this.runtime
    return {
      store: this.store,
      folds: () => folds.for(),
      report: (error) => warn(`a plugin's fold failed: ${messageOf(error)}`),
    }
  }

  async #attach(
    journal: Journal,
    settings: () => Settings,
    start?: EventData['session/start'],
    parent?: Driver,
  ): Promise<{ session: Session; driver: Driver }> {
    const { runtime } = this
    const driver = new Driver(runtime, journal, parent)
    const { agent } = driver
    let letGo: (() => Promise<void>) | undefined
    const endSearch = driver.protect()
    const release = async (): Promise<void> => {
      const closing = runtime.hooks.serial('agent/closing', { agent }).catch((error) => runtime.warn(messageOf(error)))
      await within(closing, CLEAN_UP_MS)
      await within(runtime.machines.close(agent), CLEAN_UP_MS)
      await within(runtime.kernel.endScope(agent.id), CLEAN_UP_MS)
      await letGo?.().catch((error) => runtime.warn(messageOf(error)))
      if (!parent) endSearch()
      await journal.close()
    }
    try {
      await this.#plugins.settled()
      this.#assertOpen()
      const wanted = parent ? settings() : guardedSettings(settings(), agent.id, runtime, this.#options)
      // A look at this session after its last close may have left a machine that holds the old agent.
      await runtime.machines.close(agent)
      if (!parent) letGo = this.#keepRestrictions()
      if (start) journal.append('session/start', start)
      await driver.open(wanted)
      this.#assertOpen()
    } catch (error) {
      await release()
      // An empty session would pass for the folder's last.
      if (start) await this.store.remove(start.id)
      throw error
    }
    const session = new Session(driver, {
      on: this.#ctx.scope(agent).on,
      configure: (options) => driver.configure(this.#settings(options, journal.state.settings)),
      release: () => release().finally(() => this.#sessions.delete(session) && this.#drivers.delete(agent.id)),
    })
    this.#sessions.add(session)
    this.#drivers.set(agent.id, driver)
    return { session, driver }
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
