import { JsonTraceSerializer } from '@opentelemetry/otlp-transformer'
import { VERSION } from '../../api.ts'
import type { PlacedSpan } from './spans.ts'

type SdkSpan = Parameters<typeof JsonTraceSerializer.serializeRequest>[0][number]

// The values of the API's SpanKind, SpanStatusCode and TraceFlags.
const [INTERNAL, CLIENT] = [0, 2]
const [UNSET, ERROR] = [0, 2]
const SAMPLED = 1

const SERVICE = { 'service.name': 'reprise', 'service.version': VERSION }
const RESOURCE: SdkSpan['resource'] = {
  attributes: SERVICE,
  getRawAttributes: () => Object.entries(SERVICE),
  merge: () => RESOURCE,
}
const SCOPE = { name: 'reprise', version: VERSION }

/** `spans` as the body of an OTLP request, in JSON. */
export function otlpOf(spans: readonly PlacedSpan[]): string {
  return new TextDecoder().decode(JsonTraceSerializer.serializeRequest(spans.map(sdkSpanOf)))
}

function sdkSpanOf(span: PlacedSpan): SdkSpan {
  const { name, traceId, spanId, parentSpanId, start, end, error, session, seq } = span
  const all = { ...span.attributes, 'gen_ai.conversation.id': session, 'reprise.seq': seq, 'error.type': error?.type }
  const contextOf = (id: string): ReturnType<SdkSpan['spanContext']> => ({ traceId, spanId: id, traceFlags: SAMPLED })
  return {
    name,
    kind: span.attributes['gen_ai.operation.name'] === 'chat' ? CLIENT : INTERNAL,
    spanContext: () => contextOf(spanId),
    parentSpanContext: parentSpanId ? contextOf(parentSpanId) : undefined,
    startTime: hrTime(start),
    endTime: hrTime(end),
    duration: hrTime(end - start),
    status: error ? { code: ERROR, message: error.message } : { code: UNSET },
    attributes: Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined)),
    links: [],
    events: [],
    ended: true,
    resource: RESOURCE,
    instrumentationScope: SCOPE,
    droppedAttributesCount: 0,
    droppedEventsCount: 0,
    droppedLinksCount: 0,
  }
}

function hrTime(ms: number): [number, number] {
  return [Math.floor(ms / 1000), Math.floor(ms % 1000) * 1e6]
}
