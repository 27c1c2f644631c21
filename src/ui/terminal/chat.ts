import type { InboxItem } from '../../core/protocol/events.ts'
import type { Conversation, Update } from '../conversation/conversation.ts'
import { ChatView } from './chat-view.ts'
import { Completer } from './completion.ts'
import { promptDialog } from './dialogs/prompts.ts'
import type { Display } from './display.ts'
import type { History } from './history.ts'
import type { Key } from './keys.ts'
import { ModeSwitch } from './mode-switch.ts'
import type { Blocks } from './pager.ts'
import type { Look } from './render/index.ts'
import { expanded } from './render-cache.ts'
import { showReplies } from './replies.ts'
import type { Scene } from './scene.ts'
import { INVITATION } from './start-scene.ts'
import { footerLine, quitLine } from './status-lines.ts'
import { loadedLines } from './welcome.ts'

export interface ChatParts {
  display: Display
  conversation: Conversation
  history: History
  /** Fires when the program is ending. */
  signal: AbortSignal
  quit(): void
}

/** The scene of an open conversation: it turns keys into its methods, and its updates into frames. */
export class Chat implements Scene {
  readonly #parts: ChatParts
  readonly #display: Display
  readonly #conversation: Conversation
  readonly #modes: ModeSwitch
  #view: ChatView
  /** The last key was a Ctrl+C with nothing to clear or stop. One too many must not end the session and its jobs. */
  #mayQuit = false
  #asked: { id: number; withdraw: AbortController } | undefined

  constructor(parts: ChatParts) {
    const { display, conversation } = parts
    this.#parts = parts
    this.#display = display
    this.#conversation = conversation
    this.#modes = new ModeSwitch(conversation, (error) => display.fail(error))
    this.#view = new ChatView(conversation)
    display.composer.completer = new Completer(conversation, () => display.refresh())
    conversation.subscribe((update) => this.#update(update))
  }

  get cwd(): string {
    return this.#conversation.status.cwd
  }

  get isMoving(): boolean {
    const { busy, prompt } = this.#conversation.status
    return busy && !prompt
  }

  get placeholder(): string {
    return this.#conversation.status.busy ? 'Enter steers · Alt+Enter queues' : INVITATION
  }

  finished(look: Look): string[] {
    return this.#view.finished(look)
  }

  above(look: Look, rows: number, asking: boolean): string[] {
    return this.#view.above(look, rows, asking)
  }

  footer(look: Look): string[] {
    const { status, transcript } = this.#conversation
    if (this.#mayQuit) return [quitLine(status, look)]
    return [footerLine({ ...status, mode: this.#modes.pending ?? status.mode }, transcript.tally, look)]
  }

  blocks(): Blocks {
    return expanded(this.#conversation.transcript.entries)
  }

  key({ name }: Key): boolean {
    const { composer } = this.#display
    const { status, transcript } = this.#conversation
    const mayQuit = this.#mayQuit
    this.#mayQuit = false
    if (name === 'shift+tab') this.#modes.next()
    else if (name === 'ctrl+g') this.#editElsewhere().catch((error) => this.#display.fail(error))
    else if (name === 'escape') this.#takeBack(this.#conversation.stop())
    else if (name === 'alt+up' || (name === 'up' && composer.isEmpty && transcript.queued.length > 0)) {
      this.#takeBack(this.#conversation.withdraw())
    } else if (name === 'ctrl+c' && !composer.isEmpty) {
      composer.remember(composer.text)
      composer.text = ''
    } else if (name === 'ctrl+c' && status.busy && transcript.activity?.what !== 'Stopping') {
      this.#takeBack(this.#conversation.stop())
    } else if (name === 'ctrl+c' && !mayQuit) this.#mayQuit = true
    else if (name === 'ctrl+c' || (name === 'ctrl+d' && composer.isEmpty)) this.#parts.quit()
    else return false
    return true
  }

  submit(text: string, followUp: boolean): void {
    void this.#send(text, followUp).catch((error) => this.#display.fail(error))
  }

  async #send(text: string, followUp: boolean): Promise<void> {
    const { composer } = this.#display
    this.#modes.settle()
    const replies = await this.#conversation.submit(text, { followUp }).catch((error) => {
      composer.restore(text)
      throw error
    })
    composer.remember(text)
    this.#parts.history.add(this.#conversation.redact(text))
    await showReplies(replies, this.#parts)
  }

  #takeBack(items: readonly InboxItem[]): void {
    this.#display.composer.restore(...items.map(({ content }) => content))
  }

  async #editElsewhere(): Promise<void> {
    const { editElsewhere } = await import('./external-editor.ts')
    const { display, signal, conversation } = this.#parts
    display.leave()
    try {
      display.composer.text = await editElsewhere(display.composer.text, conversation.childEnvironment(), signal)
    } finally {
      if (!signal.aborted) display.enter()
    }
  }

  #update({ type }: Update): void {
    if (type === 'status') this.#followPrompt()
    if (type === 'switched') this.#switched()
    this.#display.refresh()
  }

  #switched(): void {
    const { display, conversation } = this.#parts
    const { status, transcript } = conversation
    if (status.id !== this.#view.id) {
      const title = transcript.entries.length > 0 ? `Session ${status.id}` : 'A new session'
      display.print(['', display.look.theme.bold(`── ${title} ──`)])
      this.#view = new ChatView(conversation)
      if (transcript.entries.length > 0) return
    }
    conversation.loaded().then(
      (loaded) => display.print(['', ...loadedLines(loaded, display.look)]),
      (error) => display.fail(error),
    )
  }

  #followPrompt(): void {
    const { prompt } = this.#conversation.status
    if (prompt?.id === this.#asked?.id) return
    this.#asked?.withdraw.abort()
    this.#asked = prompt && { id: prompt.id, withdraw: new AbortController() }
    if (!prompt) return
    this.#display
      .ask(promptDialog(prompt), this.#asked?.withdraw.signal)
      .then((answer) => answer && this.#conversation.answer(prompt.id, answer))
      .catch((error) => this.#display.fail(error))
  }
}
