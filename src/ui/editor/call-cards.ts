import type { ToolCall, ToolKind } from '@agentclientprotocol/sdk'
import type { Agent } from '../../core/protocol/agent.ts'
import type { EventData } from '../../core/protocol/events.ts'
import { isRecord, type JsonObject } from '../../core/protocol/json.ts'
import { oneLine } from '../../core/protocol/text.ts'
import { absolutePath, displayPath } from '../../machine/paths.ts'
import { visible } from '../view/visible.ts'
import { gist } from '../view/wording.ts'
import { fenced, imageBlocks, prose } from './content.ts'
import { changeOf } from './diffs.ts'

const TITLE_LENGTH = 200

interface Look {
  kind: ToolKind
  /** What the title starts with. */
  verb: string
  /** The arguments are too long to say anything in a title. */
  bare?: true
  /** Its result is Markdown already. */
  markdown?: true
}

const LOOKS = new Map<string, Look>([
  ['read', { kind: 'read', verb: 'Read' }],
  ['write', { kind: 'edit', verb: 'Write' }],
  ['edit', { kind: 'edit', verb: 'Edit' }],
  ['grep', { kind: 'search', verb: 'Search for' }],
  ['glob', { kind: 'search', verb: 'Find' }],
  ['bash', { kind: 'execute', verb: '' }],
  ['job', { kind: 'execute', verb: 'Job' }],
  ['run_code', { kind: 'execute', verb: 'Run a program', bare: true }],
  ['web_fetch', { kind: 'fetch', verb: 'Fetch' }],
  ['connect', { kind: 'fetch', verb: 'Connect to' }],
  ['find_tools', { kind: 'search', verb: 'Find tools for' }],
  ['skill', { kind: 'read', verb: 'Load the skill' }],
  ['subagent', { kind: 'think', verb: 'Delegate:', markdown: true }],
  ['todo', { kind: 'think', verb: 'Update the todo list', bare: true, markdown: true }],
  ['ask_user', { kind: 'other', verb: 'Ask:', markdown: true }],
  ['exit_plan', { kind: 'switch_mode', verb: 'Carry out the plan', bare: true, markdown: true }],
])

/** A call's id for the editor. A subagent's calls show in its top session, where its own ids might collide. */
export function cardId({ id, state }: Agent, callId: string): string {
  return state.parent ? `${id}/${callId}` : callId
}

/** How a call shows before it runs. */
export function cardOf(agent: Agent, call: Pick<EventData['tool/call'], 'callId' | 'name' | 'arguments'>): ToolCall {
  const { name, arguments: args } = call
  if (name === 'call_tool' && typeof args.name === 'string' && args.name !== name) {
    const inner = isRecord(args.arguments) ? (args.arguments as JsonObject) : {}
    return cardOf(agent, { ...call, name: args.name, arguments: inner })
  }
  const look = LOOKS.get(name)
  const named = look && (args.file_path ?? args.path)
  const path = typeof named === 'string' ? absolutePath(agent.cwd, named) : undefined
  const subject = path && args.file_path ? displayPath(agent.cwd, path) : gist(args)
  const words = [agent.state.parent && 'Subagent:', look?.verb ?? name, !look?.bare && subject]
  const line =
    typeof args.offset === 'number' && Number.isInteger(args.offset) && args.offset > 0 ? args.offset : undefined
  return {
    toolCallId: cardId(agent, call.callId),
    name,
    title: visible(oneLine(words.filter(Boolean).join(' '), TITLE_LENGTH)) || name,
    kind: look?.kind ?? 'other',
    status: 'pending',
    locations: path ? [{ path, line }] : [],
    rawInput: args,
  }
}

/** How a call with `args` shows once it has its result. */
export async function settledCard(
  agent: Agent,
  result: EventData['tool/result'],
  args: JsonObject,
): Promise<Omit<ToolCall, 'title'>> {
  const { callId, name, isError, content, images, code, termination, details } = result
  const card: Omit<ToolCall, 'title'> = { toolCallId: cardId(agent, callId), status: isError ? 'failed' : 'completed' }
  if (code) card.rawOutput = { code, termination }
  if (!isError && typeof details?.path === 'string' && typeof details.diff === 'string') {
    return { ...card, ...changeOf(details.path, details.diff, args) }
  }
  const plan = name === 'exit_plan' && typeof args.plan === 'string' ? [args.plan] : []
  const texts = content ? [...plan, LOOKS.get(name)?.markdown ? content : fenced(content)] : []
  const pictures = (await imageBlocks(images, agent.blobs)).map(
    (image) => ({ type: 'content', content: image }) as const,
  )
  return { ...card, content: [...texts.map(prose), ...pictures] }
}
