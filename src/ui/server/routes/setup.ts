import { homedir } from 'node:os'
import { Hono } from 'hono'
import * as z from 'zod'
import { type Harness, withHarness } from '../../../app/harness.ts'
import { logIn } from '../../../app/login.ts'
import { listModels } from '../../../app/models.ts'
import { VERSION } from '../../../core/protocol/version.ts'
import { listGrants, revokeGrant } from '../../../plugins/permissions/grants.ts'
import type { Meta, ProviderRow } from '../api.ts'
import { bodyOf, folderOf, type ServerContext } from '../context.ts'

const LOGIN = z.strictObject({ provider: z.string(), key: z.string() })
const GRANT = z.object({ workspace: z.string(), rule: z.string() })

/** What belongs to no session: providers, models and grants. */
export function setupRoutes(context: ServerContext): Hono {
  const { cwd, home, env } = context.options
  const quiet = { ...context.options, onWarning(): void {} }
  return new Hono()
    .get('/meta', (c) => c.json({ version: VERSION, cwd, userHome: env.HOME ?? homedir() } satisfies Meta))
    .get('/models', async (c) => c.json(await withHarness(quiet, listModels)))
    .get('/providers', async (c) => c.json(await withHarness(quiet, providersOf)))
    .post('/login', async (c) => {
      const { provider, key } = await bodyOf(c, LOGIN)
      return c.json(await withHarness(quiet, (harness) => logIn(harness, provider, key, { signal: c.req.raw.signal })))
    })
    .get('/grants', (c) => c.json(listGrants(home, folderOf(context, c.req.query('workspace')))))
    .post('/grants/revoke', async (c) => {
      const { workspace, rule } = await bodyOf(c, GRANT)
      const revoked = listGrants(home, folderOf(context, workspace)).filter((grant) => grant.rule === rule)
      for (const grant of revoked) revokeGrant(home, grant)
      return c.json({ revoked })
    })
}

function providersOf({ runtime: { providers } }: Harness): ProviderRow[] {
  return providers.ids().map((id) => ({ id, isSetUp: providers.isSetUp(id), needsKey: providers.needsKey(id) }))
}
