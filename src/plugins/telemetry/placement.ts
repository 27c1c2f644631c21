import { sha256 } from '../../api.ts'
import type { OpenSpan, Span } from './spans.ts'

/** Where a span is among all traces. */
export interface Place {
  traceId: string
  spanId: string
  parentSpanId?: string
}

export type PlacedSpan = Span & Place & { session: string }

const digest = (text: string, length: number): string => sha256(text).slice(0, length)

/** A span's ids. An outermost span starts a trace, unless it is a subagent's and `caller` gave it its task. */
export function placeOf(session: string, { seq, parent, root }: OpenSpan, caller: Place | undefined): Place {
  return {
    traceId: caller?.traceId ?? digest(`trace ${session} ${root}`, 32),
    spanId: digest(`span ${session} ${seq}`, 16),
    parentSpanId: parent === undefined ? caller?.spanId : digest(`span ${session} ${parent}`, 16),
  }
}
