import type { CallCard, LoggedCard, ResultCard } from './cards.ts'
import type { Termination } from './errors.ts'
import type { Intent } from './intents.ts'
import type { Json, JsonObject } from './json.ts'
import type { Block, ImageRef, Source, StopReason, Usage } from './messages.ts'
import type { RequestHeader } from './requests.ts'
import type { Mode, Settings } from './settings.ts'

/** The version of the log's format, held by `session/start`. */
export const FORMAT = 1

/** Text on its way to the model. */
export interface Input {
  source: Source
  content: string
  images?: readonly ImageRef[]
  /** Set on standing context (the date, AGENTS.md): a later input on the same topic supersedes it. */
  topic?: string
  /** The plugin that passed it on, when `source` is a file. */
  by?: Source
}

/** A follow-up waits for the next turn, steering for the next step. Context does too, but wakes nobody. */
export type InboxKind = 'follow-up' | 'steer' | 'context'

export interface InboxItem extends Input {
  id: number
  kind: InboxKind
}

/** Why a turn ended. `superseded`: a crash left it open, and a new prompt came instead of a resume. */
export const TURN_REASONS = ['completed', 'cancelled', 'superseded', 'rejected', 'limit', 'failed'] as const
export type TurnReason = (typeof TURN_REASONS)[number]

export interface TurnOutcome {
  reason: TurnReason
  code?: string
  message?: string
}

/** Who allowed or denied a call. */
export type Decider =
  | { kind: 'mode'; mode: Mode }
  | { kind: 'rule'; rule: string; origin: string }
  | { kind: 'grant'; rule: string }
  | { kind: 'plugin'; plugin: string }
  | { kind: 'person'; channel: string; user?: string }
  | { kind: 'nobody' }

/** What a person is shown before a call: the command itself, the diff that it would make, or a plan in Markdown. */
export interface Preview {
  kind: 'command' | 'diff' | 'plan' | 'text'
  text: string
}

export interface ChunkPart {
  index: number
  kind: Block['kind']
  text: string
}

/** A run of lines that a repair could not save, counted from 1 in the damaged file. */
export interface LostLines {
  from: number
  to: number
}

/** What was used of one model. If it is `partial`, the provider may bill more than `usage`. */
export type Spent = { provider: string; model: string; usage?: Usage; partial?: true }

/** What an auxiliary request adds to the log's header and history. */
export interface AuxiliaryInput {
  source: Source
  prompt: string
  before?: number
}

/** Something that running work wants to do, such as a command's connection. `parent` is the call that started the work. */
export interface PermitSubject {
  id: string
  name: string
  arguments: JsonObject
  intents: readonly Intent[]
  parent?: string
  /** Its `label` is a noun for what is wanted, such as "connection". */
  card?: CallCard
}

/** How a permit was settled. `undecided`: the work ended before a person answered. */
export interface Permit {
  verdict: 'allow' | 'deny' | 'undecided'
  by?: Decider
  /** Why it was denied, or needed a person. */
  reason?: string
  /** Absent if no person answered just now. */
  answer?: 'once' | 'always' | 'reject'
  feedback?: string
  /** The rules that "always" saved. */
  grants?: readonly string[]
}

