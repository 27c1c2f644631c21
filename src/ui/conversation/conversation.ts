import type { ShellService, SlashCommand } from '../../api.ts'
import type { Harness, HarnessOptions } from '../../app/harness.ts'
import { homeOf } from '../../app/places.ts'
import { withSafeguards } from '../../app/safeguards.ts'
import type { SessionOptions } from '../../app/settings.ts'
import { codeOf, messageOf, RepriseError } from '../../core/protocol/errors.ts'
import type { InboxItem, LiveEvent, SessionEvent } from '../../core/protocol/events.ts'
import { isUsers } from '../../core/protocol/inbox.ts'
import type { ImageRef } from '../../core/protocol/messages.ts'
import { fileStore } from '../../core/session/file-store.ts'
import type { SessionStore } from '../../core/session/store.ts'
import type { UndoReport } from '../../history/checkpoints/undo.ts'
import type { CommandInfo, Loaded, PromptAnswer, Reply, Status } from '../view/exchange.ts'
import type { Transcript } from '../view/transcript.ts'
import type { Reversal } from './commands/changes.ts'
import { type Desk, said } from './commands/command.ts'
import { builtInCommands, commandsOf, commandTyped } from './commands/index.ts'
import { dock, type Ears, type Link } from './link.ts'
import { Prompts } from './prompts.ts'

export interface ConversationOptions extends Omit<HarnessOptions, 'onWarning'> {
  /** The whole id of the session to go on in. Without it, a new one is stored once something is said. */
  resume?: string
  /** Where the person answers, for the log: `terminal`, `web`. Without it, the interface asks them by itself. */
  channel?: string
  /** The built-in commands that the interface can offer. By default all. */
  builtIn?: readonly string[]
}

/** `switched`: it is now in another session, or in the same one opened anew, and has a new `transcript`. */
export type Update =
  | { type: 'event'; event: SessionEvent }
  | { type: 'live'; event: LiveEvent }
  | { type: 'status' }
  | { type: 'switched' }

export interface SubmitOptions {
  /** While a turn runs, wait for its end rather than steer it. */
  followUp?: boolean
  images?: readonly AttachedImage[]
  /** Texts that go with it, and are never read for `@path` or as a command's arguments. */
  context?: readonly string[]
}

/** An image that is kept with the session. */
export interface AttachedImage extends ImageRef {
  /** Of a scaled image, what the model is told of its sizes. */
  note?: string
}

/** What may change the cost or the window. A step ends late, after its approvals and calls. */
const METERED = new Set(['assistant/message', 'step/end', 'session/settings'])

/** A person's side of a session: all that the terminal, the browser and an editor do, but for showing it. */
export class Conversation {
  readonly #options: HarnessOptions & { store: SessionStore }
  readonly #listeners = new Set<(update: Update) => void>()
  readonly #prompts: Prompts | undefined
  readonly #ears: Ears
  #link!: Link
  /** What the open session's harness was made with. */
  #guarded!: HarnessOptions & { store: SessionStore }
  /** What was heard while no session was open. */
  #early: LiveEvent[] | undefined = []
  #shell: { stop: AbortController; ended: Promise<void> } | undefined
  /** Of the immediate command that runs, or that ran last. */
  #command: AbortController | undefined
  #working = false
  #last: Promise<unknown> = Promise.resolve()

  private constructor({ resume: _, channel, builtIn, ...options }: ConversationOptions) {
    const store = options.store ?? fileStore(options.home ?? homeOf(options.env ?? process.env))
    this.#options = { ...options, store, onWarning: (text) => this.#live({ type: 'notice', level: 'warning', text }) }
    this.#prompts = channel ? new Prompts(channel, () => this.#tell({ type: 'status' })) : undefined
    this.#ears = {
      prompts: this.#prompts,
      commands: builtInCommands(this.#desk(), builtIn),
      event: (event) => this.#event(event),
      live: (event) => this.#live(event),
    }
  }

