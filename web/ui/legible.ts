import { printable } from '../../src/core/protocol/text.ts'

/** `text` with its controls spelt out in ASCII: many fonts lack the pictures that a terminal shows for them. */
export function legible(text: string): string {
  return printable(text).replace(
    /[\u2400-\u241f]/g,
    (picture) => `\\x${(picture.charCodeAt(0) - 0x2400).toString(16).padStart(2, '0')}`,
  )
}
