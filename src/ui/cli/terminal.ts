import { once } from 'node:events'
import { printable } from '../../core/protocol/text.ts'

/** Colours text that is already printable. */
export type Paint = Record<'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan', (text: string) => string>

/** The colours for `stream`: none unless it is a terminal that wants them. */
export function paintFor(stream: NodeJS.WriteStream): Paint {
  const plain = !stream.isTTY || Boolean(process.env.NO_COLOR) || process.env.TERM === 'dumb'
  const style = (on: number, off: number) => (text: string) =>
    plain || !text ? text : `\x1b[${on}m${text}\x1b[${off}m`
  return {
    bold: style(1, 22),
    dim: style(2, 22),
    red: style(31, 39),
    green: style(32, 39),
    yellow: style(33, 39),
    cyan: style(36, 39),
  }
}

/** Writes to stdout, and waits while its reader is behind, so that a long report is never held in memory. */
export async function print(text: string | Uint8Array): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, 'drain')
}

/** `value` as a line of JSON, with the controls that JSON allows but a terminal acts on escaped too. */
export function jsonLine(value: unknown, indent?: number): string {
  return `${printable(JSON.stringify(value, null, indent))}\n`
}

/** Tells the user something that stops nothing. */
export function warn(text: string): void {
  process.stderr.write(`${paintFor(process.stderr).yellow(printable(text))}\n`)
}

/** Shows an error by its code and cause. */
export function complain(code: string, message: string): void {
  process.stderr.write(`${paintFor(process.stderr).red(printable(`${code}: ${message}`))}\n`)
}
