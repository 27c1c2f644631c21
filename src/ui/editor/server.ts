import {
  type AgentApp,
  type AgentContext,
  type AuthMethod,
  agent,
  type ClientCapabilities,
  type InitializeResponse,
  type ListSessionsRequest,
  type ListSessionsResponse,
  MessageTooLargeError,
  PROTOCOL_VERSION,
  RequestError,
} from '@agentclientprotocol/sdk'
import { type HarnessOptions, withHarness } from '../../app/harness.ts'
import { homeOf } from '../../app/places.ts'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import { untilAborted } from '../../core/protocol/signals.ts'
import { VERSION } from '../../core/protocol/version.ts'
import { fileStore } from '../../core/session/file-store.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { realPath } from '../../machine/paths.ts'
import type { Editor } from './channel.ts'
import { ChatIds } from './chat-ids.ts'
import { optionsFor } from './status.ts'
import { claimStdio } from './stdio.ts'
import { Threads } from './threads.ts'

const PAGE = 100

/** A page of the top-level sessions of one folder or of all, newest first. It needs no key and no config. */
async function listSessions(
  store: SessionStore,
  ids: ChatIds,
  { cwd, cursor }: ListSessionsRequest,
): Promise<ListSessionsResponse> {
  if (cursor && !/^\d{1,9}$/.test(cursor)) {
    throw new RepriseError('USAGE', `"${cursor}" is no cursor. Pass the last page's nextCursor, or none.`)
  }
  const start = Number(cursor ?? 0)
  const end = start + PAGE
  const found = await store.list({ cwd: cwd ? realPath(cwd) : undefined, topLevel: true, limit: end + 1 })
  const chatOf = await ids.namer()
  const sessions = found.slice(start, end).map((session) => ({
    sessionId: chatOf(session.id),
    // The editor knows its folder by its own spelling, which may pass through a symlink.
    cwd: cwd || session.cwd,
    title: session.title,
    updatedAt: new Date(session.updated).toISOString(),
  }))
  return { sessions, nextCursor: found.length > end ? `${end}` : undefined }
}

/** The protocol's numbers: for a missing login, for what is not found, and for invalid parameters. */
const NUMBERS: Record<string, number> = {
  MISSING_KEY: -32000,
  AUTH: -32000,
  SESSION_NOT_FOUND: -32002,
  USAGE: -32602,
  UNKNOWN_MODEL: -32602,
}
const INTERNAL = -32603

/** Runs a request's handler. A failure has Reprise's code in its message, which editors show, and in `data.code`. */
async function answering<T>(work: () => T | Promise<T>): Promise<T> {
  try {
    return await work()
  } catch (error) {
    const known = error instanceof RepriseError
    if (!known) console.error(error)
    const code = known ? error.code : 'INTERNAL'
    const cause = known ? error.message : `${messageOf(error)}. This is a bug in Reprise; its stderr has the trace.`
    throw new RequestError(NUMBERS[code] ?? INTERNAL, `${code}: ${cause}`, { code })
  }
}

/** Serves the editor on stdio until it hangs up or `stop` fires, and then closes every session. */
export async function serve(options: HarnessOptions, stop: AbortSignal): Promise<void> {
  const stdio = claimStdio()
  const home = options.home ?? homeOf(options.env ?? process.env)
  const store = fileStore(home)
  const ids = new ChatIds(home, store)
  const threads = new Threads(options, store, ids)
  const gone = new AbortController()
  const connection = routes(threads, store, ids, options, gone.signal).connect(stdio.stream)
  connection.signal.addEventListener('abort', () => gone.abort())
  await untilAborted(connection.closed, stop).catch(() => {})
  await threads.end()
  await stdio.flushed()
  const { reason } = connection.signal
  if (reason instanceof RepriseError) throw reason
  if (reason instanceof MessageTooLargeError) {
    const limit = `${reason.maxMessageBytes >> 20} MB`
    throw new RepriseError('MESSAGE_TOO_LARGE', `the editor sent a message of over ${limit}. Attach less to a prompt.`)
  }
}

function routes(
  threads: Threads,
  store: SessionStore,
  ids: ChatIds,
  options: HarnessOptions,
  gone: AbortSignal,
): AgentApp {
  let capabilities: ClientCapabilities = {}
  const editor = (client: AgentContext): Editor => ({ client, capabilities, gone })
  return (
    agent({ name: 'reprise' })
      .onRequest('initialize', ({ params }) => {
        capabilities = params.clientCapabilities ?? {}
        return introduction(capabilities)
      })
      // No key passes through the editor, so to authenticate is to look again for one.
      .onRequest('authenticate', () =>
        answering(() => withHarness(options, (harness) => void harness.defaultSettings())),
      )
      .onRequest('session/new', ({ client, params }) => answering(() => threads.start(editor(client), params)))
      .onRequest('session/load', ({ client, params }) =>
        answering(() => threads.resume(editor(client), params, { id: params.sessionId, replay: true })),
      )
      .onRequest('session/resume', ({ client, params }) =>
        answering(() => threads.resume(editor(client), params, { id: params.sessionId, replay: false })),
      )
      .onRequest('session/list', ({ params }) => answering(() => listSessions(store, ids, params)))
      .onRequest('session/close', ({ params }) => answering(() => threads.close(params.sessionId)))
      .onRequest('session/set_mode', ({ params: { sessionId, modeId } }) =>
        answering(async () => void (await threads.get(sessionId).configure(optionsFor('mode', modeId)))),
      )
      .onRequest('session/set_config_option', ({ params: { sessionId, configId, value } }) =>
        answering(async () => ({ configOptions: await threads.get(sessionId).configure(optionsFor(configId, value)) })),
      )
      .onRequest('session/prompt', ({ params: { sessionId, prompt }, signal }) =>
        answering(async () => ({ stopReason: await threads.get(sessionId).prompt(prompt, signal) })),
      )
      .onNotification('session/cancel', ({ params }) => threads.find(params.sessionId)?.cancel())
  )
}

function introduction(client: ClientCapabilities): InitializeResponse {
  const login: AuthMethod = client.auth?.terminal
    ? {
        type: 'terminal',
        id: 'login',
        name: 'Log in',
        description: "Check and store a provider's key",
        args: ['--login'],
      }
    : { id: 'key', name: 'Use a stored key', description: 'Run "reprise login" in a terminal first' }
  return {
    protocolVersion: PROTOCOL_VERSION,
    agentInfo: { name: 'reprise', title: 'Reprise', version: VERSION },
    authMethods: [login],
    agentCapabilities: {
      loadSession: true,
      promptCapabilities: { image: true, embeddedContext: true },
      mcpCapabilities: { http: true, sse: true },
      sessionCapabilities: { list: {}, resume: {}, close: {}, additionalDirectories: {} },
    },
  }
}
