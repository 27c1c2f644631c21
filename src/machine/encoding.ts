import { isUtf8 } from 'node:buffer'

export type Encoding = 'utf-8' | 'utf-16le' | 'utf-16be' | 'windows-1252'

/** How a file spells its text. */
export interface TextFormat {
  encoding: Encoding
  bom: boolean
}

/** Converts between text and the bytes of one encoding. It neither adds nor strips a byte order mark. */
export interface Charset {
  decode(bytes: Uint8Array): string
  /** A character that the encoding lacks comes out as another: ask `firstUnencodable` before. */
  encode(text: string): Buffer
}

const MARKS: Readonly<Record<Encoding, Buffer>> = {
  'utf-8': Buffer.from([0xef, 0xbb, 0xbf]),
  'utf-16le': Buffer.from([0xff, 0xfe]),
  'utf-16be': Buffer.from([0xfe, 0xff]),
  'windows-1252': Buffer.alloc(0),
}

const SAMPLE_BYTES = 8192

/** The text in `bytes`, without its byte order mark. A byte that means nothing becomes U+FFFD. */
export async function decodeText(bytes: Uint8Array): Promise<TextFormat & { text: string }> {
  const format = detectFormat(bytes)
  const charset = await charsetOf(format.encoding)
  return { text: charset.decode(bytes.subarray(markOf(format).length)), ...format }
}

/** The format of `bytes`: by their byte order mark, else UTF-16 or UTF-8 if they look so, else Windows-1252. */
export function detectFormat(bytes: Uint8Array): TextFormat {
  for (const encoding of ['utf-8', 'utf-16le', 'utf-16be'] as const) {
    if (MARKS[encoding].every((byte, index) => bytes[index] === byte)) return { encoding, bom: true }
  }
  return { encoding: unmarkedUtf16(bytes) ?? (isMostlyUtf8(bytes) ? 'utf-8' : 'windows-1252'), bom: false }
}

/** The bytes that a file of this format starts with: its byte order mark, or none. */
export function markOf({ encoding, bom }: TextFormat): Buffer {
  return bom ? MARKS[encoding] : Buffer.alloc(0)
}

/** Whether `bytes` are no text in their encoding: there is a NUL character near their start. */
export function isBinary(bytes: Uint8Array, encoding: Encoding): boolean {
  const sample = asBuffer(bytes).subarray(0, SAMPLE_BYTES)
  return encoding.startsWith('utf-16') ? sample.toString('utf16le').includes('\0') : sample.includes(0)
}

/** The converter for `encoding`. Only Windows-1252 loads a module: Node 20's TextDecoder takes it for Latin-1. */
export async function charsetOf(encoding: Encoding): Promise<Charset> {
  switch (encoding) {
    case 'utf-8':
    case 'utf-16le':
      return { decode: (bytes) => asBuffer(bytes).toString(encoding), encode: (text) => Buffer.from(text, encoding) }
    case 'utf-16be':
      return {
        decode: (bytes) => swapped(bytes).toString('utf16le'),
        encode: (text) => Buffer.from(text, 'utf16le').swap16(),
      }
    case 'windows-1252': {
      const { default: iconv } = await import('iconv-lite')
      return {
        decode: (bytes) => iconv.decode(asBuffer(bytes), encoding),
        encode: (text) => iconv.encode(text, encoding),
      }
    }
  }
}

/** The first character of `text` that `encoding` cannot hold. */
export async function firstUnencodable(text: string, encoding: Encoding): Promise<string | undefined> {
  if (encoding !== 'windows-1252') return undefined
  const { decode, encode } = await charsetOf(encoding)
  // U+FFFD survives a round trip, but only as one of the bytes that the encoding leaves undefined.
  return [...new Set(text)].find((character) => character === '\ufffd' || decode(encode(character)) !== character)
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
}

function swapped(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.subarray(0, bytes.length & ~1)).swap16()
}

/** Without a mark, UTF-16 shows only by being mostly ASCII, with no control characters. */
function unmarkedUtf16(bytes: Uint8Array): Encoding | undefined {
  const sample = asBuffer(bytes).subarray(0, SAMPLE_BYTES)
  if (bytes.length % 2 !== 0 || sample.length < 4 || !sample.includes(0)) return undefined
  if (readsAsText(sample.toString('utf16le'))) return 'utf-16le'
  return readsAsText(swapped(sample).toString('utf16le')) ? 'utf-16be' : undefined
}

function readsAsText(text: string): boolean {
  if (/[^\P{Cc}\t\n\f\r]/u.test(text)) return false
  return text.replace(/[^\t\n\r -~]/g, '').length * 2 > text.length
}

/** A few stray bytes do not make a UTF-8 file Windows-1252, in which valid sequences are next to impossible. */
function isMostlyUtf8(bytes: Uint8Array): boolean {
  if (isUtf8(bytes)) return true
  const text = asBuffer(bytes).toString()
  let balance = 0
  for (let index = 0; index < text.length; index++) {
    const unit = text.charCodeAt(index)
    if (unit > 0x7f) balance += unit === 0xfffd ? -1 : 1
  }
  return balance >= 0
}
