import type { ToolCall, ToolKind } from '@agentclientprotocol/sdk'
import type { Agent } from '../../core/protocol/agent.ts'
import type { CardKind, LoggedCard } from '../../core/protocol/cards.ts'
import type { EventData } from '../../core/protocol/events.ts'
import { oneLine } from '../../core/protocol/text.ts'
import { absolutePath } from '../../machine/paths.ts'
import { cardOf, type LoggedCall } from '../view/card.ts'
import { visible } from '../view/visible.ts'
import { fenced, imageBlocks, prose } from './content.ts'
import { changeOf } from './diffs.ts'

const TITLE_LENGTH = 200

const KINDS: Record<CardKind, ToolKind> = {
  text: 'other',
  command: 'execute',
  program: 'execute',
  diff: 'edit',
  matches: 'search',
  file: 'read',
  page: 'fetch',
  report: 'think',
  tasks: 'think',
  question: 'other',
  plan: 'switch_mode',
}

/** A call's id for the editor. A subagent's calls show in its top session, where its own ids might collide. */
export function cardId({ id, state }: Agent, callId: string): string {
  return state.parent ? `${id}/${callId}` : callId
}

/** The card that was logged with an open call. */
export function loggedCard({ state }: Agent, callId: string): LoggedCard | undefined {
  return state.step?.calls.find(({ block }) => block.id === callId)?.card
}

/** How a call shows before it runs. */
export function pendingCard(agent: Agent, callId: string, call: LoggedCall): ToolCall {
  const { kind, label, verb = label, subject, summary, file, line, args } = cardOf(call, agent.cwd)
  const words = [agent.state.parent && 'Subagent:', verb, subject].filter(Boolean).join(' ')
  const title = [words, summary].flatMap((part) => (part ? visible(oneLine(part, TITLE_LENGTH)) : [])).join(' · ')
  return {
    toolCallId: cardId(agent, callId),
    name: label,
    title: title || call.name,
    kind: Object.hasOwn(KINDS, kind) ? KINDS[kind] : 'other',
    status: 'pending',
    locations: file ? [{ path: absolutePath(agent.cwd, file), line }] : [],
    rawInput: args,
  }
}

/** How a call shows once it has its result. */
export async function settledCard(agent: Agent, call: LoggedCall, result: EventData['tool/result']): Promise<ToolCall> {
  const { callId, isError, content, images, code, termination, details } = result
  const shown = cardOf({ ...call, result }, agent.cwd)
  const { kind, given, text, diff } = shown
  const card: ToolCall = {
    ...pendingCard(agent, callId, { ...call, result }),
    status: isError ? 'failed' : 'completed',
    rawInput: undefined,
  }
  if (code) card.rawOutput = { code, termination }
  const path = typeof details?.path === 'string' ? details.path : card.locations?.[0]?.path
  if (diff !== undefined) return { ...card, ...changeOf(diff, shown, agent.cwd, path) }
  const plan = kind === 'plan' && given ? [given] : []
  const said = text ?? content
  const texts = said ? [...plan, kind === 'report' && text === undefined ? said : fenced(said)] : []
  const pictures = (await imageBlocks(images, agent.blobs)).map(
    (image) => ({ type: 'content', content: image }) as const,
  )
  return { ...card, content: [...texts.map(prose), ...pictures] }
}
