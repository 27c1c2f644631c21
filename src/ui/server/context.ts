import type { Context } from 'hono'
import type * as z from 'zod'
import { RepriseError } from '../../core/protocol/errors.ts'
import { readJson } from '../../core/protocol/json.ts'
import type { ParkedApprovals } from '../../core/session/store.ts'
import type { Environment } from '../../core/wire/directory.ts'
import { findSession } from '../../history/lookup.ts'
import { absolutePath, realPath } from '../../machine/paths.ts'
import type { Holder } from './api.ts'
import type { Conversations, ServerOptions } from './conversations.ts'

/** What every route works with. */
export interface ServerContext {
  options: ServerOptions & { env: Environment }
  conversations: Conversations
  approvals?: ParkedApprovals
  /** Fires when the server closes. */
  closing: AbortSignal
}

/** The whole id of the session in the path, which may also be a prefix or `last`. */
export async function sessionOf({ options, conversations }: ServerContext, c: Context): Promise<string> {
  const name = c.req.param('id') ?? ''
  return conversations.peek(name) ? name : findSession(options.store, name, options.cwd)
}

export async function holderOf({ options, conversations }: ServerContext, id: string): Promise<Holder> {
  if (conversations.peek(id)) return 'here'
  const isHeld = (await options.store.writing([id])).length > 0
  // The lock of one that is opening here may have been taken meanwhile.
  if (conversations.isChanging(id) || conversations.peek(id)) return 'nobody'
  return isHeld ? 'elsewhere' : 'nobody'
}

/** The request's JSON body, which must fit `schema`. No body counts as `{}`. */
export async function bodyOf<T>(c: Context, schema: z.ZodType<T>): Promise<T> {
  const { value, fault } = readJson((await c.req.text()) || '{}')
  if (fault) throw new RepriseError('USAGE', `the body ${fault}. Send an object, as docs/reference/web.md describes.`)
  const { success, data, error } = schema.safeParse(value)
  if (success) return data
  const [{ path = [], message = '' } = {}] = error.issues
  throw new RepriseError('USAGE', `${['body', ...path].join('.')}: ${message}.`)
}

/** A folder that a request names, as sessions and grants know it. A relative one starts at the server's workspace. */
export function folderOf({ options }: ServerContext, given: string | undefined): string | undefined {
  return given === undefined ? undefined : realPath(absolutePath(options.cwd, given))
}

/** A whole number from the path or the query, if one is given. */
export function numberOf(name: string, text: string | undefined, { signed = false } = {}): number | undefined {
  if (text === undefined) return undefined
  if ((signed ? /^-?\d{1,15}$/ : /^\d{1,15}$/).test(text)) return Number(text)
  throw new RepriseError('USAGE', `${name} must be a whole number.`)
}
