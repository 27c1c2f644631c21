import type { Agent, Answer, Question } from '../../core/protocol/agent.ts'
import type { SessionEvent } from '../../core/protocol/events.ts'
import type { ApprovalAnswer, ApprovalRequest } from '../../core/protocol/tools.ts'
import type { Person } from '../conversation/prompts.ts'
import { type Asker, askInEditor, seekPermission } from './asking.ts'
import type { Channel } from './channel.ts'

/** Asks for a race's attempts. The chat has none of their calls, so one that is asked about gets a card, to its end. */
export class Attempts implements Person {
  readonly #channel: Channel
  readonly #cancel: () => void
  readonly #open = new Set<string>()

  constructor(channel: Channel, cancel: () => void) {
    this.#channel = channel
    this.#cancel = cancel
  }

  approve(request: ApprovalRequest): Promise<ApprovalAnswer | undefined> {
    return seekPermission(request, this.#askerFor(request.call.agent), this.#cancel)
  }

  question(question: Question & { agent: Agent }): Promise<Answer | undefined> {
    return askInEditor(question, this.#askerFor(question.agent))
  }

  hear(sessionId: string, { type, data }: SessionEvent): void {
    if (type !== 'tool/result' && type !== 'permit/decided') return
    const toolCallId = `${sessionId}/${type === 'tool/result' ? data.callId : data.id}`
    const hasFailed = type === 'tool/result' ? data.isError : data.verdict !== 'allow'
    if (this.#open.delete(toolCallId))
      this.#channel.post(() => [
        { sessionUpdate: 'tool_call_update', toolCallId, status: hasFailed ? 'failed' : 'completed' },
      ])
  }

  #askerFor({ id, state }: Agent): Asker {
    const channel = this.#channel
    return {
      hasForms: channel.hasForms,
      post: (produce) => channel.post(produce),
      notice: (notice) => channel.notice(notice),
      form: (form, signal) => channel.form({ ...form, toolCallId: undefined }, signal),
      choose: (card, options, signal) => {
        // Attempts may use the same ids. A subagent's card has its session's id already.
        const toolCallId = state.parent ? card.toolCallId : `${id}/${card.toolCallId}`
        if (!this.#open.has(toolCallId))
          channel.post(() => [
            { sessionUpdate: 'tool_call', toolCallId, title: card.title ?? '', kind: card.kind ?? undefined },
          ])
        this.#open.add(toolCallId)
        return channel.choose({ ...card, toolCallId }, options, signal)
      },
    }
  }
}
