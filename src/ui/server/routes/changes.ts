import { Hono } from 'hono'
import * as z from 'zod'
import { changingTurns, diff } from '../../../history/checkpoints/diff.ts'
import { withRenames } from '../../../history/checkpoints/renamed.ts'
import { forkWorktree } from '../../../history/checkpoints/restore.ts'
import { redo, undo } from '../../../history/checkpoints/undo.ts'
import { fork, stateAt } from '../../../history/fork.ts'
import type { Forked } from '../api.ts'
import { bodyOf, numberOf, type ServerContext, sessionOf } from '../context.ts'

const whole = z.int().nonnegative().optional()
const flag = z.boolean().optional()
const FORK = z.strictObject({ turn: whole, step: whole, seq: whole, dryRun: flag, worktree: flag })
const REVERSAL = z.strictObject({
  turn: whole,
  step: whole,
  after: whole,
  dryRun: flag,
  force: flag,
  keep: z.array(z.string()).optional(),
  only: z.array(z.string()).optional(),
  patches: whole,
})

/** Shows file changes, takes them back, and forks. */
export function changeRoutes(context: ServerContext): Hono {
  const { store, home, env, cwd } = context.options
  return new Hono()
    .get('/:id/changes', async (c) => {
      const [turn, step, after] = ['turn', 'step', 'after'].map((name) => numberOf(name, c.req.query(name)))
      const id = await sessionOf(context, c)
      const found = await diff(store, id, { turn, step, after })
      if (c.req.query('renames') === undefined) return c.json(found)
      return c.json({ ...found, files: await withRenames(found.files, await store.blobs(id)) })
    })
    .get('/:id/changes/turns', async (c) => c.json(await changingTurns(store, await sessionOf(context, c))))
    .post('/:id/fork', async (c) => {
      const { dryRun, worktree, ...point } = await bodyOf(c, FORK)
      const from = await sessionOf(context, c)
      const { counts, seq, step } = await stateAt(store, from, point)
      const openCalls = step?.calls.flatMap(({ phase, block }) => (phase === 'settled' ? [] : block.name)) ?? []
      const cut = { seq: seq - 1 }
      const make = async (): Promise<string> =>
        worktree ? (await forkWorktree(store, from, cut, { home, env })).id : fork(store, from, cut)
      const id = dryRun ? undefined : await make()
      return c.json({ id, turns: counts.turns, steps: counts.steps, events: seq, openCalls } satisfies Forked)
    })
    .post('/:id/:deed{undo|redo}', async (c) => {
      const options = await bodyOf(c, REVERSAL)
      const id = await sessionOf(context, c)
      const deed = c.req.param('deed') === 'undo' ? 'undo' : 'redo'
      const open = context.conversations.peek(id)
      if (open) return c.json(await open.reverse(deed, options))
      return c.json(await { undo, redo }[deed](store, id, { ...options, home, env, cwd }))
    })
}
