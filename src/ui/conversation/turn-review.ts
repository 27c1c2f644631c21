import { isWithin } from '../../core/protocol/intents.ts'
import { renamesAmong } from '../../history/blame/renames.ts'
import { attribute, SLACK_MS } from '../../history/checkpoints/authors.ts'
import { readRecords, within } from '../../history/checkpoints/records.ts'
import { blobOf } from '../../machine/snapshots/changes.ts'
import type { Review } from '../view/changed-files.ts'
import type { OpenSession } from './open-session.ts'

/** So many of the latest sessions are looked at, for one that worked here during the turn. */
const NEIGHBOURS = 20

/**
 * Before a turn ends, logs what `/diff` would know and its checkpoints do not, so that its last line says the same.
 * That takes the whole log, which is read only if there may be something to find.
 */
export async function reviewTurn(
  { harness: { store }, session, agent, transcript }: OpenSession,
  signal: AbortSignal,
): Promise<void> {
  const { changed } = transcript
  const isShared = (await store.list({ topLevel: true, limit: NEIGHBOURS })).some(
    ({ id, cwd, updated }) =>
      id !== agent.id && updated >= changed.since - SLACK_MS && (isWithin(cwd, agent.cwd) || isWithin(agent.cwd, cwd)),
  )
  if (!isShared && !changed.mayHoldRename) return

  await session.journal.sync()
  const records = await readRecords(store, agent.id)
  const made = within([...records.calls.values()], { turn: agent.state.counts.turns })
  const { calls, left } = await attribute(store, agent.id, records, made)
  const own = new Map<string, { path: string; before?: string; after?: string }>()
  for (const { path, before, after } of calls.flatMap(({ files }) => files))
    own.set(path, { path, before: blobOf(before), ...own.get(path), after: blobOf(after) })
  const touches = [...own.values()].filter(({ before, after }) => before !== after)
  const renames = await renamesAmong(touches, (blob) => agent.blobs.get(blob).catch(() => undefined))
  const review: Review = {
    foreign: left.flatMap(({ path }) => (own.has(path) ? [] : path)),
    renames: [...renames].map(([to, from]) => ({ from, to })),
  }
  // By now, it would pass for the next turn's.
  if (signal.aborted) return
  if (review.foreign.length + review.renames.length > 0) agent.record('changes-reviewed', review)
}
