import { expect, test } from 'vitest'
import { inspectImage } from '../../../src/machine/images.ts'
import { drawn } from '../../support/images.ts'
import { workbench } from '../../support/workbench.ts'

test('an upload may be larger than other bodies, and is scaled, with its sizes in the message', async () => {
  const w = await workbench()
  const { id } = await w.api('/sessions', {})
  const upload = (length: number) =>
    w.send(`/sessions/${id}/images`, { method: 'POST', body: Buffer.concat([drawn(4000, 10)], length) })
  const image = await (await upload(10e6)).json()
  await w.api(`/sessions/${id}/messages`, { text: 'See.', images: [image] })
  const { data } = (await w.events()).find(({ type, data }) => type === 'inbox/queued' && data.images)
  expect(data.content).toBe('See.\n\n[An attached image: 4000x10 pixels, shown as image/png at 2000x5]')
  expect(data.images).toEqual([{ blob: image.blob, mediaType: 'image/png' }])
  const served = await (await w.send(`/sessions/${id}/images/${image.blob}`)).arrayBuffer()
  expect(inspectImage(Buffer.from(served))).toMatchObject({ width: 2000, height: 5 })
  const refused = await upload(51 << 20)
  expect([refused.status, (await refused.json()).error.message]).toEqual([413, expect.stringContaining('50 MB')])
})
