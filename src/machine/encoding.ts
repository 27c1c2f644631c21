import { isUtf8 } from 'node:buffer'
import { getBOMEncoding, legacyHookDecode } from '@exodus/bytes/encoding-lite.js'

export type Encoding = 'utf-8' | 'utf-16le' | 'utf-16be'

/** What is said of a file whose encoding is not known, after its name. */
export const NOT_UTF8 = 'is not UTF-8 and has no byte order mark'

const SAMPLE_BYTES = 8192

/** The text in `bytes`: by their byte order mark, else as UTF-8. A byte that means nothing becomes U+FFFD. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes)
}

/** The encoding of a file, unless it is not UTF-8 and has no mark. `isCut` says that `bytes` are only its start. */
export function encodingOf(bytes: Uint8Array, isCut = false): Encoding | undefined {
  const whole = isCut ? bytes.subarray(0, bytes.lastIndexOf(0x0a) + 1) : bytes
  return getBOMEncoding(bytes) ?? (isUtf8(whole) ? 'utf-8' : undefined)
}

/** Whether `bytes` are no text: there is a NUL character near their start. */
export function isBinary(bytes: Uint8Array): boolean {
  const sample = bytes.subarray(0, SAMPLE_BYTES)
  return sample.includes(0) && decodeText(sample).includes('\0')
}

/** `text` as a file with the byte order mark of `original`, in the encoding that the mark stands for. */
export function encodeLike(original: Uint8Array, text: string): Buffer {
  const encoding = getBOMEncoding(original)
  if (!encoding) return Buffer.from(text)
  const bytes = Buffer.from(text.replace(/^\ufeff?/, '\ufeff'), encoding === 'utf-8' ? 'utf8' : 'utf16le')
  return encoding === 'utf-16be' ? bytes.swap16() : bytes
}
