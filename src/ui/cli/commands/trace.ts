import { messageOf, RepriseError } from '../../../core/protocol/errors.ts'
import { count } from '../../../core/protocol/text.ts'
import { eventsOf } from '../../../history/lookup.ts'
import { BATCH, type Collector, collectorAt, deliver } from '../../../plugins/telemetry/collector.ts'
import { name as plugin, type TelemetryConfig } from '../../../plugins/telemetry/index.ts'
import { otlpOf } from '../../../plugins/telemetry/otlp.ts'
import { type LogReader, recordedSpans } from '../../../plugins/telemetry/recorded.ts'
import { configOf } from '../config.ts'
import { type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { namedSession } from '../named-session.ts'
import { jsonLine, print } from '../terminal.ts'

type TraceFlags = PlaceFlags & { endpoint?: string; content?: boolean }

/** `reprise trace`. */
export async function trace(name: string, flags: TraceFlags): Promise<void> {
  const { store, id } = await namedSession(name, flags)
  const collector = flags.json ? undefined : await collectorFor(flags)
  const all = new Set(await store.find(''))
  const read: LogReader = async function* (session) {
    if (session === id || all.has(session)) yield* eventsOf(store, session)
  }
  const spans = await recordedSpans(read, id, flags.content ?? false)
  if (!collector) return print(jsonLine(JSON.parse(otlpOf(spans))))
  const { origin } = collector.url
  for (let sent = 0; sent < spans.length; sent += BATCH)
    await deliver(collector, spans.slice(sent, sent + BATCH), process.env).catch((cause) => {
      const progress = `${sent} of ${count(spans.length, 'span')} were sent`
      throw new RepriseError(
        'TRANSPORT',
        `${origin} failed: ${messageOf(cause)}. ${progress}. Check it, and try again.`,
      )
    })
  await print(`Sent ${count(spans.length, 'span')} to ${origin}.\n`)
}

async function collectorFor(flags: TraceFlags): Promise<Collector> {
  const { plugins } = await configOf(workspaceOfFlags(flags))
  const { endpoint, headers } = (plugins.find(({ id }) => id === plugin)?.config ?? {}) as TelemetryConfig
  const configured = endpoint ? collectorAt(endpoint, headers) : undefined
  if (flags.endpoint === undefined) {
    if (configured) return configured
    throw new RepriseError('USAGE', 'No endpoint is set. Give --endpoint URL, or print the spans with --json.')
  }
  const given = collectorAt(flags.endpoint)
  // The configured headers are credentials for one collector alone.
  return given.url.origin === configured?.url.origin ? { ...configured, url: given.url } : given
}
