import type { PlanEntry, SessionUpdate, StopReason } from '@agentclientprotocol/sdk'
import type { Agent } from '../../core/protocol/agent.ts'
import type { ChunkPart, EventData, InboxItem, SessionEvent, TurnOutcome } from '../../core/protocol/events.ts'
import { isUsers } from '../../core/protocol/inbox.ts'
import type { Block } from '../../core/protocol/messages.ts'
import { tail } from '../../core/protocol/text.ts'
import { type LoggedCall, todosIn } from '../view/card.ts'
import { ChangedFiles } from '../view/changed-files.ts'
import { noteOf } from '../view/notes.ts'
import { permitText } from '../view/verdicts.ts'
import { fenced } from '../view/wording.ts'
import { cardId, pendingCard, settledCard } from './call-cards.ts'
import { imageBlocks, message, prose, remark, textBlock } from './content.ts'

/** The protocol's word for how a turn ended. A failure has none: it is the request's error. */
export function stopReasonOf({ reason, code }: TurnOutcome): StopReason | undefined {
  switch (reason) {
    case 'completed':
      return 'end_turn'
    case 'cancelled':
    case 'superseded':
      return 'cancelled'
    case 'rejected':
      return 'refusal'
    case 'limit':
      return code === 'OUTPUT_LIMIT' ? 'max_tokens' : 'max_turn_requests'
    case 'failed':
      return code === 'REFUSED' ? 'refusal' : undefined
  }
}

/** Each update of a running call replaces its whole content, so only the end of its output is kept. */
const LIVE_OUTPUT_LENGTH = 8000
const CHUNKS = { reasoning: 'agent_thought_chunk', text: 'agent_message_chunk' } as const

type TextKind = keyof typeof CHUNKS

/** Turns the events of a session and of its subagents into the editor's updates, live and on replay alike. */
export class Updates {
  readonly #sessionId: string
  readonly #changed = new ChangedFiles()
  readonly #calls = new Map<string, LoggedCall & { output: string }>()
  readonly #prompts = new Map<number, InboxItem>()
  /** The request that is being answered, and what the editor has of the answer. */
  #request = 0
  #said: Partial<Record<TextKind, { index: number; text: string }>> = {}

  constructor(sessionId: string) {
    this.#sessionId = sessionId
  }

  /** The updates for an event that has just happened. */
  async live(event: SessionEvent, agent: Agent): Promise<SessionUpdate[]> {
    switch (event.type) {
      case 'tool/call':
      case 'permit/asked': {
        const id = event.type === 'tool/call' ? event.data.callId : event.data.id
        this.#calls.set(cardId(agent, id), { ...event.data, output: '' })
        return [{ sessionUpdate: 'tool_call', ...pendingCard(agent, id, event.data) }]
      }
      case 'tool/dispatched':
        return [
          { sessionUpdate: 'tool_call_update', toolCallId: cardId(agent, event.data.callId), status: 'in_progress' },
        ]
      case 'tool/result':
        return this.#result(event.data, agent)
      case 'permit/decided':
        return this.#permit(event.data, agent)
      default:
        // What a subagent says reaches the editor as its report.
        return agent.state.parent ? [] : [...this.#changes(event), ...this.#talk(event)]
    }
  }

  /** The same for a logged event, with what a live editor knew by other means: its own prompts, and failures. */
  async replayed(event: SessionEvent, agent: Agent): Promise<SessionUpdate[]> {
    const { type, data, seq } = event
    // Without the chunks each reply comes whole, and attempts that failed halfway leave no trace.
    if (type === 'assistant/chunk') return []
    if (type === 'inbox/queued' && isUsers(data)) this.#prompts.set(data.id, data)
    if (type === 'turn/start') this.#changed.take(event)
    if (type === 'turn/start' || type === 'user/message') return this.#prompt(data.input, agent)
    if (type === 'turn/end' && !stopReasonOf(data))
      return [...this.#changes(event), remark(`${data.code}: ${data.message}`, this.#id('end', seq))]
    return this.live(event, agent)
  }

  /** Ends the calls that a crash left open, which would otherwise seem to be running. */
  cutOff(): SessionUpdate[] {
    const content = [prose('Reprise stopped before this call had a result.')]
    return [...this.#calls.keys()].map((toolCallId) => ({
      sessionUpdate: 'tool_call_update',
      toolCallId,
      status: 'failed',
      content,
    }))
  }

