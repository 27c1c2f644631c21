import { createHash } from 'node:crypto'
import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { messageOf, RepriseError } from '../core/protocol/errors.ts'
import type { SessionEvent } from '../core/protocol/events.ts'
import { isRecord, parseJson } from '../core/protocol/json.ts'
import { MAX_EVENT_DEPTH, textNestsDeeperThan } from '../core/protocol/json-depth.ts'
import type { SessionState } from '../core/protocol/state.ts'
import { apply, EMPTY } from '../core/session/fold.ts'
import { MAX_LINE_BYTES, NEWLINE } from '../core/session/line-format.ts'
import { memoryStore } from '../core/session/memory-store.ts'
import { isSessionId } from '../core/session/names.ts'
import { faultOf } from '../core/session/order.ts'
import type { LogWriter, SessionStore } from '../core/session/store.ts'
import { marksRedaction, redactedError } from './requests.ts'
import { faultOfShape } from './sharing/event-shapes.ts'

/** A bundle's first line. */
export const BUNDLE_HEAD = { bundle: 'reprise', version: 1 } as const

/** A bundle is checked in memory, so these bound what a stranger's file can cost. */
export const BUNDLE_LIMITS = {
  bytes: 1024 ** 3,
  lineBytes: MAX_LINE_BYTES,
  depth: MAX_EVENT_DEPTH,
  sessions: 10_000,
} as const

/** A session of a bundle. Each but the first is a subagent of an earlier one. */
export interface Member {
  id: string
  parent?: string
}

/** A bundle's content, held in memory. */
export interface Bundle {
  store: SessionStore
  /** The session that was exported. */
  id: string
  members: readonly Member[]
  redacted: boolean
}

/** Checks an exported file, and gives its sessions in a store of their own. It refuses one that was redacted. */
export async function openBundle(file: string): Promise<{ store: SessionStore; id: string }> {
  const { store, id, redacted } = await readBundle(file)
  if (redacted) throw redactedError(file)
  return { store, id }
}

/** Reads a bundle, checking its limits, its hashes, and the shape and order of every event. */
export async function readBundle(file: string): Promise<Bundle> {
  const loader = new Loader()
  let at = 1
  try {
    for await (const line of linesIn(file)) {
      if (line.trim() !== '') await loader.take(line)
      at++
    }
    return loader.finish()
  } catch (cause) {
    if (cause instanceof Error && 'syscall' in cause)
      throw new RepriseError('USAGE', `cannot read ${file} (${messageOf(cause)}). Check the path.`, { cause })
    throw invalidBundle(file, `line ${at}: ${messageOf(cause)}`)
  }
}

/** The refusal of a file that is no sound bundle. */
export function invalidBundle(file: string, fault: string): RepriseError {
  const way = 'Make it again with "reprise export ID -o FILE.jsonl".'
  return new RepriseError('BUNDLE_INVALID', `${file} is not a sound bundle: ${fault.replace(/\.$/, '')}. ${way}`)
}

function demand(condition: unknown, fault: string): asserts condition {
  if (!condition) throw new Error(fault)
}

async function* linesIn(file: string): AsyncGenerator<string> {
  const decoder = new TextDecoder('utf-8', { fatal: true })
  const tooLarge = `the file is over the limit of ${BUNDLE_LIMITS.bytes >> 20} MB`
  demand((await stat(file)).size <= BUNDLE_LIMITS.bytes, tooLarge)
  let held: Buffer[] = []
  let total = 0
  let length = 0
  for await (const chunk of createReadStream(file) as AsyncIterable<Buffer>) {
    total += chunk.length
    // A pipe has no size to ask for.
    demand(total <= BUNDLE_LIMITS.bytes, tooLarge)
    let start = 0
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      yield decoder.decode(Buffer.concat([...held, chunk.subarray(start, end)]))
      held = []
      length = 0
      start = end + 1
    }
    held.push(chunk.subarray(start))
    length += chunk.length - start
    demand(length <= BUNDLE_LIMITS.lineBytes, `it is over the limit of ${BUNDLE_LIMITS.lineBytes >> 20} MB`)
  }
  if (length > 0) yield decoder.decode(Buffer.concat(held))
}

