import { Hooks } from '../kernel/hooks.ts'
import { Kernel } from '../kernel/kernel.ts'
import { type Owner, Registry } from '../kernel/registry.ts'
import type { Agent, Fold } from '../protocol/agent.ts'
import { RepriseError } from '../protocol/errors.ts'
import type { MachineDriver, Machines, Placing } from '../protocol/machine.ts'
import type { SecretScope, Secrets } from '../protocol/masks.ts'
import type { Prompt } from '../protocol/requests.ts'
import type { PermissionsService } from '../protocol/services.ts'
import { isCommandName } from '../protocol/slash.ts'
import { lineageOf } from '../protocol/state.ts'
import { compareText } from '../protocol/text.ts'
import type { Tool } from '../protocol/tools.ts'
import type { SessionStore } from '../session/store.ts'
import { ToolRegistry } from '../tools/registry.ts'
import { ProviderDirectory } from '../wire/directory.ts'
import type { DirectoryOptions } from '../wire/providers.ts'
import { charger, complete } from './complete.ts'
import { presentTo } from './handle.ts'
import type { Plugin, PluginContext, Section, Services, SlashCommand } from './plugin.ts'
import { SEAMS, type Seams } from './seams.ts'

export interface RuntimeOptions extends DirectoryOptions {
  home: string
  cwd: string
  store: SessionStore
  machines: Machines
  /** Finds the secrets of a session. */
  findSecrets(scope: SecretScope): Secrets
  /** Hears of failures that stop nothing: an observer that threw, a clean-up that failed. */
  warn(text: string): void
}

/** A plugin with its checked config, under the id of its row. */
export interface ConfiguredPlugin {
  id: string
  plugin: Plugin
  config: unknown
}

const SERVICES: readonly (keyof Services)[] = [
  'tools',
  'prompt',
  'commands',
  'llm',
  'providers',
  'sessions',
  'host',
  'machine',
]
const PRIMITIVES = ['realPath', 'stat', 'list', 'read', 'write', 'spawn'] as const

/** The kernel and the built-in services: all that plugins register, shared by every session of a harness. */
export class Runtime {
  readonly kernel: Kernel
  readonly hooks: Hooks<Seams>
  readonly providers: ProviderDirectory
  readonly tools = new ToolRegistry((agent, usesMachine) => ({
    machine: usesMachine ? this.machineOf(agent) : this.machines.of(agent),
    permissions: this.kernel.get('permissions') as PermissionsService | undefined,
  }))
  readonly machines: Machines
  readonly #drivers = new Registry<MachineDriver>('machines')
  readonly sections = new Registry<Section>('the system prompt')
  readonly commands = new Registry<SlashCommand>('commands')
  readonly folds = new Registry<Fold<unknown>>('folds')
  /** Those of each session that is open, but for subagents, which share their parent's. */
  readonly secrets = new Map<string, Secrets>()
  /** The sessions that are open, by id. */
  readonly agents = new Map<string, Agent>()
  readonly home: string
  readonly warn: (text: string) => void
  /** Only a replay sets it, to give parts of a request the wording that they had. */
  asRecorded = (prompt: Prompt): Prompt => prompt
  readonly #options: RuntimeOptions

  constructor(options: RuntimeOptions, providers = new ProviderDirectory(options)) {
    this.#options = options
    this.machines = options.machines
    this.home = options.home
    this.providers = providers
    this.warn = (text) => options.warn(this.providers.redact(text))
    const report = (error: RepriseError): void => this.warn(error.message)
    this.kernel = new Kernel(SERVICES, report)
    this.hooks = new Hooks({ agentOf, present: presentTo, report })
  }

  load(plugins: readonly ConfiguredPlugin[]): Promise<void> {
    return this.kernel.load(
      plugins.map(({ id, plugin, config }) => ({
        id,
        inject: plugin.inject,
        before: plugin.before,
        after: plugin.after,
        apply: (owner) => plugin.apply(this.contextFor(owner), config),
      })),
    )
  }

