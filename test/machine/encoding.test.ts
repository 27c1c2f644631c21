import { expect, test } from 'vitest'
import { decodeText, detectFormat, firstUnencodable, isBinary } from '../../src/machine/encoding.ts'

const TEXT = 'plain café 😀\n'
const utf16be = (text: string) => Buffer.from(text, 'utf16le').swap16()

test.each([
  ['utf-8', false, Buffer.from(TEXT)],
  ['utf-8', true, Buffer.from(`\ufeff${TEXT}`)],
  ['utf-16le', true, Buffer.from(`\ufeff${TEXT}`, 'utf16le')],
  ['utf-16le', false, Buffer.from(TEXT, 'utf16le')],
  ['utf-16be', true, utf16be(`\ufeff${TEXT}`)],
  ['utf-16be', false, utf16be(TEXT)],
])('decodes %s (mark: %s)', async (encoding, bom, bytes) => {
  expect(await decodeText(bytes)).toEqual({ text: TEXT, encoding, bom })
})

test('decodes the characters in which Windows-1252 differs from Latin-1', async () => {
  expect(await decodeText(Buffer.from([0x80, 0x93, 0xe9, 0x99]))).toMatchObject({ text: '€“é™' })
})

test('a stray byte does not turn UTF-8 into Windows-1252', async () => {
  const bytes = Buffer.concat([Buffer.from('日本語 '), Buffer.from([0xff])])
  expect(await decodeText(bytes)).toMatchObject({ text: '日本語 \ufffd', encoding: 'utf-8' })
})

test('small integers and UTF-32 are binary, not UTF-16', () => {
  for (const bytes of [Buffer.from([1, 0, 2, 0, 3, 0]), Buffer.from([0xff, 0xfe, 0, 0, 97, 0, 0, 0])]) {
    expect(isBinary(bytes, detectFormat(bytes).encoding)).toBe(true)
  }
})

test('names the first character that an encoding lacks', async () => {
  expect(await firstUnencodable('é? € 😀 →', 'windows-1252')).toBe('😀')
  expect(await firstUnencodable('é? €', 'windows-1252')).toBeUndefined()
})
