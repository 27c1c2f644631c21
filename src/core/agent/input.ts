import { RepriseError } from '../protocol/errors.ts'
import type { InboxItem } from '../protocol/events.ts'
import { areImages, type Source } from '../protocol/messages.ts'
import { untilAborted } from '../protocol/signals.ts'
import type { Journal } from '../session/journal.ts'
import type { Claimed, PreStepOutcome } from './seams.ts'
import type { TurnContext } from './turn-context.ts'

/** Moves what is due from the inbox into the history, by way of `agent/context` and `agent/pre-step`. */
export async function claimInput(turn: TurnContext): Promise<void> {
  const { journal, hooks, agent, signal } = turn
  const turnStart = journal.state.turn?.steps === 1
  await journal.catchUp()
  await untilAborted(hooks.serial('agent/context', { agent, signal, turnStart }), signal)

  const due = dueInput(journal)
  const { outcome, by } = await review(turn, due)
  if ('reject' in outcome) {
    // Standing context is not what was rejected, and whoever gave it will not give it again.
    const ids = due.filter(({ topic }) => topic === undefined).map(({ id }) => id)
    journal.append('inbox/removed', { ids, by, reason: outcome.reject })
    const message = `${by} rejected the input: ${outcome.reject}`
    if (turnStart || !journal.state.awaitsReply) agent.stop({ reason: 'rejected', code: 'INPUT_REJECTED', message })
    else agent.notify({ type: 'notice', level: 'warning', text: message })
    return
  }

  const dropped = due.filter(({ id }) => !outcome.input.some((kept) => kept.id === id))
  if (dropped.length > 0) journal.append('inbox/removed', { ids: dropped.map(({ id }) => id), by })
  // With the prompt gone, context alone is nothing to reply to. It stays queued for the next.
  const asked = (items: readonly Claimed[]): boolean => items.some(({ kind }) => kind !== 'context')
  if ((turnStart || !journal.state.awaitsReply) && asked(due) && !asked(outcome.input))
    return agent.stop({ reason: 'completed' })
  admitLateContext(journal, due)
  for (const { id, source = by, content, images } of outcome.input) {
    const item = journal.state.inbox.find((queued) => queued.id === id)
    if (id !== undefined && !item) continue // It was withdrawn during the review.
    const passedOnBy = source === item?.source ? item.by : undefined
    journal.append('user/message', { source, content, images, input: id, topic: item?.topic, by: passedOnBy })
  }
  if (!journal.state.awaitsReply) agent.stop({ reason: 'completed' })
}

/**
 * Adds to this step the context that plugins injected while it was being prepared. Left in the inbox it would owe
 * another step, in which they would inject it again.
 */
export function admitLateContext(journal: Journal, reviewed: readonly InboxItem[] = []): void {
  for (const item of journal.state.inbox) {
    const { id, kind, ...input } = item
    if (kind === 'context' && input.source !== 'user' && !reviewed.includes(item)) {
      journal.append('user/message', { ...input, input: id })
    }
  }
}

/** Context comes first, so that the user's words are the last that the model reads. */
function dueInput({ state: { inbox } }: Journal): InboxItem[] {
  return [...inbox.filter(({ kind }) => kind === 'context'), ...inbox.filter(({ kind }) => kind === 'steer')]
}

/** Runs `agent/pre-step`, and stamps whatever a plugin wrote or rewrote with that plugin's name. */
async function review(turn: TurnContext, due: readonly InboxItem[]): Promise<{ outcome: PreStepOutcome; by: Source }> {
  const { hooks, agent, signal } = turn
  const known: Claimed[] = [...due]
  let latest: PreStepOutcome = { input: Object.freeze([...due]) }
  let by: Source = 'plugin:core'

  const stamp = (given: PreStepOutcome, plugin: string): PreStepOutcome => {
    if (given === latest) return given
    const { reject, input } = given as { reject?: unknown; input?: readonly Claimed[] }
    const outcome = reject ? { reject: String(reject) } : { input: stampAll(input, plugin) }
    if (JSON.stringify(outcome) !== JSON.stringify(latest)) by = `plugin:${plugin}`
    latest = outcome
    return outcome
  }
  const stampAll = (input: readonly Claimed[] | undefined, plugin: string): readonly Claimed[] => {
    if (
      !Array.isArray(input) ||
      input.some((item) => typeof item?.content !== 'string' || !areImages(item.images ?? []))
    ) {
      const message = `plugin "${plugin}" must answer agent/pre-step with { input: [{ content }] } or { reject }.`
      throw new RepriseError('PLUGIN_FAILED', message)
    }
    const stamped = input.map(({ id, kind, content, images }: Claimed): Claimed => {
      const same = known.find((item) => item.id === id && item.content === content && item.images === images)
      const claimedId = due.some((item) => item.id === id) ? id : undefined
      return same ?? Object.freeze({ id: claimedId, kind, source: `plugin:${plugin}`, content, images })
    })
    known.push(...stamped)
    return Object.freeze(stamped.filter(({ content, images }) => content.trim() !== '' || images?.length))
  }

  const reviewing = hooks.waterfall('agent/pre-step', { agent, signal, ...latest }, ({ input }) => ({ input }), {
    inward: (current, { input = current.input }, plugin) => ({ ...current, ...stamp({ input }, plugin) }),
    outward: stamp,
  })
  const outcome = await untilAborted(reviewing, signal)
  return { outcome, by }
}
