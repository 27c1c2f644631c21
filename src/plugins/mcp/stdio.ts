// The client's own stdio transport ends only the first process, and nothing at all if the harness is killed.

import { type JSONRPCMessage, ReadBuffer, serializeMessage, type Transport } from '@modelcontextprotocol/client'
import { codeOf, type LongProgram, startProgram } from '../../api.ts'
import { MessageMeter } from './message-limit.ts'

type Program = Parameters<typeof startProgram>[0]

const STACK_FRAME = /^[ \t]+at .*\n?/gm

/** A server's process. Neither it nor its children outlive `close`, or this process. */
export class StdioTransport implements Transport {
  onclose?: Transport['onclose']
  onerror?: Transport['onerror']
  onmessage?: Transport['onmessage']
  /** How the server ended, if it did so before `close`. */
  ending: string | undefined
  readonly #program: Program
  readonly #meter = new MessageMeter('line')
  readonly #input = new ReadBuffer({ maxBufferSize: Number.POSITIVE_INFINITY })
  #starting: Promise<LongProgram> | undefined
  #server: LongProgram | undefined
  #closing: Promise<void> | undefined

  constructor(program: Program) {
    this.#program = program
  }

  /** The end of what the server wrote to its stderr, less the stack frames that would crowd out the error. */
  get stderr(): string {
    return this.#server?.stderr().replace(STACK_FRAME, '').trim() ?? ''
  }

  async start(): Promise<void> {
    this.#starting = startProgram(this.#program)
    try {
      this.#server = await this.#starting
    } catch (error) {
      throw startError(this.#program, error as Error)
    }
    this.#server.stdout.on('data', (chunk) => this.#receive(chunk))
    void this.#server.ending.then((ending) => this.#fail(`it ${ending}`))
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.#server?.stdin.write(serializeMessage(message))
  }

  close(): Promise<void> {
    this.#closing ??= this.#end()
    return this.#closing
  }

  #receive(chunk: Buffer): void {
    this.#meter.feed(chunk)
    if (this.#meter.fault) return this.#fail(this.#meter.fault)
    this.#input.append(chunk)
    for (;;) {
      try {
        const message = this.#input.readMessage()
        if (!message) return
        this.onmessage?.(message)
      } catch (error) {
        // Servers log to stdout by mistake, some of them in JSON.
        this.onerror?.(error as Error)
      }
    }
  }

  #fail(ending: string): void {
    if (!this.#closing) this.ending = ending
    void this.close()
  }

  async #end(): Promise<void> {
    await (await this.#starting?.catch(() => undefined))?.close()
    this.onclose?.()
  }
}

/** The usual slips in a server's entry, in the entry's own terms. */
function startError({ argv: [command], cwd }: Program, error: Error): Error {
  if (codeOf(error) === 'FOLDER_MISSING') return new Error(`its cwd, ${cwd}, is no folder that can be entered`)
  const code = codeOf(error.cause)
  if (code !== 'ENOENT' && code !== 'EACCES') return error
  // A search of PATH gives EACCES for a missing program too, if one of its folders cannot be entered.
  const withPath = code === 'EACCES' ? 'is not executable' : 'was not found'
  const fault = command.includes('/') ? withPath : 'is no executable on PATH'
  const hint = /\s/.test(command) ? ' (command is the program alone, and the rest goes in args)' : ''
  return new Error(`its command "${command}" ${fault}${hint}`)
}
