import { closeSync, openSync } from 'node:fs'
import { setTimeout as delay, setImmediate as nextPoll } from 'node:timers/promises'
import { isatty, ReadStream } from 'node:tty'
import { attempt } from '../../core/protocol/attempt.ts'
import { stdinIsPiped } from './piped-input.ts'

/** How long the keys must rest before a question appears, so that it never lands in the middle of other typing. */
const REST_MS = 120
const CTRL_C = '\x03'

/**
 * The terminal's input, for the length of one question. Lines are read in the terminal's ordinary mode, so that editing,
 * Ctrl+C and Ctrl+Z work as ever, and a kill during the wait leaves nothing to restore.
 */
export class Keyboard {
  readonly #descriptor: number
  readonly #input: ReadStream
  readonly #signal: AbortSignal | undefined
  #typed = ''
  #ended = false
  #wake = (): void => {}

  /** Nothing if nobody can be asked: stderr must be a terminal, and stdin either one too or piped. */
  static open(signal?: AbortSignal): Keyboard | undefined {
    if (!process.stderr.isTTY) return undefined
    if (isatty(0)) return new Keyboard(0, signal)
    // The process may have no controlling terminal.
    return attempt(() => (stdinIsPiped() ? new Keyboard(openSync('/dev/tty', 'r'), signal) : undefined))
  }

  private constructor(descriptor: number, signal: AbortSignal | undefined) {
    this.#descriptor = descriptor
    this.#signal = signal
    // Not process.stdin, which one Ctrl+D would end for all later questions.
    this.#input = new ReadStream(descriptor).setEncoding('utf8')
    this.#input.on('end', this.#end).on('error', this.#end)
    this.#input.on('data', (text: string) => {
      if (text.includes(CTRL_C)) process.kill(process.pid, 'SIGINT')
      this.#typed += text
      this.#wake()
    })
    signal?.addEventListener('abort', this.#end)
    if (signal?.aborted) this.#end()
  }

  /** Shows `text` and then `prompt`, and reads a line. Whatever was typed before the prompt appeared is dropped. */
  async ask(text: string, prompt: string): Promise<string | undefined> {
    if (this.#ended) return undefined
    // Only raw mode hands over a line that is half typed.
    this.#input.setRawMode(true)
    await this.#dropKeys(REST_MS)
    if (this.#ended) return undefined
    process.stderr.write(text)
    // A slow terminal may have taken a while over that.
    await this.#dropKeys(0)
    if (this.#ended) return undefined
    this.#input.setRawMode(false)
    return this.line(prompt)
  }

  /** Shows `prompt` and reads a line. It gives nothing at the end of input, or once the signal has fired. */
  async line(prompt: string): Promise<string | undefined> {
    process.stderr.write(prompt)
    while (!this.#ended) {
      const [whole, line] = /^([^\r\n]*)(?:\r\n?|\n)/.exec(this.#typed) ?? []
      if (whole) {
        this.#typed = this.#typed.slice(whole.length)
        return line?.trim()
      }
      await new Promise<void>((resolve) => {
        this.#wake = resolve
      })
    }
    process.stderr.write('\n')
    return undefined
  }

  close(): void {
    this.#signal?.removeEventListener('abort', this.#end)
    this.#end()
    this.#input.destroy()
    // Node reads from a copy of the descriptor where it can, and then leaves the original open.
    if (this.#descriptor !== 0 && isatty(this.#descriptor)) closeSync(this.#descriptor)
  }

  async #dropKeys(restMs: number): Promise<void> {
    do {
      this.#typed = ''
      await delay(restMs)
      await nextPoll()
    } while (this.#typed && !this.#ended)
  }

  readonly #end = (): void => {
    if (this.#ended) return
    this.#ended = true
    if (this.#input.isRaw) this.#input.setRawMode(false)
    this.#wake()
  }
}
