import type { ShellService, SlashCommand } from '../../api.ts'
import type { Harness, HarnessOptions } from '../../app/harness.ts'
import { homeOf } from '../../app/places.ts'
import { withSafeguards } from '../../app/safeguards.ts'
import type { SessionOptions } from '../../app/settings.ts'
import { codeOf, messageOf } from '../../core/protocol/errors.ts'
import type { LiveEvent, SessionEvent } from '../../core/protocol/events.ts'
import { fileStore } from '../../core/session/file-store.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { hasSession } from '../../history/lookup.ts'
import { loadHarness, type OpenSession } from './open-session.ts'
import { type Person, Prompts } from './prompts.ts'

/** `switched`: it is now in another session, or in the same one opened anew, and has a new `transcript`. */
export type Update =
  | { type: 'event'; event: SessionEvent }
  | { type: 'live'; event: LiveEvent }
  | { type: 'status' }
  | { type: 'switched' }
  /** It has read the config and the commands again, and stayed open. */
  | { type: 'reloaded' }

/** What may change the cost or the window. A step ends late, after its approvals and calls. */
const METERED = new Set(['assistant/message', 'step/end', 'session/settings'])

/** The session that a conversation is in. It opens it, changes it for another, and tells listeners what happens in it. */
export class CurrentSession {
  opened!: OpenSession
  readonly store: SessionStore
  readonly prompts: Prompts | undefined
  /** Who answers for the sessions that a command runs beside this one. */
  person: Person | undefined
  /** The conversation's own, which each harness is given. */
  commands: readonly SlashCommand[] = []
  /** A slash command is at work that takes long, and can be stopped. */
  isOccupied = false
  readonly #options: HarnessOptions & { store: SessionStore }
  readonly #listeners = new Set<(update: Update) => void>()
  /** What the open session's harness was made with. */
  #guarded!: HarnessOptions & { store: SessionStore }
  /** What was heard while no session was open. */
  #early: LiveEvent[] | undefined = []
  #working = false

