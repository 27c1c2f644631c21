import {
  CreateElicitationResponse,
  type ElicitationSchema,
  type PermissionOption,
  type ToolCallUpdate,
} from '@agentclientprotocol/sdk'
import { approvalPrompt } from '../../app/approval-facts.ts'
import type { Agent, Answer, Question } from '../../core/protocol/agent.ts'
import { messageOf } from '../../core/protocol/errors.ts'
import { displayPath } from '../../core/protocol/paths.ts'
import type { CallState } from '../../core/protocol/state.ts'
import type {
  ApprovalAnswer,
  ApprovalPrompt,
  ApprovalRequest,
  ToolCall,
  ToolResult,
} from '../../core/protocol/tools.ts'
import { cardOf, type ShownCard } from '../view/card.ts'
import { visible, visibleLines } from '../view/visible.ts'
import { fenced, onceLabel, questionText } from '../view/wording.ts'
import { cardId, changeOf, loggedCard, pendingCard, titleOf } from './call-cards.ts'
import type { Channel } from './channel.ts'
import { message, prose } from './content.ts'

const ASK_IN_CHAT =
  'The user took no ready answer, and their editor has no field for another. Ask it in your answer and end your turn; their next message replies.'

/** What it takes to ask the person in the editor. */
export type Asker = Pick<Channel, 'hasForms' | 'post' | 'notice' | 'choose' | 'form'>
type Asked = Question & { agent: Agent }

/** Puts a question as a form where the editor has forms, and otherwise its choices as permission requests. */
export async function askInEditor(asked: Asked, channel: Asker): Promise<Answer | undefined> {
  try {
    const answer = await (channel.hasForms ? byForm : byOptions)({ ...asked, question: questionText(asked) }, channel)
    return answer ? { answer, channel: CHANNEL } : undefined
  } catch (error) {
    if (asked.signal.aborted) return undefined
    throw error
  }
}

/** The calls whose question needs an answer in the person's own words, where the editor has no forms. */
const unshown = new WeakSet<CallState['block']>()

/** The person is there all the same, so the model is told to ask in the chat. */
export function deferredToChat({ agent, callId }: ToolCall, result: ToolResult): ToolResult {
  const block = agent.state.step?.calls.find((call) => call.block.id === callId)?.block
  const isDeferred = block && unshown.has(block) && !result.isError && !agent.state.parent
  return isDeferred ? { ...result, content: ASK_IN_CHAT } : result
}

