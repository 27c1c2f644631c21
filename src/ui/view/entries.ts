import type { LoggedCard } from '../../core/protocol/cards.ts'
import type { EventData } from '../../core/protocol/events.ts'
import type { JsonObject } from '../../core/protocol/json.ts'
import type { ImageRef, Source } from '../../core/protocol/messages.ts'

interface Common {
  /** Its place in the transcript. */
  readonly index: number
  /** The event that began it, and when that was. */
  readonly seq: number
  readonly time: number
  readonly turn: number
  /** It will not change again. */
  done: boolean
  /** Grows with each change, so that a rendering can be kept until then. */
  revision: number
}

/** What the user said, as they typed it. */
export interface UserEntry extends Common {
  kind: 'user'
  text: string
  images: readonly ImageRef[]
  /** For a prompt that started a turn: the last event and the last step before it, which a rewind goes back to. */
  before?: { seq: number; step: number }
}

/** Input that someone else gave the model: a file, or a plugin. `standing` is routine, such as the date. */
export interface ContextEntry extends Common {
  kind: 'context'
  source: Source
  text: string
  standing: boolean
}

/** The model's words. Until it is done, `text` only grows. `dropped`: its request failed, and the model never sees it. */
export interface TextEntry extends Common {
  kind: 'text' | 'reasoning'
  text: string
  dropped?: true
  /** When its last piece came. */
  until: number
}

export interface CallEntry extends Common {
  kind: 'call'
  callId: string
  name: string
  arguments: JsonObject
  card?: LoggedCard
  /** The enclosing call, for one that a program made. It comes earlier in the transcript. */
  parent?: string
  status: 'waiting' | 'asking' | 'running' | 'settled'
  /** The end of its output so far, or of a subagent's doings. It is not logged, and is emptied by the result. */
  output: string
  asked?: EventData['approval/asked']
  decided?: EventData['approval/decided']
  dispatched?: EventData['tool/dispatched'] & { time: number }
  /** `details` may hold a `diff`, `todos`, an `exitCode`, a `job`, or a subagent's session as `child`. */
  result?: EventData['tool/result'] & { time: number }
}

/** A command that the user ran with `!`. `ending` is absent if it succeeded, or still runs. */
export interface ShellEntry extends Common {
  kind: 'shell'
  command: string
  output: string
  ending?: string
}

/** Something that happened: a failure, a stop, a compaction, an undo. `detail` is for whoever expands it. */
export interface NoteEntry extends Common {
  kind: 'note'
  level: 'info' | 'warning' | 'error'
  text: string
  detail?: string
}

/** One item of a conversation. All of its text is untrusted, and must be escaped for wherever it is shown. */
export type Entry = UserEntry | ContextEntry | TextEntry | CallEntry | ShellEntry | NoteEntry

export interface Todo {
  content: string
  status: 'pending' | 'in_progress' | 'completed'
}

/** What an open turn is doing, and since when. */
export interface Activity {
  what: 'Working' | 'Waiting for the model' | 'Thinking' | 'Writing' | 'Preparing a call' | 'Running' | 'Stopping'
  since: number
  /** A stall or a retry, in place of `what`. `until` is when the wait ends: show it as "TEXT in 3 s". */
  notice?: { text: string; until?: number }
}
