import { setImmediate } from 'node:timers/promises'
import {
  type Agent,
  type Checkpoint,
  type CheckpointsService,
  type Intent,
  type MachineService,
  messageOf,
  type ShellService,
  type ToolCall,
  ToolError,
  type ToolResult,
  type Verdict,
  type WatchedCall,
  type WatchOptions,
} from '../../api.ts'
import { type FileChange, HookWatches, unlogged } from './hook-watches.ts'

type HookMoment = Parameters<CheckpointsService['aroundHooks']>[0]

/** A call whose work goes on in a job, or an async hook. It is watched between calls too. */
interface Followed {
  call: WatchedCall
  job?: number
  hookBegan?: number
  isRunning(): boolean
  /** It was meant to run on, as a server is. */
  isBackground?: boolean
  /** It has outlasted its turn. */
  isLate?: boolean
}

/** What is found this long after an async hook began may as well be the user's work. */
const HOOK_MS = 2000
/** How a program fails that will not wait for a lease. */
const NOT_WAITED = /^truncate: .*Resource temporarily unavailable/m

/** Logs the changes of one session and of its subagents. */
export class Recorder {
  readonly #agent: Agent
  readonly #machines: MachineService
  readonly #told = new Set<string>()
  /** The calls that the user was asked about. */
  readonly #warned = new Set<string>()
  readonly #shell: () => ShellService | undefined
  #followed: Followed[] = []
  /** Ends the watch between calls, and logs what it saw unless that is to be dropped. */
  #between: Promise<((isDropped: boolean) => Promise<void>) | undefined> = Promise.resolve(undefined)
  /** A job may have written since the last watch ended, so the next one starts from there. */
  #hasGap = false
  #calls = 0
  /** Each settles once a call that is under way would not miss what an async hook writes. */
  readonly #blind = new Set<Promise<void>>()
  /** For each call that is under way: what others have logged since it began. */
  readonly #meanwhile = new Set<FileChange[]>()
  #isClosed = false
  readonly #hooks = new HookWatches()
  /** The paths that calls have changed. */
  readonly #changed = new Set<string>()

  constructor(agent: Agent, machines: MachineService, shell: () => ShellService | undefined) {
    this.#shell = shell
    this.#agent = agent
    this.#machines = machines
  }

  /** A question, if it shows before a command runs that it could not be taken back. */
  async objection(call: ToolCall): Promise<Verdict | undefined> {
    const snapshots = await this.#machines.local(this.#agent).snapshots?.()
    const reason = await snapshots?.lossOf(call).then(
      (lost) => lost && `undo could not bring back ${lost}`,
      (error) => `what it changes could not be undone (${messageOf(error)})`,
    )
    if (!reason) return undefined
    this.#warned.add(call.callId)
    return { kind: 'ask', reason }
  }

  /** Runs a call, and logs what it changed. A failed snapshot is a notice, unless the call `restsOnUndo` and nobody was asked. */
  async around(
    call: ToolCall,
    effects: Intent[] | undefined,
    restsOnUndo: boolean,
    run: () => Promise<ToolResult>,
  ): Promise<ToolResult> {
    await this.#hooks.over(call.agent.id)
    const see = this.#blindUntil()
    const seeing = (): Promise<ToolResult> => {
      // A call that names all that it writes may be watched at those paths alone.
      if (!effects?.every(({ action }) => action === 'write')) see()
      return run()
    }
    try {
      await this.#enter()
      const result = await this.#watched(call, effects, restsOnUndo, seeing)
      if (NOT_WAITED.test(result.content))
        call.agent.inject(
          '`truncate` failed because it does not wait while undo copies a file. That is done now, so run it again.',
        )
      const job = result.details?.runsOn ?? result.details?.job
      if (typeof job === 'number' && this.#machines.of(call.agent).snapshots) {
        const others = this.#followed.filter((each) => each.job !== job || each.call.agent.id !== call.agent.id)
        const isRunning = (): boolean =>
          this.#shell()
            ?.jobs(call.agent)
            .some(({ id, running }) => id === job && running) ?? false
        this.#followed = [{ call, job, isRunning, isBackground: !result.details?.runsOn }, ...others]
      }
      return result
    } finally {
      await this.#leave().finally(see)
    }
  }

