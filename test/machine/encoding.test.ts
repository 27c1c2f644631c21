import { expect, test } from 'vitest'
import { decodeText, encodeLike, encodingOf, isBinary } from '../../src/machine/encoding.ts'

const TEXT = 'plain café 😀\n'

test.each([
  ['utf-8', Buffer.from(TEXT)],
  ['utf-8', Buffer.from(`\ufeff${TEXT}`)],
  ['utf-16le', Buffer.from(`\ufeff${TEXT}`, 'utf16le')],
  ['utf-16be', Buffer.from(`\ufeff${TEXT}`, 'utf16le').swap16()],
])('%s goes to text and back', (encoding, bytes) => {
  expect([decodeText(bytes), encodingOf(bytes), isBinary(bytes)]).toEqual([TEXT, encoding, false])
  expect(encodeLike(bytes, TEXT)).toEqual(bytes)
})

test('no encoding is guessed, and a cut through a character is not held against a file', () => {
  const latin = Buffer.from('café', 'latin1')
  expect([decodeText(latin), encodingOf(latin)]).toEqual(['caf\ufffd', undefined])
  expect(encodingOf(Buffer.from('é\n語').subarray(0, -1), true)).toBe('utf-8')
})

test('UTF-32, and UTF-16 with no mark, are binary', () => {
  expect([Buffer.from(TEXT, 'utf16le'), Buffer.from([0xff, 0xfe, 0, 0, 97, 0, 0, 0])].every(isBinary)).toBe(true)
})
