import { PassThrough } from 'node:stream'
import type { SlashCommand } from '../../api.ts'
import type { Harness, HarnessOptions } from '../../app/harness.ts'
import type { SessionOptions } from '../../app/settings.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { InboxItem } from '../../core/protocol/events.ts'
import { isUsers } from '../../core/protocol/inbox.ts'
import type { ImageRef } from '../../core/protocol/messages.ts'
import { invocationOf } from '../../core/protocol/slash.ts'
import { Slots } from '../../core/tools/slots.ts'
import type { UndoReport } from '../../history/checkpoints/undo.ts'
import { findProgram } from '../../machine/process/find-program.ts'
import { type CommandInfo, type Loaded, type PromptAnswer, type Reply, type Status, said } from '../view/exchange.ts'
import type { Transcript } from '../view/transcript.ts'
import type { Reversal } from './commands/changes.ts'
import { builtInCommands, commandsOf, commandTyped } from './commands/index.ts'
import { CurrentSession, type Update } from './current-session.ts'
import type { OpenSession } from './open-session.ts'
import type { ShellInput } from './own-shell.ts'
import type { Person } from './prompts.ts'

export interface ConversationOptions extends Omit<HarnessOptions, 'onWarning'> {
  /** The whole id of the session to go on in. Without it, a new one is stored once something is said. */
  resume?: string
  /** Where the person answers, for the log: `terminal`, `web`. Without it, the interface asks them by itself. */
  channel?: string
  /** The built-in commands that the interface cannot offer. */
  without?: readonly string[]
}

export interface SubmitOptions {
  /** While a turn runs, wait for its end rather than steer it. */
  followUp?: boolean
  images?: readonly AttachedImage[]
  /** Texts that go with it, and are never read for `@path` or as a command's arguments. */
  context?: readonly string[]
  /** Without it, a `!command` has no input. */
  shellInput?: ShellInput
}

/** An image that is kept with the session. */
export interface AttachedImage extends ImageRef {
  /** Of a scaled image, what the model is told of its sizes. */
  note?: string
}

/** A person's side of a session: all that the terminal, the browser and an editor do, but for showing it. */
export class Conversation {
  readonly #current: CurrentSession
  #shell: { stop: AbortController; ended: Promise<void>; input?: ShellInput } | undefined
  /** Of the immediate command that runs, or that ran last. */
  #command: AbortController | undefined
  /** A command may change the session, so what is typed after it has to wait. */
  readonly #inOrder = new Slots(1)

  private constructor(current: CurrentSession) {
    this.#current = current
  }

  /**
   * It fails as `reprise run` would: with `MISSING_KEY`, for one, having written nothing.
   * `onHarness` gets what to close, should the session take too long to open.
   */
  static async open(options: ConversationOptions, onHarness?: (harness: Harness) => void): Promise<Conversation> {
    const { resume, channel, without, ...rest } = options
    const current = new CurrentSession(rest, channel)
    current.commands = builtInCommands(current, without)
    await current.open(resume, onHarness)
    return new Conversation(current)
  }

  /** The session that is open now, for an interface that shows more than the transcript. */
  get opened(): OpenSession {
    return this.#current.opened
  }

  get transcript(): Transcript {
    return this.opened.transcript
  }

  get status(): Status {
    const { session, meter } = this.opened
    const { id, settings, turn } = session.state
    const { cwd, model, effort, mode } = settings
    return {
      ...{ id, cwd, model, effort, mode },
      busy: session.busy || this.#shell !== undefined || this.#current.isOccupied,
      occupied: this.#current.isOccupied,
      unfinished: turn !== undefined && !session.busy,
      ...meter.figures,
      jobs: this.#current.jobs,
      prompt: this.#current.prompts?.current,
    }
  }

  /** The input of the `!` command that runs. One that is being stopped takes no more. */
  get shellInput(): ShellInput | undefined {
    return this.#shell?.stop.signal.aborted ? undefined : this.#shell?.input
  }

