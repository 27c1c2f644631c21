import type { PermissionOption, ToolCallContent, ToolCallUpdate } from '@agentclientprotocol/sdk'
import { approvalPrompt } from '../../app/approval-facts.ts'
import { messageOf } from '../../core/protocol/errors.ts'
import type { ApprovalAnswer, ApprovalPrompt, ApprovalRequest } from '../../core/protocol/tools.ts'
import { cardOf } from '../view/card.ts'
import { visible, visibleLines } from '../view/visible.ts'
import { onceLabel } from '../view/wording.ts'
import { loggedCard, pendingCard } from './call-cards.ts'
import type { Channel } from './channel.ts'
import { fenced, prose } from './content.ts'
import { changeOf } from './diffs.ts'

/** How the log names answers that came from an editor. */
export const CHANNEL = 'acp'

type Option = PermissionOption & { optionId: ApprovalAnswer['answer'] }

/** Puts a call to the person in the editor. Only an option that was offered and picked is an answer; none denies. */
export async function seekPermission(
  asked: ApprovalRequest,
  channel: Channel,
  cancelTurn: () => void,
): Promise<ApprovalAnswer | undefined> {
  const request = (await asked.inFull?.()) ?? asked
  const { signal } = request.call
  const options = optionsOf(request)
  try {
    const picked = await channel.choose(questionOf(request), options, signal)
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

/** The command or the diff comes first, then what it does not show, then why it asks. */
function questionOf(request: ApprovalRequest): ToolCallUpdate {
  const { agent, call } = request
  const prompt = approvalPrompt(request, 0)
  const { preview, facts, reason } = prompt
  const card = request.card ?? loggedCard(agent, call.callId)
  // The call is the one that was judged, so a stand-in's arguments are unwrapped already.
  const judged = { ...call, card: card && { ...card, within: undefined } }
  const written = call.intents?.flatMap(({ action, resource }) => (action === 'write' ? resource : [])) ?? []
  const shown =
    preview.kind === 'diff' && written.length > 0
      ? changeOf(preview.text, cardOf(judged, agent.cwd), agent.cwd, written.length === 1 ? written[0] : undefined)
      : { content: [previewOf(prompt)] }
  const notes = [...facts, `Why it asks: ${reason}`].map(visible).join('\n')
  return { ...pendingCard(agent, call.callId, judged), ...shown, content: [...shown.content, prose(fenced(notes))] }
}

function previewOf({ preview: { kind, text } }: ApprovalPrompt): ToolCallContent {
  if (kind === 'plan') return prose(text)
  return prose(fenced(visibleLines(text).join('\n'), { command: 'sh', diff: 'diff', text: '' }[kind]))
}
