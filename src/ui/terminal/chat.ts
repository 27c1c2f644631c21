import type { InboxItem } from '../../core/protocol/events.ts'
import { oneLine } from '../../core/protocol/text.ts'
import { Slots } from '../../core/tools/slots.ts'
import type { Conversation } from '../conversation/conversation.ts'
import type { Update } from '../conversation/current-session.ts'
import type { Reply } from '../view/exchange.ts'
import { Completer } from './completion.ts'
import { promptDialog } from './dialogs/decision.ts'
import { picker } from './dialogs/picker.ts'
import { keyDialog } from './dialogs/secret.ts'
import type { Display, View } from './display.ts'
import { expanded } from './feed.ts'
import type { History } from './history.ts'
import { Images } from './images.ts'
import { ModeSwitch } from './mode-switch.ts'
import type { Blocks } from './pager.ts'
import { type Look, renderReply } from './render/index.ts'
import { SessionLines } from './session-lines.ts'
import { ShellRunner } from './shell-runner.ts'
import { footerLine, INVITATION, KEYS, loadedLines, quitLine } from './status-lines.ts'
import type { Key } from './terminal.ts'

/** How much of each prompt Ctrl+R looks at. */
const SEARCHED = 10_000

/** Shows what a command gave, and carries on through its menus. */
async function showReplies(replies: readonly Reply[], parts: ChatParts): Promise<void> {
  for (const reply of replies) await showReplies((await show(reply, parts)) ?? [], parts)
}

/** Gives the replies that follow from this one. */
async function show(reply: Reply, { display, conversation, quit }: ChatParts): Promise<Reply[] | void> {
  switch (reply.kind) {
    case 'menu': {
      const choice = await display.ask(picker(reply.title, reply.choices))
      return choice && conversation.submit(choice.command)
    }
    case 'key': {
      const check = (key: string, signal: AbortSignal): Promise<Reply[]> =>
        conversation.logIn(reply.provider, key, signal)
      return display.ask(keyDialog(reply.provider, check, () => display.refresh()))
    }
    case 'draft':
      display.composer.restore(reply.text)
      return display.refresh()
    case 'keys':
      return [KEYS]
    case 'quit':
      return quit()
    case 'diff':
      return display.page((look) => renderReply(reply, look))
    case 'text':
    case 'table':
      return display.print(['', ...renderReply(reply, display.look)])
  }
}

interface ChatParts {
  display: Display
  conversation: Conversation
  history: History
  /** Fires when the program is ending. */
  signal: AbortSignal
  quit(): void
}

/** The view of an open conversation: it turns keys into its methods, and its updates into frames. */
export class Chat implements View {
  readonly #parts: ChatParts
  readonly #display: Display
  readonly #conversation: Conversation
  readonly #modes: ModeSwitch
  readonly #images: Images
  readonly #shell: ShellRunner
  readonly #attaching = new Slots(1)
  #lines: SessionLines
  /** The last key was a Ctrl+C with nothing to clear or stop. One too many must not end the session and its jobs. */
  #mayQuit = false
  /** The last key was an Esc with nothing to stop. */
  #mayRewind = false
  #asked: { id: number; withdraw: AbortController } | undefined

