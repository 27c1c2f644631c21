import { isRecord, type Json } from './json.ts'

/** Who put a piece of text in front of the model. The harness stamps it. */
export type Source = 'user' | 'model' | `tool:${string}` | `file:${string}` | `plugin:${string}`

/** An image, kept as a blob beside the log. */
export interface ImageRef {
  blob: string
  mediaType: string
}

interface Replayable {
  /** What the provider needs back with this block (a signature, its own spelling). Dropped for another provider. */
  replay?: Json
}

export interface TextBlock extends Replayable {
  kind: 'text' | 'reasoning'
  text: string
}

export interface CallBlock extends Replayable {
  kind: 'call'
  /** Unique in the session. */
  id: string
  name: string
  /** Always the JSON text of an object, so that the history stays valid. */
  arguments: string
  /** Set when the model's own arguments were unusable: why. `arguments` is then `{}`, and the call never runs. */
  malformed?: string
}

export type Block = TextBlock | CallBlock

/** Why the model stopped: it was done, it awaits results, it hit its output limit, it refused, or we cancelled. */
export type StopReason = 'end' | 'calls' | 'length' | 'refusal' | 'cancelled'

/** Token counts of one request. `input` includes `cacheRead` and `cacheWrite`; `output` includes `reasoning`. */
export interface Usage {
  input: number
  output: number
  cacheRead?: number
  cacheWrite?: number
  reasoning?: number
  /** What the provider says that it charged, in USD. */
  cost?: number
}

interface Prunable {
  /** The `compaction/prune` event that replaced its content, and whose it was. */
  pruned?: { seq: number; source: Source }
}

export interface UserMessage extends Prunable {
  role: 'user'
  seq: number
  source: Source
  content: string
  images?: readonly ImageRef[]
  /** Set on standing context: a later message on the same topic supersedes it. */
  topic?: string
  /** It started a turn. */
  prompt?: true
  /** It stands for earlier messages, so its `seq` is higher than those of the messages after it. */
  summary?: true
}

export interface AssistantMessage extends Prunable {
  role: 'assistant'
  seq: number
  provider: string
  model: string
  blocks: readonly Block[]
}

export interface CallResult extends Prunable {
  seq: number
  callId: string
  name: string
  isError: boolean
  content: string
  images?: readonly ImageRef[]
}

/** The results of all the calls of one assistant message, in the model's order. */
export interface ResultsMessage {
  role: 'results'
  seq: number
  results: readonly CallResult[]
}

/** One entry of the history, in no provider's format. `seq` is the event that made it. */
export type Message = UserMessage | AssistantMessage | ResultsMessage

/** What an assistant message says to the user, without its reasoning and calls. */
export function textOf(blocks: readonly Block[]): string {
  let said = ''
  for (const block of blocks) if (block.kind === 'text' && block.text) said += said ? `\n\n${block.text}` : block.text
  return said
}

/** The same without what the provider marks as commentary, unless that is all that it says. */
export function answerOf(blocks: readonly Block[]): string {
  const answer = textOf(blocks.filter(({ replay }) => !isRecord(replay) || replay.phase !== 'commentary'))
  return answer.trim() ? answer : textOf(blocks)
}

export const IMAGES_FAULT = 'images must be a list of { blob, mediaType }, where blob is what blobs.put gave'

/** Whether `value` is a list of images. A bad one in the history would fail every later request. */
export function areImages(value: unknown): value is readonly ImageRef[] {
  const isImage = (image: Partial<ImageRef> | null): boolean =>
    /^[\da-f]{64}$/.test(String(image?.blob)) && /^image\/[\w.+-]+$/.test(String(image?.mediaType))
  return Array.isArray(value) && value.every(isImage)
}

/** The answer to a request that is no step of a session. */
export interface Completion {
  text: string
  stop: StopReason
  usage?: Usage
}
