import { createCipheriv } from 'node:crypto'
import { expect, test } from 'vitest'
import { type FittedImage, fitImage, inspectImage } from '../../src/machine/images.ts'
import { colourAt, drawn, GIF, JPEG, PNG, WEBP } from '../support/images.ts'

test.each(Object.entries({ png: PNG, jpeg: JPEG, gif: GIF, webp: WEBP }))(
  'a %s is taken whole or with bytes after it, and refused when cut anywhere',
  (type, bytes) => {
    const facts = { mediaType: `image/${type}`, width: 1, height: 1 }
    expect(inspectImage(bytes)).toEqual(facts)
    expect(inspectImage(Buffer.concat([bytes, Buffer.from('more')]))).toEqual(facts)
    for (let end = 0; end < bytes.length; end++) expect(inspectImage(bytes.subarray(0, end))).toHaveProperty('fault')
  },
)

test("a thumbnail's end marker does not pass for that of a JPEG", () => {
  const thumbnail = Buffer.concat([Buffer.from([0xff, 0xe1, 0, JPEG.length + 2]), JPEG])
  const photo = Buffer.concat([JPEG.subarray(0, 2), thumbnail, JPEG.subarray(2)])
  expect(inspectImage(photo)).toHaveProperty('mediaType')
  expect(inspectImage(photo.subarray(0, -2))).toEqual({ fault: 'it is truncated or corrupt' })
})

const fitted = async (bytes: Buffer) => (await fitImage(bytes)) as FittedImage

test('an image at the limits keeps its bytes, and one past either is made to fit', async () => {
  const padded = (length: number) => Buffer.concat([PNG], length)
  for (const bytes of [drawn(2000, 2), padded(3e6)]) expect((await fitted(bytes)).bytes).toBe(bytes)
  for (const [source, width, height] of [
    [drawn(2001, 2), 2000, 2],
    [drawn(4000, 10), 2000, 5],
    [drawn(1, 9000), 1, 2000],
    [padded(3e6 + 1), 1, 1],
  ] as const) {
    const { bytes, original, ...facts } = await fitted(source)
    expect([facts, inspectImage(bytes)]).toEqual(Array(2).fill({ mediaType: 'image/png', width, height }))
    expect(inspectImage(source)).toMatchObject(original as object)
    expect(bytes.length).toBeLessThan(3e6)
  }
})

test('what is too heavy as a PNG becomes a JPEG', async () => {
  const noise = createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16))
  const rows = Array.from({ length: 1100 }, () => noise.update(Buffer.alloc(3300)))
  const { bytes } = await fitted(drawn(1100, 1100, (x, y) => [...rows[y].subarray(x * 3, x * 3 + 3), 255]))
  expect(inspectImage(bytes)).toEqual({ mediaType: 'image/jpeg', width: 1100, height: 1100 })
  expect(bytes.length).toBeLessThan(3e6)
})

// Where the first stored pixel is shown, as EXIF defines it.
test.each([
  [1, 2000, 20, 0, 0],
  [2, 2000, 20, 1999, 0],
  [3, 2000, 20, 1999, 19],
  [4, 2000, 20, 0, 19],
  [5, 20, 2000, 0, 0],
  [6, 20, 2000, 19, 0],
  [7, 20, 2000, 19, 1999],
  [8, 20, 2000, 0, 1999],
  [99, 2000, 20, 0, 0],
])('a photo of orientation %i is shown upright', async (orientation, width, height, x, y) => {
  const photo = drawn(4000, 40, (x, y) => (x < 16 && y < 16 ? [255, 255, 255, 255] : [0, 0, 0, 255]), 'jpeg')
  const exif = Buffer.from('ffe100224578696600004d4d002a00000008000101120003000000010000000000000000', 'hex')
  exif.writeUInt16BE(orientation, 28)
  const image = await fitted(Buffer.concat([photo.subarray(0, 2), exif, photo.subarray(2)]))
  expect(image).toMatchObject({ mediaType: 'image/jpeg', width, height })
  expect(image.original).toEqual({ width: width * 2, height: height * 2 })
  expect(colourAt(image.bytes, x, y)[0]).toBeGreaterThan(200)
})

test('transparency becomes white, or grey if some of the content would be lost on white', async () => {
  const lines = (...shades: number[]) =>
    drawn(2400, shades.length, (x, y) => (x > 1200 ? [shades[y], shades[y], shades[y], 255] : [0, 0, 0, 0]))
  expect(colourAt((await fitted(lines(0, 0, 0))).bytes, 0, 0)).toEqual([255, 255, 255, 255])
  expect(colourAt((await fitted(lines(0, 255, 0))).bytes, 0, 0)).toEqual([160, 160, 160, 255])
})

test('a corrupt image and a stopped one cost only themselves', async () => {
  const sound = drawn(4000, 10)
  const stop = new AbortController()
  const stopped = fitImage(sound, stop.signal)
  setImmediate(() => stop.abort())
  await expect(stopped).rejects.toMatchObject({ name: 'AbortError' })
  const [corrupt, later] = await Promise.all([fitImage(Buffer.from(sound).fill(7, 50, 70)), fitImage(sound)])
  expect(corrupt).toEqual({ fault: expect.stringContaining('pixels are corrupt') })
  expect(later).toMatchObject({ width: 2000 })
})