  constructor(parts: ChatParts) {
    const { display, conversation } = parts
    this.#parts = parts
    this.#display = display
    this.#conversation = conversation
    this.#modes = new ModeSwitch(conversation, (error) => display.fail(error))
    this.#shell = new ShellRunner(display, conversation, parts.signal)
    this.#images = new Images(conversation)
    this.#lines = new SessionLines(conversation)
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
    const { busy, occupied } = this.#conversation.status
    if (this.#shell.isTaking) return 'What you type goes to the command · Esc stops it'
    if (occupied) return 'Send once this has ended'
    return busy ? 'Enter steers · Alt+Enter queues' : INVITATION
  }

  finished(look: Look): string[] {
    return this.#lines.finished(look)
  }

  above(look: Look, rows: number, asking: boolean): string[] {
    return this.#lines.above(look, rows, asking)
  }

  footer(look: Look): string[] {
    const { status, transcript } = this.#conversation
    if (this.#mayQuit) return [quitLine(status, look)]
    if (this.#mayRewind) return [look.theme.dim('  Esc again edits an earlier prompt')]
    return [footerLine({ ...status, mode: this.#modes.pending ?? status.mode }, transcript.tally, look)]
  }

  blocks(): Blocks {
    return expanded(this.#conversation.transcript.entries)
  }

  key(key: Key): boolean {
    if (this.#shell.key(key)) return true
    const { name, data, text } = key
    const { composer } = this.#display
    const { status, transcript } = this.#conversation
    const mayQuit = this.#mayQuit
    const mayRewind = this.#mayRewind || data === '\x1b\x1b'
    const isAtRest = !status.busy && composer.isEmpty && transcript.queued.length === 0
    this.#mayQuit = false
    this.#mayRewind = false
    if (name === 'paste' && text) return this.#drop(text)
    if (name === 'shift+tab') this.#modes.next()
    else if (name === 'ctrl+g') this.#editElsewhere().catch((error) => this.#display.fail(error))
    else if (name === 'ctrl+r') this.#search().catch((error) => this.#display.fail(error))
    // Some terminals paste an image as no text.
    else if (name === 'ctrl+v' || name === 'paste') this.#pasteImage().catch((error) => this.#display.fail(error))
    else if (name === 'escape' && isAtRest && !mayRewind) this.#mayRewind = true
    else if (name === 'escape' && isAtRest) this.#rewind().catch((error) => this.#display.fail(error))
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
    const send = async (): Promise<Reply[]> => {
      // What is sent next must not overtake a message whose images are being scaled.
      const images = await this.#attaching.run(async () => (text.startsWith('!') ? [] : this.#images.attach(text)))
      return text.startsWith('!') ? this.#shell.submit(text) : this.#conversation.submit(text, { followUp, images })
    }
    const replies = await send().catch((error) => {
      composer.restore(text)
      throw error
    })
    composer.remember(text)
    this.#parts.history.add(this.#conversation.opened.harness.runtime.providers.redact(text))
    await showReplies(replies, this.#parts)
  }

  async #search(): Promise<void> {
    const { composer } = this.#display
    const said = this.#conversation.transcript.entries.flatMap((entry) => (entry.kind === 'user' && entry.text) || [])
    const texts = new Set([...said, ...this.#parts.history.read()].reverse())
    const items = [...texts].map((text) => ({ label: oneLine(text, SEARCHED), text }))
    const chosen = await this.#display.ask(picker('Earlier prompts', items))
    if (!chosen) return
    composer.remember(composer.text)
    composer.text = chosen.text
  }

  async #rewind(): Promise<void> {
    await showReplies(await this.#conversation.submit('/rewind'), this.#parts)
  }

  async #pasteImage(): Promise<void> {
    const { clipboardImage } = await import('./clipboard.ts')
    const bytes = await clipboardImage(this.#conversation.opened.ctx.host.env(), this.cwd)
    this.#display.composer.insert(`${this.#images.add(bytes)} `)
    this.#display.refresh()
  }

  /** Gives whether the paste was of image files. Any other is left to the editor. */
  #drop(paste: string): boolean {
    const { composer } = this.#display
    try {
      // To a command, a path is an argument.
      const marked = /^[!/]/.test(composer.text) ? '' : this.#images.dropped(paste)
      if (marked) composer.insert(marked)
      return marked !== ''
    } catch (error) {
      this.#display.fail(error)
      return false
    }
  }

  #takeBack(items: readonly InboxItem[]): void {
    this.#display.composer.restore(...items.map(({ content }) => content))
  }

  async #editElsewhere(): Promise<void> {
    const { editElsewhere } = await import('./external-editor.ts')
    const { display, signal, conversation } = this.#parts
    display.leave()
    try {
      display.composer.text = await editElsewhere(display.composer.text, conversation.opened.ctx.host.env(), signal)
    } finally {
      if (!signal.aborted) display.enter()
    }
  }

  #update({ type }: Update): void {
    if (type === 'status') this.#followPrompt()
    if (type === 'switched' || type === 'reloaded') this.#switched()
    this.#display.refresh()
  }

  #switched(): void {
    this.#images.learn()
    const { display, conversation } = this.#parts
    const { status, transcript } = conversation
    if (status.id !== this.#lines.id) {
      const title = transcript.entries.length > 0 ? `Session ${status.id}` : 'A new session'
      display.print(['', display.look.theme.bold(`── ${title} ──`)])
      this.#lines = new SessionLines(conversation)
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
