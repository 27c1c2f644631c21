// Control sequences (colours, cursor moves), then titles and links, then the short escapes.
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
export const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?/g
const BACKSLASH = 0x5c
const DIGIT_ZERO = 0x30

/** A program's output as valid text, without terminal escapes. */
export function plainText(output: string): string {
  const bare = output.replace(ESCAPES, '')
  return bare.includes('\0') ? spellNuls(Buffer.from(bare)) : bare.toWellFormed()
}

/** Writes each NUL as `\0`. On bytes, because a string replacement takes 600 MB for a spill that is full of them. */
function spellNuls(bytes: Buffer): string {
  const spelt = Buffer.allocUnsafe(2 * bytes.length)
  let length = 0
  for (let index = 0; index < bytes.length; index++) {
    const byte = bytes[index]
    if (byte === 0) spelt[length++] = BACKSLASH
    spelt[length++] = byte || DIGIT_ZERO
  }
  return spelt.toString('utf8', 0, length)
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
