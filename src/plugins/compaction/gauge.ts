import type { Block, Fold, ImageRef, ModelSpec, RequestHeader } from '../../api.ts'
import { estimateTokens } from '../../api.ts'

/** How full the context is, and what has been tried about it. */
export interface Gauge {
  /** The size of the next request: the last reported usage, plus an estimate of all that came after. */
  tokens: number
  headerTokens: number
  /** The size that the last compaction left, whether or not it helped. */
  left: number
  /** The windows that overflows revealed, by model, and what was `listed` for it then. */
  windows: Record<string, { window: number; listed?: number }>
  /** Summaries that were begun in this turn since the last one that was applied. */
  attempts: number
  /** Overflows in this turn since the last reply. */
  overflows: number
}

const IMAGE_TOKENS = 1500
/** What a protocol wraps around a message or a block. */
const FRAME_TOKENS = 8
/** After a compaction, the context must grow by this share of the window before the next. */
const MIN_GROWTH = 0.05

/** Keeps the gauge, at a cost per event that does not depend on the history. */
export const gauge: Fold<Gauge> = {
  cacheAs: 'gauge',
  init: () => ({ tokens: 0, headerTokens: 0, left: 0, windows: {}, attempts: 0, overflows: 0 }),
  apply(value, event) {
    switch (event.type) {
      case 'turn/start':
        value.attempts = 0
        value.overflows = 0
        break
      case 'request/header': {
        const tokens = headerTokens(event.data)
        value.tokens += tokens - value.headerTokens
        value.headerTokens = tokens
        break
      }
      case 'user/message':
        value.tokens += contentTokens(event.data)
        break
      case 'tool/result':
        if (!event.data.parent) value.tokens += contentTokens(event.data)
        break
      case 'assistant/message': {
        const { usage, blocks } = event.data
        value.tokens = (usage?.input || value.tokens) + (usage?.output || blockTokens(blocks))
        value.left = Math.min(value.left, value.tokens)
        value.overflows = 0
        break
      }
      case 'compaction/summary':
        value.attempts = 0
        break
      case 'plugin:compaction/attempt':
        value.attempts++
        break
      case 'plugin:compaction/overflow': {
        const { model, window, listed } = event.data as { model: string; window?: number; listed?: number }
        if (window) value.windows[model] = { window, listed }
        value.overflows++
        break
      }
      case 'plugin:compaction/left':
        value.tokens = (event.data as { tokens: number }).tokens
        value.left = value.tokens
        break
    }
    return value
  },
}

/** The most that a request should hold, so that there is room for the reply, and for a summary. */
export function limitOf(window: number, { maxTokens = 0 }: ModelSpec): number {
  return window - Math.min(Math.max(window * 0.2, maxTokens), window * 0.4)
}

/** Whether it is time to compact before the next request. */
export function isNearLimit({ tokens, left }: Gauge, window: number, spec: ModelSpec): boolean {
  return tokens > limitOf(window, spec) && tokens > left + window * MIN_GROWTH
}

/** What an overflow revealed holds until the listed window changes, as when a local server is given more. */
export function windowOf({ windows }: Gauge, spec: ModelSpec, listed: number | undefined): number | undefined {
  const learnt = windows[modelId(spec)]
  return learnt && learnt.listed === listed ? learnt.window : listed
}

/** `PROVIDER/MODEL`. */
export function modelId({ provider, model }: ModelSpec): string {
  return `${provider}/${model}`
}

/** An estimate for a user's message or a call's result. */
export function contentTokens({ content, images }: { content: string; images?: readonly ImageRef[] }): number {
  return textTokens(content) + (images?.length ?? 0) * IMAGE_TOKENS
}

/** An estimate for a reply. */
export function blockTokens(blocks: readonly Block[]): number {
  return blocks.reduce((sum, block) => sum + textTokens(block.kind === 'call' ? block.arguments : block.text), 0)
}

function headerTokens({ system, tools }: RequestHeader): number {
  return textTokens(JSON.stringify([system, tools]))
}

function textTokens(text: string): number {
  return estimateTokens(Buffer.byteLength(text)) + FRAME_TOKENS
}
