import { closeSync, openSync, type Stats, statSync } from 'node:fs'
import type { SessionEvent } from '../protocol/events.ts'
import { linesOf, readChunk } from './chunks.ts'
import { checkLeadingLine, parseBody, SEAL_BYTES } from './line-format.ts'
import { type SessionHead, sessionHead } from './session-head.ts'
import type { SessionInfo, SessionStore } from './store.ts'

const HEAD_BYTES = 4000

/** A log that was found on the disk. */
export interface FoundLog {
  id: string
  path: string
  stats: Stats
}

/** The log at `path`, unless something else is there, or nothing. */
export function findLog(id: string, path: string): FoundLog | undefined {
  try {
    const stats = statSync(path, { throwIfNoEntry: false })
    return stats?.isFile() ? { id, path, stats } : undefined
  } catch {
    return undefined
  }
}

/** Describes `logs`, the most recently written first, opening no more of them than `limit` calls for. */
export function listLogs(logs: readonly FoundLog[], filter: Parameters<SessionStore['list']>[0] = {}): SessionInfo[] {
  const { cwd, topLevel, limit = Number.POSITIVE_INFINITY } = filter
  const listed: { info: SessionInfo; stats: Stats }[] = []
  for (const { id, path, stats } of logs.toSorted((a, b) => b.stats.mtimeMs - a.stats.mtimeMs)) {
    // File times are coarse, and it takes the heads to break a tie.
    if (listed.length >= limit && stats.mtimeMs !== listed.at(-1)?.stats.mtimeMs) break
    const head = readHead(path)
    if (!head || (topLevel && head.parent !== undefined)) continue
    const updated = Math.round(stats.mtimeMs)
    listed.push({ stats, info: { id, ...head, cwd: cwd ?? head.cwd ?? '', created: head.created ?? updated, updated } })
  }
  listed.sort(
    (a, b) =>
      b.stats.mtimeMs - a.stats.mtimeMs || b.info.created - a.info.created || b.stats.birthtimeMs - a.stats.birthtimeMs,
  )
  return listed.slice(0, limit).map(({ info }) => info)
}

function readHead(path: string): SessionHead | undefined {
  let fd: number | undefined
  try {
    fd = openSync(path, 'r')
    return sessionHead(uncheckedEvents(fd))
  } catch {
    // Like a damaged log, an unreadable one is listed, so that `last` does not quietly mean an older session.
    return { title: '' }
  } finally {
    if (fd !== undefined) closeSync(fd)
  }
}

/** What each line seems to say, which is good enough for a list. */
function* uncheckedEvents(fd: number): Generator<SessionEvent | undefined> {
  for (let offset = 0; ; ) {
    const { kind, bytes, next } = readChunk(fd, offset, HEAD_BYTES)
    if (kind === 'tail' && offset === 0 && !checkLeadingLine(bytes, 0)) return
    if (kind === 'overlong') yield undefined
    for (const line of linesOf(bytes)) yield parseBody(line.subarray(0, -SEAL_BYTES))
    if (kind === 'tail') return
    offset = next
  }
}
