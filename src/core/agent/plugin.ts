import type { Disposer, Order } from '../kernel/registry.ts'
import type { Agent, Fold } from '../protocol/agent.ts'
import type { JsonObject, JsonSchema } from '../protocol/json.ts'
import type { MachineService } from '../protocol/machine.ts'
import type { Completion, Usage } from '../protocol/messages.ts'
import type { Endpoint, ModelChoice, ModelFacts, ProviderConfig, ProviderPost } from '../protocol/requests.ts'
import type { CommandInfo, Reply } from '../protocol/slash.ts'
import type { TurnResult } from '../protocol/state.ts'
import type { Awaitable, Offer, Tool, ToolCall } from '../protocol/tools.ts'
import type { Codec } from '../wire/codec.ts'
import type { Moment, Seams } from './seams.ts'

export interface ToolsService {
  register<Args, Value>(tool: Tool<Args, Value>): Disposer
  /** The tools that `agent` has now. It is the same object until they change. */
  offer(agent: Agent): Offer
  /** A synchronous check, run before a person is asked and again before dispatch. A reason denies the call. */
  guard(guard: (call: ToolCall) => string | undefined | void, order?: Order): Disposer
  /** Takes tools out of use for now, without changing the prompt. A reason refuses the call before any policy. */
  restrict(restriction: (name: string, agentId: string) => string | undefined | void): Disposer
}

export interface Section {
  id: string
  /** A function is asked again only when the tools or the settings change. With no text, the section is left out. */
  text: string | ((offer: Offer) => Awaitable<string | undefined>)
}

export interface PromptService {
  /** Adds a section to the system prompt. Keep it constant: what changes belongs in `agent.inject`. */
  section(section: Section, order?: Order): Disposer
}

/** What a user invokes by starting a prompt with `/name`. */
export interface SlashCommand extends CommandInfo {
  /** It runs outside any turn, and what it gives is shown to the person. With `idle`, it is refused during other work. */
  immediate?: 'always' | 'idle'
  /** Text whose `@path`s are attached to its prompt. The prompt itself may hold a program's output, and is not searched. */
  mentions?(args: string): string
  /** Gives the prompt to send in place of the command, or nothing if it has done all there was to do. */
  run(args: string, moment: Moment): Awaitable<string | Reply[] | void>
}

export interface CommandsService {
  register(command: SlashCommand): Disposer
  /** Those that `agent` has, by name. */
  list(agent: Agent): readonly SlashCommand[]
}

export interface CompletionRequest extends ModelChoice {
  prompt: string
  system?: string
  /** Marks it as auxiliary, and goes out as `x-reprise-purpose`. */
  purpose?: string
  /** The session whose cost it counts in. By default the one at work. */
  agent?: Agent
  signal?: AbortSignal
}

export interface LlmService {
  /** A model's window in tokens, if it is known. It may load the catalog, which takes a moment. */
  contextWindow(provider: string, model: string): Promise<number | undefined>
  /** How many tokens a prompt should stay within: the window, or less where a longer one costs more. */
  promptLimit(provider: string, model: string): Promise<number | undefined>
  /** All that is known of a model's size and prices. */
  facts(provider: string, model: string): Promise<ModelFacts>
  /** What `usage` cost at `time` in USD, if the price is known. It may load the catalog too. */
  cost(provider: string, model: string, usage: Usage, time: number): Promise<number | undefined>
  /** One request outside any session's history. Only its usage is logged, and it is not retried. */
  complete(request: CompletionRequest): Promise<Completion>
  /** Where a provider's requests go. Nothing if it is unknown, or has no usable address. */
  endpoint(provider: string): Endpoint | undefined
  /** Sends JSON to a provider's own server with its key, and gives the JSON answer. It is logged as `complete` is. */
  post(request: ProviderPost & Pick<CompletionRequest, 'agent'>): Promise<JsonObject>
  /** Adds a provider, which speaks a protocol that has a codec. */
  registerProvider(id: string, provider: ProviderConfig): Disposer
}

