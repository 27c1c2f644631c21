import type { Agent } from './agent.ts'
import type { CallCard, Card } from './cards.ts'
import type { Termination } from './errors.ts'
import type { Decider, Preview } from './events.ts'
import type { Intent } from './intents.ts'
import type { JsonObject, JsonSchema, ObjectSchema } from './json.ts'
import type { ImageRef } from './messages.ts'
import type { Presentation, VerdictKind } from './settings.ts'

export type Awaitable<T> = T | Promise<T>

/** What a tool knows before it runs. */
export interface ToolScope {
  agent: Agent
  /** The workspace, as a real path. */
  cwd: string
}

/** What a tool's body is given. */
export interface ToolContext extends ToolScope {
  callId: string
  /** Fires on a timeout or a cancel. A tool that has not returned soon after is reported as abandoned. */
  signal: AbortSignal
  /** The intents as they were judged, with real paths. */
  intents: readonly Intent[] | undefined
  /** Shows output while the call runs. It is not logged. */
  progress(text: string): void
  /**
   * Calls another tool through the whole pipeline, logged with this call as its parent. Such calls keep the order in
   * which they were made, and those still open when this one ends are cancelled. It rejects only if the log fails.
   */
  call(name: string, args: JsonObject): Promise<ToolResult>
}

/** What can be known of a tool without calling it. */
export type ToolInfo = Pick<Tool, 'name' | 'description' | 'parameters' | 'output' | 'deferred' | 'runsPrograms'> & {
  /** Of its name, description and parameters: it changes when a loaded spec is out of date. */
  hash: string
  /** This model can call it, but is not told of it. */
  unlisted?: boolean
}

/** The tools that one agent has, and how they are put to its model. */
export interface Offer {
  cwd: string
  /** `PROVIDER/MODEL`, if one is chosen. */
  model?: string
  presentation: Presentation
  /** Sorted by name. */
  tools: readonly ToolInfo[]
}

/** A tool that takes `Args` and yields `Value`. To fail, it throws; a `ToolError` can carry a code. */
export interface Tool<Args = JsonObject, Value = unknown> {
  name: string
  description: string
  parameters: ObjectSchema<Args>
  /** The schema of the value, which is checked against it. */
  output?: JsonSchema
  /**
   * What the call would do, found without doing it. Without this, a call needs approval and runs alone.
   * A `bash` intent holds a whole command line, which is analysed and judged as the `bash` tool's is.
   */
  intents?(args: Args, scope: ToolScope): Awaitable<readonly Intent[]>
  /**
   * It reaches files and runs commands only through `ctx.machine.of(agent)`, as its intents were judged. So they are
   * read as that machine sees them, and its commands go into the sandbox. Any other tool is taken to act on this computer.
   */
  usesMachine?: boolean
  /** What a person who is asked to approve the call should see. It is given the intents as they were judged. */
  preview?(args: Args, scope: ToolScope & Pick<ToolContext, 'intents'>): Awaitable<Preview | undefined>
  execute(args: Args, context: ToolContext): Awaitable<Value>
  /** What the model reads for a value. By default a string as it is, and anything else as JSON. */
  render?(value: Value, args: Args): string | { content: string; images?: readonly ImageRef[]; isError?: boolean }
  /** Facts to log beside the result, for folds and interfaces. Models never see them. A `spent` list of `Spend`s counts as cost. */
  details?(value: Value, args: Args): JsonObject | undefined
  /**
   * How a call is shown. It is asked when the call is logged, with arguments that are not yet checked, and again with
   * the `value`, for the card's `summary`, `text` and `omit`. If it throws, the card is a plain one.
   */
  present?(args: Args, call: { cwd: string; value?: Value }): Card
  /** Has the last word on what the model reads of a call that ran. */
  finalizeContent?(result: ToolResult, args: Args): string | undefined
  timeoutMs?: number | ((args: Args) => number | undefined)
  /** Running it twice is as good as once, so that a transient failure may be retried. */
  idempotent?: boolean
  /** How long it may take to end its work once its signal fires: a second by default. */
  graceMs?: number
  /** It runs alone among its siblings, whatever its intents say. Calls that give the same string run side by side. */
  barrier?: boolean | ((args: Args, intents: readonly Intent[] | undefined) => boolean | string)
  /** After a crash its body runs again with the same `callId`, and must then go on without repeating an effect. */
  resumable?: boolean
  /** Its arguments may hold the mask of a secret: it restores that, or only passes it on. Any other call with intents is refused. */
  takesMasks?: boolean
  /** Its spec stays out of the prompt, and it can be called only once a result's `details.specs` has loaded that. */
  deferred?: boolean
  /** It is the way to the other tools in the `code` presentation, and is not offered in `native`. */
  runsPrograms?: boolean
  /** Whether to offer it at all, given the tools that have no such condition. Asked when tools or settings change. */
  offeredWhen?(offer: Offer): boolean
  /** Whether to tell the model `PROVIDER/MODEL` of it. Any model can call it. It must give the same answer each time. */
  listedFor?(model: string): boolean
  /** For `replay --live-tools`: the arguments that repeat a call in a copy of the workspace, if any do. `move` puts the copy's path for the workspace's. */
  inCopy?(args: Args, move: (text: string) => string): Args | undefined
  /** Makes it a stand-in: the call that this names is admitted, judged and run in its place. */
  forward?(args: Args): { name: string; arguments: JsonObject }
}

