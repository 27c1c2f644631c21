import { type Agent, type Fold, head, messageOf, type Running, ToolError, untilAborted } from '../../api.ts'
import type { Terminal } from './terminal.ts'

/** How many jobs of one session may run at once. */
export const MAX_RUNNING = 8
/** How many jobs are remembered once the model knows that they have ended. */
const REMEMBERED = 32
/** How long a reply to input may be silent, and how long it may take in all, unless the model says. */
const [SILENCE_MS, REPLY_MS] = [2000, 10_000]
const LABEL_UNITS = 100
const GONE = 'is gone, with its output: jobs do not survive a restart or pass to a fork. Start it again if it is needed'

/** A look at one job. */
export type JobReport = { id: number; label: string; running: boolean; status: string; output?: string }

/** One session's background jobs. The log says which there were; only those of this process have a `Job`. */
export class Jobs {
  readonly #agent: Agent
  readonly #log: Fold<JobLog>
  readonly #live = new Map<number, Job>()
  /** Those that the model did not ask to be jobs, and has not been reminded of. */
  readonly #overdue = new Set<number>()
  #closed = false

  constructor(agent: Agent, log: Fold<JobLog>) {
    this.#agent = agent
    this.#log = log
  }

  /** The ids of those that run. */
  get running(): number[] {
    return [...this.#live].filter(([, job]) => !job.hasExited).map(([id]) => id)
  }

  /** Makes a job of what `launch` starts, and gives its id. */
  async start(command: string, launch: () => Promise<Running>, terminal?: Terminal): Promise<number> {
    const { running } = this
    if (running.length >= MAX_RUNNING) {
      const message = `At most ${MAX_RUNNING} jobs run at once, so nothing ran. Kill one first: ${running.join(', ')}.`
      throw new ToolError(message, { code: 'TOO_MANY_JOBS' })
    }
    const job = new Job(await launch(), terminal)
    const id = this.#agent.view(this.#log).lastId + 1
    const line = this.#agent.redact(command).replace(/\s+/g, ' ').trim()
    const label = line.length > LABEL_UNITS ? `${head(line, LABEL_UNITS)}…` : line
    this.#agent.record('job-started', { id, label, ...(label !== line && { command: line }) })
    this.#live.set(id, job)
    for (const old of this.#live.keys()) if (!this.#entries.some((entry) => entry.id === old)) this.#live.delete(old)
    // A log that cannot be written fails the session's own next step, which is where that is reported.
    job.ended
      .then((ending) => {
        const card = { level: 'warning', text: `Background job ${id} (${label}) ${ending}` }
        this.#change({ id, ending, ...(job.hasFailed && { card }) })
      })
      .catch(() => {})
    return id
  }

  /** Makes a job of a command that has printed `output` and runs on. If there is no room, it is ended. */
  async adopt(
    command: string,
    running: Running,
    output: string,
    how: { terminal?: Terminal; isOverdue?: boolean } = {},
  ): Promise<number> {
    if (this.running.length >= MAX_RUNNING) {
      const why = `[It could not go on, since too many jobs run. Kill one first: ${this.running.join(', ')}.]`
      throw new ToolError(`${output}\n${why}`.trimStart(), {
        code: 'TOO_MANY_JOBS',
        termination: await running.terminate(),
      })
    }
    const id = await this.start(command, async () => running, how.terminal)
    running.becomeJob()
    if (how.isOverdue) this.#overdue.add(id)
    return id
  }

  /** The terminal of a job that can be typed into. */
  terminalOf(id: number): Terminal {
    const entry = this.#entry(id)
    const job = this.#live.get(id)
    if (job?.terminal && !job.hasExited) return job.terminal
    const why =
      this.#isRunning(entry) && !job?.hasExited
        ? 'has no input. Kill it, and run it again with tty'
        : this.#status(entry)
    throw new ToolError(`Nothing was typed: job ${id} ${why}.`, { code: 'NO_INPUT' })
  }

  /** Types `text`, and gives the reply: what the job prints until it ends or seems to wait again. */
  async input(id: number, text: string, waitMs: number | undefined, signal: AbortSignal): Promise<JobReport> {
    const [terminal, job] = [this.terminalOf(id), this.#live.get(id)]
    job?.write(terminal.type(text))
    const cancels: (() => void)[] = []
    const replied = new Promise<void>((resolve) => {
      cancels.push(
        terminal.whenWaiting(this.#agent, waitMs || SILENCE_MS, resolve),
        this.#agent.timer(waitMs || REPLY_MS, resolve),
      )
    })
    await untilAborted(Promise.race([job?.ended, replied]), signal).finally(() => {
      for (const cancel of cancels) cancel()
    })
    return this.#look(id)
  }

  /** The new output of a job, once it has ended or `waitMs` has passed. An abort consumes nothing. */
  async output(id: number, waitMs: number, signal: AbortSignal): Promise<JobReport> {
    const job = this.#live.get(this.#entry(id).id)
    if (job) {
      let timer: NodeJS.Timeout | undefined
      const waited = new Promise((resolve) => {
        timer = setTimeout(resolve, waitMs)
      })
      await untilAborted(Promise.race([job.ended, waited]), signal).finally(() => clearTimeout(timer))
    }
    return this.#look(id)
  }

  /** Ends a job's processes, and gives its last output. */
  async kill(id: number): Promise<JobReport> {
    await this.end(id)
    return this.#look(id)
  }

  /** Ends a job's processes, leaving its output unread. */
  async end(id: number): Promise<void> {
    const job = this.#live.get(this.#entry(id).id)
    if ((await job?.kill()) === 'abandoned') {
      throw new ToolError(`Some processes of job ${id} could not be ended, and may still be running.`)
    }
    await job?.ended
  }

  list(): JobReport[] {
    return this.#entries.map((entry) => this.#show(entry))
  }

  /** Tells the model of each end that it has not seen. */
  announce(): void {
    for (const entry of this.#entries) {
      if (entry.told || this.#isRunning(entry)) continue
      const hint = this.#live.has(entry.id) ? ' The job tool has its output.' : ''
      this.#agent.inject(`Background job ${entry.id} (${entry.label}) ${this.#status(entry)}.${hint}`)
      this.#change({ id: entry.id, told: true })
    }
  }

  /** Before the model stops, tells it once of each command that it meant to wait for. `reprise run` would end that. */
  remind(): void {
    for (const { id, label } of this.#entries) {
      if (!this.#overdue.delete(id) || !this.running.includes(id)) continue
      this.#agent.inject(
        `Job ${id} (${label}) is still running, and is killed if the session ends. If its result matters, wait for it with job output and wait_ms.`,
      )
    }
  }

  /** Stops recording, so that jobs which end with the session count as gone when it resumes. Gives those that it had. */
  close(): Job[] {
    this.#closed = true
    return [...this.#live.values()]
  }

  get #entries(): readonly JobEntry[] {
    return this.#agent.view(this.#log).entries
  }

  #entry(id: number): JobEntry {
    const entry = this.#entries.find((each) => each.id === id)
    if (entry) return entry
    const known = this.#entries.map((each) => each.id).join(', ')
    const way = known ? `The jobs are: ${known}.` : 'None has been started.'
    throw new ToolError(`There is no job ${id}. ${way}`, { code: 'UNKNOWN_JOB' })
  }

  async #look(id: number): Promise<JobReport> {
    const job = this.#live.get(id)
    if (job?.hasExited) await job.ended
    // The status is taken first: an end must never be shown without the last of the output.
    const report = this.#show(this.#entry(id))
    return { ...report, output: (await job?.read()) ?? '' }
  }

  #show(entry: JobEntry): JobReport {
    const { id, label, told } = entry
    const running = this.#isRunning(entry)
    if (!running && !told) this.#change({ id, told: true })
    return { id, label, running, status: this.#status(entry) }
  }

  #isRunning({ id, ending }: JobEntry): boolean {
    return ending === undefined && this.#live.has(id)
  }

  #status({ id, ending }: JobEntry): string {
    if (this.#live.has(id)) return ending ?? 'is running'
    return ending ? `${ending}. Its output is gone` : GONE
  }

  #change(
    news: { id: number; ending: string; card?: { level: string; text: string } } | { id: number; told: true },
  ): void {
    if (!this.#closed) this.#agent.record('job-changed', news)
  }
}

/** What the log knows of a job. */
interface JobEntry {
  id: number
  /** The start of its command, on one line. */
  label: string
  /** All of that line, if the label is cut. */
  command?: string
  /** How it ended, if that was seen. */
  ending?: string
  /** The model knows that it is over. */
  told?: boolean
}

interface JobLog {
  lastId: number
  entries: JobEntry[]
}

/** A session's jobs, from the events that `plugin` records: `job-started`, then `job-changed` with what is new. */
export function jobLog(plugin: string): Fold<JobLog> {
  const [started, changed] = [`plugin:${plugin}/job-started`, `plugin:${plugin}/job-changed`]
  return {
    cacheAs: 'jobs',
    init: () => ({ lastId: 0, entries: [] }),
    apply(log, { type, data }) {
      if (type !== started && type !== changed) return log
      const news = data as unknown as JobEntry
      if (type === changed) {
        return { ...log, entries: log.entries.map((entry) => (entry.id === news.id ? { ...entry, ...news } : entry)) }
      }
      const forgotten = log.entries.filter(({ told }) => told).slice(0, -REMEMBERED)
      return { lastId: news.id, entries: [...log.entries.filter((entry) => !forgotten.includes(entry)), news] }
    },
  }
}

/** One command that runs in the background, and its output that nobody has read. */
class Job {
  /** Resolves with how it ended. It never rejects. */
  readonly ended: Promise<string>
  readonly terminal: Terminal | undefined
  /** It ended badly, and not for being killed here. */
  hasFailed = false
  readonly #running: Running
  #wasKilled = false
  /** From its exit on, the unread output as the model will read it, so that an ended job holds little memory. */
  #rest: Promise<string> | undefined

  constructor(running: Running, terminal: Terminal | undefined) {
    this.terminal = terminal
    this.#running = running
    this.ended = this.#conclude()
  }

  /** Whether its shell has exited, so that `ended` is about to resolve. */
  get hasExited(): boolean {
    return this.#rest !== undefined
  }

  /** The output since the last call. */
  async read(): Promise<string> {
    const rest = this.#rest
    if (!rest) return this.#take()
    this.#rest = Promise.resolve('')
    return rest
  }

  write(keys: string): void {
    this.#running.stdin?.write(keys)
  }

  /** Ends it and all that it started, even if its shell has exited. */
  kill(): ReturnType<Running['terminate']> {
    this.#wasKilled = true
    return this.#running.terminate()
  }

  async #take(): Promise<string> {
    return (await this.#running.read()).text
  }

  async #conclude(): Promise<string> {
    const { code } = await this.#running.exit
    this.hasFailed = code !== 0 && !this.#wasKilled
    this.#rest = this.#take().catch((error) => `[The output could not be saved: ${messageOf(error)}]`)
    try {
      const { ending, note } = await this.#running.conclude(await this.#rest)
      return note ? `${ending}. ${note.replace(/\.$/, '')}` : ending
    } catch (error) {
      return `ended, but could not be checked: ${messageOf(error)}`
    }
  }
}
