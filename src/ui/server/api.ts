// The shapes of the HTTP API. It holds types alone, which the browser client imports too.

import type { JsonObject, JsonSchema } from '../../core/protocol/json.ts'
import type { ImageRef } from '../../core/protocol/messages.ts'
import type { SessionInfo } from '../../core/session/store.ts'
import type { ApprovalPrompt, Reply, Status } from '../view/exchange.ts'

export type { AuditEntry } from '../../history/audit.ts'
export type { ChangingTurn } from '../../history/checkpoints/diff.ts'
export type { ChangedFile } from '../../history/checkpoints/renamed.ts'
export type { UndoReport } from '../../history/checkpoints/undo.ts'
export type { ContextSeries } from '../../history/context.ts'
export type { Part } from '../../history/parts.ts'
export type { RequestStats, Stats } from '../../history/stats.ts'
export type { Why } from '../../history/why.ts'
export type { Grant } from '../../plugins/permissions/grants.ts'

/** The body of every answer that is not 2xx. */
export interface Failure {
  error: { code: string; message: string }
}

export interface Meta {
  version: string
  /** The workspace that new sessions get by default. */
  cwd: string
  /** The user's home folder, for shortening paths. */
  userHome: string
}

/** What a new session takes over from an earlier one. */
export type Choices = Pick<Status, 'cwd' | 'model' | 'effort' | 'mode'>

/** Who has a session open for writing: this server, another process, or nobody. */
export type Holder = 'here' | 'elsewhere' | 'nobody'

export interface SessionRow extends SessionInfo {
  holder: Holder
  /** `asking`: it waits for a person. */
  state: 'idle' | 'working' | 'asking'
  /** In a search: the text that matched. */
  snippet?: string
  /** In a search: the event that holds it. */
  seq?: number
}

/** The `status` message of a stream. `conversation` is there if `holder` is `here`. */
export interface Standing {
  holder: Holder
  conversation?: Status
  /** A `!` command runs, and can be typed at. */
  takesKeys?: true
  /** An approval that waits in the store, as a fleet's do. */
  parked?: ApprovalPrompt
}

/** `id` is the session to show from now on: a command such as `/fork` changes it. */
export interface Submitted {
  id: string
  replies: Reply[]
}

export interface Withdrawn {
  withdrawn: { content: string; images?: readonly ImageRef[] }[]
}

/** What a fork holds, and unless it is a dry run, its id. */
export interface Forked {
  id?: string
  turns: number
  steps: number
  events: number
  /** The calls that the cut leaves open, whose outcome the fork takes as unknown. */
  openCalls: string[]
}

export type Gauges = Pick<Status, 'cost' | 'atLeast' | 'window'>

export interface ProviderRow {
  id: string
  isSetUp: boolean
  needsKey: boolean
}

export interface PluginRow {
  id: string
  state: 'enabled' | 'disabled' | 'missing'
  /** `built-in`, a path, or a package's name. */
  source: string
  /** `FILE:LINE` of its row. */
  origin?: string
  /** It cannot be disabled. */
  required: boolean
  schema?: JsonSchema
  /** Values under `headers` are masked. Sent back as they are, they keep what is stored. */
  config: JsonObject
  /** Why its settings cannot be changed from here. */
  fixed?: string
}

export interface Plugins {
  /** In the order of loading, then those that are not loaded. */
  plugins: PluginRow[]
  /** For each seam, its listeners' plugins in the order in which they are heard. */
  order: Record<string, string[]>
  /** Why no harness starts with the config as it is. */
  fault?: string
}
