import { setImmediate as nextPoll } from 'node:timers/promises'
import type { HarnessOptions } from '../../app/harness.ts'
import { homeOf } from '../../app/places.ts'
import { within } from '../../core/protocol/signals.ts'
import { printable } from '../../core/protocol/text.ts'
import type { Conversation } from '../conversation/conversation.ts'
import { Chat } from './chat.ts'
import { Display } from './display.ts'
import { watchExits } from './exits.ts'
import { History } from './history.ts'
import { open } from './opening.ts'
import { ready, themeFor, wrap } from './render/index.ts'
import { StartScene } from './start-scene.ts'
import { divertOutput } from './stray-output.ts'
import { Terminal } from './terminal.ts'
import { loadedLines, titleLines } from './welcome.ts'

/** How long quitting waits for a session that is still opening, so as to close what it has started. */
const OPENING_MS = 500

export interface TuiOptions {
  harness: HarnessOptions & { cwd: string }
  /** The whole id of the session to go on in. */
  resume?: string
  /** The first message. */
  prompt?: string
  /** Plays the demo, once the terminal has been given back. */
  demo(): Promise<number>
}

/** How it ends. `fault` is printed once the terminal is as it was. */
interface Ending {
  status: number | 'demo'
  fault?: string
}

/** Runs the terminal UI, and gives the exit status. If the session cannot be opened, it throws as `run` does. */
export async function runTui({ harness, resume, prompt, demo }: TuiOptions): Promise<number> {
  const { cwd, home = homeOf(process.env) } = harness
  const terminal = new Terminal(process.env)
  const startScene = new StartScene(cwd)
  const display = new Display(terminal, themeFor(process.env), startScene)
  const history = new History(home, cwd)
  const over = new AbortController()
  const ended = new Promise<Ending>((resolve) =>
    over.signal.addEventListener('abort', () => resolve(over.signal.reason)),
  )
  const end = (status: Ending['status'], fault?: string): void => over.abort({ status, fault })
  let conversation: Conversation | undefined

  async function start(): Promise<void> {
    await nextPoll()
    for (const text of history.read()) display.composer.remember(text)
    const opened = await open(display, { ...harness, cwd, home, resume, channel: 'terminal' })
    if (opened === undefined || opened === 'demo') return end(opened ?? 0)
    conversation = opened
    const [loaded] = await Promise.all([opened.loaded(), ready()])
    if (over.signal.aborted) return
    display.print(loadedLines(loaded, display.look))
    display.scene = new Chat({ display, conversation, history, signal: over.signal, quit: () => end(0) })
    for (const { content, followUp } of startScene.waiting) display.scene.submit(content, followUp)
  }

  startScene.onKey = ({ name }) => {
    const { composer } = display
    if (name === 'escape') composer.restore(...startScene.waiting.splice(0).map(({ content }) => content))
    else if (name === 'ctrl+c' && !composer.isEmpty) composer.text = ''
    else if (name === 'ctrl+c' || (name === 'ctrl+d' && composer.isEmpty)) end(0)
    else return false
    return true
  }
  if (prompt) startScene.submit(prompt, false)
  const unwatch = watchExits({
    leave: end,
    warn: (text) => display.note({ level: 'warning', text }),
    restore: () => terminal.release(),
    isLent: () => !terminal.held,
  })
  const undivert = divertOutput((text) => display.note({ level: 'info', text }))
  let ending: Ending
  try {
    display.print(titleLines(display.look))
    display.enter()
    const started = start()
    ending = await Promise.race([ended, started.then(() => ended)])
    await within(started, OPENING_MS).catch(() => {})
  } finally {
    // Should closing hang, Ctrl+C cuts it short as it would in any other program.
    terminal.onKey = ({ name }) => name === 'ctrl+c' && process.kill(process.pid, 'SIGINT')
    try {
      await conversation?.close()
      if (conversation?.transcript.entries.length) display.print(['', ...farewell(conversation.status.id, display)])
      display.leave()
    } finally {
      terminal.release()
      undivert()
      unwatch()
    }
  }
  if (ending.fault) process.stderr.write(`${printable(ending.fault)}\n`)
  return ending.status === 'demo' ? demo() : ending.status
}

function farewell(id: string, { look: { theme, width } }: Display): string[] {
  return wrap(`${theme.dim('To go on:')} reprise -r ${id}`, width)
}
