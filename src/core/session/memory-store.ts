import type { Blobs } from '../protocol/agent.ts'
import type { SessionEvent } from '../protocol/events.ts'
import { sha256 } from '../protocol/hash.ts'
import { eventJson } from './line-format.ts'
import { checkSessionId, isBlobHash } from './names.ts'
import { sessionHead } from './session-head.ts'
import type { LogWriter, SessionInfo, SessionStore } from './store.ts'
import { blobNotFound, logClosed, sessionExists, sessionLocked, sessionNotFound } from './store-errors.ts'

interface Stored {
  id: string
  cwd: string
  /** As JSON, so that what comes back is what a file would give, and shares nothing with what went in. */
  lines: string[]
  blobs: Map<string, Uint8Array>
  locked: boolean
  watchers: Set<() => void>
  updated: number
  /** The order of last writes, which the clock is too coarse to give. */
  rank: number
}

/** Keeps sessions for as long as the store itself lives, and touches no file. */
export function memoryStore(): SessionStore {
  const sessions = new Map<string, Stored>()
  let writes = 0

  function get(id: string): Stored {
    const session = sessions.get(id)
    if (!session) throw sessionNotFound(id)
    return session
  }

  function startWriting(session: Stored, visit?: (event: SessionEvent) => void): LogWriter {
    if (session.locked) throw sessionLocked(session.id, process.pid)
    if (visit) for (const event of eventsOf(session)) visit(event)
    session.locked = true
    let closed = false
    return {
      append(event) {
        if (closed) throw logClosed(session.id)
        session.lines.push(eventJson(event, session.lines.length))
        session.updated = Date.now()
        session.rank = ++writes
        for (const watcher of session.watchers) queueMicrotask(watcher)
      },
      async sync() {},
      async close() {
        if (!closed) session.locked = false
        closed = true
      },
    }
  }

  return {
    async create(id, cwd) {
      checkSessionId(id)
      if (sessions.has(id)) throw sessionExists(id)
      sessions.set(id, {
        id,
        cwd,
        lines: [],
        blobs: new Map(),
        locked: false,
        watchers: new Set(),
        updated: 0,
        rank: 0,
      })
      return startWriting(get(id))
    },

    open: async (id, visit) => startWriting(get(id), visit),

    async *read(id, from = 0) {
      const events = [...eventsOf({ lines: get(id).lines.slice(from) })]
      if (events.length > 0) yield events
    },

    async watch(id, listener) {
      const { watchers } = get(id)
      watchers.add(listener)
      return () => void watchers.delete(listener)
    },

    writing: async (ids) => ids.filter((id) => sessions.get(id)?.locked),

    async *salvage(id) {
      for (const event of eventsOf(get(id))) yield { line: event.seq + 1, event }
    },

    list: async ({ cwd, topLevel, limit } = {}) =>
      [...sessions.values()]
        .filter((session) => cwd === undefined || session.cwd === cwd)
        .sort((a, b) => b.rank - a.rank)
        .flatMap((session) => infoOf(session) ?? [])
        .filter((info) => !topLevel || info.parent === undefined)
        .slice(0, limit),

    find: async (prefix) => [...sessions.keys()].filter((id) => id.startsWith(prefix)).sort(),
    locate: async (id) => `memory:${get(id).id}`,
    blobs: async (id) => blobsOf(get(id)),
    listBlobs: async (id) => [...get(id).blobs.keys()].sort(),

    async inspect(id) {
      const { lines, blobs, locked } = get(id)
      return { bytes: [...lines, ...blobs.values()].reduce((sum, part) => sum + Buffer.byteLength(part), 0), locked }
    },

    async remove(id) {
      if (get(id).locked) throw sessionLocked(id, process.pid)
      sessions.delete(id)
    },

    async copyBlobs(from, to) {
      const target = get(to).blobs
      for (const [hash, bytes] of get(from).blobs) target.set(hash, bytes)
    },
  }
}

function* eventsOf(session: Pick<Stored, 'lines'>): Generator<SessionEvent> {
  for (const line of session.lines) yield JSON.parse(line) as SessionEvent
}

function infoOf(session: Stored): SessionInfo | undefined {
  const { id, cwd, updated } = session
  const head = sessionHead(eventsOf(session))
  return head && { id, created: updated, ...head, cwd, updated }
}

function blobsOf({ id, blobs }: Stored): Blobs {
  return {
    async put(bytes) {
      const hash = sha256(bytes)
      blobs.set(hash, Buffer.from(bytes))
      return hash
    },
    async get(hash) {
      const bytes = blobs.get(hash)
      if (!bytes) throw blobNotFound(id, hash)
      return Buffer.from(bytes)
    },
    locate(hash) {
      if (!isBlobHash(hash)) throw blobNotFound(id, hash)
      return `blob:${hash}`
    },
  }
}
