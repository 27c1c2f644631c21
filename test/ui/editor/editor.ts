import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { Readable, Writable } from 'node:stream'
import * as acp from '@agentclientprotocol/sdk'
import { onTestFinished } from 'vitest'
import { CLI, cliWorld } from '../../support/cli.ts'

type World = Awaited<ReturnType<typeof cliWorld>>

interface Options {
  args?: string[]
  capabilities?: acp.ClientCapabilities
  world?: World
}

export const pick = (optionId: string) => ({ outcome: { outcome: 'selected', optionId } }) as const
export const call = (name: string, args: object) => ({ calls: [{ name, arguments: args }] })
export const DONE = { text: 'Done.' }

/** The official client, connected to the built command. A test sets `answers` for what the agent will ask. */
export async function editor({ args = [], capabilities = {}, world }: Options = {}) {
  const w = world ?? (await cliWorld())
  // It starts outside the workspace, as an editor may start it.
  const child = spawn(process.execPath, [CLI, 'acp', ...args], { cwd: w.root, env: w.env })
  onTestFinished(() => void child.kill('SIGKILL'))
  const output = { stdout: '', stderr: '' }
  for (const name of ['stdout', 'stderr']) child[name].on('data', (part) => (output[name] += part))
  const exited = once(child, 'close').then(([code]) => code)

  const updates = []
  const asked = []
  const answers: Record<'permission' | 'form', (params) => unknown> = {
    permission: () => pick('reject'),
    form: () => ({ action: 'cancel' }),
  }
  const answer =
    (kind: keyof typeof answers) =>
    ({ params }) => {
      asked.push(params)
      return answers[kind](params) as never
    }
  const { agent } = acp
    .client({ name: 'test' })
    .onNotification(
      'session/update',
      ({ params }) => void updates.push({ sessionId: params.sessionId, ...params.update }),
    )
    .onRequest('session/request_permission', answer('permission'))
    .onRequest('elicitation/create', answer('form'))
    .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>))
  const hello = await agent.request('initialize', {
    protocolVersion: acp.PROTOCOL_VERSION,
    clientCapabilities: capabilities,
  })

  const of = (kind: string) => updates.filter(({ sessionUpdate }) => sessionUpdate === kind)
  const handle = (sessionId: string) => ({
    sessionId,
    async prompt(prompt: string | acp.ContentBlock[], ...replies: Parameters<typeof w.model.push>) {
      w.model.push(...replies)
      const blocks: acp.ContentBlock[] = typeof prompt === 'string' ? [{ type: 'text', text: prompt }] : prompt
      return (await agent.request('session/prompt', { sessionId, prompt: blocks })).stopReason
    },
    cancel: () => agent.notify('session/cancel', { sessionId }),
  })
  return {
    ...w,
    world: w,
    child,
    output,
    exited,
    agent,
    hello,
    updates,
    asked,
    answers,
    of,
    said: (kind = 'agent_message_chunk') =>
      of(kind)
        .map(({ content }) => content.text ?? '')
        .join(''),
    /** The tool calls as an editor would now show them. */
    cards() {
      const cards = new Map()
      for (const { sessionUpdate, ...card } of updates) {
        if (sessionUpdate === 'tool_call') cards.set(card.toolCallId, card)
        if (sessionUpdate === 'tool_call_update') Object.assign(cards.get(card.toolCallId), card)
      }
      return [...cards.values()]
    },
    /** All that the model was sent last. */
    sent: () => JSON.stringify(w.model.requests.at(-1).json.messages),
    async open(more: Partial<acp.NewSessionRequest> = {}) {
      const opened = await agent.request('session/new', { cwd: w.cwd, mcpServers: [], ...more })
      return { ...opened, ...handle(opened.sessionId) }
    },
    async load(sessionId: string, method: 'session/load' | 'session/resume' = 'session/load') {
      return { ...(await agent.request(method, { sessionId, cwd: w.cwd, mcpServers: [] })), ...handle(sessionId) }
    },
    quit() {
      child.stdin.end()
      return exited
    },
  }
}
