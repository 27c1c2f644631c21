// What passes between a conversation and whoever shows it. All of it is plain JSON, and all of its text is untrusted.

import type { Price } from '../../core/protocol/requests.ts'
import type { Mode } from '../../core/protocol/settings.ts'
import type { Choice, CommandInfo, Reply } from '../../core/protocol/slash.ts'
import type { ApprovalPrompt } from '../../core/protocol/tools.ts'

export type { ApprovalPrompt, Choice, CommandInfo, Reply }

/** The model's question. The answer may be one of the `choices`, or any text. */
export interface QuestionPrompt {
  kind: 'question'
  id: number
  question: string
  choices: readonly string[]
}

export type Prompt = ApprovalPrompt | QuestionPrompt

/** For an approval, `answer` is `once`, `always` or `reject`. */
export interface PromptAnswer {
  answer: string
  feedback?: string
}

/** How a conversation stands, beyond what its log says. */
export interface Status {
  id: string
  cwd: string
  model: string
  effort?: string
  mode: Mode
  /** A turn or a `!` command is running. */
  busy: boolean
  /** It is busy with a slash command, such as `/race`, and takes no input until that ends. */
  occupied?: boolean
  /** The log owes work that a crash cut off. `/continue` takes it up. */
  unfinished: boolean
  /** The model's window in tokens, and the session's cost in USD, where they are known. */
  window?: number
  cost?: number
  /** Some usage was not reported, so the cost may be more. */
  atLeast?: true
  /** The background jobs that run. */
  jobs: readonly { id: number; label: string }[]
  prompt?: Prompt
}

/** What a session has to work with. */
export interface Loaded {
  /** Paths, as they are best shown. */
  instructions: readonly string[]
  skills: readonly string[]
  servers: readonly { name: string; state: string; tools: number; error?: string }[]
  /** `reason` says why it is off. */
  sandbox: { on: boolean; reason?: string }
}

/** A model that can be chosen. What is unknown is null. */
export interface Listing {
  id: string
  provider: string
  model: string
  default: boolean
  contextWindow: number | null
  price: Price | null
}

/** A line of text as a command's reply. */
export function said(text: string, level: 'info' | 'warning' = 'info'): Reply {
  return { kind: 'text', level, text }
}

/** Patches as a command's reply, without the rest of what `files` hold. */
export function diffReply(files: readonly { path: string; status: string; patch: string }[]): Reply {
  if (files.length === 0) return said('No file changes.')
  return { kind: 'diff', files: files.map(({ path, status, patch }) => ({ path, status, patch })) }
}
