import type { Blobs } from '../protocol/agent.ts'
import type { SessionEvent } from '../protocol/events.ts'
import type { ApprovalAnswer, ApprovalPrompt } from '../protocol/tools.ts'

/** The one writer of a session. After a failed write, every call but `close` fails with `LOG_WRITE_FAILED`. */
export interface LogWriter {
  /** Whether a write has failed. A writer that learns of it only in `sync` may leave this out. */
  readonly failed?: boolean
  /** Takes the next event. It is written soon, together with its neighbours. */
  append(event: SessionEvent): void
  /** Resolves once all that was appended would survive a power cut. With `inBackground`, the caller works meanwhile. */
  sync(inBackground?: boolean): Promise<void>
  /** Syncs if it can, and gives up the lock. A store may keep what `derived` then gives, for `open` to offer. */
  close(derived?: () => unknown): Promise<void>
}

export interface SessionInfo {
  id: string
  /** Its name, or else from the first prompt. */
  title: string
  /** What a person has called it. */
  name?: string
  cwd: string
  /** In milliseconds since the epoch. */
  created: number
  updated: number
  /** The session whose subagent this is. */
  parent?: string
  /** The session that this one is a fork of. */
  forkOf?: string
}

/** A line of a log that may be damaged, counted from 1. It has no event if it cannot be trusted. */
export interface SalvagedLine {
  line: number
  event?: SessionEvent
}

/** Where a workspace is now. It `isLost` if it was not found, and another folder has taken its place at `cwd`. */
export interface Whereabouts {
  cwd: string
  isLost?: boolean
}

/** Where sessions are kept. Ids are whole ones; an unknown id fails with `SESSION_NOT_FOUND`. */
export interface SessionStore {
  /** Makes an empty session of the workspace `cwd`, and locks it. */
  create(id: string, cwd: string): Promise<LogWriter>
  /** Keeps a new session from being read or opened, even after a kill, until the function that it gives is called. */
  markUnfinished?(id: string): () => void
  /**
   * Locks a session (or fails with `SESSION_LOCKED`), and hands each of its events to `visit`. If that throws,
   * or the log is damaged, it lets go having changed nothing. A torn last line is dropped.
   * It may first offer `restore` what was derived from a start of this very log. Given true, it skips those events.
   */
  open(id: string, visit: (event: SessionEvent) => void, restore?: (derived: unknown) => boolean): Promise<LogWriter>
  /**
   * The events in order, a batch at a time, without locking or changing anything. It ends at a torn last line.
   * At damage elsewhere it yields all that came before, then fails with `LOG_DAMAGED`.
   * It starts at the seq `from`, or if that is negative, so far before the end. What it skips costs next to nothing.
   */
  read(id: string, from?: number): AsyncIterable<readonly SessionEvent[]>
  /** Quickly reads a part of a log, and passes over the rest unchecked. False if it must be `read` instead. */
  skim?(id: string, skimmer: Skimmer): boolean
  /** Calls `listener` soon after the log grows, whoever writes it, and maybe at other times. It gives the way to stop. */
  watch(id: string, listener: () => void): Promise<() => void>
  /** Those of `ids` that seem to have a writer. Unlike `inspect`, it never gets in a writer's way. */
  writing(ids: readonly string[]): Promise<string[]>
  /** Every line, going on past damage. */
  salvage(id: string): AsyncIterable<SalvagedLine>
  /** The sessions of the workspace `cwd`, or all, the most recently written first. It may stop at `limit`. */
  list(filter?: { cwd?: string; topLevel?: boolean; limit?: number }): Promise<SessionInfo[]>
  /** Only a store that follows workspaces when they move has this. */
  moves?: {
    /** Where the workspace is now that the log of `id` names as `cwd`. */
    follow(id: string, cwd: string): Promise<Whereabouts>
    /** Makes it a session of the folder `cwd`. */
    assign(id: string, cwd: string): void
  }
  /** Gives a session a name. It is kept beside the log, so that a listing need not read to the end, and no fork has it. */
  rename?(id: string, name: string): Promise<void>
  /** The ids that start with `prefix`. */
  find(prefix: string): Promise<string[]>
  /** Where the log is: a path, or a URL. */
  locate(id: string): Promise<string>
  blobs(id: string): Promise<Blobs>
  /** The hashes of a session's blobs, in order. */
  listBlobs(id: string): Promise<string[]>
  /** How much a session's log and blobs hold, and whether it has a writer just now. */
  inspect(id: string): Promise<{ bytes: number; locked: boolean }>
  /** Deletes a session and its blobs. It fails with `SESSION_LOCKED` while the session has a writer. */
  remove(id: string): Promise<void>
  /** Gives session `to` all the blobs of session `from`, such that removing either leaves the other whole. */
  copyBlobs(from: string, to: string): Promise<void>
}

/** Approvals that wait in a store while no process has their session open. */
export interface ParkedApprovals {
  /** The one that session `id`, or a subagent of it, waits for. */
  waiting(id: string): Promise<ApprovalPrompt | undefined>
  /** Answers it, and has the session go on. False if that prompt no longer waits. */
  answer(id: string, prompt: number, answer: ApprovalAnswer): Promise<boolean>
}

/** What a store's URL leads to. */
export interface RemoteStore extends SessionStore {
  approvals: ParkedApprovals
  close(): Promise<void>
}

/** Picks events from a log by their types, and sees each before it is asked about the next. */
export interface Skimmer {
  wants(type: string): boolean
  visit(event: SessionEvent): 'done' | undefined
}
