import { crc32 } from 'node:zlib'
import { describe, expect, onTestFinished, test } from 'vitest'
import { fork, rebuildRequest, verify } from '../../src/index.ts'
import { inspectImage } from '../../src/machine/images.ts'
import { scriptedModel } from '../../src/measure/testing/index.ts'
import { drawn, GIF, PNG } from '../support/images.ts'
import { callTo } from '../support/plugins.ts'
import { world } from '../support/world.ts'

test('read knows an image by its content, in a file or a blob', async () => {
  const w = await world()
  w.write('shot.txt', PNG)
  w.write('words.png', 'GIF89a is a format.\n')
  const blob = await (await w.session()).blobs.put(GIF)
  const [shot, words, stored] = await w.calls(
    ...['shot.txt', 'words.png', `blob:${blob}`].map((file_path) => ['read', { file_path }]),
  )
  expect(shot.content).toBe(`[An image: image/png, 1x1 pixels, ${PNG.length} bytes.]`)
  expect(shot.images).toEqual([{ blob: expect.any(String), mediaType: 'image/png' }])
  expect([words.content, words.images]).toEqual(['1\tGIF89a is a format.', undefined])
  expect(stored.images).toEqual([{ blob, mediaType: 'image/gif' }])
})

test('read keeps an image that cannot be made to fit out of the history', async () => {
  const w = await world()
  const wide = Buffer.from(PNG)
  wide.writeUInt32BE(65_000_001, 16)
  const files = { wide, cut: PNG.subarray(0, 50), heavy: Buffer.concat([PNG, Buffer.alloc(5e7)]) }
  const results = await w.calls(...Object.entries(files).map((file) => ['read', { file_path: w.write(...file) }]))
  expect(results.map(({ code, images }) => [code, images])).toEqual(Array(3).fill(['BAD_IMAGE', undefined]))
  expect(results.map(({ content }) => content).join()).toMatch(/65 million pixels.*truncated.*50 MB. Make a smaller/)
})

test('read and @ scale a large image, and tell both sizes', async () => {
  const w = await world()
  // Its end lies past what a reference reads of a text.
  const small = drawn(4000, 10)
  const filler = Buffer.alloc(5e6 + 12)
  filler.writeUInt32BE(5e6)
  filler.write('fiLl', 4)
  filler.writeUInt32BE(crc32(filler.subarray(4, -4)), 5e6 + 8)
  w.write('a.png', Buffer.concat([small.subarray(0, -12), filler, small.subarray(-12)]))
  const sizes = '4000x10 pixels, shown as image/png at 2000x5'
  const { content, images } = await w.call('read', { file_path: 'a.png' })
  expect(content).toBe(`[An image: ${sizes}.]`)
  const stored = await (await w.session()).blobs.get(images[0].blob)
  expect(inspectImage(Buffer.from(stored))).toMatchObject({ width: 2000, height: 5 })
  await w.run('See @a.png')
  const attached = (await w.events('user/message')).find(({ data }) => data.images)
  expect(attached.data).toMatchObject({ content: `Attached image a.png: ${sizes}.`, images })
})

describe.each(['openai-chat', 'openai-responses', 'anthropic'] as const)('%s', (protocol) => {
  async function shownImages(vision: boolean) {
    const model = await scriptedModel([], { protocol })
    onTestFinished(() => model.close())
    const w = await world({ config: { providers: { scripted: { ...model.config.providers.scripted, vision } } } })
    w.write('a.png', PNG)
    w.write('b.gif', GIF)
    model.push(callTo('read', { file_path: 'b.gif' }), { text: 'Dots.' }, { text: 'Yes.' }, { text: 'Still.' })
    expect(await w.run('Compare @a.png with the other.', [])).toMatchObject({ answer: 'Dots.' })
    return { w, model }
  }

  test('requests with images rebuild exactly after a resume and in a fork', async () => {
    const { w, model } = await shownImages(true)
    for (const file of ['a.png', 'b.gif']) w.write(file, 'changed')
    const { id } = await w.reopen()
    await w.run('Sure?', [])
    const forked = await w.harness.resume(await fork(w.store, id))
    await forked.run('And now?')

    const sent = model.requests.map(({ body }) => body.toString())
    const holding = (image: Buffer) => sent.map((body) => body.includes(image.toString('base64')))
    expect(holding(PNG)).toEqual([true, true, true, true])
    expect(holding(GIF)).toEqual([false, true, true, true])
    for (const [session, requests] of Object.entries({ [id]: 3, [forked.id]: 4 })) {
      expect(await verify(w.store, session)).toMatchObject({ ok: true })
      for (let n = 1; n <= requests; n++) {
        expect(Buffer.from(await rebuildRequest(w.store, session, n)).toString()).toBe(sent[n - 1])
      }
    }
    expect(model.violations).toEqual([])
  })

  test('a model without vision gets a note for each image', async () => {
    const { model } = await shownImages(false)
    const body = model.requests[1].body.toString()
    expect(body.match(/1 image left out: this model does not accept images/g)).toHaveLength(2)
    for (const image of [PNG, GIF]) expect(body).not.toContain(image.toString('base64'))
    expect(model.violations).toEqual([])
  })
})
