import type { PluginContext } from '../../api.ts'
import { approvalPrompt } from '../../app/approval-facts.ts'
import type { Agent, Answer, Question } from '../../core/protocol/agent.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { SessionEvent } from '../../core/protocol/events.ts'
import type { ApprovalAnswer, ApprovalRequest } from '../../core/protocol/tools.ts'
import { userName } from '../../machine/user.ts'
import type { Prompt, PromptAnswer } from '../view/exchange.ts'
import { questionText } from '../view/wording.ts'

const ANSWERS = ['once', 'always', 'reject'] as const

/** Unique in the process, so that an answer which comes late cannot settle another session's prompt. */
let lastId = Date.now()

/** A way to put approvals and questions to the person. */
export interface Person {
  approve(request: ApprovalRequest): Promise<ApprovalAnswer | undefined>
  question(question: Question & { agent: Agent }): Promise<Answer | undefined>
  /** Hears the events of the sessions that it is asked for. */
  hear?(sessionId: string, event: SessionEvent): void
}

/** The approvals and questions that wait for the person. */
export class Prompts implements Person {
  readonly #waiting: { prompt: Prompt; settle(answer?: PromptAnswer): void }[] = []
  readonly #channel: string
  readonly #onChange: () => void

  constructor(channel: string, onChange: () => void) {
    this.#channel = channel
    this.#onChange = onChange
  }

  /** The one to answer now. */
  get current(): Prompt | undefined {
    return this.#waiting[0]?.prompt
  }

  /** Answers for the sessions of a harness, after its other answerers. */
  listen(ctx: PluginContext): void {
    ctx.on('approval/request', (asked) => this.approve(asked))
    ctx.on('question/request', (asked) => this.question(asked))
  }

  async approve(asked: ApprovalRequest): Promise<ApprovalAnswer | undefined> {
    const request = (await asked.inFull?.()) ?? asked
    const said = await this.#ask(approvalPrompt(request, ++lastId), request.call.signal)
    return said && ({ ...said, channel: this.#channel, user: userName() } as ApprovalAnswer)
  }

  async question(asked: Question): Promise<Answer | undefined> {
    const { choices, signal } = asked
    const said = await this.#ask({ kind: 'question', id: ++lastId, question: questionText(asked), choices }, signal)
    return said && { answer: said.answer, channel: this.#channel }
  }

  /** False if prompt `id` no longer waits. */
  answer(id: number, given: PromptAnswer): boolean {
    const [first] = this.#waiting
    if (first?.prompt.id !== id) return false
    if (first.prompt.kind === 'question' && given.answer.trim() === '')
      throw new RepriseError('USAGE', 'the answer is empty. Give some text.')
    first.settle(first.prompt.kind === 'approval' ? approvalAnswer(given) : given)
    return true
  }

  #ask(prompt: Prompt, signal: AbortSignal): Promise<PromptAnswer | undefined> {
    if (signal.aborted) return Promise.resolve(undefined)
    return new Promise((resolve) => {
      const drop = (): void => item.settle()
      const item = {
        prompt,
        settle: (answer?: PromptAnswer): void => {
          signal.removeEventListener('abort', drop)
          this.#waiting.splice(this.#waiting.indexOf(item), 1)
          resolve(answer)
          this.#onChange()
        },
      }
      signal.addEventListener('abort', drop, { once: true })
      this.#waiting.push(item)
      this.#onChange()
    })
  }
}

/** `given` as the answer to an approval. It throws if it is none. */
export function approvalAnswer(given: PromptAnswer): ApprovalAnswer {
  const answer = ANSWERS.find((each) => each === given.answer)
  if (!answer) throw new RepriseError('USAGE', `an approval's answer is one of ${ANSWERS.join(', ')}.`)
  return { answer, feedback: (answer === 'reject' && given.feedback?.trim()) || undefined }
}
