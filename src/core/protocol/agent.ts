import type { LiveEvent, Permit, PermitSubject, SessionEvent, TurnOutcome } from './events.ts'
import type { Json, JsonObject } from './json.ts'
import type { Completion, ImageRef } from './messages.ts'
import type { Mode } from './settings.ts'
import type { SessionState } from './state.ts'

/** A session's content-addressed files: images, spilled output, snapshots. */
export interface Blobs {
  /** Stores `bytes` durably, and returns their SHA-256. */
  put(bytes: Uint8Array): Promise<string>
  get(hash: string): Promise<Uint8Array>
  /** A name for the blob that the `read` tool opens: a path, or `blob:HASH` in a store without files. */
  locate(hash: string): string
}

/** A plugin's state, derived from the log so that it survives a crash. `apply` may change `value` in place. */
export interface Fold<T> {
  /**
   * Lets a resume take the value from a cache. It must then be plain data, maps and sets, which only `apply` changes.
   * The name must change with all else that the value depends on: the plugin's code, or its config.
   */
  cacheAs?: string
  init(): T
  apply(value: T, event: SessionEvent): T
}

export interface InputOptions {
  images?: readonly ImageRef[]
}

export interface InjectOptions extends InputOptions {
  /** Makes it standing context: it is skipped when it repeats the last text that this plugin gave on the topic. */
  topic?: string
  /** The absolute path of the file that the text comes from, which becomes its source. */
  file?: string
}

export interface AuxiliaryRequest {
  /** One word, which goes out as `x-reprise-purpose`. */
  purpose: string
  prompt: string
  /** With it, `prompt` follows the session's system prompt, tools and messages up to this seq. Without, it is alone. */
  before?: number
  signal: AbortSignal
}

export interface Question {
  /** Who asks and gets the answer, if it is not the model: `The MCP server "shop"`. */
  from?: string
  question: string
  choices: readonly string[]
  /** Fires when it no longer needs an answer. */
  signal: AbortSignal
}

export interface Answer {
  answer: string
  /** Where the person answered. By default, the plugin's name. */
  channel?: string
}

export interface PermitRequest extends Omit<PermitSubject, 'id'> {
  /** What a person is shown. */
  text: string
  /** A person's "once" holds, until the session closes, for all requests with this name and scope. */
  scope: string
  /** Its intents are about the session's machine. Commands are analysed and paths resolved, as for a tool that has this. */
  usesMachine?: boolean
  /** It was done without asking. Nobody is asked now and nothing is logged: the verdict is the one that it would have had. */
  isDone?: boolean
  /** Fires when it no longer needs an answer. */
  signal: AbortSignal
  /** @internal Admission has worked out its intents already. */
  isAdmitted?: boolean
  /** Finds out what it would be wrong to look for unasked. It is called once the request is allowed, or a person is about to see it. */
  inFull?(): Promise<Pick<PermitRequest, 'intents' | 'text' | 'scope'> | undefined>
}

/** A call of a tool that a plugin makes. */
export interface OwnCall {
  name: string
  arguments: JsonObject
  /** What a person is shown, if one is asked. */
  text: string
  signal: AbortSignal
}

/** A running session, as plugins and tools see it. What they add through it is stamped with their name. */
export interface Agent {
  readonly id: string
  /** The workspace, as a real path. */
  readonly cwd: string
  readonly state: SessionState
  readonly blobs: Blobs
  /** Adds context to the next step. It keeps an open turn open, and does not wake an idle agent. */
  inject(content: string, options?: InjectOptions): void
  /** Adds input to the next step, starting a turn if none is open. */
  steer(content: string, options?: InputOptions): void
  /** Queues input for a turn of its own. */
  followUp(content: string, options?: InputOptions): void
  /** Closes the open turn, ending whatever is in flight. */
  stop(outcome: TurnOutcome): void
  /** Changes the mode, from the next call on. A subagent's cannot be changed. */
  setMode(mode: Mode): void
  /** Puts a question to the person, through `question/request`. Nothing if nobody is there. */
  question(question: Question): Promise<Answer | undefined>
  /** Has running work's next deed judged like a call, and put to the person if need be. It needs no open turn. */
  permit(request: PermitRequest): Promise<Permit>
  /** Calls a tool as the model would, while a step takes its input. It is judged, and logged, as a permit. */
  call(call: OwnCall): Promise<{ isError?: boolean; content: string; code?: string }>
  /** Calls `expire` after `ms`, not counting the time that waits for a person. Returns what cancels it. */
  timer(ms: number, expire: () => void): () => void
  /** Makes one logged request beside the session's own, to the model of its last. It is not retried. */
  ask(request: AuxiliaryRequest): Promise<Completion>
  /** Replaces the text and images of the results or messages with these seqs. The originals stay in the log. */
  prune(results: readonly { seq: number; content: string }[], reason?: string): void
  /** Replaces the messages up to the seq `before`, but for the user messages in `keep`, by one with `content`. */
  summarise(summary: { before: number; keep: readonly number[]; content: string }): void
  /** Logs an event of this plugin's own, as `plugin:NAME/type`. Models never see it. */
  record(type: string, data: Json): void
  /** The current value of a fold that was registered with `ctx.sessions.fold`. */
  view<T>(fold: Fold<T>): T
  /** Tells whoever is watching, without logging it. */
  notify(event: LiveEvent): void
  /** `text` with a mask in place of each secret. Results and input pass through it anyway; blobs do not. */
  redact(text: string): string
  /** The same for a program's output. It first looks for secrets that the program may have made, or taken from git. */
  redactOutput(text: string): Promise<string>
  /** `text` with the value of each mask that stands for something in `held`. The other masks are `foreign`. */
  unmask(text: string, held: string): { text: string; foreign: string[] }
}
