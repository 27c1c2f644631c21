import type { Agent, Checkpoint, Machine, WatchedCall } from '../../api.ts'
import { another, placeOf } from './place.ts'

/** A call whose work goes on in a job, or an async hook. It is watched between calls too. */
export interface Followed {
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

/** What the watch needs of the session's recorder. */
interface Recording {
  /** The paths that calls have changed. */
  changed: Set<string>
  snapshots(): ReturnType<NonNullable<Machine['snapshots']>> | undefined
  log(checkpoint: Checkpoint): Promise<void>
  tell(text: string): void
}

/** Watches a session's jobs and async hooks whenever no call's own watch does. */
export class JobWatch {
  readonly #agent: Agent
  readonly #recording: Recording
  #followed: Followed[] = []
  /** Ends the watch between calls, and logs what it saw unless that is to be dropped. */
  #between: Promise<((isDropped: boolean) => Promise<void>) | undefined> = Promise.resolve(undefined)
  /** A job may have written since the last watch ended, so the next one starts from there. */
  #hasGap = false
  #calls = 0
  #isClosed = false

  constructor(agent: Agent, recording: Recording) {
    this.#agent = agent
    this.#recording = recording
  }

  get first(): Followed | undefined {
    return this.#followed[0]
  }

  /** A job comes first, and goes with the latest call that started it or waited for it. */
  followJob(followed: Followed): void {
    const { job, call } = followed
    this.#followed = [
      followed,
      ...this.#followed.filter((each) => each.job !== job || each.call.agent.id !== call.agent.id),
    ]
  }

  followHook(followed: Followed): void {
    this.#followed.push(followed)
  }

  /** A call's own watch takes over from that of the jobs. */
  async enter(): Promise<void> {
    this.#calls++
    await (this.#followed.length > 0 ? this.pause() : this.#between)
  }

  async leave(): Promise<void> {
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
    const [{ turn }, continues] = [this.#agent.state, this.closeGap()]
    if (!continues) this.#followed = this.#running()
    const first = this.#followed.find(({ job, isBackground }) => turn || (job && !isBackground)) ?? this.#followed[0]
    if (!first) return undefined
    const { call, job, hookBegan } = first
    // Between turns the user works.
    const place = { ...placeOf(this.#agent, call), ...(!turn && first.isBackground && { aside: true }) }
    const onFailure = (cause: string): void => {
      this.#recording.tell(`What a job changes cannot be undone: ${cause}.`)
      this.#followed = []
    }
    const snapshots = await this.#recording.snapshots()
    const pending = { ...place, callId: another(place.callId), ...(job ? { job } : { hookBegan, aside: true }) }
    const credit = this.creditOf(first, pending.callId)
    const onlyIgnored = job ? undefined : this.#recording.changed
    const look = await snapshots?.watch(
      { ...call, signal: new AbortController().signal },
      { place: pending, effects: undefined, isRequired: false, continues, onlyIgnored, onFailure },
    )
    if (!look) return undefined
    return async (isDropped) => {
      const own = job ? credit : this.creditOf(first, pending.callId)
      const { changed, drop } = await look()
      await this.#recording.log({ changed: changed && !isDropped ? { ...changed, ...own } : undefined, drop })
    }
  }

  /** What changes beside a command that the turn waits for is that call's. Beside any other job it may be the user's, so undo is to ask. */
  creditOf({ call, job, hookBegan, isBackground, isLate }: Followed, ownId?: string): Partial<Checkpoint['changed']> {
    const { callId } = placeOf(this.#agent, call)
    if (hookBegan) {
      const aside = Date.now() - hookBegan >= HOOK_MS
      return { hookBegan, callId: ownId ?? another(callId), aside, recovered: aside }
    }
    return isBackground || isLate ? { job, callId: ownId ?? another(callId), recovered: true } : { job, callId }
  }

  /** Whether the next watch is to start from where the last one ended. */
  closeGap(): boolean {
    const hadGap = this.#hasGap
    this.#hasGap = false
    return hadGap
  }
}
