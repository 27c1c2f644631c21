import type { ListSessionsRequest, ListSessionsResponse } from '@agentclientprotocol/sdk'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { realPath } from '../../machine/paths.ts'

const PAGE = 100

/** A page of the top-level sessions of one folder or of all, newest first. It needs no key and no config. */
export async function listSessions(
  store: SessionStore,
  { cwd, cursor }: ListSessionsRequest,
): Promise<ListSessionsResponse> {
  if (cursor && !/^\d{1,9}$/.test(cursor)) {
    throw new RepriseError('USAGE', `"${cursor}" is no cursor. Pass the last page's nextCursor, or none.`)
  }
  const start = Number(cursor ?? 0)
  const end = start + PAGE
  const found = await store.list({ cwd: cwd ? realPath(cwd) : undefined, topLevel: true, limit: end + 1 })
  const sessions = found.slice(start, end).map((session) => ({
    sessionId: session.id,
    // The editor knows its folder by its own spelling, which may pass through a symlink.
    cwd: cwd || session.cwd,
    title: session.title,
    updatedAt: new Date(session.updated).toISOString(),
  }))
  return { sessions, nextCursor: found.length > end ? `${end}` : undefined }
}
