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
  const file = (): string => join(options.home, 'web', `${sha256(options.cwd).slice(0, 32)}.json`)
  let last: z.infer<typeof CHOICES> | undefined
  function stored(): z.infer<typeof CHOICES> {
    const { model, effort, mode } = CHOICES.safeParse(parseJson(textAt(file()) ?? '')).data ?? {}
    return {
      ...(!options.model && { model, effort: options.effort ? undefined : effort }),
      ...(!options.mode && { mode }),
    }
  }
  return new Hono()
    .get('/', (c) => c.json(last ?? stored()))
    .post('/', async (c) => {
      const given = await bodyOf(c, CHOICES)
      last ??= stored()
      const isElsewhere = given.cwd !== undefined && given.cwd !== last.cwd
      if (isElsewhere && last.mode === 'full') last.mode = undefined
      // An effort belongs to its model.
      last = { ...last, ...(given.model && { effort: undefined }), ...given }
      const { model, effort, mode } = last
      if (given.model || given.mode)
        writePrivateJson(file(), { model, effort, mode: mode === 'full' ? undefined : mode })
      return c.json(last)
    })
}