/** Takes a bundle's lines in turn, and throws at the first fault. */
class Loader {
  readonly #store = memoryStore()
  readonly #members = new Map<string, Member>()
  readonly #hash = createHash('sha256')
  #open: { id: string; writer: LogWriter; state: SessionState } | undefined
  #redacted = false
  #begun = false
  #ended = false

  async take(line: string): Promise<void> {
    demand(!this.#ended, 'there is more after the end record')
    demand(!textNestsDeeperThan(line, BUNDLE_LIMITS.depth), `it nests more than ${BUNDLE_LIMITS.depth} deep`)
    const record = parseJson(line)
    if (this.#begun) await this.#record(record)
    else checkHead(record)
    this.#begun = true
    // A checkout may have changed the line endings.
    this.#hash.update(`${line.endsWith('\r') ? line.slice(0, -1) : line}\n`)
  }

  finish(): Bundle {
    const members = [...this.#members.values()]
    demand(this.#begun, 'the file is empty')
    demand(this.#ended, 'the end record is missing, so the file was truncated')
    demand(members[0], 'it holds no session')
    return { store: this.#store, id: members[0].id, members, redacted: this.#redacted }
  }

  async #record(record: unknown): Promise<void> {
    demand(isRecord(record), 'it is not a JSON object, so the file was truncated or damaged')
    if ('event' in record) return this.#event(record.event)
    if ('blob' in record) return this.#blob(record)
    demand(this.#open?.state.seq !== 0, 'the session before it has no event')
    await this.#open?.writer.close()
    if ('session' in record) return this.#session(record)
    demand('end' in record, 'it is no known record')
    demand(record.sha256 === this.#hash.copy().digest('hex'), 'the hash does not match, so the file was changed')
    this.#ended = true
  }

  async #session({ session: id, parent }: Record<string, unknown>): Promise<void> {
    const members = this.#members
    demand(typeof id === 'string' && isSessionId(id) && !members.has(id), "a session's id is unusable or repeated")
    demand(members.size < BUNDLE_LIMITS.sessions, `there are over ${BUNDLE_LIMITS.sessions} sessions`)
    const above = typeof parent === 'string' ? members.get(parent) : undefined
    demand(above || members.size === 0, 'a subagent belongs to no earlier session')
    members.set(id, { id, parent: above?.id })
    this.#open = { id, writer: await this.#store.create(id, ''), state: EMPTY }
  }

  #event(value: unknown): void {
    const open = this.#open
    demand(open, 'an event belongs to no session')
    const misshapen = faultOfShape(value)
    if (misshapen) throw new Error(misshapen)
    const event = value as SessionEvent
    demand(event.seq === open.state.seq, `event ${open.state.seq} is due, not ${event.seq}`)
    demand(event.type !== 'session/start' || event.data.id === open.id, 'session/start names another session')
    const misplaced = faultOf(open.state, event)
    demand(!misplaced, `${event.type} is out of order: ${misplaced}`)
    this.#redacted ||= marksRedaction(event)
    open.writer.append(event)
    open.state = apply(open.state, event)
  }

  async #blob({ blob, base64 }: Record<string, unknown>): Promise<void> {
    demand(this.#open && typeof base64 === 'string', 'a blob has no session or no content')
    const blobs = await this.#store.blobs(this.#open.id)
    demand((await blobs.put(Buffer.from(base64, 'base64'))) === blob, 'a blob does not match its hash')
  }
}

function checkHead(record: unknown): void {
  demand(isRecord(record) && record.bundle === BUNDLE_HEAD.bundle, 'it does not start as a bundle does')
  demand(record.version === BUNDLE_HEAD.version, 'its version is unknown, so upgrade Reprise to read it')
}
