import { once } from 'node:events'
import { printable } from '../../core/protocol/text.ts'
import { type Theme, themeFor } from '../view/theme.ts'

/** The colours for `stream`: none unless it is a terminal that wants them. */
export function paintFor(stream: NodeJS.WriteStream): Theme {
  return themeFor(stream.isTTY ? process.env : { NO_COLOR: '1' })
}

/** Writes to stdout, and waits while its reader is behind, so that a long report is never held in memory. */
export async function print(text: string | Uint8Array): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, 'drain')
}

/** `value` as a line of JSON, with the controls that JSON allows but a terminal acts on escaped too. */
export function jsonLine(value: unknown, indent?: number): string {
  return `${printable(JSON.stringify(value, null, indent))}\n`
}

/** Prints the patches of `files`. One that is saved or piped must apply, so it keeps its line endings and control characters. */
export async function printPatches(files: readonly { patch: string }[]): Promise<void> {
  for (const { patch } of files) await print(process.stdout.isTTY ? printable(patch) : patch)
  if (files.length === 0) say('No file changes.')
}

/** Writes a line to stderr. */
export function say(text: string, style?: 'dim' | 'yellow' | 'red'): void {
  const line = printable(text)
  process.stderr.write(`${style ? paintFor(process.stderr)[style](line) : line}\n`)
}

/** Tells the user something that stops nothing. */
export function warn(text: string): void {
  say(text, 'yellow')
}

/** Shows an error by its code and cause. */
export function complain(code: string, message: string): void {
  say(`${code}: ${message}`, 'red')
}