async function byForm({ agent, question, choices, signal }: Asked, channel: Asker): Promise<string | undefined> {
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

/**
 * Some editors tell options apart only by their kind, and show only the title. So each choice is put by itself, to be
 * taken or passed over.
 */
async function byOptions({ agent, question, choices, signal }: Asked, channel: Asker): Promise<string | undefined> {
  const call = askingCall(agent)
  const toolCallId = cardId(agent, call?.id ?? `question-${agent.state.seq}`)
  const list = choices.map((choice, at) => `${at + 1}. ${visible(choice)}`)
  for (const [at, choice] of choices.entries()) {
    const isLast = at === choices.length - 1
    const options: PermissionOption[] = [
      { optionId: 'take', kind: 'allow_once', name: visible(choice) },
      { optionId: 'pass', kind: 'reject_once', name: isLast ? 'None of these' : 'Next choice' },
    ]
    const how = `Accept answers "${visible(choice)}". Reject ${isLast ? 'takes none of these' : 'offers the next'}.`
    const title = [...visibleLines(question).filter(Boolean), ...list, how].join(' · ')
    const content = [prose(`${question}\n\n${list.join('\n')}`)]
    const picked = await channel.choose({ toolCallId, title, content }, options, signal)
    if (picked !== 'pass') return picked && choice
  }
  if (call) unshown.add(call)
  return undefined
}

/** A plugin may also ask outside any call. */
function askingCall({ state }: Agent): CallState['block'] | undefined {
  return state.step?.calls.findLast(({ card, phase }) => card?.kind === 'question' && phase === 'dispatched')?.block
}

/** How the log names answers that came from an editor. */
const CHANNEL = 'acp'

type Option = PermissionOption & { optionId: ApprovalAnswer['answer'] }

/** Puts a call to the person in the editor. Only an option that was offered and picked is an answer; none denies. */
export async function seekPermission(
  asked: ApprovalRequest,
  channel: Asker,
  cancelTurn: () => void,
): Promise<ApprovalAnswer | undefined> {
  const request = (await asked.inFull?.()) ?? asked
  const { signal } = request.call
  const options = optionsOf(request)
  try {
    const picked = await channel.choose(questionOf(request, channel), options, signal)
    const option = options.find(({ optionId }) => optionId === picked)
    if (option) return { answer: option.optionId, channel: CHANNEL }
    // "Cancelled" means the turn, and may overtake the editor's session/cancel.
    if (!signal.aborted) cancelTurn()
  } catch (error) {
    const text = `The call was not run, since the editor gave no valid answer: ${messageOf(error)}.`
    if (!signal.aborted) channel.notice({ level: 'warning', text })
  }
  return undefined
}

function optionsOf({ grants, lasts }: ApprovalRequest): Option[] {
  const always = `Always allow ${grants.map(visible).join(', ')} in this project`
  return [
    { optionId: 'once', kind: 'allow_once', name: onceLabel({ lasts }) },
    ...(grants.length > 0 ? [{ optionId: 'always', kind: 'allow_always', name: always } as const] : []),
    { optionId: 'reject', kind: 'reject_once', name: 'Reject' },
  ]
}

/**
 * The command or the diff comes first, then what it does not show, then why it asks. Some editors show only the title,
 * or only a diff that comes first, so each of those is whole by itself. What neither can hold is put in the chat too.
 */
function questionOf(request: ApprovalRequest, channel: Asker): ToolCallUpdate {
  const { agent, call } = request
  const prompt = approvalPrompt(request, 0)
  const { preview, facts, reason } = prompt
  const logged = request.card ?? loggedCard(agent, call.callId)
  // The call is the one that was judged, so a stand-in's arguments are unwrapped already.
  const judged = { ...call, card: logged && { ...logged, within: undefined } }
  const card = cardOf(judged, agent.cwd)
  const intents = call.intents ?? []
  const written = intents.flatMap(({ action, resource }) => (action === 'write' ? resource : []))
  const shown =
    preview.kind === 'diff' && written.length > 0
      ? changeOf(preview.text, card, agent.cwd, written.length === 1 ? written[0] : undefined)
      : { content: [prose(previewOf(prompt))] }
  // Some editors put their own words on the options.
  const always = request.grants.length > 0 ? [`"Always" saves: ${request.grants.join(', ')}`] : []
  const notes = [...facts, `Why it asks: ${reason}`, ...always]
  const subject = subjectOf(
    prompt,
    card,
    written.map((path) => displayPath(agent.cwd, path)),
  )
  // It comes first, since an editor may cut the title.
  const warning = intents.some(({ action, sandboxed }) => action === 'bash' && !sandboxed) ? 'No sandbox · ' : ''
  const title = warning + titleOf(agent, card, subject, ...notes)
  const content = [...shown.content, prose(fenced(notes.map(visible).join('\n')))]

  const isPair = shown.content.length === 1 && shown.content[0]?.type === 'diff'
  // A pair of texts cannot say that a file is moved or deleted.
  const isPlainEdit = isPair && written.length === 1 && !preview.text.includes('\n+++ /dev/null')
  if (preview.kind === 'plan' || (preview.kind === 'diff' && !isPlainEdit)) {
    channel.post(() => [message(previewOf(prompt))])
    if (content[0]?.type === 'diff') content.unshift(prose(fenced(visible(subject))))
  }
  return { ...pendingCard(agent, call.callId, judged), ...shown, title, content }
}

/** All that a title can say of what is to be approved. */
function subjectOf({ preview: { kind, text } }: ApprovalPrompt, card: ShownCard, written: readonly string[]): string {
  switch (kind) {
    case 'command':
      return text
    case 'diff':
      return written.join(', ') || card.subject
    case 'plan':
      return '(see the plan above)'
    case 'text':
      return [...(card.file ? [card.subject] : []), ...text.split('\n').map((line) => line.trim())].join(' · ')
  }
}

function previewOf({ preview: { kind, text } }: ApprovalPrompt): string {
  if (kind === 'plan') return text
  return fenced(visibleLines(text).join('\n'), { command: 'sh', diff: 'diff', text: '' }[kind])
}
