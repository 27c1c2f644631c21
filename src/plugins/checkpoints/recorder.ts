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
import { type Followed, JobWatch } from './job-watch.ts'
import { another, placeOf } from './place.ts'

type HookMoment = Parameters<CheckpointsService['aroundHooks']>[0]

/** How a program fails that will not wait for a lease. */
const NOT_WAITED = /^truncate: .*Resource temporarily unavailable/m

/** Logs the changes of one session and of its subagents. */
export class Recorder {
  readonly jobs: JobWatch
  readonly #agent: Agent
  readonly #machines: MachineService
  readonly #told = new Set<string>()
  /** The calls that the user was asked about. */
  readonly #warned = new Set<string>()
  readonly #shell: () => ShellService | undefined
  /** Each settles once a call that is under way would not miss what an async hook writes. */
  readonly #blind = new Set<Promise<void>>()
  /** For each call that is under way: what others have logged since it began. */
  readonly #meanwhile = new Set<FileChange[]>()
  readonly #hooks = new HookWatches()
  /** The paths that calls have changed. */
  readonly #changed = new Set<string>()

  constructor(agent: Agent, machines: MachineService, shell: () => ShellService | undefined) {
    this.#shell = shell
    this.#agent = agent
    this.#machines = machines
    this.jobs = new JobWatch(agent, {
      changed: this.#changed,
      snapshots: () => machines.local(agent).snapshots?.(),
      log: (checkpoint) => this.#log(checkpoint),
      tell: (text) => this.#tell(text),
    })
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
      await this.jobs.enter()
      const result = await this.#watched(call, effects, restsOnUndo, seeing)
      if (NOT_WAITED.test(result.content))
        call.agent.inject(
          '`truncate` failed because it does not wait while undo copies a file. That is done now, so run it again.',
        )
      const job = result.details?.runsOn ?? result.details?.job
      if (typeof job === 'number' && this.#machines.of(call.agent).snapshots) {
        const isRunning = (): boolean =>
          this.#shell()
            ?.jobs(call.agent)
            .some(({ id, running }) => id === job && running) ?? false
        this.jobs.followJob({ call, job, isRunning, isBackground: !result.details?.runsOn })
      }
      return result
    } finally {
      await this.jobs.leave().finally(see)
    }
  }

  /** Runs hooks, and logs what they changed. */
  aroundHooks<T>(moment: HookMoment, run: () => Promise<T>): Promise<T> {
    return this.#hooks.share(moment.agent.id, run, async (runAll) => {
      const see = this.#blindUntil()
      try {
        await this.jobs.enter()
        await this.#watchHooks(callOf(moment), () => {
          see()
          return runAll()
        })
      } finally {
        await this.jobs.leave().finally(see)
      }
    })
  }

  /** Runs an async hook, and follows it as a job. */
  async besideHook<T>(moment: HookMoment, run: () => Promise<T>): Promise<T> {
    while (this.#blind.size > 0) await Promise.all(this.#blind)
    let isRunning = true
    const hook: Followed = { call: callOf(moment), hookBegan: Date.now(), isRunning: () => isRunning }
    this.jobs.followHook(hook)
    try {
      await this.jobs.resume()
      hook.hookBegan = Date.now()
      return await run()
    } finally {
      isRunning = false
      await this.jobs.review(false)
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
    const place = { ...placeOf(this.#agent, call), hookBegan: Date.now() }
    const onFailure = (cause: string): void => this.#tell(`What a hook changes cannot be undone: ${cause}.`)
    const snapshots = await this.#machines.local(this.#agent).snapshots?.()
    // Other ignored files are a hook's own logs and caches.
    const terms = { onlyIgnored: this.#changed, continues: this.jobs.closeGap(), onFailure }
    const look = await snapshots?.watch(call, { place, effects: undefined, isRequired: false, ...terms })
    const meanwhile = await runAll()
    if (!look) return
    const { changed, ...rest } = await look()
    const files = unlogged(changed?.files ?? [], meanwhile)
    // Most hooks only read, so one that could not be watched is no change to undo.
    const isChange = changed && (files.length > 0 || changed.removed)
    await this.#logCall(place, { ...rest, changed: isChange ? { ...changed, files } : undefined })
  }

  async #watched(
    call: ToolCall,
    effects: Intent[] | undefined,
    restsOnUndo: boolean,
    run: () => Promise<ToolResult>,
  ): Promise<ToolResult> {
    const place = placeOf(this.#agent, call)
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
    const followed = this.jobs.first
    const options = {
      place,
      effects,
      isRequired,
      hasJob: Boolean(followed),
      continues: this.jobs.closeGap(),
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
        beside: isChange ? { ...beside, files, ...this.jobs.creditOf(followed) } : undefined,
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
