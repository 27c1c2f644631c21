import { setImmediate } from 'node:timers/promises'
import {
  type Agent,
  type Checkpoint,
  type Intent,
  type MachineService,
  messageOf,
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

  constructor(agent: Agent, machines: MachineService) {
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
    const { id, state } = this.#agent
    const callId = call.agent.id === id ? call.callId : `${call.agent.id}/${call.callId}`
    const place = { callId, turn: state.counts.turns, step: state.counts.steps }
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
