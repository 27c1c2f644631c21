import type { Source } from '../core/protocol/messages.ts'
import { extendsHistory, type History, messagesOf } from '../core/protocol/state.ts'
import { apply, EMPTY } from '../core/session/fold.ts'
import type { SessionStore } from '../core/session/store.ts'
import { eventsOf } from './lookup.ts'
import { headerParts, messageParts, type Part } from './parts.ts'

/** How a session's context grew and shrank. Auxiliary requests are left out. */
export interface ContextSeries {
  /** `system` and `tools` stand for the system prompt and the tools' schemas. */
  sources: (Source | 'system' | 'tools')[]
  /** The bytes of text in request `n`, in the order of `sources`. Those that had not yet appeared are left off. */
  points: { n: number; seq: number; bytes: number[] }[]
  /** `n` is the number of the request before it. */
  compactions: { n: number; seq: number; kind: 'summary' | 'prune' }[]
}

type Sums = Map<ContextSeries['sources'][number], number>

/** The size of each request by source, in one pass over the log. */
export async function contextSeries(store: SessionStore, id: string): Promise<ContextSeries> {
  const sums: Sums = new Map()
  const series: Omit<ContextSeries, 'sources'> = { points: [], compactions: [] }
  let header = { system: 0, tools: 0 }
  let counted: History | undefined
  let state = EMPTY
  for await (const event of eventsOf(store, id)) {
    const { type, data, seq } = event
    if (type === 'request/header') {
      const parts = headerParts(data, seq)
      header = { system: bytesOf(parts, 'system'), tools: bytesOf(parts, 'tool') }
    } else if (type === 'compaction/summary' || type === 'compaction/prune') {
      const kind = type === 'compaction/summary' ? 'summary' : 'prune'
      series.compactions.push({ n: state.counts.requests, seq, kind })
    } else if (type === 'request/sent' && !data.purpose) {
      if (!extendsHistory(state.history, counted)) {
        for (const source of sums.keys()) sums.set(source, 0)
        counted = undefined
      }
      sums.set('system', header.system).set('tools', header.tools)
      for (const { source, bytes } of messagesOf(state.history, counted).flatMap(messageParts))
        sums.set(source, (sums.get(source) ?? 0) + bytes)
      counted = state.history
      series.points.push({ n: data.n, seq, bytes: [...sums.values()] })
    }
    state = apply(state, event)
  }
  return { sources: [...sums.keys()], ...series }
}

function bytesOf(parts: readonly Part[], kind: Part['kind']): number {
  return parts.reduce((sum, part) => sum + (part.kind === kind ? part.bytes : 0), 0)
}