  /** A keyboard for a `!` command. Its terminal is made by `script`: without that it still runs, with no input. */
  keyboard(columns: number): ShellInput | undefined {
    const { ctx, agent } = this.opened
    const hasTerminal = ctx.machine.of(agent).isLocal && findProgram('script', ctx.host.env().PATH)
    return hasTerminal ? { keys: new PassThrough(), columns } : undefined
  }

  /** The slash commands: the built-in ones, then those of plugins, files and skills. */
  get commands(): CommandInfo[] {
    return commandsOf(this.#current)
  }

  /** Whether `text` is our `/btw`, and not a command of the user's that has its name. */
  isSideQuestion(text: string): boolean {
    return invocationOf(text)?.name === 'btw' && commandTyped(text, this.#current)?.command.immediate === 'always'
  }

  /** Calls `listener` after each change, until the returned function is called. */
  subscribe(listener: (update: Update) => void): () => void {
    return this.#current.subscribe(listener)
  }

  /**
   * Takes what the person typed: a message, a `/command` or a `!command`. It resolves once that is on disk or done,
   * and does not wait for the turn. If it rejects, nothing was sent, and the text belongs back in the editor.
   */
  submit(text: string, options?: SubmitOptions): Promise<Reply[]> {
    if (!text.startsWith('!')) return this.send(text, options)
    return this.#take(() => this.#run(text.slice(1).trim(), options?.shellInput))
  }

  /** The same, but a `!` is only text. */
  send(text: string, { followUp, images, context = [] }: SubmitOptions = {}): Promise<Reply[]> {
    return this.#take(async () => {
      const typed = commandTyped(text, this.#current)
      if (typed?.command.immediate) return this.#runCommand(typed.command, typed.args)
      if (this.#shell?.stop.signal.aborted) await this.#shell.ended
      const { session } = this.opened
      const notes = images?.flatMap(({ note }) => note ?? []) ?? []
      const input = { images: images?.map(({ blob, mediaType }) => ({ blob, mediaType })) }
      // Notes wait, and are withdrawn, with their message. Only a command would take them for its arguments.
      const content = typed || notes.length === 0 ? text : `${text}\n\n${notes.join('\n')}`.trimStart()
      const way = this.#shell ? 'hold' : session.busy && !followUp && !typed ? 'steer' : 'followUp'
      await Promise.all([
        session[way](content, input),
        ...[...(typed ? notes : []), ...context].map((each) => session.inject(each)),
      ])
      return []
    })
  }

  /** Makes an image fit and keeps it with the session, to be sent with `submit`. */
  async attach(bytes: Buffer): Promise<AttachedImage> {
    const { labelImage, storeImage } = await import('../../machine/images.ts')
    const image = await storeImage(bytes, this.opened.session.blobs)
    if ('fault' in image) throw new RepriseError('USAGE', `the image cannot be sent: ${image.fault}.`)
    return { blob: image.blob, mediaType: image.mediaType, ...(image.original && { note: labelImage(image) }) }
  }

  /** Stops the turn or the `!` command at once, and gives back what was queued. */
  stop(): InboxItem[] {
    this.#abort()
    return this.withdraw()
  }

  /** Takes back one queued message, or all. It gives those that the model had not got yet. */
  withdraw(id?: number): InboxItem[] {
    const { session } = this.opened
    const own = session.state.inbox.filter(isUsers)
    return own.filter((item) => item.id === (id ?? item.id) && session.withdraw(item.id))
  }

  /** Answers `status.prompt`. False if prompt `id` no longer waits. */
  answer(id: number, answer: PromptAnswer): boolean {
    return this.#current.prompts?.answer(id, answer) ?? false
  }

  /** For an interface that asks by itself: how to ask for the sessions that a command runs, such as a race's. */
  askThrough(person: Person): void {
    this.#current.person = person
  }

  /** Changes the mode or the model, from the next call or request on. */
  configure(options: Pick<SessionOptions, 'mode' | 'model' | 'effort'>): void {
    this.opened.session.configure(options)
  }

  /** Checks a key, stores it, and reloads so that it is used. */
  logIn(provider: string, key: string, signal?: AbortSignal): Promise<Reply[]> {
    return this.#inOrder.run(async () => {
      this.#assertAtRest('/login')
      const { storeKey } = await import('./commands/setup.ts')
      return this.#warningOfJobs(() => storeKey(provider, key, this.#current, signal))
    })
  }

