import { createHash, randomUUID } from 'node:crypto'
import { lstatSync } from 'node:fs'
import { rename, rm, writeFile } from 'node:fs/promises'
import { dirname, extname, join } from 'node:path'
import { codeOf, messageOf, RepriseError } from '../../core/protocol/errors.ts'
import type { SessionEvent } from '../../core/protocol/events.ts'
import type { Pricer } from '../../core/protocol/spend.ts'
import { printable } from '../../core/protocol/text.ts'
import { FILE_MODE } from '../../core/session/folders.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { BUNDLE_HEAD, BUNDLE_LIMITS, type Member } from '../bundle.ts'
import { familyOf } from '../family.ts'
import { eventsOf } from '../lookup.ts'
import { atif } from './atif.ts'
import { redactEvent } from './redact.ts'
import { select, withoutFiles } from './selection.ts'
import { type Entry, entriesOf, html, markdown } from './transcript.ts'

export interface ExportOptions {
  /** By default, `bundle`. */
  format?: 'bundle' | 'markdown' | 'html' | 'atif'
  /** Masks secrets and leaves out the blobs. The result can no longer be verified or replayed. */
  redact?: boolean
  /** Exact values for `redact` to mask, besides what looks like a secret. */
  secrets?: readonly string[]
  /** Rules that deny or ask, besides the session's own. A bundle holds no file that one keeps from being read. */
  rules?: readonly string[]
  /** For the costs in `atif`. Without it, there are only those that a provider stated. */
  price?: Pricer
}

/** Each write costs the same whatever its size, so lines go out together. */
const PIECE_LENGTH = 64 * 1024
const WITHHELD = 'left out of the export, as it may hold secrets'

/** A session and its subagents as one text file, a piece at a time. */
export async function* exportSession(
  store: SessionStore,
  id: string,
  options: ExportOptions = {},
): AsyncGenerator<string> {
  const family = await familyOf(store, id)
  if (options.format === 'markdown') yield* joined(markdown(entries(store, family, options)))
  else if (options.format === 'html') yield* joined(html(entries(store, family, options), `Session ${id}`))
  else if (options.format === 'atif')
    yield await atif(id, { family, events: (member) => events(store, member, options), price: options.price })
  else yield* joined(sealed(records(store, family, options)))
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
  if (family.length > BUNDLE_LIMITS.sessions) throw tooLarge(`it holds over ${BUNDLE_LIMITS.sessions} sessions`)
  yield BUNDLE_HEAD
  for (const { id, parent } of family) {
    yield { session: id, parent }
    // A blob is named by its hash and may be a file that undo writes back, so it cannot be masked.
    if (options.redact) {
      for await (const event of events(store, id, options)) yield { event }
      continue
    }
    const selection = await select(store, id, options.rules)
    for await (const event of eventsOf(store, id)) {
      // A session that is running may have logged more since.
      if (event.seq > selection.last) break
      yield { event: withoutFiles(event, (path) => selection.withheld.has(path), WITHHELD) }
    }
    const blobs = await store.blobs(id)
    for (const blob of selection.blobs) yield { blob, base64: Buffer.from(await blobs.get(blob)).toString('base64') }
  }
}

async function* joined(lines: AsyncIterable<string>): AsyncGenerator<string> {
  let piece = ''
  for await (const line of lines) {
    piece += line
    if (piece.length < PIECE_LENGTH) continue
    yield piece
    piece = ''
  }
  if (piece) yield piece
}

async function* sealed(all: AsyncIterable<object>): AsyncGenerator<string> {
  const hash = createHash('sha256')
  const { bytes, lineBytes } = BUNDLE_LIMITS
  let total = 0
  const lineOf = (record: object): string => {
    const line = `${printable(JSON.stringify(record))}\n`
    const size = Buffer.byteLength(line)
    total += size
    if (size > lineBytes) throw tooLarge(`one of its lines is over ${lineBytes >> 20} MB`)
    if (total > bytes) throw tooLarge(`it is over ${bytes >> 20} MB`)
    hash.update(line)
    return line
  }
  for await (const record of all) yield lineOf(record)
  yield lineOf({ end: true, sha256: hash.copy().digest('hex') })
}

function tooLarge(fault: string): RepriseError {
  const way =
    'Export a fork of its earlier turns, use --redact to leave out files and long output, or pick another --format.'
  return new RepriseError('EXPORT_FAILED', `this bundle would be too large to import: ${fault}. ${way}`)
}

const FORMATS: Record<string, ExportOptions['format']> = {
  '.md': 'markdown',
  '.markdown': 'markdown',
  '.html': 'html',
  '.htm': 'html',
}

/** The format that a file's name asks for, if any. */
export function formatOf(file: string): ExportOptions['format'] {
  return FORMATS[extname(file).toLowerCase()]
}

/** The file appears whole or not at all. */
export async function saveExport(file: string, pieces: AsyncIterable<string>, force: boolean): Promise<void> {
  const draft = join(dirname(file), `.reprise-${randomUUID()}.tmp`)
  try {
    checkTarget(file, force)
    await writeFile(draft, pieces, { flag: 'wx', mode: FILE_MODE })
    checkTarget(file, force)
    await rename(draft, file)
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => {})
    if (cause instanceof RepriseError) throw cause
    // The system's message ends with the draft's name, which the user never gave.
    const fault = codeOf(cause) === 'ENOENT' ? 'its folder does not exist' : messageOf(cause).replace(/, \w+ '.*/s, '')
    throw new RepriseError('EXPORT_FAILED', `cannot write ${file} (${fault}). Name another.`, { cause })
  }
}

function checkTarget(file: string, force: boolean): void {
  const there = lstatSync(file, { throwIfNoEntry: false })
  if (there && !there.isFile()) throw new RepriseError('USAGE', `${file} is not a plain file. Name one.`)
  if (there && !force) throw new RepriseError('USAGE', `${file} exists. Name another file, or replace it with --force.`)
}
