import { CreateElicitationResponse, type ElicitationSchema, type PermissionOption } from '@agentclientprotocol/sdk'
import type { Agent, Answer, Question } from '../../core/protocol/agent.ts'
import type { CallState } from '../../core/protocol/state.ts'
import type { ToolCall, ToolResult } from '../../core/protocol/tools.ts'
import { CHANNEL } from './approvals.ts'
import { cardId } from './call-cards.ts'
import type { Channel } from './channel.ts'
import { prose } from './content.ts'

const ASK_IN_CHAT =
  "The user's editor cannot show this question. Ask it in your answer and end your turn; their next message replies."

type Asked = Question & { agent: Agent }

/** Puts a question as a form where the editor has forms, and otherwise its choices as a permission request's options. */
export async function askInEditor(asked: Asked, channel: Channel): Promise<Answer | undefined> {
  try {
    const answer = await (channel.hasForms ? byForm(asked, channel) : byOptions(asked, channel))
    return answer ? { answer, channel: CHANNEL } : undefined
  } catch (error) {
    if (asked.signal.aborted) return undefined
    throw error
  }
}

/** The calls whose open question fitted neither way, for want of forms. */
const unshown = new WeakSet<CallState['block']>()

/** The person is there all the same, so the model is told to ask in the chat. */
export function deferredToChat({ agent, callId }: ToolCall, result: ToolResult): ToolResult {
  const block = agent.state.step?.calls.find((call) => call.block.id === callId)?.block
  const isDeferred = block && unshown.has(block) && !result.isError && !agent.state.parent
  return isDeferred ? { ...result, content: ASK_IN_CHAT } : result
}

async function byForm({ agent, question, choices, signal }: Asked, channel: Channel): Promise<string | undefined> {
  const requestedSchema: ElicitationSchema =
    choices.length > 0
      ? {
          type: 'object',
          properties: {
            choice: { type: 'string', title: 'Pick one', enum: [...new Set(choices)] },
            answer: { type: 'string', title: 'Or answer in your own words' },
          },
        }
      : { type: 'object', properties: { answer: { type: 'string', title: 'Your answer' } }, required: ['answer'] }
  const call = askingCall(agent)
  const reply = await channel.form(
    { message: question, requestedSchema, toolCallId: call && cardId(agent, call.id) },
    signal,
  )
  if (!CreateElicitationResponse.isAccept(reply)) return undefined
  const parts = [reply.content?.choice, reply.content?.answer]
  return parts.filter((part) => typeof part === 'string' && part.trim()).join('\n')
}

async function byOptions({ agent, question, choices, signal }: Asked, channel: Channel): Promise<string | undefined> {
  const call = askingCall(agent)
  if (choices.length === 0) return void (call && unshown.add(call))
  const options: PermissionOption[] = [
    ...choices.map((name, index) => ({ optionId: `${index}`, kind: 'allow_once', name }) as const),
    { optionId: 'skip', kind: 'reject_once', name: 'Let the agent decide' },
  ]
  const toolCallId = cardId(agent, call?.id ?? `question-${agent.state.seq}`)
  const picked = await channel.choose({ toolCallId, title: question, content: [prose(question)] }, options, signal)
  return choices[Number(picked)]
}

/** A plugin may also ask outside any call. */
function askingCall({ state }: Agent): CallState['block'] | undefined {
  return state.step?.calls.findLast(({ card, phase }) => card?.kind === 'question' && phase === 'dispatched')?.block
}