  secretsOf(agent: Agent, startTime: () => number): Secrets {
    return this.#options.findSecrets({
      agent,
      startTime,
      keys: () => this.providers.keys(),
      childEnvironment: () => this.providers.childEnvironment(),
      permissions: () => this.kernel.get('permissions') as PermissionsService | undefined,
      warn: this.warn,
    })
  }

  /** `text` without any secret that is known, for what belongs to no one session. */
  redact(text: string): string {
    return this.providers.redact([...this.secrets.values()].reduce((rest, secrets) => secrets.redact(rest), text))
  }

  /** Where the tools of `agent` work. A machine that was registered for it, or for its parent, hides one for all. */
  machineOf(agent: Agent): Placing {
    const entries = this.#drivers.all.length > 0 ? this.#drivers.for(lineageOf(agent.state)) : []
    return this.machines.of(agent, (entries.findLast((entry) => entry.agent) ?? entries[0])?.value)
  }

  /** The plugins that could deny a call of `agent`. */
  gates(agent: string): string[] {
    const guards = this.tools.guards.for(agent).map(({ plugin }) => plugin)
    return [...new Set([...this.hooks.listeners('tools/pre-execute', agent), ...guards])].sort()
  }

  contextFor(owner: Owner): PluginContext {
    const { kernel, hooks, tools, providers, sections, folds, commands } = this
    const { home, cwd, store } = this.#options
    // Plugins are often plain JavaScript, so what the types would catch is checked as it is registered.
    const demand = (holds: boolean, fault: string): void => {
      if (!holds) throw new RepriseError('PLUGIN_LOAD_FAILED', `plugin "${owner.plugin}" is at fault: ${fault}.`)
    }
    const charge = (agent?: Agent): ReturnType<typeof charger> =>
      charger(this.agents, owner.plugin, agent?.id ?? owner.agent)
    return {
      name: owner.plugin,
      on(seam, listener, order) {
        demand(SEAMS.includes(seam), `it listens on "${seam}", which is no seam. The seams are ${SEAMS.join(', ')}`)
        demand(isFunction(listener), `its listener on ${seam} is not a function`)
        return hooks.on(owner, seam, listener, order)
      },
      provide: (name, service) => kernel.provide(owner, name, service),
      get: <T>(name: string) => kernel.get(name) as T | undefined,
      onDispose: (cleanUp) => owner.hold(cleanUp),
      scope: (agent) => this.contextFor(kernel.scope(owner, agent.id)),
      tools: {
        register: (tool) => tools.register(owner, tool as unknown as Tool),
        offer: ({ id, state }) => tools.presented(id, state.settings).offer,
        guard: (guard, order) => tools.guards.add(owner, guard, order),
        restrict: (restriction) => tools.restrictions.add(owner, restriction),
      },
      prompt: {
        section(section, order) {
          const { id, text } = section ?? {}
          demand(
            typeof id === 'string' && (typeof text === 'string' || isFunction(text)),
            'prompt.section takes { id, text }',
          )
          return sections.add(owner, { id, text }, order)
        },
      },
      llm: {
        contextWindow: (provider, model) => providers.contextWindow(provider, model),
        promptLimit: (provider, model) => providers.promptLimit(provider, model),
        facts: (provider, model) => providers.facts(provider, model),
        cost: (provider, model, usage, time) => providers.cost(provider, model, usage, time),
        complete: (request) => complete(this, request, charge(request.agent)),
        endpoint: (provider) => providers.endpoint(provider),
        post: async (request) => (await import('../wire/post.ts')).post(providers, request, charge(request.agent)),
        registerProvider: (id, provider) => providers.register(owner, id, provider),
      },
      providers: { registerCodec: (codec) => providers.codecs.register(owner, codec) },
      commands: {
        register(command) {
          demand(
            isCommandName(command?.name ?? '') && isFunction(command.run),
            'a command needs a name without spaces, and run',
          )
          return commands.add(owner, command)
        },
        list: ({ id }) =>
          [...new Map(commands.for(id).map(({ value }) => [value.name, value])).values()].sort((a, b) =>
            compareText(a.name, b.name),
          ),
      },
      sessions: {
        locate: (id) => store.locate(id),
        fold(fold) {
          demand([fold?.init, fold?.apply].every(isFunction), 'sessions.fold takes { init, apply }, both functions')
          return folds.add(owner, fold, {})
        },
      },
      machine: {
        of: (agent) => this.machineOf(agent),
        local: (agent) => this.machines.of(agent),
        register: (driver) => {
          const rival = this.#drivers.all.find(({ agent }) => agent === owner.agent)
          demand(!rival, `plugin "${rival?.plugin}" has registered a machine already. Disable one of the two`)
          demand(
            [driver?.cwd, driver?.home].every((path) => path?.startsWith?.('/')) &&
              PRIMITIVES.every((name) => isFunction(driver[name])),
            `a machine needs the absolute paths cwd and home, and the functions ${PRIMITIVES.join(', ')}`,
          )
          return this.#drivers.add(owner, driver, {})
        },
      },
      host: { home, cwd, warn: this.warn, env: () => providers.childEnvironment() },
    }
  }
}

function isFunction(value: unknown): boolean {
  return typeof value === 'function'
}

/** A subagent has no more rights than its parent, and asks the same person, so on these it meets its parent's listeners. */
const INHERITED: readonly string[] = [
  'tools/pre-execute',
  'approval/request',
  'question/request',
  'tools/execute',
  'tools/post-execute',
]

function agentOf(input: unknown, seam: string): string | undefined {
  const { agent } = input as { agent?: Agent }
  return agent && (INHERITED.includes(seam) ? lineageOf(agent.state) : agent.id)
}