  constructor(options: HarnessOptions, channel: string | undefined) {
    this.store = options.store ?? fileStore(options.home ?? homeOf(options.env ?? process.env))
    this.#options = {
      ...options,
      store: this.store,
      onWarning: (text) => this.onLive({ type: 'notice', level: 'warning', text }),
    }
    this.prompts = channel ? new Prompts(channel, () => this.tell({ type: 'status' })) : undefined
    this.person = this.prompts
  }

  /** What the open session's harness was made with, for others that work beside it. */
  get harnessOptions(): HarnessOptions {
    return this.#guarded
  }

  /** The model and the mode as the person has them now, which outrank the flags that they started with. */
  get choices(): SessionOptions {
    const { model, effort, mode } = this.opened.session.state.settings
    return { model, effort, mode }
  }

  /** The background jobs that run. */
  get jobs(): { id: number; label: string }[] {
    const { ctx, agent } = this.opened
    const all = ctx.get<ShellService>('shell')?.jobs(agent) ?? []
    return all.flatMap(({ id, label, running }) => (running ? { id, label } : []))
  }

  /** Whether the session has had a turn, or has applied a worktree. If so, the store has all of its events once this resolves. */
  async hasPast(): Promise<boolean> {
    const { session } = this.opened
    const hasApplied = session.state.inbox.some(({ source }) => source === 'plugin:checkpoints')
    if (session.state.counts.turns === 0 && !hasApplied) return false
    await session.journal.sync()
    return true
  }

  async open(id: string | undefined, onHarness?: (harness: Harness) => void): Promise<void> {
    this.#guarded = await withSafeguards(this.#options, id)
    const { harness, open } = await loadHarness(this.#guarded, this)
    try {
      onHarness?.(harness)
      this.#adopt(await open(id, { cwd: harness.cwd }))
    } catch (error) {
      await harness.close()
      throw error
    }
  }

  /**
   * Opens session `id`, or a new one, in place of this one, which stays if that fails.
   * Each session gets a harness of its own, so that it has the config and the keys as they are now.
   */
  async switchTo(id: string | undefined, options = this.choices): Promise<void> {
    const old = this.opened
    const { settings, id: oldId } = old.session.state
    const isStored = await hasSession(this.store, oldId)
    const cwd = options.cwd ?? settings.cwd
    const guarded = await withSafeguards({ ...this.#options, cwd }, id)
    // The person who reloads is there to read which plugins have gone.
    const next = await loadHarness(id === oldId ? { ...guarded, drop: ['all'] } : guarded, this)
    await old.harness.close()
    this.#early = []
    try {
      const isDraft = id === oldId && !isStored
      this.#adopt(await next.open(isDraft ? undefined : id, { ...options, cwd }))
      this.#guarded = guarded
    } catch (error) {
      await next.harness.close()
      const back = await loadHarness({ ...this.#guarded, cwd: settings.cwd, drop: ['all'] }, this)
      this.#adopt(await back.open(isStored ? oldId : undefined, settings))
      throw error
    }
  }

  /** Reads the config, the keys and the user's files again. Gives the changed settings that running jobs hold back. */
  async reload(): Promise<string[]> {
    const { harness, agent } = this.opened
    // Jobs end with their session, so it is opened anew only if it has none.
    if (this.jobs.length === 0) {
      await this.switchTo(agent.id)
      return []
    }
    // It refuses a --patch that a command has changed.
    await withSafeguards({ ...this.#options, cwd: agent.cwd, onWarning() {} }, agent.id)
    // They may tell of a fault that has just been mended.
    this.opened.transcript.notices = []
    const held = await harness.renew()
    await harness.runtime.hooks.serial('agent/reloaded', { agent })
    this.tell({ type: 'reloaded' })
    return held
  }

  #adopt(opened: OpenSession): void {
    this.opened = opened
    for (const event of this.#early ?? []) opened.transcript.live(event)
    this.#early = undefined
    this.tell({ type: 'switched' })
    // Prices can wait until the session is on the screen.
    setTimeout(() => this.#measure(), 50).unref()
  }

  onEvent(event: SessionEvent): void {
    if (this.#early) return
    this.tell({ type: 'event', event })
    if (this.opened.session.busy && !this.#working) {
      this.#working = true
      const idle = this.opened.session.idle().finally(() => {
        this.#working = false
      })
      void this.watch(idle)
      this.tell({ type: 'status' })
    }
    if (METERED.has(event.type)) this.#measure()
    // A plugin's event may be that of a job.
    if (event.type === 'session/settings' || event.ignorable) this.tell({ type: 'status' })
  }

  onLive(event: LiveEvent): void {
    if (this.#early) return void this.#early.push(event)
    this.opened.transcript.live(event)
    this.tell({ type: 'live', event })
  }

  async onTurnEnding(signal: AbortSignal): Promise<void> {
    if (this.#early || this.opened.transcript.changed.isEmpty) return
    const { reviewTurn } = await import('./turn-review.ts')
    // A line that says less must not fail the turn. /diff meets the same fault, and tells of it.
    await reviewTurn(this.opened, signal).catch(() => {})
  }

  #measure(): void {
    const { meter, transcript } = this.opened
    void meter.update(transcript.tally).then((changed) => changed && this.tell({ type: 'status' }))
  }

  /** Shows the conversation as busy until `work` ends. */
  occupy<T>(work: Promise<T>): Promise<T> {
    const set = (isOccupied: boolean): void => {
      this.isOccupied = isOccupied
      this.tell({ type: 'status' })
    }
    set(true)
    return work.finally(() => set(false))
  }

  /** Tells of the end of `work`, which fails only if the log cannot be written. */
  async watch(work: Promise<unknown>): Promise<void> {
    await work.catch((error) => {
      const text = `${codeOf(error) ?? 'INTERNAL'}: ${messageOf(error)} Once that is mended, /reload goes on.`
      this.onLive({ type: 'notice', level: 'warning', text })
    })
    this.tell({ type: 'status' })
  }

  /** Calls `listener` after each change, until the returned function is called. */
  subscribe(listener: (update: Update) => void): () => void {
    this.#listeners.add(listener)
    return () => void this.#listeners.delete(listener)
  }

  tell(update: Update): void {
    for (const listener of this.#listeners) listener(update)
  }
}
