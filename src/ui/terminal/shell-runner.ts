import { spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Readable } from 'node:stream'
import { RepriseError } from '../../core/protocol/errors.ts'
import { untilAborted } from '../../core/protocol/signals.ts'
import { describeExit } from '../../machine/process/running.ts'
import { shellArgv, shellOutside } from '../../machine/process/shell.ts'
import type { Conversation } from '../conversation/conversation.ts'
import type { Reply } from '../view/exchange.ts'
import type { Display } from './display.ts'
import type { Key } from './terminal.ts'

/** The bar that a command's output stands behind. */
const MARGIN = 4
/** What a plain terminal sends for keys that ours may report in a protocol of its own. */
const PLAIN = new Map([
  ['enter', '\r'],
  ['shift+enter', '\r'],
  ['tab', '\t'],
  ['backspace', '\x7f'],
])

/** Gives the keyboard to a `!` command, and the whole terminal to a `!!` one. */
export class ShellRunner {
  readonly #display: Display
  readonly #conversation: Conversation
  readonly #ending: AbortSignal

  /** `ending` fires when the program is ending. */
  constructor(display: Display, conversation: Conversation, ending: AbortSignal) {
    this.#display = display
    this.#conversation = conversation
    this.#ending = ending
  }

  /** Whether a command is being typed at. */
  get isTaking(): boolean {
    return this.#keys !== undefined
  }

  /** Runs a line that starts with `!`. */
  async submit(line: string): Promise<Reply[]> {
    const { ctx, agent } = this.#conversation.opened
    if (line.startsWith('!!')) {
      if (!ctx.machine.of(agent).isLocal)
        throw new RepriseError('USAGE', 'this session works on another machine, where only "!" can run.')
      return this.#conversation.submit(line.slice(1), { shellInput: { lend: (...args) => this.#lend(...args) } })
    }
    const columns = Math.max(20, this.#display.look.width - MARGIN)
    return this.#conversation.submit(line, { shellInput: this.#conversation.keyboard(columns) })
  }

  /** Gives whether the key went to a command. Esc and Ctrl+C never do: they stop it. */
  key({ name, data, text }: Key): boolean {
    const keys = this.#keys
    if (!keys || name === 'escape' || name === 'ctrl+c') return false
    const control = /^ctrl\+[a-z]$/.test(name) ? String.fromCharCode(name.charCodeAt(5) & 0x1f) : undefined
    keys.push(text ?? PLAIN.get(name) ?? control ?? data)
    return true
  }

  get #keys(): Readable | undefined {
    const input = this.#conversation.shellInput
    return input && 'keys' in input ? input.keys : undefined
  }

  async #lend(command: string, signal: AbortSignal): Promise<{ exitCode: number | null; ending: string }> {
    const { cwd } = this.#conversation.status
    const env = this.#conversation.opened.ctx.host.env()
    const [shell, ...args] = shellArgv(shellOutside([cwd], env.PATH), command)
    this.#display.leave()
    const child = spawn(shell, args, { cwd, env, stdio: 'inherit' })
    // An interactive shell ignores TERM, but leaves when its terminal does.
    signal.addEventListener('abort', () => child.kill('SIGHUP'))
    try {
      const [code, killedBy] = await untilAborted(once(child, 'exit'), signal).catch((error) => {
        if (signal.aborted) return [null, 'SIGHUP']
        throw error
      })
      return { exitCode: code, ending: describeExit({ code, signal: killedBy }) }
    } finally {
      if (!this.#ending.aborted) this.#display.enter()
    }
  }
}
