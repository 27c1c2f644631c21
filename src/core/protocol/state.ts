import type { LoggedCard } from './cards.ts'
import type { EventData, InboxItem, TurnOutcome } from './events.ts'
import { deepFreeze } from './json.ts'
import type { CallBlock, CallResult, Message, StopReason, Usage } from './messages.ts'
import type { RequestHeader } from './requests.ts'
import type { Settings } from './settings.ts'

/** The history, newest first. States share their past, so appending is O(1) and changes nothing. */
export interface History {
  readonly message: Message
  readonly earlier: History | undefined
  readonly length: number
}

/** A request's body up to the last message of `history`, from which another process can go on. */
export interface Encoded {
  header: RequestHeader
  history: History | undefined
  bytes: Uint8Array
  items: number
}

/** How far a call has come. `dispatched` is the point of no return: from there on it may have had effects. */
export type CallPhase = 'proposed' | 'called' | 'asked' | 'decided' | 'dispatched' | 'settled'

export interface CallState {
  readonly block: CallBlock
  readonly phase: CallPhase
  readonly card?: LoggedCard
  /** The enclosing call, for a call that a tool made. */
  readonly parent?: string
  /** For a call that makes calls: how many have settled, and the newest of them. */
  readonly made?: { readonly count: number; readonly newest: readonly string[] }
  /** Its tool can go on from where a crash cut it off. */
  readonly resumable?: boolean
  /** It was copied from another session, where it may have run. */
  readonly inherited?: boolean
  /** Set once it was rejected, so that a crash cannot turn a no into a second question. */
  readonly rejection?: EventData['approval/decided']
  /** A person rejected a call before it, on which it may depend. */
  readonly followsRejection?: boolean
  readonly result?: CallResult
}

export interface StepState {
  /** Taking input; waiting for the model; between attempts; or holding the model's reply. */
  readonly phase: 'input' | 'streaming' | 'failed' | 'replied'
  readonly attempts: number
  readonly calls: readonly CallState[]
}

export interface TurnState {
  /** Set once the turn must close. */
  readonly stop?: TurnOutcome
  readonly steps: number
  /** How many calls were refused because nobody was there to approve them. */
  readonly unanswered: number
  /** The text of this turn's newest assistant message. */
  readonly answer: string
}

/** All that the driver knows of a session: a fold of its log. */
export interface SessionState {
  /** The `seq` of the next event. */
  readonly seq: number
  readonly id: string
  /** For a subagent: the session that started it, and all those above it, the top one first. */
  readonly parent?: string
  readonly ancestors: readonly string[]
  readonly settings: Settings
  readonly header?: RequestHeader
  readonly history: History | undefined
  readonly inbox: readonly InboxItem[]
  /** The newest text queued on each topic of standing context. */
  readonly topics: Readonly<Record<string, string>>
  /** The deferred tools whose specs the model has, and the `seq` of the result that gave each. */
  readonly specs: Readonly<Record<string, { readonly hash: string; readonly seq: number }>>
  readonly counts: {
    readonly turns: number
    readonly steps: number
    readonly requests: number
    readonly inputs: number
  }
  /** The inbox id of the newest prompt that a turn was started for. */
  readonly prompt?: number
  readonly turn?: TurnState
  readonly step?: StepState
  /** The purpose of the newest request, if it is auxiliary and has not ended. */
  readonly aside?: string
  /** The history ends in a message that the model has not answered. */
  readonly awaitsReply: boolean
  readonly lastReply?: { readonly stop: StopReason; readonly usage?: Usage }
  readonly lastTurn?: TurnResult
}

/** How a turn ended, and what it answered. */
export type TurnResult = TurnOutcome & Pick<TurnState, 'answer' | 'unanswered'>

/** The messages of `history` that follow `since` (all, by default), oldest first. */
export function messagesOf(history: History | undefined, since?: History): Message[] {
  const messages: Message[] = []
  for (let node = history; node && node !== since; node = node.earlier) messages.push(node.message)
  return messages.reverse()
}

/** The history that `messages`, oldest first, make. */
export function historyOf(messages: readonly Message[], earlier?: History): History | undefined {
  let history = earlier
  for (const message of messages)
    history = Object.freeze({ message: deepFreeze(message), earlier: history, length: (history?.length ?? 0) + 1 })
  return history
}

/** Whether `history` is `past` with more messages after it. */
export function extendsHistory(history: History | undefined, past: History | undefined): boolean {
  let node = history
  while (node && node.length > (past?.length ?? 0)) node = node.earlier
  return node === past
}

/** A session's id after those of its ancestors, as registrations are scoped: what binds a parent binds its children. */
export function lineageOf({ ancestors, id }: SessionState): string {
  return ancestors.length > 0 ? [...ancestors, id].join('/') : id
}
