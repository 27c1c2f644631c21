import {
  type AgentApp,
  type AgentContext,
  type AuthMethod,
  agent,
  type ClientCapabilities,
  type InitializeResponse,
  MessageTooLargeError,
  PROTOCOL_VERSION,
} from '@agentclientprotocol/sdk'
import { createHarness, type HarnessOptions } from '../../app/harness.ts'
import { homeOf } from '../../app/places.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import { untilAborted } from '../../core/protocol/signals.ts'
import { VERSION } from '../../core/protocol/version.ts'
import { fileStore } from '../../core/session/file-store.ts'
import type { SessionStore } from '../../core/session/store.ts'
import type { Editor } from './channel.ts'
import { optionsFor } from './choices.ts'
import { answering } from './errors.ts'
import { listSessions } from './listing.ts'
import { claimStdio } from './stdio.ts'
import { Threads } from './threads.ts'

/** Serves the editor on stdio until it hangs up or `stop` fires, and then closes every session. */
export async function serve(options: HarnessOptions, stop: AbortSignal): Promise<void> {
  const stdio = claimStdio()
  const store = fileStore(options.home ?? homeOf(options.env ?? process.env))
  const threads = new Threads(options, store)
  const gone = new AbortController()
  const connection = routes(threads, store, options, gone.signal).connect(stdio.stream)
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

function routes(threads: Threads, store: SessionStore, options: HarnessOptions, gone: AbortSignal): AgentApp {
  let capabilities: ClientCapabilities = {}
  const editor = (client: AgentContext): Editor => ({ client, capabilities, gone })
  return agent({ name: 'reprise' })
    .onRequest('initialize', ({ params }) => {
      capabilities = params.clientCapabilities ?? {}
      return introduction(capabilities)
    })
    .onRequest('authenticate', () => answering(() => requireKey(options)))
    .onRequest('session/new', ({ client, params }) => answering(() => threads.start(editor(client), params)))
    .onRequest('session/load', ({ client, params }) =>
      answering(() => threads.resume(editor(client), params, { id: params.sessionId, replay: true })),
    )
    .onRequest('session/resume', ({ client, params }) =>
      answering(() => threads.resume(editor(client), params, { id: params.sessionId, replay: false })),
    )
    .onRequest('session/list', ({ params }) => answering(() => listSessions(store, params)))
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

/** No key passes through the editor, so to authenticate is to look again for one. */
async function requireKey(options: HarnessOptions): Promise<void> {
  const harness = await createHarness(options)
  try {
    harness.defaultSettings()
  } finally {
    await harness.close()
  }
}
