import { expect, test } from 'vitest'
import { inspectImage } from '../../src/host/images.ts'
import { GIF, JPEG, PNG, WEBP } from '../support/images.ts'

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
