import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import type { CoreEvent, SessionEvent } from '../../../src/core/protocol/events.ts'
import type { Json } from '../../../src/core/protocol/json.ts'
import type { Source } from '../../../src/core/protocol/messages.ts'
import { fileStore } from '../../../src/core/session/file-store.ts'
import type { SessionStore } from '../../../src/core/session/store.ts'

type Start = CoreEvent<'session/start'>

export function start(id: string, more: { cwd?: string; parent?: string } = {}): Start {
  return { seq: 0, time: 1000, type: 'session/start', data: { format: 1, id, cwd: '/w', version: '0', ...more } }
}

export function prompt(seq: number, content: string, source: Source = 'user'): SessionEvent {
  return { seq, time: 1000 + seq, type: 'inbox/queued', data: { id: seq, kind: 'follow-up', source, content } }
}

export function note(seq: number, data: Json): SessionEvent {
  return { seq, time: 1000 + seq, type: 'plugin:test/note', data, ignorable: true }
}

/** Writes a whole session, under the id and workspace that its first event names. */
export async function save(store: SessionStore, events: readonly SessionEvent[]): Promise<void> {
  const { id, cwd } = (events[0] as Start).data
  const writer = await store.create(id, cwd)
  for (const event of events) writer.append(event)
  await writer.close()
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = []
  for await (const item of items) all.push(item)
  return all
}

export async function readAll(store: SessionStore, id: string): Promise<SessionEvent[]> {
  return (await collect(store.read(id))).flat()
}

/** A folder that is removed after the test. */
export function scratch(): string {
  const folder = mkdtempSync(join(tmpdir(), 'reprise-store-'))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

/** Events whose data has wide characters, and imitates a seal and the start of a line. */
export const SAMPLE: readonly SessionEvent[] = [
  start('a'),
  prompt(1, 'Fix the café 🙂'),
  note(2, { x: 1, crc: '0badf00d' }),
  note(3, [{ seq: 9, time: 1, type: 'turn/start', data: {}, crc: '12345678' }]),
  prompt(4, 'two\nlines'),
  note(5, null),
]

export interface SavedLog {
  home: string
  store: SessionStore
  path: string
  bytes: Buffer
  /** Each with its newline. */
  lines: string[]
}

/** A file store that holds `events` as session `a`. */
export async function savedLog(events = SAMPLE): Promise<SavedLog> {
  const home = join(scratch(), 'home')
  const store = fileStore(home)
  await save(store, events)
  const path = await store.locate('a')
  const bytes = readFileSync(path)
  return { home, store, path, bytes, lines: bytes.toString().split(/(?<=\n)/) }
}
