import type { Agent, Intent } from '../../api.ts'
import { ToolError } from '../../api.ts'

export const CTRL_C = '\x03'
/** How long a prompt must stand before it is taken for one. */
const PROMPT_MS = 500
// biome-ignore-start lint/suspicious/noControlCharactersInRegex: they are keys
/** Up to the last key that ended a line. After a backslash, the line goes on. */
const ENDED = /^.*(?:(?<!\\)\n|\x03)/s
/** Keys and words with which a shell completes, moves within or recalls a line, so that what runs is not what was typed. */
const REWRITES = /[\0-\x02\x05-\x09\x0b-\x1f\x7f]|\x03.|![^\s=(]|^\^|\b(fc|bind|stty)\b/ms
const OTHER_KEYS = /\x1b(?:\[[0-?]*[@-~]|O?.)?|[\0-\x07\x0b-\x14\x16\x18-\x1f]/g
/** Output that ends with a whole line, escapes aside. */
const WHOLE_LINE = /\n(?:\r|\x1b\[[0-?]*[@-~])*$/
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: they are keys

/** A command's terminal: what was typed into it, on what terms it runs, and whether it seems to wait for more. */
export class Terminal {
  readonly #started: { command: string; cwd: string | undefined; isPlanning: boolean }
  readonly #isSandboxed: boolean
  /** It may run any command that it is given, as a shell does. */
  readonly #isShell: boolean
  #typed = ''
  #last = '\n'
  #onOutput: (() => void) | undefined

  constructor(agent: Agent, command: string, cwd: string | undefined, intents: readonly Intent[] = []) {
    this.#started = { command, cwd, isPlanning: isPlanning(agent) }
    this.#isSandboxed = intents.some(({ sandboxed }) => sandboxed)
    this.#isShell = intents.some(({ opaque }) => opaque)
  }

  /** What typing `text` would do: run the line that it is part of, where the job runs. */
  intents(agent: Agent, text: string): Intent[] {
    // Like `kill`, it only stops what was allowed.
    if (text === CTRL_C) return []
    const { command, cwd } = this.#started
    if (isPlanning(agent) && !this.#started.isPlanning) {
      throw new ToolError('Nothing was typed: this job can change files, and plan mode changes nothing. Start another.')
    }
    const ended = ENDED.exec(this.#typed)?.[0] ?? ''
    const line = this.#typed.slice(ended.length) + withNewlines(text)
    const mayDiffer = this.#isShell && REWRITES.test(line)
    const typed = { mayDiffer, earlier: `${command}\n${edited(ended)}`, intoShell: this.#isShell }
    return [{ action: 'bash', resource: edited(line), cwd, typed, unsandboxed: !this.#isSandboxed }]
  }

  /** Notes `text` as typed, and gives its keys. Menus know Enter only as a carriage return. */
  type(text: string): string {
    this.#typed += withNewlines(text)
    this.#last = '\n'
    return withNewlines(text).replaceAll('\n', '\r')
  }

  hear(chunk: Buffer): void {
    this.#last = (this.#last + chunk.subarray(-200).toString('latin1')).slice(-200)
    this.#onOutput?.()
  }

  /** Calls `then` once a prompt has stood for a moment, or nothing was printed for `silenceMs`. Returns what cancels it. */
  whenWaiting(agent: Agent, silenceMs: number, then: () => void): () => void {
    let cancel: (() => void) | undefined
    this.#onOutput = () => {
      cancel?.()
      cancel = agent.timer(WHOLE_LINE.test(this.#last) ? silenceMs : PROMPT_MS, then)
    }
    this.#onOutput()
    return () => {
      cancel?.()
      this.#onOutput = undefined
    }
  }
}

function isPlanning({ state }: Agent): boolean {
  return state.settings.mode === 'plan'
}

function withNewlines(text: string): string {
  return text.replace(/\r\n?/g, '\n')
}

/** The lines that `keys` leave, after Backspace, Ctrl-W, Ctrl-U and Ctrl-C. */
function edited(keys: string): string {
  const lines = keys.split('\n').map((line) => {
    let kept = ''
    for (const key of line.slice(line.lastIndexOf(CTRL_C) + 1).replace(OTHER_KEYS, '')) {
      if (key === '\b' || key === '\x7f') kept = kept.slice(0, -1)
      else if (key === '\x17') kept = kept.slice(0, kept.trimEnd().lastIndexOf(' ') + 1)
      else kept = key === '\x15' ? '' : kept + key
    }
    return kept
  })
  return lines.join('\n')
}
