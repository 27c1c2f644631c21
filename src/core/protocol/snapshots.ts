import type { Intent } from './intents.ts'
import type { ToolCall } from './tools.ts'

/** What a path holds. A `blob` is a file's bytes, or a symlink's target. */
export type Version =
  { kind: 'file'; mode: number; blob: string } | { kind: 'link'; blob: string } | { kind: 'folder'; mode: number }

/** `path` is relative to the workspace, and `null` means that nothing was there. */
export type FileChange = { path: string; before: Version | null; after: Version | null }

/**
 * Where a call stands in its session. With `job`, it is the time between two calls in which that job ran.
 * With `hookBegan`, it is the time from then on in which hooks ran. With `aside`, the user is as likely to have been at
 * work, so it is not undone with the rest of its turn.
 */
export type CallPlace = {
  callId: string
  turn: number
  step: number
  job?: number
  hookBegan?: number
  aside?: boolean
}

/** What a watch must know of a call, or of the hooks that stand in for one. */
export type WatchedCall = Pick<ToolCall, 'agent' | 'callId' | 'name' | 'arguments' | 'intents' | 'signal'>

/** The data of `plugin:checkpoints/changed`: what one call did to the workspace. */
export type Changed = CallPlace & {
  files: FileChange[]
  /** What it changed, or may have, that was not kept: each in words. */
  skipped: string[]
  /** What it removed or replaced of what is kept by links. `vault` names a trash folder, which has `count` outermost paths. */
  removed?: { vault: string; paths: string[]; count: number }[]
  /** All that `skipped` names is new or has grown in place, so no other file can be what became of it. */
  intact?: boolean
  /** It was found after a crash, or beside a job that nobody waited for, and so may hold what others did. */
  recovered?: boolean
  /** It ran on a machine that takes no snapshots. */
  remote?: boolean
  /** It is the changes of this worktree, brought home. It is undone by itself, and not with the turn before it. */
  worktree?: string
  /** For changes that were brought home: the worktree's folder that `files` are relative to. */
  from?: string
}

/** Each side lists the path's entries in git's index as "MODE OBJECT STAGE FLAGS...": none, one, or in a merge several. */
export type IndexChange = { path: string; before: string[]; after: string[] }

/** What a call did to the repository. `commit` is where it moved HEAD to. */
export type Staged = { files: IndexChange[]; commit?: string }

/** What a call did, with the content in the session's blobs. */
export interface Checkpoint {
  /** Absent if it changed nothing. */
  changed?: Changed
  /** With `hasJob`: what else changed during a call that names all that it writes. */
  beside?: Changed
  /** Call it once `changed` is logged. Until then `recover` finds the call again. */
  drop(): void
  /** Call it once, if it is there. */
  staged?(): Promise<Staged | undefined>
}

export interface WatchOptions {
  place: CallPlace
  /** The intents by which the call may write, if it declares any. */
  effects: readonly Intent[] | undefined
  /** The call must not run if a snapshot fails now, though `lossOf` did not foresee that. */
  isRequired: boolean
  /** A job may write anywhere meanwhile. */
  hasJob?: boolean
  /** Looks from the end of the last watch and not from now, since a job has been writing meanwhile. */
  continues?: boolean
  /** Of the ignored files that are written, only these count. Without it, all do. */
  onlyIgnored?: ReadonlySet<string>
  /** Hears that a command or a job was stopped, since it was about to write a file that could not be copied first. */
  onStopped?(path: string): void
  /** Hears why a snapshot failed. */
  onFailure(cause: string): void
}

/** Finds out what calls do to one session's workspace and added folders. */
export interface Snapshots {
  /** The first thing that a command visibly destroys and that cannot be kept. It fails if nothing can be. */
  lossOf(call: ToolCall): Promise<string | undefined>
  /** Looks before a call, and gives the function that looks again after it. */
  watch(call: WatchedCall, options: WatchOptions): Promise<() => Promise<Checkpoint>>
  /** What the calls that a crash cut off had changed. */
  recover(): Promise<Checkpoint[]>
}