  /** Runs hooks, and logs what they changed. */
  aroundHooks<T>(moment: HookMoment, run: () => Promise<T>): Promise<T> {
    return this.#hooks.share(moment.agent.id, run, async (runAll) => {
      const see = this.#blindUntil()
      try {
        await this.#enter()
        await this.#watchHooks(callOf(moment), () => {
          see()
          return runAll()
        })
      } finally {
        await this.#leave().finally(see)
      }
    })
  }

  /** Runs an async hook, and follows it as a job. */
  async besideHook<T>(moment: HookMoment, run: () => Promise<T>): Promise<T> {
    while (this.#blind.size > 0) await Promise.all(this.#blind)
    let isRunning = true
    const hook: Followed = { call: callOf(moment), hookBegan: Date.now(), isRunning: () => isRunning }
    this.#followed.push(hook)
    try {
      await this.resume()
      hook.hookBegan = Date.now()
      return await run()
    } finally {
      isRunning = false
      await this.review(false)
    }
  }

  #blindUntil(): () => void {
    let settle = (): void => {}
    const blind = new Promise<void>((resolve) => {
      settle = resolve
    })
    this.#blind.add(blind)
    return () => {
      this.#blind.delete(blind)
      settle()
    }
  }

  async #watchHooks(call: WatchedCall, runAll: () => Promise<FileChange[]>): Promise<void> {
    const place = { ...this.#placeOf(call), hookBegan: Date.now() }
    const onFailure = (cause: string): void => this.#tell(`What a hook changes cannot be undone: ${cause}.`)
    const snapshots = await this.#machines.local(this.#agent).snapshots?.()
    // Other ignored files are a hook's own logs and caches.
    const terms = { onlyIgnored: this.#changed, continues: this.#closeGap(), onFailure }
    const look = await snapshots?.watch(call, { place, effects: undefined, isRequired: false, ...terms })
    const meanwhile = await runAll()
    if (!look) return
    const { changed, ...rest } = await look()
    const files = unlogged(changed?.files ?? [], meanwhile)
    // Most hooks only read, so one that could not be watched is no change to undo.
    const isChange = changed && (files.length > 0 || changed.removed)
    await this.#logCall(place, { ...rest, changed: isChange ? { ...changed, files } : undefined })
  }

  /** A call's own watch takes over from that of the jobs. */
  async #enter(): Promise<void> {
    this.#calls++
    await (this.#followed.length > 0 ? this.pause() : this.#between)
  }

  async #leave(): Promise<void> {
    this.#hasGap = --this.#calls === 0 && this.#followed.length > 0
    await this.resume()
    await this.review(false)
  }

  /** Starts to watch the jobs that are followed, unless a call's own watch does. */
  async resume(): Promise<void> {
    if (this.#followed.length === 0 || this.#calls > 0 || this.#isClosed) return
    this.#between = this.#between.then((finish) => finish ?? this.#watchJobs())
    await this.#between
  }

  /** Logs what those jobs have changed so far. Before an undo it `isDropped`, since that has logged it for itself. */
  async pause(isDropped = false): Promise<void> {
    this.#between = this.#between.then(async (finish) => {
      if (!finish) return undefined
      // Only a look that begins after a job's end has seen all of it.
      this.#followed = this.#running()
      await finish(isDropped)
      this.#hasGap = !isDropped && this.#followed.length > 0
      return undefined
    })
    await this.#between
  }

  /** Lets go of the jobs that have ended. Once the turn `isOver`, a change may as well be the user's, so undo is to ask. */
  async review(isOver: boolean): Promise<void> {
    if (isOver) for (const each of this.#followed) each.isLate = true
    else if (this.#running().length === this.#followed.length) return
    await this.restart()
  }

  /** What changes from now on is logged apart from what has. */
  async restart(): Promise<void> {
    await this.pause()
    await this.resume()
  }

  close(): Promise<void> {
    this.#isClosed = true
    return this.pause()
  }

  #running(): Followed[] {
    return this.#followed.filter((each) => each.isRunning())
  }

  async #watchJobs(): Promise<((isDropped: boolean) => Promise<void>) | undefined> {
    const [{ turn }, continues] = [this.#agent.state, this.#closeGap()]
    if (!continues) this.#followed = this.#running()
    const first = this.#followed.find(({ job, isBackground }) => turn || (job && !isBackground)) ?? this.#followed[0]
    if (!first) return undefined
    const { call, job, hookBegan } = first
    // Between turns the user works.
    const place = { ...this.#placeOf(call), ...(!turn && first.isBackground && { aside: true }) }
    const onFailure = (cause: string): void => {
      this.#tell(`What a job changes cannot be undone: ${cause}.`)
      this.#followed = []
    }
    const snapshots = await this.#machines.local(this.#agent).snapshots?.()
    const pending = { ...place, callId: another(place.callId), ...(job ? { job } : { hookBegan, aside: true }) }
    const credit = this.#creditOf(first, pending.callId)
    const onlyIgnored = job ? undefined : this.#changed
    const look = await snapshots?.watch(
      { ...call, signal: new AbortController().signal },
      { place: pending, effects: undefined, isRequired: false, continues, onlyIgnored, onFailure },
    )
    if (!look) return undefined
    return async (isDropped) => {
      const own = job ? credit : this.#creditOf(first, pending.callId)
      const { changed, drop } = await look()
      await this.#log({ changed: changed && !isDropped ? { ...changed, ...own } : undefined, drop })
    }
  }

  /** What changes beside a command that the turn waits for is that call's. Beside any other job it may be the user's, so undo is to ask. */
  #creditOf({ call, job, hookBegan, isBackground, isLate }: Followed, ownId?: string): Partial<Checkpoint['changed']> {
    const { callId } = this.#placeOf(call)
    if (hookBegan) {
      const aside = Date.now() - hookBegan >= HOOK_MS
      return { hookBegan, callId: ownId ?? another(callId), aside, recovered: aside }
    }
    return isBackground || isLate ? { job, callId: ownId ?? another(callId), recovered: true } : { job, callId }
  }

  #closeGap(): boolean {
    const hadGap = this.#hasGap
    this.#hasGap = false
    return hadGap
  }

  #placeOf(call: WatchedCall): { callId: string; turn: number; step: number } {
    const { id, state } = this.#agent
    const callId = call.agent.id === id ? call.callId : `${call.agent.id}/${call.callId}`
    // A turn's first step may be about to start.
    return { callId, turn: state.counts.turns, step: state.counts.steps + Number(state.turn?.steps === 0) }
  }

  async #watched(
    call: ToolCall,
    effects: Intent[] | undefined,
    restsOnUndo: boolean,
    run: () => Promise<ToolResult>,
  ): Promise<ToolResult> {
    const place = this.#placeOf(call)
    const isRemote = call.usesMachine && !this.#machines.of(call.agent).snapshots
    const snapshots = isRemote ? undefined : await this.#machines.local(this.#agent).snapshots?.()
    if (!snapshots) {
      const skipped = [`what a call of ${call.name} changed (it ran on another machine, which takes no snapshots)`]
      this.#agent.record('changed', { ...place, files: [], skipped, remote: true })
      return run()
    }
    const isRequired = restsOnUndo && !this.#warned.has(call.callId)
    const onFailure = (cause: string): void => this.#tell(`What ${call.name} changes cannot be undone: ${cause}.`)
    const onStopped = (path: string): void =>
      call.agent.inject(
        `A command was stopped as it opened ${JSON.stringify(path)} for writing, since undo could not keep a copy. ` +
          'That file is unchanged. If you run the same command again, the user is asked.',
      )
    const [followed] = this.#followed
    const options = {
      place,
      effects,
      isRequired,
      hasJob: Boolean(followed),
      continues: this.#closeGap(),
      onFailure,
      onStopped,
    }
    const finish = await snapshots.watch(call, options).catch((error: unknown) => {
      throw new ToolError(`Nothing ran, since no snapshot could be taken: ${messageOf(error)}. Call it again.`)
    })
    const meanwhile: FileChange[] = []
    this.#meanwhile.add(meanwhile)
    try {
      return await run()
    } finally {
      const { beside, ...checkpoint } = await finish().finally(() => this.#meanwhile.delete(meanwhile))
      const files = unlogged(beside?.files ?? [], meanwhile)
      const isChange = beside && followed && (files.length + beside.skipped.length > 0 || beside.removed)
      for (const { path } of checkpoint.changed?.files ?? []) this.#changed.add(path)
      await this.#logCall(place, {
        ...checkpoint,
        beside: isChange ? { ...beside, files, ...this.#creditOf(followed) } : undefined,
      })
    }
  }

  async #logCall(place: WatchOptions['place'], checkpoint: Checkpoint): Promise<void> {
    await this.#log(checkpoint)
    await checkpoint
      .staged?.()
      .then((staged) => staged && this.#agent.record('staged', { ...place, ...staged }))
      .catch((error) => this.#tell(`What a command staged in git cannot be undone: ${messageOf(error)}.`))
  }

  /** Logs what the calls and jobs that a crash cut off had changed. */
  async recover(): Promise<void> {
    const snapshots = await this.#machines.local(this.#agent).snapshots?.()
    for (const checkpoint of (await snapshots?.recover()) ?? []) await this.#log(checkpoint)
  }

  async #log({ changed, beside, drop }: Checkpoint): Promise<void> {
    try {
      if (beside) this.#agent.record('changed', beside)
      if (changed) this.#agent.record('changed', changed)
      this.#hooks.hear(changed?.files ?? [])
      for (const list of this.#meanwhile)
        for (const file of [beside, changed].flatMap((each) => each?.files ?? [])) list.push(file)
      // The event is written at the next turn of the event loop.
      await setImmediate()
      drop()
    } catch (error) {
      this.#tell(`A checkpoint was not logged: ${messageOf(error)}`)
    }
  }

  #tell(text: string): void {
    if (!this.#told.has(text)) this.#agent.notify({ type: 'notice', level: 'warning', text })
    this.#told.add(text)
  }
}

/** What stands in for hooks where a call is wanted. */
function callOf({ agent, signal, callId = 'hook' }: HookMoment): WatchedCall {
  return { agent, signal, callId: another(callId), name: 'hook', arguments: {}, intents: undefined }
}

/** What is found later under the id of a call that is logged already would be taken for a repeat. */
function another(callId: string): string {
  return `${callId}+${crypto.randomUUID().slice(0, 8)}`
}