export interface ProvidersService {
  /** Adds one revision of a wire protocol, which a provider can then name. New requests use the highest. */
  registerCodec(codec: Codec): Disposer
}

export interface SessionsService {
  /** Keeps `fold` up to date for every session. Read it with `agent.view(fold)`. */
  fold<T>(fold: Fold<T>): Disposer
  /** Where a session's log is: a path, or a URL. */
  locate(id: string): Promise<string>
}

/** A task for a child session, which has its parent's settings and never more rights. */
export interface Delegation {
  /** Names the child among its parent's: the same key goes on with the same child. */
  key: string
  /** The tool that is the prompt's source. */
  tool: string
  prompt: string
  /** The id of an earlier child of this parent, to give the task to. */
  resume?: string
  /** It starts with its parent's history. */
  fork?: boolean
  model?: string
  tools?: readonly string[]
  readOnly?: boolean
  /** It works in a worktree, whose changes are merged into its parent's workspace once it has finished. */
  worktree?: boolean
  signal: AbortSignal
}

export interface Delegated {
  /** What became of the changes in its worktree, in words. */
  merge?: string
  result: TurnResult
  /** The child, closed: its state and folds can still be read. */
  agent: Agent
}

/** The service `delegation`. */
export interface DelegationService {
  run(parent: Agent, task: Delegation): Promise<Delegated>
}

export interface HostService {
  /** The home of Reprise: `$REPRISE_HOME`, or `~/.reprise`. */
  readonly home: string
  /** The environment for child processes: ours, less the providers' keys. */
  env(): Record<string, string>
  /** The harness's own workspace. A session may have another: see `agent.cwd`. */
  readonly cwd: string
  /** Tells the user something that belongs to no session. */
  warn(text: string): void
}

/** The services that always exist. */
export interface Services {
  tools: ToolsService
  prompt: PromptService
  commands: CommandsService
  llm: LlmService
  providers: ProvidersService
  sessions: SessionsService
  host: HostService
  machine: MachineService
}

/** A plugin's hold on the harness. All that it registers is undone when it unloads. */
export interface PluginContext extends Services {
  /** The plugin's id, which stamps whatever it adds. */
  readonly name: string
  on<K extends keyof Seams>(seam: K, listener: Seams[K]['listener'], order?: Order): Disposer
  /** Offers a service to the plugins that `inject` its name. */
  provide(name: string, service: object): Disposer
  /** Another plugin's service, if it is there. */
  get<T>(name: string): T | undefined
  /** Runs `cleanUp` when the plugin unloads. */
  onDispose(cleanUp: () => Awaitable<unknown>): Disposer
  /** A context whose registrations hold for one agent only, and end with it. */
  scope(agent: { readonly id: string }): PluginContext
}

/**
 * A plugin's part in a replay. `pure`: it has no effects, and runs. `recorded`: it is not run, and what it added comes
 * from the log. `tools`: the same, but `apply` runs for its tools and sections. No tool's body ever runs.
 */
export type ReplayMode = 'pure' | 'tools' | 'recorded'

/** What a plugin may know of a log when it chooses its part in the replay. */
export interface ReplayFacts {
  /** The window of each of its models is known today. */
  knowsWindows: boolean
  /** Whether it holds every answer to an `agent.ask` of this purpose. An answer is logged only as the summary made of it. */
  hasAnswers(purpose: string): boolean
}

/** What a plugin's module exports. `before` and `after` order all its registrations against other plugins'. */
export interface Plugin<Config = unknown> extends Order {
  name: string
  /** Services that must exist. Their providers load first. */
  inject?: readonly string[]
  /** The JSON Schema of its config. The `default` of a top-level property fills in for it. */
  configSchema?: JsonSchema
  /** Without it, a replay does not run the plugin, and its report says so. */
  replay?: ReplayMode | { choose(config: Config, facts: ReplayFacts): ReplayMode }['choose']
  apply(ctx: PluginContext, config: Config): Awaitable<unknown>
}
