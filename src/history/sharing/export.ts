import { createHash } from 'node:crypto'
import type { SessionEvent } from '../../protocol/events.ts'
import { printable } from '../../protocol/text.ts'
import type { SessionStore } from '../../session/store.ts'
import { BUNDLE_HEAD, type Member } from '../bundle.ts'
import { familyOf } from '../family.ts'
import { eventsOf } from '../lookup.ts'
import { html } from './html.ts'
import { markdown } from './markdown.ts'
import { redactEvent } from './redact.ts'
import { type Entry, entriesOf } from './transcript.ts'

export interface ExportOptions {
  /** By default, `bundle`. */
  format?: 'bundle' | 'markdown' | 'html'
  /** Masks secrets and leaves out the blobs. The result can no longer be verified or replayed. */
  redact?: boolean
  /** Exact values for `redact` to mask, besides what looks like a secret. */
  secrets?: readonly string[]
}

/** A session and its subagents as one text file, a piece at a time. */
export async function* exportSession(
  store: SessionStore,
  id: string,
  options: ExportOptions = {},
): AsyncGenerator<string> {
  const family = await familyOf(store, id)
  if (options.format === 'markdown') yield* markdown(entries(store, family, options))
  else if (options.format === 'html') yield* html(entries(store, family, options), `Session ${id}`)
  else yield* sealed(records(store, family, options))
}

async function* events(store: SessionStore, id: string, options: ExportOptions): AsyncGenerator<SessionEvent> {
  // One secret may hold another, so the longest goes first.
  const secrets = options.secrets?.toSorted((a, b) => b.length - a.length) ?? []
  for await (const event of eventsOf(store, id)) yield options.redact ? redactEvent(event, secrets) : event
}

async function* entries(store: SessionStore, family: Member[], options: ExportOptions): AsyncGenerator<Entry> {
  for (const { id } of family) for await (const event of events(store, id, options)) yield* entriesOf(event)
}

async function* records(store: SessionStore, family: Member[], options: ExportOptions): AsyncGenerator<object> {
  yield BUNDLE_HEAD
  for (const { id, parent } of family) {
    yield { session: id, parent }
    for await (const event of events(store, id, options)) yield { event }
    // A blob is named by its hash and may be a file that undo writes back, so it cannot be masked.
    if (options.redact) continue
    const blobs = await store.blobs(id)
    for (const blob of await store.listBlobs(id))
      yield { blob, base64: Buffer.from(await blobs.get(blob)).toString('base64') }
  }
}

async function* sealed(all: AsyncIterable<object>): AsyncGenerator<string> {
  const hash = createHash('sha256')
  for await (const record of all) {
    const line = `${printable(JSON.stringify(record))}\n`
    hash.update(line)
    yield line
  }
  yield `${JSON.stringify({ end: true, sha256: hash.digest('hex') })}\n`
}
