import { setImmediate } from 'node:timers/promises'
import {
  type Agent,
  type Checkpoint,
  type Intent,
  type MachineService,
  messageOf,
  type ShellService,
  type ToolCall,
  ToolError,
  type ToolResult,
  type Verdict,
} from '../../api.ts'

/** Logs the changes of one session and of its subagents. */
export class Recorder {
  readonly #agent: Agent
  readonly #machines: MachineService
  readonly #told = new Set<string>()
  /** The calls that the user was asked about. */
  readonly #warned = new Set<string>()
  readonly #shell: () => ShellService | undefined
  /** The calls whose work goes on in a job. It is watched between calls too, until their turn ends. */
  #followed: { call: ToolCall; job: number }[] = []
  /** Logs what has changed since the last call. */
  #between: Promise<(() => Promise<void>) | undefined> = Promise.resolve(undefined)
  #calls = 0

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
    this.#calls++
    try {
      if (this.#followed.length > 0) await this.#watchJobs(false)
      // A job may write anywhere meanwhile.
      const result = await this.#watched(call, this.#followed.length > 0 ? undefined : effects, restsOnUndo, run)
      const job = result.details?.runsOn
      const isNew = !this.#followed.some((each) => each.job === job && each.call.agent.id === call.agent.id)
      if (typeof job === 'number' && isNew && this.#machines.of(call.agent).snapshots)
        this.#followed.push({ call, job })
      return result
    } finally {
      this.#calls--
      await this.resume()
    }
  }

  /** Starts to watch the jobs that are followed, unless a call's own watch does. */
  async resume(): Promise<void> {
    if (this.#followed.length > 0 && this.#calls === 0) await this.#watchJobs(true)
  }

  /** Logs what those jobs have changed so far. */
  async pause(): Promise<void> {
    await this.#watchJobs(false)
  }

  /** Once a turn has ended, a change may as well be the user's. So undo is told what it will not know. */
  async unfollow(): Promise<void> {
    for (const { call, job } of this.#running()) {
      const skipped = [`what job ${job} changed after its turn ended, if anything`]
      this.#agent.record('changed', { ...this.#placeOf(call), files: [], skipped, intact: true })
    }
    this.#followed = []
    await this.pause()
  }

  #running(): { call: ToolCall; job: number }[] {
    const shell = this.#shell()
    return this.#followed.filter(({ call, job }) =>
      shell?.jobs(call.agent).some(({ id, running }) => id === job && running),
    )
  }

  /** Turns the watch between calls on, or logs what it saw and turns it off. */
  async #watchJobs(isOn: boolean): Promise<void> {
    this.#between = this.#between.then(async (finish) => {
      if (isOn && finish) return finish
      this.#followed = this.#running()
      const call = this.#followed[0]?.call
      await finish?.()
      if (!isOn || !call) return undefined
      const place = this.#placeOf(call)
      const onFailure = (cause: string): void => this.#tell(`What a job changes cannot be undone: ${cause}.`)
      const snapshots = await this.#machines.local(this.#agent).snapshots?.()
      // After a crash, what is found under the id of a call that is logged already would be taken for a repeat.
      const pending = { ...place, callId: `${place.callId}+${crypto.randomUUID().slice(0, 8)}` }
      const look = await snapshots?.watch(
        { ...call, signal: new AbortController().signal },
        { place: pending, effects: undefined, isRequired: false, onFailure },
      )
      if (!look) return undefined
      return async () => {
        const { changed, drop } = await look()
        await this.#log({ changed: changed && { ...changed, ...place }, drop })
      }
    })
    await this.#between
  }

  #placeOf(call: ToolCall): { callId: string; turn: number; step: number } {
    const { id, state } = this.#agent
    const callId = call.agent.id === id ? call.callId : `${call.agent.id}/${call.callId}`
    return { callId, turn: state.counts.turns, step: state.counts.steps }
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
    const finish = await snapshots.watch(call, { place, effects, isRequired, onFailure }).catch((error: unknown) => {
      throw new ToolError(`Nothing ran, since no snapshot could be taken: ${messageOf(error)}. Call it again.`)
    })
    try {
      return await run()
    } finally {
      const checkpoint = await finish()
      await this.#log(checkpoint)
      await checkpoint
        .staged?.()
        .then((staged) => staged && this.#agent.record('staged', { ...place, ...staged }))
        .catch((error) => this.#tell(`What a command staged in git cannot be undone: ${messageOf(error)}.`))
    }
  }

  /** Logs what the calls that a crash cut off had changed. */
  async recover(): Promise<void> {
    const snapshots = await this.#machines.local(this.#agent).snapshots?.()
    for (const checkpoint of (await snapshots?.recover()) ?? []) await this.#log(checkpoint)
  }

  async #log({ changed, drop }: Checkpoint): Promise<void> {
    try {
      if (changed) this.#agent.record('changed', changed)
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