/** The `data` of each core event. An `input` that is a number is the id of an inbox item. */
export interface EventData {
  /** The first event. A subagent has a `parent`. */
  'session/start': {
    format: number
    id: string
    cwd: string
    version: string
    parent?: string
    ancestors?: readonly string[]
    /** The session that this one is a fork of. */
    forkOf?: string
    /** Of a forked subagent, whose own task comes only after its parent's past. */
    title?: string
    redacted?: true
  }
  /** The settings, logged again on a change. */
  'session/settings': Settings
  /** All before this was copied from another session, where an open call may since have run. */
  'session/origin': { kind: 'repair' | 'fork' | 'import'; from: string; lost?: readonly LostLines[] }
  /** Input arrived. */
  'inbox/queued': InboxItem
  /** Input was withdrawn or rejected. */
  'inbox/removed': { ids: readonly number[]; by: Source; reason?: string }
  /** A turn began, to answer `input`. */
  'turn/start': { turn: number; input?: number }
  /** The turn must close. Logged first, so that a crash cannot revive it. */
  'turn/stop': TurnOutcome
  /** The turn ended. */
  'turn/end': TurnOutcome & { turn: number }
  /** A step began. */
  'step/start': { step: number }
  /** The step ended. */
  'step/end': { step: number }
  /** Input as the model gets it. */
  'user/message': Input & { input?: number }
  /** The model, system prompt and tools from here on. */
  'request/header': RequestHeader & { reason: string }
  /** A request went out. An auxiliary one has a `purpose`, and a `lost` one cannot be rebuilt. */
  'request/sent': {
    n: number
    attempt: number
    bytes: number
    sha256: string
    /** In a repaired session: it held content which is gone. */
    lost?: true
    purpose?: string
    input?: AuxiliaryInput
  }
  /** The request failed. It may have `spent` tokens before that. */
  'request/failed': { code: string; message: string; status?: number; purpose?: string; spent?: Spent }
  /** An auxiliary request, such as a summary's, ended. */
  'request/answered': {
    n: number
    provider: string
    model: string
    stop: StopReason
    usage?: Usage
    /** Only a side question has one. */
    purpose?: string
  }
  /** These results or messages are replaced from here on. */
  'compaction/prune': {
    results: readonly { seq: number; content: string }[]
    source: Source
    /** Given where it was not done to make room. */
    reason?: string
  }
  /** A summary replaces the messages `before` a seq. */
  'compaction/summary': { before: number; keep: readonly number[]; content: string; source: Source }
  /** About 50 ms of a streaming reply. */
  'assistant/chunk': { parts: readonly ChunkPart[] }
  /** A whole reply. A cancelled one has `spent` for its `usage`. */
  'assistant/message': {
    provider: string
    model: string
    blocks: readonly Block[]
    stop: StopReason
    usage?: Usage
    spent?: Spent
  }
  /** A call as understood, and as `written` if that differs. */
  'tool/call': {
    callId: string
    name: string
    arguments: JsonObject
    written?: { name: string; arguments: JsonObject }
    parent?: string
    card?: LoggedCard
  }
  /** A call needs a person. "Always" would save the `grants`. */
  'approval/asked': {
    callId: string
    reason: string
    by: Decider
    intents?: readonly Intent[]
    preview?: Preview
    grants?: readonly string[]
  }
  /** The question was answered. */
  'approval/decided': {
    callId: string
    answer: 'once' | 'always' | 'reject'
    by: Decider
    feedback?: string
    grants?: readonly string[]
  }
  /** The call started. A `resumable` one is taken up after a crash. */
  'tool/dispatched': { callId: string; by: Decider; intents?: readonly Intent[]; resumable?: boolean }
  /** The call ended. A denied one has `by` and `intents`. */
  'tool/result': {
    callId: string
    name: string
    isError: boolean
    content: string
    images?: readonly ImageRef[]
    code?: string
    termination?: Termination
    parent?: string
    /** The tool that was judged and run, when the call was to a stand-in such as `call_tool`. */
    target?: string
    details?: JsonObject
    card?: ResultCard
    by?: Decider
    intents?: readonly Intent[]
  }
  /** Running work, such as a job that connects, needs a person. It may stand anywhere. */
  'permit/asked': PermitSubject & { reason: string; by: Decider; grants: readonly string[] }
  /** Such work was judged, asked or not. It may stand anywhere, and is whole by itself. */
  'permit/decided': PermitSubject & Permit
}

export type EventType = keyof EventData

const CORE_TYPES: Record<EventType, true> = {
  'session/start': true,
  'session/settings': true,
  'session/origin': true,
  'inbox/queued': true,
  'inbox/removed': true,
  'turn/start': true,
  'turn/stop': true,
  'turn/end': true,
  'step/start': true,
  'step/end': true,
  'user/message': true,
  'request/header': true,
  'request/sent': true,
  'request/failed': true,
  'request/answered': true,
  'compaction/prune': true,
  'compaction/summary': true,
  'assistant/chunk': true,
  'assistant/message': true,
  'tool/call': true,
  'approval/asked': true,
  'approval/decided': true,
  'tool/dispatched': true,
  'tool/result': true,
  'permit/asked': true,
  'permit/decided': true,
}

/** Whether this version knows events of `type`. */
export function isCoreType(type: string): boolean {
  return Object.hasOwn(CORE_TYPES, type)
}

/** A core event of type `T`. `time` is in milliseconds since the epoch. */
export type CoreEvent<T extends EventType = EventType> = {
  [K in T]: { seq: number; time: number; type: K; data: EventData[K]; ignorable?: undefined }
}[T]

/** A plugin's own event, typed `plugin:NAME/TYPE`. Whoever does not know it skips it. */
export interface PluginEvent {
  seq: number
  time: number
  type: `plugin:${string}`
  data: Json
  ignorable: true
}

export type SessionEvent = CoreEvent | PluginEvent

/** The purpose of `/btw`'s request, the only one that may overlap the session's own. */
export const SIDE_QUESTION = 'btw'

/** Whether `event` starts or ends a side question, and so says nothing of the turn around it. */
export function isSideQuestion({ type, data }: SessionEvent): boolean {
  const isRequest = type === 'request/sent' || type === 'request/answered' || type === 'request/failed'
  return isRequest && data.purpose === SIDE_QUESTION
}

/** An event before the log has given it its place. */
export type EventDraft = { [K in EventType]: { type: K; data: EventData[K] } }[EventType]

/** What listeners hear at once, and the log never holds. A notice's `until` is when the wait that it
 * reports ends; a `transient` one is outdated by whatever comes next, and an empty one only ends it. */
export type LiveEvent =
  | ({ type: 'delta' } & ChunkPart)
  | { type: 'progress'; callId: string; text: string }
  | { type: 'notice'; level: 'info' | 'warning'; text: string; until?: number; transient?: boolean }
