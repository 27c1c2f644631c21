import type { ToolCall, ToolCallContent, ToolCallLocation, ToolKind } from '@agentclientprotocol/sdk'
import type { Agent } from '../../core/protocol/agent.ts'
import type { CardKind, LoggedCard } from '../../core/protocol/cards.ts'
import type { EventData } from '../../core/protocol/events.ts'
import { oneLine } from '../../core/protocol/text.ts'
import { absolutePath } from '../../machine/paths.ts'
import { cardOf, type LoggedCall, type ShownCard, subjectLine } from '../view/card.ts'
import { type DiffLine, filesIn } from '../view/diff.ts'
import { visible } from '../view/visible.ts'
import { fenced } from '../view/wording.ts'
import { imageBlocks, prose } from './content.ts'

interface Hunk {
  oldText: string
  newText: string
  /** Its first line and its first changed line, in the new file. */
  start: number
  line: number
}

/**
 * A unified diff as one pair of old and new text for each file, since some editors show only the first pair.
 * `only` is where it leads, if it is of one file.
 */
export function changeOf(
  diff: string,
  { args, before, after }: ShownCard,
  cwd: string,
  only: string | undefined,
): { content: ToolCallContent[]; locations: ToolCallLocation[] } {
  const files = filesIn(diff).map(({ name, lines, ...file }, _, all) => ({
    ...file,
    path: (all.length === 1 && only) || (name ? absolutePath(cwd, name) : ''),
    hunks: hunksOf(lines),
  }))
  const locations = files
    .filter(({ path }) => path)
    .flatMap(({ path, hunks }) => (hunks.length > 0 ? hunks.map(({ line }) => ({ path, line })) : [{ path }]))
  // Half a hunk would read as a deletion, so a diff that was cut is never made into pairs.
  if (files.length > 0 && files.every(({ path, hunks, isCut }) => path && hunks.length > 0 && !isCut)) {
    const content = files.map(({ path, isNew, hunks }): ToolCallContent => {
      const joined = (side: 'oldText' | 'newText'): string =>
        hunks.map((hunk, at) => (at > 0 ? `⋮ line ${hunk.start}\n` : '') + hunk[side]).join('')
      return { type: 'diff', path, oldText: isNew ? null : joined('oldText'), newText: joined('newText') }
    })
    return { locations, content }
  }
  const { path, isNew } = (files.length === 1 && files[0]) || {}
  const [oldText, newText] = [isNew ? null : args[before ?? ''], args[after ?? '']]
  const isWhole = path && typeof newText === 'string' && (typeof oldText === 'string' || (isNew && oldText === null))
  return { locations, content: [isWhole ? { type: 'diff', path, oldText, newText } : prose(fenced(diff, 'diff'))] }
}

function hunksOf(lines: readonly DiffLine[]): Hunk[] {
  const hunks: Hunk[] = []
  let leading = false
  for (const [index, { kind, text, after = 0 }] of lines.entries()) {
    if (kind === 'hunk') hunks.push({ oldText: '', newText: '', start: after, line: Math.max(after, 1) })
    leading = kind === 'hunk' || (leading && kind === 'same')
    const hunk = hunks.at(-1)
    if (!hunk || kind === 'hunk' || kind === 'note') continue
    // The one note in a whole hunk says that a line has no line break.
    const whole = lines[index + 1]?.kind === 'note' ? text : `${text}\n`
    if (kind !== 'added') hunk.oldText += whole
    if (kind !== 'removed') hunk.newText += whole
    if (leading) hunk.line++
  }
  return hunks
}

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

/** Who does what to `subject`, and then `more`, on one line that hides nothing. */
export function titleOf(
  { state }: Agent,
  { label, verb = label }: ShownCard,
  subject: string,
  ...more: string[]
): string {
  const words = [state.parent && 'Subagent:', verb, subject].filter(Boolean).join(' ')
  return [words, ...more].filter(Boolean).map(visible).join(' · ')
}

/** How a call shows before it runs. */
export function pendingCard(agent: Agent, callId: string, call: LoggedCall): ToolCall {
  const card = cardOf(call, agent.cwd)
  const { kind, label, summary = '', file, line, args } = card
  const title = titleOf(agent, card, subjectLine(card, TITLE_LENGTH), oneLine(summary, TITLE_LENGTH))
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