  /**
   * It fails as `reprise run` would: with `MISSING_KEY`, for one, having written nothing.
   * `onHarness` gets what to close, should the session take too long to open.
   */
  static async open(options: ConversationOptions, onHarness?: (harness: Harness) => void): Promise<Conversation> {
    const conversation = new Conversation(options)
    conversation.#guarded = await withSafeguards(conversation.#options, options.resume)
    const { harness, open } = await dock(conversation.#guarded, conversation.#ears)
    try {
      onHarness?.(harness)
      conversation.#adopt(await open(options.resume, { cwd: harness.cwd }))
      return conversation
    } catch (error) {
      await harness.close()
      throw error
    }
  }

  /** The session that is open now, for an interface that shows more than the transcript. */
  get link(): Link {
    return this.#link
  }

  get transcript(): Transcript {
    return this.#link.transcript
  }

  get status(): Status {
    const { session, meter, ctx, agent } = this.#link
    const { id, settings, turn } = session.state
    const { cwd, model, effort, mode } = settings
    return {
      ...{ id, cwd, model, effort, mode },
      busy: session.busy || this.#shell !== undefined,
      unfinished: turn !== undefined && !session.busy,
      window: meter.window,
      cost: meter.cost,
      jobs:
        ctx
          .get<ShellService>('shell')
          ?.jobs(agent)
          .flatMap(({ id, label, running }) => (running ? { id, label } : [])) ?? [],
      prompt: this.#prompts?.current,
    }
  }

  /** The slash commands: the built-in ones, then those of plugins, files and skills. */
  get commands(): CommandInfo[] {
    return commandsOf(this.#link)
  }

  /** Calls `listener` after each change, until the returned function is called. */
  subscribe(listener: (update: Update) => void): () => void {
    this.#listeners.add(listener)
    return () => void this.#listeners.delete(listener)
  }

  /**
   * Takes what the person typed: a message, a `/command` or a `!command`. It resolves once that is on disk or done,
   * and does not wait for the turn. If it rejects, nothing was sent, and the text belongs back in the editor.
   */
  submit(text: string, options?: SubmitOptions): Promise<Reply[]> {
    return text.startsWith('!') ? this.#inOrder(() => this.#run(text.slice(1).trim())) : this.send(text, options)
  }

  /** The same, but a `!` is only text. */
  send(text: string, { followUp, images, context = [] }: SubmitOptions = {}): Promise<Reply[]> {
    return this.#inOrder(async () => {
      const typed = commandTyped(text, this.#link)
      if (typed?.command.immediate) return this.#runCommand(typed.command, typed.args)
      await this.#shell?.ended
      const { session } = this.#link
      const notes = images?.flatMap(({ note }) => note ?? []) ?? []
      const input = { images: images?.map(({ blob, mediaType }) => ({ blob, mediaType })) }
      // Notes wait, and are withdrawn, with their message. Only a command would take them for its arguments.
      const content = typed || notes.length === 0 ? text : `${text}\n\n${notes.join('\n')}`.trimStart()
      await Promise.all([
        session.busy && !followUp && !typed ? session.steer(content, input) : session.followUp(content, input),
        ...[...(typed ? notes : []), ...context].map((each) => session.inject(each)),
      ])
      return []
    })
  }

  /** Makes an image fit and keeps it with the session, to be sent with `submit`. */
  async attach(bytes: Buffer): Promise<AttachedImage> {
    const { fitImage, labelImage } = await import('../../machine/images.ts')
    const image = await fitImage(bytes)
    if ('fault' in image) throw new RepriseError('USAGE', `the image cannot be sent: ${image.fault}.`)
    const blob = await this.#link.session.blobs.put(image.bytes)
    return { blob, mediaType: image.mediaType, ...(image.original && { note: labelImage(image) }) }
  }

  /** Stops the turn or the `!` command at once, and gives back what was queued. */
  stop(): InboxItem[] {
    this.#command?.abort()
    this.#shell?.stop.abort()
    this.#link.session.cancel().catch(() => {})
    return this.withdraw()
  }

  /** Takes back one queued message, or all. It gives those that the model had not got yet. */
  withdraw(id?: number): InboxItem[] {
    const { session } = this.#link
    const own = session.state.inbox.filter(isUsers)
    return own.filter((item) => item.id === (id ?? item.id) && session.withdraw(item.id))
  }

  /** Answers `status.prompt`. False if prompt `id` no longer waits. */
  answer(id: number, answer: PromptAnswer): boolean {
    return this.#prompts?.answer(id, answer) ?? false
  }

  /** Changes the mode or the model, from the next call or request on. */
  configure(options: Pick<SessionOptions, 'mode' | 'model' | 'effort'>): void {
    this.#link.session.configure(options)
  }

  /** Checks a key, stores it, and opens the session anew so that it is used. */
  logIn(provider: string, key: string, signal?: AbortSignal): Promise<Reply[]> {
    return this.#inOrder(async () => {
      this.#assertAtRest('/login')
      const { storeKey } = await import('./commands/setup.ts')
      return this.#atDesk((desk) => storeKey(provider, key, desk, signal))
    })
  }

  /** `text` without the providers' keys, for whatever an interface stores itself. */
  redact(text: string): string {
    return this.#link.harness.runtime.providers.redact(text)
  }

  /** The environment for a program that an interface starts. It holds no provider's key. */
  childEnvironment(): Record<string, string> {
    return this.#link.ctx.host.env()
  }

  /** Takes back file changes, or the last undo, as `reprise undo` and `reprise redo` do. */
  reverse(deed: 'undo' | 'redo', options: Reversal): Promise<UndoReport> {
    return this.#inOrder(async () => {
      this.#assertAtRest(deed)
      return (await import('./commands/changes.ts')).onFiles(deed, options, this.#desk())
    })
  }

  async loaded(): Promise<Loaded> {
    return (await import('./inventory.ts')).loadedOf(this.#link)
  }

  /** The workspace's files that git does not ignore, in order. */
  async files(signal: AbortSignal): Promise<string[]> {
    return (await import('./inventory.ts')).filesOf(this.#link, signal)
  }

  /** Stops all that runs, closes the turn in the log, and gives up the lock. */
  async close(): Promise<void> {
    this.#command?.abort()
    this.#shell?.stop.abort()
    this.#link.session.cancel().catch(() => {})
    await this.#inOrder(async () => {
      await this.#shell?.ended
      await this.#link.harness.close()
    })
  }

  /** A command may change the session, so what is typed after it has to wait. */
  #inOrder<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#last.then(work)
    this.#last = result.catch(() => {})
    return result
  }

  #assertAtRest(what: string): void {
    if (this.status.busy) throw new RepriseError('BUSY', `${what} cannot run during other work. Wait, or stop that.`)
  }

  async #run(command: string): Promise<Reply[]> {
    if (!command) throw new RepriseError('USAGE', 'there is no command after "!". Try: !git status')
    this.#assertAtRest('a command')
    const { runShell } = await import('./own-shell.ts')
    const stop = new AbortController()
    const ended = this.#watch(
      runShell(this.#link, command, stop.signal).finally(() => {
        this.#shell = undefined
      }),
    )
    this.#shell = { stop, ended }
    this.#tell({ type: 'status' })
    return []
  }

  #runCommand(command: SlashCommand, args: string): Promise<Reply[]> {
    if (command.immediate === 'idle') this.#assertAtRest(`/${command.name}`)
    this.#command = new AbortController()
    const moment = { agent: this.#link.agent, signal: this.#command.signal }
    return this.#atDesk(async () => {
      const given = (await command.run(args, moment)) || []
      return typeof given === 'string' ? [said(given)] : given
    })
  }

  /** Runs a command. One that closes the session ends its jobs, and a server must not vanish without a word. */
  async #atDesk(run: (desk: Desk) => Promise<Reply[]>): Promise<Reply[]> {
    const link = this.#link
    const { jobs } = this.status
    const replies = await run(this.#desk())
    if (this.#link === link) return replies
    return [...replies, ...jobs.map(({ id, label }) => said(`That ended background job ${id}: ${label}`, 'warning'))]
  }

  #desk(): Desk {
    const conversation = this
    return {
      get link() {
        return conversation.#link
      },
      store: this.#options.store,
      switchTo: (id, options) => this.#switch(id, options),
    }
  }

  /** Each session gets a harness of its own, so that it has the config and the keys as they are now. */
  async #switch(id: string | undefined, options: SessionOptions): Promise<void> {
    const old = this.#link
    const { settings, id: oldId } = old.session.state
    const isStored = (await this.#options.store.find(oldId)).includes(oldId)
    const cwd = options.cwd ?? settings.cwd
    const guarded = await withSafeguards({ ...this.#options, cwd }, id)
    // The person who reloads is there to read which plugins have gone.
    const next = await dock(id === oldId ? { ...guarded, drop: ['all'] } : guarded, this.#ears)
    await old.harness.close()
    this.#early = []
    try {
      const isDraft = id === oldId && !isStored
      this.#adopt(await next.open(isDraft ? undefined : id, { ...options, cwd }))
      this.#guarded = guarded
    } catch (error) {
      await next.harness.close()
      const back = await dock({ ...this.#guarded, cwd: settings.cwd, drop: ['all'] }, this.#ears)
      this.#adopt(await back.open(isStored ? oldId : undefined, settings))
      throw error
    }
  }

  #adopt(link: Link): void {
    this.#link = link
    for (const event of this.#early ?? []) link.transcript.live(event)
    this.#early = undefined
    this.#tell({ type: 'switched' })
    // Prices can wait until the session is on the screen.
    setTimeout(() => this.#measure(), 50).unref()
  }

  #event(event: SessionEvent): void {
    if (this.#early) return
    this.#tell({ type: 'event', event })
    if (this.#link.session.busy && !this.#working) {
      this.#working = true
      const idle = this.#link.session.idle().finally(() => {
        this.#working = false
      })
      void this.#watch(idle)
      this.#tell({ type: 'status' })
    }
    if (METERED.has(event.type)) this.#measure()
    // A plugin's event may be that of a job.
    if (event.type === 'session/settings' || event.ignorable) this.#tell({ type: 'status' })
  }

  #live(event: LiveEvent): void {
    if (this.#early) return void this.#early.push(event)
    this.transcript.live(event)
    this.#tell({ type: 'live', event })
  }

  #measure(): void {
    const { meter, transcript } = this.#link
    void meter.update(transcript.tally).then((changed) => changed && this.#tell({ type: 'status' }))
  }

  /** Tells of the end of `work`, which fails only if the log cannot be written. */
  async #watch(work: Promise<unknown>): Promise<void> {
    await work.catch((error) => {
      const text = `${codeOf(error) ?? 'INTERNAL'}: ${messageOf(error)} Once that is mended, /reload goes on.`
      this.#live({ type: 'notice', level: 'warning', text })
    })
    this.#tell({ type: 'status' })
  }

  #tell(update: Update): void {
    for (const listener of this.#listeners) listener(update)
  }
}
