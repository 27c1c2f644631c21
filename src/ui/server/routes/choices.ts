import { join } from 'node:path'
import { Hono } from 'hono'
import * as z from 'zod'
import { sha256 } from '../../../core/protocol/hash.ts'
import { parseJson } from '../../../core/protocol/json.ts'
import { MODES } from '../../../core/protocol/settings.ts'
import { textAt } from '../../../machine/inspect.ts'
import { writePrivateJson } from '../../../machine/private-file.ts'
import { bodyOf, type ServerContext } from '../context.ts'

const text = z.string().optional()
export const CHOICES = z.strictObject({ cwd: text, model: text, effort: text, mode: z.enum(MODES).optional() })

/**
 * Remembers what the person last chose, for a new tab's first session. The next server in this folder has it too, unless
 * its flags say otherwise, but it starts in its own folder and never in `full`.
 */
export function choiceRoutes({ options }: ServerContext): Hono {
  const file = join(options.home, 'web', `${sha256(options.cwd).slice(0, 32)}.json`)
  const stored = CHOICES.safeParse(parseJson(textAt(file) ?? '')).data ?? {}
  let last: z.infer<typeof CHOICES> = {
    ...(!options.model && { model: stored.model, effort: options.effort ? undefined : stored.effort }),
    ...(!options.mode && { mode: stored.mode }),
  }
  return new Hono()
    .get('/', (c) => c.json(last))
    .post('/', async (c) => {
      const given = await bodyOf(c, CHOICES)
      const isElsewhere = given.cwd !== undefined && given.cwd !== last.cwd
      if (isElsewhere && last.mode === 'full') last.mode = undefined
      // An effort belongs to its model.
      last = { ...last, ...(given.model && { effort: undefined }), ...given }
      const { model, effort, mode } = last
      if (given.model || given.mode) writePrivateJson(file, { model, effort, mode: mode === 'full' ? undefined : mode })
      return c.json(last)
    })
}
