import type { StreamEvent } from '../../api.ts'
import type { RequestLimits } from './settings.ts'

export type Silence = 'STALLED' | 'TERMINAL_TIMEOUT'

/** How far a stream has come, and so how much silence it may keep. It reads no clock: it is told of each wait. */
export class StreamProgress {
  connected = false
  /** How long the provider has been waited for since its last content. */
  quietMs = 0
  /** The same, since its last block closed. */
  #closedMs = 0
  /** The same, since a reasoning block last closed: silence that was allowed then must not count afterwards. */
  #sinceReasoningMs = 0
  #hadContent = false
  #hadBlock = false
  readonly #open = new Map<number, boolean>()
  #reasoningBlocks = 0

  waited(ms: number): void {
    this.quietMs += ms
    this.#closedMs += ms
    this.#sinceReasoningMs += ms
  }

  see(event: StreamEvent): void {
    this.connected = true
    if (event.type === 'block-start') {
      this.#hadBlock = true
      this.#open.set(event.index, event.kind === 'reasoning')
      if (event.kind === 'reasoning') this.#reasoningBlocks++
    } else if (event.type === 'block-end') {
      if (this.#open.get(event.index)) {
        this.#reasoningBlocks--
        this.#sinceReasoningMs = 0
      }
      if (this.#open.delete(event.index)) this.#closedMs = 0
    }
    if (event.type === 'working') this.#closedMs = 0
    const content = event.type === 'delta' ? event.text : event.type === 'block-start' && event.name
    if (!content && event.type !== 'working') return
    this.#hadContent ||= Boolean(content)
    this.quietMs = 0
  }

  /** The silence that would trip the guard now: its code, its setting, and how much more waiting is allowed. */
  allowance(limits: RequestLimits): { code: Silence; setting: keyof RequestLimits; limitMs: number; leftMs: number } {
    if (this.#hadBlock && this.#open.size === 0) {
      const limitMs = limits.terminalGraceMs
      return { code: 'TERMINAL_TIMEOUT', setting: 'terminalGraceMs', limitMs, leftMs: limitMs - this.#closedMs }
    }
    const { stalledMs, thinkingMs = stalledMs } = limits
    const setting = limits.thinkingMs === undefined ? 'stalledMs' : 'thinkingMs'
    const thinking = { code: 'STALLED', setting, limitMs: thinkingMs, leftMs: thinkingMs - this.quietMs } as const
    if (!this.#hadContent || this.#reasoningBlocks > 0 || setting === 'stalledMs') return thinking
    const leftMs = stalledMs - Math.min(this.quietMs, this.#sinceReasoningMs)
    return { code: 'STALLED', setting: 'stalledMs', limitMs: stalledMs, leftMs }
  }
}
