// The client's own stdio transport ends only the first process, and nothing at all if the harness is killed.

import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { type JSONRPCMessage, ReadBuffer, serializeMessage, type Transport } from '@modelcontextprotocol/client'
import { codeOf } from '../../api.ts'
import { within } from '../../core/protocol/signals.ts'
import { Capture } from '../../machine/process/capture.ts'
import { launchError, type Program } from '../../machine/process/launch.ts'
import { plainText } from '../../machine/process/plain-text.ts'
import { describeExit } from '../../machine/process/running.ts'
import { marksVariable, type Tree } from '../../machine/process/sweep.ts'
import { endTree, identify } from '../../machine/process/tree.ts'
import { Watchdog } from '../../machine/process/watchdog.ts'
import { MessageMeter } from './message-limit.ts'

const STDERR_BYTES = 16_000
const STACK_FRAME = /^[ \t]+at .*\n?/gm
/** How long a server has to leave by itself once its input ends, and its last output to arrive once it has left. */
const LINGER_MS = 200

/** A server's process. Neither it nor its children outlive `close`, or this process. */
export class StdioTransport implements Transport {
  onclose?: Transport['onclose']
  onerror?: Transport['onerror']
  onmessage?: Transport['onmessage']
  /** How the server ended, if it did so before `close`. */
  ending: string | undefined
  readonly #program: Program
  readonly #watchdog = new Watchdog()
  readonly #meter = new MessageMeter('line')
  readonly #input = new ReadBuffer({ maxBufferSize: Number.POSITIVE_INFINITY })
  readonly #stderr = new Capture(STDERR_BYTES)
  #tree: Tree = { mark: `${randomUUID()}.`, since: 0, known: [], sessions: [] }
  #child: ChildProcessWithoutNullStreams | undefined
  #drained: Promise<unknown> = Promise.resolve()
  #closing: Promise<void> | undefined

  constructor(program: Program) {
    this.#program = program
  }

  /** The end of what the server wrote to its stderr, less the stack frames that would crowd out the error. */
  get stderr(): string {
    const { head, missing, tail } = this.#stderr.kept()
    return plainText((missing > 0 ? tail : head).toString())
      .replace(STACK_FRAME, '')
      .trim()
  }

  async start(): Promise<void> {
    const { argv, cwd, env } = this.#program
    const variable = marksVariable()
    const marks = [process.env[variable], this.#tree.mark].filter(Boolean).join(':')
    try {
      // The watchdog comes first, so that there is no instant at which a crash would leave the server unwatched.
      this.#watchdog.watch(this.#tree)
      const child = spawn(argv[0], argv.slice(1), { cwd, env: { ...env, PWD: cwd, [variable]: marks }, detached: true })
      if (!child.pid) throw (await once(child, 'error'))[0]
      const leader = identify(child.pid)
      this.#tree = { ...this.#tree, since: leader?.start ?? 0, known: leader ? [leader] : [] }
      this.#watchdog.watch({ ...this.#tree, sessions: [child.pid] })
      this.#attach(child)
    } catch (error) {
      throw startError(this.#program, error)
    }
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.#child?.stdin.write(serializeMessage(message))
  }

  close(): Promise<void> {
    this.#closing ??= this.#end()
    return this.#closing
  }

  #attach(child: ChildProcessWithoutNullStreams): void {
    this.#child = child
    this.#drained = new Promise((resolve) => child.on('close', resolve))
    // A write fails when the server has died, and its exit says more about that.
    child.stdin.on('error', () => {})
    child.stderr.on('data', (chunk) => this.#stderr.write(chunk))
    child.stdout.on('data', (chunk) => this.#receive(chunk))
    child.on('exit', (code, signal) => this.#fail(`it ${describeExit({ code, signal })}`))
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
    const child = this.#child
    if (child) {
      child.stdin.end()
      await within(this.#drained, LINGER_MS)
      await endTree({ ...this.#tree, sessions: [child.pid as number] })
      for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy()
      child.unref()
    }
    this.#watchdog.release()
    this.onclose?.()
  }
}

/** The usual slips in a server's entry, in the entry's own terms. */
function startError(program: Program, cause: unknown): Error {
  const error = launchError(program, cause)
  const [command] = program.argv
  if (error.code === 'FOLDER_MISSING') return new Error(`its cwd, ${program.cwd}, is no folder that can be entered`)
  const code = codeOf(cause)
  if (code !== 'ENOENT' && code !== 'EACCES') return error
  // A search of PATH gives EACCES for a missing program too, if one of its folders cannot be entered.
  const withPath = code === 'EACCES' ? 'is not executable' : 'was not found'
  const fault = command.includes('/') ? withPath : 'is no executable on PATH'
  const hint = /\s/.test(command) ? ' (command is the program alone, and the rest goes in args)' : ''
  return new Error(`its command "${command}" ${fault}${hint}`)
}
