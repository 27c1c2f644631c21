import type { Agent } from './agent.ts'
import type { ModelError } from './errors.ts'
import type { Intent } from './intents.ts'
import type { Machine } from './machine.ts'
import type { SessionState } from './state.ts'
import type { ToolCall, ToolInfo, Verdict } from './tools.ts'

/** How the origin of a rule starts that a skill or a command gave. */
export const DISALLOWED_BY = 'disallowed-tools of '

/** The service `permissions`, for tools that learn only as they run what a call reaches. */
export interface PermissionsService {
  /** The rules in force, each with where it was given. Saved grants are not among them. */
  rules(agent: Agent): { kind: 'allow' | 'ask' | 'deny'; rule: string; origin: string }[]
  /**
   * A test for the absolute paths that must stay out of a result: those that are denied for reading, and those that
   * would ask. `judged` are the intents of the running call, whose own paths have been allowed.
   */
  hidden(agent: Agent, judged?: readonly Intent[]): (file: string) => boolean
  /**
   * A test for the absolute paths that are denied for reading, whether or not they exist. Nothing if no rule denies any.
   * `byName`, it looks at no file, and so misses hard links.
   */
  denies(agent: Agent, options?: { byName?: boolean }): ((file: string) => boolean) | undefined
  /** The files and folders of this computer that exist now and are denied for reading, as real paths. */
  denied(agent: Agent): Promise<string[]>
  /** What no program may write on this computer. Nothing if no rule denies that. */
  deniedWrites(agent: Agent): WriteDenials | undefined
  /** What exists in these folders of this computer and may not be read, or not be written, without a person. */
  guarded(agent: Agent, folders: readonly string[]): Promise<Record<'read' | 'write', string[]>>
  /** The deny and ask rules that a program can break by not asking, given how far the sandbox holds it. */
  unenforced(agent: Agent, sandbox: { on: boolean; hasNetwork?: boolean }): Promise<string[]>
  /** The files and folders that an allow rule or a grant lets it write whole, as real paths. */
  writable(agent: Agent): string[]
  /** Has these rules count as grants for `agent`, until the function that it gives is called. */
  lend(agent: Agent, rules: readonly string[]): () => void
  /** Logs a file's rules, in Claude Code's form, for `agent` and its subagents: `allow` for this turn, `deny` until the user's next. */
  adopt(agent: Agent, rules: { file: string; allow: readonly string[]; deny: readonly string[] }): Promise<void>
  /** Whether an allow rule names this host with no wildcard, which lets it lead to a private address. */
  namesHost(agent: Agent, host: string): boolean
  /** What the rules and the mode alone say of `call`. */
  verdictOn(call: ToolCall): Promise<Verdict>
  /** How much of `call` a rule in Claude Code's form matches. `some` is also for what cannot be told. Paths start from `folder`, if one is given. */
  fits(call: ToolCall, rule: string, folder?: string): Promise<'none' | 'some' | 'all'>
  /** Some of the files below the real path `folder` whose reading is denied or would ask: enough to give the verdict on all. */
  guardedBelow(
    agent: Agent,
    machine: Machine,
    folder: string,
    depth: NonNullable<Intent['recursive']>,
  ): Promise<string[]>
}

/** The rules that deny writes, with their paths as they led at one moment. */
export interface WriteDenials {
  /** The absolute paths at which the rules start. */
  bases: readonly string[]
  /** The rule that covers an absolute path, whether or not that exists. */
  ruleOn(path: string): string | undefined
  /** The files and folders in these real folders that are covered now. */
  existingIn(folders: readonly string[]): Promise<string[]>
  /** The files there that are covered only as hard links. */
  linksIn(folders: readonly string[]): Promise<string[]>
}

/** The service `hooks`, which exists if a hook waits for compaction. */
export interface HooksService {
  /** `focus` is given, though it may be empty, if a person asked. It gives what to call once there is a summary. */
  beforeSummary(moment: { agent: Agent; signal: AbortSignal }, focus?: string): Promise<(summary: string) => void>
}

/** The service `checkpoints`, which exists unless recording is turned off. */
export interface CheckpointsService {
  /** Runs hooks, and logs what they change as the work of a step. Calls wait for them, unless they are async. */
  aroundHooks<T>(
    moment: { agent: Agent; signal: AbortSignal; callId?: string; isAsync?: boolean },
    run: () => Promise<T>,
  ): Promise<T>
}

/** The `hooks` field of a skill, a command or an agent, which is the user's or is trusted. */
export interface PromptHooks {
  file: string
  folder: string
  hooks: unknown
  isProjects: boolean
  isAgents: boolean
}

/** The service `prompt-hooks`, which exists unless hooks are turned off. */
export interface PromptHooksService {
  /** Takes note of hooks that may be used later, and gives the reasons why some cannot run. */
  know(agent: Agent, hooks: PromptHooks): Promise<string[]>
  /** Puts those of `file` in force for the rest of the session, or else in the subagent `child` that is to start. */
  use(agent: Agent, file: string, child?: string): Promise<void>
}

/** The service `trust`, for what a project's files may do only once a person has seen it. */
export interface TrustService {
  /** Whether `reprise trust` has accepted this item, which a plugin reported to `doctor/files` with `needsTrust`. */
  covers(agent: Agent, item: { file: string; what: string }): boolean
}

/** The service `shell`, for interfaces. */
export interface ShellService {
  /**
   * The session's latest background jobs, oldest first. One that neither runs nor has an `ending` went with its process.
   * One whose `label` is cut has its whole `command` too.
   */
  jobs(agent: Agent): { id: number; label: string; command?: string; running: boolean; ending?: string }[]
  /** Ends a job. The model is told, and can still read its output. */
  kill(agent: Agent, id: number): Promise<void>
}

/** The service `retry`, for plugins that make requests of their own and want to wait as a step would. */
export interface RetryService {
  /** Starts the count for one request. `after` gives the milliseconds to wait after a failure, or why to give up. */
  schedule(): { after(error: ModelError): number | string }
}

/** The service `todos`. */
export interface TodosService {
  /** What the model must hear of its list after a summary, if anything. */
  reminder(agent: Agent): string | undefined
}

/** The services `instructions` and `skills`: the paths or the names of what a session has. */
export interface InventoryService {
  list(agent: Agent): Promise<string[]>
}

/** The service `replay`, which exists only during one. */
export interface ReplayService {
  /** The recorded state at the request of the step that is under way. */
  state(): SessionState | undefined
  /** The message that this plugin injected at this point of the recorded run, if it did. */
  injected(plugin: string): string | undefined
  /** Whether a plugin that is run has a tool of this name. */
  hasTool(name: string): boolean
  /** Tells which deferred tools a recorded state had, and which specs a result loaded, since no request defines them. */
  deferredTools(
    namesIn: (state: SessionState) => readonly string[],
    specsIn: (content: string) => readonly Partial<ToolInfo>[],
  ): void
}
