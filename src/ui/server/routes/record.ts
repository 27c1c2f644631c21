import { type Context, Hono } from 'hono'
import { withCodecs } from '../../../app/codecs.ts'
import { type PriceList, priceListFor } from '../../../app/models.ts'
import { RepriseError } from '../../../core/protocol/errors.ts'
import { audit } from '../../../history/audit.ts'
import { contextSeries } from '../../../history/context.ts'
import { eventsOf, workspaceOf } from '../../../history/lookup.ts'
import { rebuildRequest } from '../../../history/requests.ts'
import { stats } from '../../../history/stats.ts'
import { why } from '../../../history/why.ts'
import { inspectImage } from '../../../machine/images.ts'
import { Meter } from '../../conversation/meter.ts'
import { Tally } from '../../view/tally.ts'
import type { Gauges } from '../api.ts'
import { numberOf, type ServerContext, sessionOf } from '../context.ts'

const UNPRICED: PriceList = { cost: async () => undefined, contextWindow: async () => undefined }

/** Reads what a session's log holds. None of it opens the session. */
export function recordRoutes(context: ServerContext): Hono {
  const { store, home, env, cwd } = context.options
  const options = (): ServerContext['options'] => context.options
  const nOf = (c: Context): number => numberOf("a request's number", c.req.param('n')) ?? 0
  const pricesOf = async (id: string): Promise<PriceList> =>
    priceListFor(home, (await workspaceOf(store, id)) ?? cwd, env).catch(() => UNPRICED)
  return new Hono()
    .get('/:id/requests/:n', async (c) => {
      const id = await sessionOf(context, c)
      const body = await withCodecs(options, (findCodec) => rebuildRequest(store, id, nOf(c), findCodec))
      return c.body(new Uint8Array(body), 200, { 'Content-Type': 'application/json' })
    })
    .get('/:id/requests/:n/parts', async (c) => {
      const id = await sessionOf(context, c)
      return c.json(await withCodecs(options, (findCodec) => why(store, id, nOf(c), { findCodec })))
    })
    .get('/:id/context', async (c) => c.json(await contextSeries(store, await sessionOf(context, c))))
    .get('/:id/audit', async (c) => c.json(await audit(store, await sessionOf(context, c))))
    .get('/:id/stats', async (c) => {
      const id = await sessionOf(context, c)
      return c.json(await stats(store, id, (await pricesOf(id)).cost))
    })
    .get('/:id/gauges', async (c) => {
      const id = await sessionOf(context, c)
      const [tally, meter] = [new Tally(), new Meter(await pricesOf(id))]
      for await (const event of eventsOf(store, id)) tally.take(event)
      await meter.update(tally)
      return c.json(meter.figures satisfies Gauges)
    })
    .get('/:id/images/:hash', async (c) => {
      const bytes = Buffer.from(await (await store.blobs(await sessionOf(context, c))).get(c.req.param('hash')))
      // The type comes from the bytes, so that no blob is ever served as a page.
      const facts = inspectImage(bytes)
      if ('fault' in facts) throw new RepriseError('BLOB_NOT_FOUND', `that blob is no image: ${facts.fault}.`)
      return c.body(bytes, 200, { 'Content-Type': facts.mediaType, 'Cache-Control': 'private, max-age=86400' })
    })
}
