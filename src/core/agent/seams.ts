import type { Answerer, Observer, Serial, Waterfall } from '../kernel/seams.ts'
import type { Agent, Answer, Question } from '../protocol/agent.ts'
import { ModelError } from '../protocol/errors.ts'
import type { InboxKind, LiveEvent, SessionEvent } from '../protocol/events.ts'
import type { ImageRef, Source } from '../protocol/messages.ts'
import type { ModelChoice, ModelSpec } from '../protocol/requests.ts'
import type { ToolSeams } from '../tools/call-session.ts'
import type { LlmSeams } from '../wire/seams.ts'

/** What every listener of the loop is given. `signal` fires when the turn is stopped. */
export interface Moment {
  readonly agent: Agent
  readonly signal: AbortSignal
}

/** Input that a step has claimed. An item without `id` is one that a plugin added. */
export interface Claimed {
  readonly id?: number
  readonly kind?: InboxKind
  readonly source?: Source
  readonly content: string
  readonly images?: readonly ImageRef[]
}

export type PreStepOutcome = { readonly input: readonly Claimed[] } | { readonly reject: string }

export interface RequestFailure extends Moment {
  readonly error: ModelError
  readonly spec: ModelSpec
  /** The attempt of this step that failed, from 1. */
  readonly attempt: number
}

/** To try again after a wait, or to give up, with another error if one is given. */
export type RetryDecision = { retry: true; delayMs?: number } | { retry: false; error?: ModelError }

/** The decision not to try again, with `why` added to the error. */
export function giveUp(error: ModelError, why: string): RetryDecision {
  const { code, message, status, retryAfterMs } = error
  return { retry: false, error: new ModelError(code, `${message} ${why}`, { status, retryAfterMs, cause: error }) }
}

/** One thing in a user's file, and what became of it. */
export interface FileItem {
  /** An absolute path. */
  file: string
  /** Such as `skill release` or `deny Read(.env)`. */
  what: string
  /** Why it is not in force. Without this, it is. */
  skipped?: string
  /** `reprise trust` shows it, and the service `trust` then covers it. */
  needsTrust?: boolean
}

export interface LoopSeams {
  /** Tools are about to be listed: the moment to register those that take time to find, such as a server's. It may recur. */
  'tools/discover': Serial<{ readonly agent?: undefined }>
  /** Nothing of this agent's is in flight, and a step is about to start: the moment to change plugins. */
  'agent/between-steps': Serial<Moment>
  /** A step is about to claim its input: the moment to inject standing context. */
  'agent/context': Serial<Moment & { readonly turnStart: boolean }>
  /** May rewrite or reject the input. A rejected prompt ends its turn, and rejected steering is dropped. */
  'agent/pre-step': Waterfall<Moment & { readonly input: readonly Claimed[] }, PreStepOutcome>
  'agent/request': Waterfall<Moment & Readonly<ModelChoice>, ModelChoice>
  'agent/request-error': Waterfall<RequestFailure, RetryDecision>
  /** The turn is about to close: the moment to queue more work. */
  'agent/turn-stopping': Serial<Moment>
  /** A turn that was stopped, failed or met a limit is about to close. It takes no more work, and waits 3 s at most. */
  'agent/turn-halted': Serial<Moment>
  /** A session was opened in this process. */
  'agent/opened': Serial<{ readonly agent: Agent }>
  /** `/reload` leaves this session open, so what was read from files for it is to be read again. */
  'agent/reloaded': Serial<{ readonly agent: Agent }>
  /** A session is about to be closed in this process. Cleaning up may take 10 s. */
  'agent/closing': Serial<{ readonly agent: Agent }>
  /** `reprise doctor` asks what was taken from the user's files. `agent` is never opened, and runs no turn. */
  'doctor/files': Serial<{ readonly agent: Agent; report(item: FileItem): void }>
  'question/request': Answerer<Question & { readonly agent: Agent }, Answer>
  /** Deltas, tools' progress and notices, which are not logged as such. */
  'agent/live': Observer<LiveEvent & { readonly agent: Agent }>
  'session/event': Observer<SessionEvent & { readonly agent: Agent }>
}

/** Every seam that a plugin can listen on. */
export interface Seams extends LoopSeams, LlmSeams, ToolSeams {}

/** The kind of each seam, in the order in which a turn meets them. */
export const SEAM_KINDS = {
  'tools/discover': 'serial',
  'agent/opened': 'serial',
  'agent/reloaded': 'serial',
  'agent/between-steps': 'serial',
  'agent/context': 'serial',
  'agent/pre-step': 'waterfall',
  'agent/request': 'waterfall',
  'llm/stream': 'stream',
  'agent/request-error': 'waterfall',
  'tools/pre-execute': 'gate',
  'approval/request': 'answerer',
  'question/request': 'answerer',
  'tools/execute': 'waterfall',
  'tools/post-execute': 'waterfall',
  'tools/result': 'observer',
  'agent/turn-stopping': 'serial',
  'agent/turn-halted': 'serial',
  'agent/closing': 'serial',
  'doctor/files': 'serial',
  'agent/live': 'observer',
  'session/event': 'observer',
} as const satisfies { [K in keyof Seams]: Seams[K]['kind'] }

export const SEAMS = Object.keys(SEAM_KINDS) as readonly (keyof Seams)[]
