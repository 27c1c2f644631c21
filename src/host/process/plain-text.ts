import { wellFormed } from '../../protocol/text.ts'

// Control sequences (colours, cursor moves), then titles and links, then the short escapes.
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?/g

/** A program's output as valid text, without terminal escapes. */
export function plainText(output: string): string {
  return wellFormed(output.replace(ESCAPES, ''))
}

const continues = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80

/** The start of `text`, at most `size` bytes of UTF-8, never cut inside a code point. */
export function firstBytes(text: string, size: number): string {
  const bytes = Buffer.from(text.slice(0, size + 1))
  let end = size
  while (continues(bytes[end])) end--
  return bytes.toString('utf8', 0, end)
}

/** The end of `text`, at most `size` bytes of UTF-8, never cut inside a code point. */
export function lastBytes(text: string, size: number): string {
  const bytes = Buffer.from(text.slice(-size - 1))
  let start = Math.max(0, bytes.length - size)
  while (continues(bytes[start])) start++
  return bytes.toString('utf8', start)
}