/** A tool's name, and arguments for it. */
export interface NamedCall {
  name: string
  arguments: JsonObject
}

/** An admitted call. It is frozen: no plugin can change what runs. */
export interface ToolCall {
  readonly callId: string
  readonly name: string
  readonly arguments: JsonObject
  /** Absent when the tool does not declare them. */
  readonly intents: readonly Intent[] | undefined
  readonly parent?: string
  readonly timeoutMs: number | undefined
  readonly idempotent: boolean
  /** Its intents are about the session's machine, and not about this computer. */
  readonly usesMachine?: boolean
  readonly agent: Agent
  readonly signal: AbortSignal
}

/** The outcome of a call, however it came about. */
export interface ToolResult {
  readonly isError: boolean
  /** What the model reads. */
  readonly content: string
  readonly images?: readonly ImageRef[]
  /** The tool's typed value, when it returned one. It is not logged. */
  readonly value?: unknown
  readonly details?: JsonObject
  readonly code?: string
  readonly termination?: Termination
  readonly transient?: boolean
}

/** A gate's opinion of a call. The strictest one wins. */
export interface Verdict {
  kind: VerdictKind
  reason?: string
  /** For `allow` and `ask`: it counts only if no gate has a firm opinion. */
  fallback?: boolean
  /** The mode, rule or grant behind it, or the app's own terms. By default, the plugin that gave it. */
  by?: Extract<Decider, { kind: 'mode' | 'rule' | 'grant' }> | { kind: 'plugin'; plugin: 'app' }
  /** For `ask`: the rules that "always" would save. */
  grants?: readonly string[]
}

/** A question for a person. `call.signal` fires when it no longer needs an answer. */
export interface ApprovalRequest {
  readonly agent: Agent
  readonly call: ToolCall
  /** Of a permit that has one. A call's own is in the session's state. */
  readonly card?: CallCard
  readonly reason: string
  readonly preview?: Preview
  /** The rules that "always" would save. With none, "always" counts as "once". */
  readonly grants: readonly string[]
  /** "Once" holds until the session closes. */
  readonly lasts?: boolean
  /** The same request with all that a person should know. Only an answerer that has a person to show it to calls this. */
  inFull?(): Promise<ApprovalRequest>
}

export interface ApprovalAnswer {
  answer: 'once' | 'always' | 'reject'
  /** With `reject`: what the model should do instead. */
  feedback?: string
  /** Where the person answered. By default, the plugin's name. */
  channel?: string
  user?: string
}

/** A call that waits for a person. */
export interface ApprovalPrompt {
  kind: 'approval'
  id: number
  callId: string
  name: string
  /** What running work wants, such as "connection", if its permit has a card that says so. */
  wanted?: string
  preview: Preview
  /** What the preview does not show: a command's other arguments, and where paths really lead. */
  facts: readonly string[]
  reason: string
  /** The rules that "always" would save. With none, it is not offered. */
  grants: readonly string[]
  /** "Once" holds until the session closes. */
  lasts?: boolean
  /** The session that asks, if that is a subagent. */
  subagent?: string
}