  /** The update for more output of a running call. */
  progress(callId: string, text: string, agent: Agent): SessionUpdate[] {
    const toolCallId = cardId(agent, callId)
    const call = this.#calls.get(toolCallId)
    if (!call) return []
    call.output = tail(call.output + text, LIVE_OUTPUT_LENGTH)
    return [{ sessionUpdate: 'tool_call_update', toolCallId, content: [prose(fenced(call.output))] }]
  }

  /** A message's id. A chat may go on in a fork, which uses the same numbers again. */
  #id(kind: string, number: number): string {
    return `${this.#sessionId}-${kind}-${number}`
  }

  #changes(event: SessionEvent): SessionUpdate[] {
    const note = this.#changed.take(event)
    return note ? [message(fenced(note.text), this.#id('changes', event.seq))] : []
  }

  #talk(event: SessionEvent): SessionUpdate[] {
    const { type, data, seq } = event
    const note = type.startsWith('plugin:') && noteOf(event)
    if (note) return [remark(note.text, this.#id('note', seq))]
    if (type === 'request/sent' && !data.purpose) {
      this.#request = seq
      this.#said = {}
    }
    if (type === 'assistant/chunk') return data.parts.flatMap((part) => this.#part(part))
    if (type === 'assistant/message')
      return [...this.#rest('reasoning', data.blocks), ...this.#rest('text', data.blocks)]
    // A stop reason alone does not say which limit was met, or who refused.
    if (type === 'turn/end' && data.message && stopReasonOf(data)) {
      return [remark(data.code ? `${data.code}: ${data.message}` : data.message, this.#id('end', seq))]
    }
    return []
  }

  #part({ kind, index, text }: ChunkPart): SessionUpdate[] {
    if (kind === 'call' || text === '') return []
    const said = this.#said[kind]
    const added = said && said.index !== index ? `\n\n${text}` : text
    this.#said[kind] = { index, text: (said?.text ?? '') + added }
    return [this.#chunk(kind, added)]
  }

  /** What a reply holds beyond its chunks. */
  #rest(kind: TextKind, blocks: readonly Block[]): SessionUpdate[] {
    const whole = blocks.flatMap((block) => (block.kind === kind && block.text) || []).join('\n\n')
    const said = this.#said[kind]?.text ?? ''
    return whole.length > said.length && whole.startsWith(said) ? [this.#chunk(kind, whole.slice(said.length))] : []
  }

  #chunk(kind: TextKind, text: string): SessionUpdate {
    return { sessionUpdate: CHUNKS[kind], messageId: this.#id(kind, this.#request), content: textBlock(text) }
  }

  /** A prompt shows as it was typed, at the point where the agent took it up. */
  async #prompt(id: number | undefined, { blobs }: Agent): Promise<SessionUpdate[]> {
    const prompt = id === undefined ? undefined : this.#prompts.get(id)
    if (!prompt) return []
    this.#prompts.delete(prompt.id)
    const blocks = [
      ...(prompt.content ? [textBlock(prompt.content)] : []),
      ...(await imageBlocks(prompt.images, blobs)),
    ]
    return blocks.map((content) => ({
      sessionUpdate: 'user_message_chunk',
      messageId: this.#id('prompt', prompt.id),
      content,
    }))
  }

  /** Only a permit that a person was asked for has a card. */
  #permit(permit: EventData['permit/decided'], agent: Agent): SessionUpdate[] {
    const toolCallId = cardId(agent, permit.id)
    if (!this.#calls.delete(toolCallId)) return []
    const status = permit.verdict === 'allow' ? 'completed' : 'failed'
    return [{ sessionUpdate: 'tool_call_update', toolCallId, status, content: [prose(fenced(permitText(permit)))] }]
  }

  async #result(result: EventData['tool/result'], agent: Agent): Promise<SessionUpdate[]> {
    const { callId, name, isError, details } = result
    const id = cardId(agent, callId)
    const call = this.#calls.get(id)
    this.#calls.delete(id)
    const card = await settledCard(agent, call ?? { name, arguments: {} }, result)
    // A session that was resumed without a replay may settle a call that this editor has never seen.
    const update: SessionUpdate = call
      ? { sessionUpdate: 'tool_call_update', ...card }
      : { sessionUpdate: 'tool_call', ...card }
    const todos = todosIn(details?.todos)
    if (!todos || isError || agent.state.parent) return [update]
    const entries = todos.map(({ content, status }): PlanEntry => ({ content, status, priority: 'medium' }))
    return [update, { sessionUpdate: 'plan', entries }]
  }
}