  /** Takes back file changes, or the last undo, as `reprise undo` and `reprise redo` do. */
  reverse(deed: 'undo' | 'redo', options: Reversal): Promise<UndoReport> {
    return this.#inOrder.run(async () => {
      this.#assertAtRest(deed)
      return (await import('./commands/changes.ts')).onFiles(deed, options, this.#current)
    })
  }

  async loaded(): Promise<Loaded> {
    return (await import('./inventory.ts')).loadedOf(this.opened)
  }

  /** The workspace's files that git does not ignore, in order. */
  async files(signal: AbortSignal): Promise<string[]> {
    return (await import('./inventory.ts')).filesOf(this.opened, signal)
  }

  /** Stops all that runs, closes the turn in the log, and gives up the lock. */
  async close(): Promise<void> {
    this.#abort()
    await this.#inOrder.run(async () => {
      await this.#shell?.ended
      await this.opened.harness.close()
    })
  }

  /** Input that waited for a long command would be out of sight, and would start a turn when that is stopped. */
  async #take(input: () => Promise<Reply[]>): Promise<Reply[]> {
    if (this.#current.isOccupied)
      throw new RepriseError('BUSY', 'a command is at work, so this was not sent. Wait for it, or stop it.')
    return this.#inOrder.run(input)
  }

  #abort(): void {
    this.#command?.abort()
    this.#shell?.stop.abort()
    this.opened.session.cancel().catch(() => {})
  }

  #assertAtRest(what: string): void {
    if (this.status.busy) throw new RepriseError('BUSY', `${what} cannot run during other work. Wait, or stop that.`)
  }

  async #run(command: string, input?: ShellInput): Promise<Reply[]> {
    if (!command) throw new RepriseError('USAGE', 'there is no command after "!". Try: !git status')
    if (this.#shell?.stop.signal.aborted) await this.#shell.ended
    this.#assertAtRest('a command')
    const { runShell } = await import('./own-shell.ts')
    const stop = new AbortController()
    const { session } = this.opened
    const { inputs } = session.state.counts
    const ended = this.#current.watch(
      runShell(this.opened, command, stop.signal, input).finally(() => {
        this.#shell = undefined
        const isAwaited = session.state.inbox.some((item) => item.id > inputs && isUsers(item))
        // The turn's first event has the conversation watch it, and tell of a log that fails.
        if (isAwaited && !stop.signal.aborted) session.settle().catch(() => {})
      }),
    )
    this.#shell = { stop, ended, input }
    this.#current.tell({ type: 'status' })
    return []
  }

  #runCommand(command: SlashCommand, args: string): Promise<Reply[]> {
    if (command.immediate === 'idle') this.#assertAtRest(`/${command.name}`)
    this.#command = new AbortController()
    const moment = { agent: this.opened.agent, signal: this.#command.signal }
    return this.#warningOfJobs(async () => {
      const given = (await command.run(args, moment)) || []
      return typeof given === 'string' ? [said(given)] : given
    })
  }

  /** Runs a command. One that closes the session ends its jobs, and a server must not vanish without a word. */
  async #warningOfJobs(run: () => Promise<Reply[]>): Promise<Reply[]> {
    const opened = this.opened
    const { jobs } = this.status
    const replies = await run()
    if (this.opened === opened) return replies
    return [...replies, ...jobs.map(({ id, label }) => said(`That ended background job ${id}: ${label}`, 'warning'))]
  }
}
