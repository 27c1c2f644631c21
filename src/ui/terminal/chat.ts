import type { InboxItem } from '../../core/protocol/events.ts'
import type { Conversation, Update } from '../conversation/conversation.ts'
import { ChatView } from './chat-view.ts'
import { Completer } from './completion.ts'
import { promptDialog } from './dialogs/prompts.ts'
import type { History } from './history.ts'
import type { Key } from './keys.ts'
import { INVITATION } from './lobby.ts'
import { ModeSwitch } from './mode-switch.ts'
import type { Blocks } from './pager.ts'
import type { Look } from './render/index.ts'
import { showReplies } from './replies.ts'
import type { Scene } from './scene.ts'
import { expanded } from './sheets.ts'
import type { Stage } from './stage.ts'
import { footerLine, quitLine } from './status-lines.ts'
import { loadedLines } from './welcome.ts'

export interface ChatParts {
  stage: Stage
  conversation: Conversation
  history: History
  /** Fires when the program is ending. */
  signal: AbortSignal
  quit(): void
}

/** The scene of an open conversation: it turns keys into its methods, and its updates into frames. */
export class Chat implements Scene {
  readonly #parts: ChatParts
  readonly #stage: Stage
  readonly #conversation: Conversation
  readonly #modes: ModeSwitch
  #view: ChatView
  /** The last key was a Ctrl+C with nothing to clear or stop. One too many must not end the session and its jobs. */
  #mayQuit = false
  #asked: { id: number; withdraw: AbortController } | undefined

  constructor(parts: ChatParts) {
    const { stage, conversation } = parts
    this.#parts = parts
    this.#stage = stage
    this.#conversation = conversation
    this.#modes = new ModeSwitch(conversation, (error) => stage.fail(error))
    this.#view = new ChatView(conversation)
    stage.composer.completer = new Completer(conversation, () => stage.refresh())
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
    const { composer } = this.#stage
    const { status, transcript } = this.#conversation
    const mayQuit = this.#mayQuit
    this.#mayQuit = false
    if (name === 'shift+tab') this.#modes.next()
    else if (name === 'ctrl+g') this.#editElsewhere().catch((error) => this.#stage.fail(error))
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
    void this.#send(text, followUp).catch((error) => this.#stage.fail(error))
  }

  async #send(text: string, followUp: boolean): Promise<void> {
    const { composer } = this.#stage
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
    this.#stage.composer.restore(...items.map(({ content }) => content))
  }

  async #editElsewhere(): Promise<void> {
    const { editElsewhere } = await import('./external-editor.ts')
    const { stage, signal, conversation } = this.#parts
    stage.leave()
    try {
      stage.composer.text = await editElsewhere(stage.composer.text, conversation.childEnvironment(), signal)
    } finally {
      if (!signal.aborted) stage.enter()
    }
  }

  #update({ type }: Update): void {
    if (type === 'status') this.#followPrompt()
    if (type === 'switched') this.#switched()
    this.#stage.refresh()
  }

  #switched(): void {
    const { stage, conversation } = this.#parts
    const { status, transcript } = conversation
    if (status.id !== this.#view.id) {
      const title = transcript.entries.length > 0 ? `Session ${status.id}` : 'A new session'
      stage.print(['', stage.look.theme.bold(`── ${title} ──`)])
      this.#view = new ChatView(conversation)
      if (transcript.entries.length > 0) return
    }
    conversation.loaded().then(
      (loaded) => stage.print(['', ...loadedLines(loaded, stage.look)]),
      (error) => stage.fail(error),
    )
  }

  #followPrompt(): void {
    const { prompt } = this.#conversation.status
    if (prompt?.id === this.#asked?.id) return
    this.#asked?.withdraw.abort()
    this.#asked = prompt && { id: prompt.id, withdraw: new AbortController() }
    if (!prompt) return
    this.#stage
      .ask(promptDialog(prompt), this.#asked?.withdraw.signal)
      .then((answer) => answer && this.#conversation.answer(prompt.id, answer))
      .catch((error) => this.#stage.fail(error))
  }
}
