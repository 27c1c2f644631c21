import { isAbsolute } from 'node:path'
import {
  type Agent,
  type CheckpointsService,
  type Fold,
  type Mode,
  type Moment,
  messageOf,
  oneLine,
  type PluginContext,
  runUserCommand,
  scriptsOf,
  type UserCommand,
} from '../../api.ts'
import { type Answer, type Outcome, outcomeOf } from './outcome.ts'
import type { Hook, HookEvent } from './table.ts'

const MAX_SCRIPT_BYTES = 4_000_000
/** Our modes as Claude Code spells them, since existing scripts compare the words. */
const PERMISSION_MODES: Record<Mode, string> = {
  plan: 'plan',
  ask: 'default',
  auto: 'acceptEdits',
  full: 'bypassPermissions',
}

/** How long a closing session waits for the hooks that still run beside it. */
const LINGER_MS = 1500

type Occasion = Moment & { callId?: string }
type Around = (run: () => Promise<Outcome[]>) => Promise<Outcome[]>
type Script = { file: string; text: string | undefined }

/** What the listener of one event has. `hooksFor` gives its hooks whose matcher fits one of `subjects`. */
export interface Listening {
  ctx: PluginContext
  runner: HookRunner
  event: HookEvent
  hooksFor(...subjects: string[]): Hook[]
  /** Counts the blocks of Stop hooks, for a listener that comes too late to register a fold. */
  blocks?: Fold<{ blocks: number }>
}

/** Runs hooks, while they still are those that the user gave. What they leave in the background ends with their session. */
export class HookRunner {
  readonly #ctx: PluginContext
  readonly #writable: readonly string[]
  /** By workspace: the scripts there of each hook that counts on them, as they were before any call. */
  readonly #scripts = new Map<string, Map<Hook, Script[]>>()
  /** By session: what runs beside its turns. */
  readonly #beside = new Map<string, { stop: AbortController; runs: Set<Promise<void>> }>()
  readonly #told = new Set<string>()

  constructor(ctx: PluginContext, table: readonly Hook[], writable: readonly string[]) {
    this.#ctx = ctx
    this.#writable = writable
    ctx.on('agent/opened', ({ agent }) => this.watch(table, agent))
    // Before the app ends the session's processes, and while their changes are still logged.
    ctx.on('agent/closing', ({ agent }) => this.#finish(agent), { before: ['app', 'checkpoints'] })
  }

  /** Notes the scripts of `hooks` as they are now, so that a later change to one is seen. */
  async watch(hooks: readonly Hook[], agent: Agent): Promise<void> {
    await Promise.all(hooks.map((hook) => this.#scriptsAtStart(hook, agent)))
  }

  /** Runs `hooks`, and gives the outcomes of those that are not `async`. A command that several layers give runs once. */
  run(hooks: readonly Hook[], moment: Occasion, fields: object): Promise<Outcome[]> {
    const all = [...new Map(hooks.map((hook) => [hook.command, hook])).values()]
    // What sets a session up must outlast the undo of its first turn.
    const isOfStep = moment.agent.state.turn && all.some(({ event }) => !event.startsWith('Session'))
    const checkpoints = isOfStep ? this.#ctx.get<CheckpointsService>('checkpoints') : undefined
    for (const hook of all.filter(({ isAsync }) => isAsync))
      this.start(
        [hook],
        moment.agent,
        fields,
        checkpoints && ((run) => checkpoints.aroundHooks({ ...moment, isAsync: true }, run)),
      )
    const awaited = all.filter(({ isAsync }) => !isAsync)
    const run = (): Promise<Outcome[]> => this.#run(awaited, moment, fields)
    return checkpoints && awaited.length > 0 ? checkpoints.aroundHooks(moment, run) : run()
  }

  /** Runs `hooks` beside the session. They decide nothing, and what they have for the model joins a later step. */
  start(hooks: readonly Hook[], agent: Agent, fields: object, around: Around = (run) => run()): void {
    if (hooks.length === 0) return
    const beside = this.#beside.get(agent.id) ?? { stop: new AbortController(), runs: new Set() }
    this.#beside.set(agent.id, beside)
    const run = around(() => this.#run(hooks, { agent, signal: beside.stop.signal }, fields))
      .then((outcomes) => {
        const said = outcomes.flatMap(
          ({ context, decision, reason }) => context ?? (decision === 'block' ? reason : undefined) ?? [],
        )
        const text = said.join('\n\n')
        if (text) agent.inject(`From a ${hooks[0]?.event} hook that ran in the background:\n${text}`)
      })
      .catch((error) => this.#ctx.host.warn(`A hook in the background failed: ${messageOf(error)}`))
      .finally(() => beside.runs.delete(run))
    beside.runs.add(run)
  }

  async #finish({ id }: Agent): Promise<void> {
    const beside = this.#beside.get(id)
    if (!beside) return
    const timer = setTimeout(() => beside.stop.abort(), LINGER_MS)
    await Promise.all(beside.runs)
    clearTimeout(timer)
    this.#beside.delete(id)
  }

  /** Runs `hooks` side by side, then logs their outcomes and shows their notices, in order. */
  async #run(hooks: readonly Hook[], moment: Occasion, fields: object): Promise<Outcome[]> {
    const { agent, signal, callId } = moment
    if (!hooks[0]) return []
    const { event } = hooks[0]
    const transcript = await this.#ctx.sessions.locate(agent.id)
    const session = {
      session_id: agent.id,
      transcript_path: transcript,
      cwd: this.#ctx.machine.of(agent).cwd,
      permission_mode: PERMISSION_MODES[agent.state.settings.mode],
    }
    const input = `${JSON.stringify({ ...session, hook_event_name: event, ...fields })}\n`
    const readable = isAbsolute(transcript) ? [transcript] : []
    const runs = await Promise.all(
      hooks.map(async (hook) => {
        const scripts = await this.#scriptsAtStart(hook, agent)
        // Nobody has vouched for a script that a hook of the user's finds in whatever project is open.
        const mayAllow = hook.mayAllow && (hook.origin !== undefined || scripts.length === 0)
        return { hook: { ...hook, mayAllow }, answer: await this.#ask(hook, scripts, { input, readable }, moment) }
      }),
    )
    if (signal.aborted) return []

    return runs.map(({ hook, answer }) => {
      const outcome = outcomeOf(hook, answer, agent.redact)
      agent.record('outcome', { event, command: hook.command, callId, exitCode: answer.exitCode, ...outcome })
      if (outcome.notice) agent.notify({ type: 'notice', level: 'warning', text: outcome.notice })
      return outcome
    })
  }

  async #ask(hook: Hook, scripts: Script[], given: Partial<UserCommand>, { agent, signal }: Moment): Promise<Answer> {
    const notRun = (ending: string, stderr = ''): Answer => ({ exitCode: null, ending, stdout: '', stderr })
    const texts = await Promise.all(scripts.map(({ file }) => this.#textAt(file, agent)))
    const changed = hook.origin?.changed ?? scripts.find(({ text }, at) => text !== texts[at])?.file
    if (changed) {
      const trust = hook.origin ? 'run "reprise trust" and ' : ''
      return notRun(`did not run, since ${changed} has changed. Read it, and ${trust}start Reprise again`)
    }
    try {
      const command = { ...this.#commandOf(hook, agent), ...given }
      const ran = await runUserCommand(this.#ctx, agent, command, { signal, timeoutMs: hook.timeoutMs, raw: true })
      if ('refusal' in ran) return notRun(`did not run, since it ${ran.refusal}`)
      const { confined, text, stderr = '' } = ran
      if (confined && (confined.writesOutside || !hook.origin)) this.#tellOfSandbox(hook, confined.doubt, agent)
      return { ...ran, stdout: text.trim(), stderr: stderr.trim() }
    } catch (error) {
      return notRun('could not be started', messageOf(error))
    }
  }

  #commandOf({ command, origin, sandbox }: Hook, agent: Agent): UserCommand {
    const { cwd } = this.#ctx.machine.of(agent)
    const folder = origin?.onlyRestricts ? origin.folder : cwd
    return {
      kind: 'hook',
      text: command,
      cwd: folder === cwd ? undefined : folder,
      env: { CLAUDE_PROJECT_DIR: folder },
      writable: this.#writable,
      sandbox: sandbox ?? (origin ? true : 'if-needed'),
      // A second question could wait for the call that waits for it.
      asksOnce: true,
    }
  }

  async #scriptsAtStart(hook: Hook, agent: Agent): Promise<Script[]> {
    if (hook.event !== 'PreToolUse' && hook.event !== 'PermissionRequest' && hook.sandbox !== false) return []
    const known = this.#scripts.get(agent.cwd) ?? new Map<Hook, Script[]>()
    this.#scripts.set(agent.cwd, known)
    if (!known.has(hook)) {
      const files = await scriptsOf(this.#ctx, agent, this.#commandOf(hook, agent))
      known.set(hook, await Promise.all(files.map(async (file) => ({ file, text: await this.#textAt(file, agent) }))))
    }
    return known.get(hook) ?? []
  }

  async #textAt(file: string, agent: Agent): Promise<string | undefined> {
    const bytes = await this.#ctx.machine
      .of(agent)
      .readFile(file, MAX_SCRIPT_BYTES)
      .catch(() => undefined)
    return bytes?.toString('latin1')
  }

  /** What a hook writes to the sandbox's home is lost to its writer, who must not be left to find that out. */
  #tellOfSandbox({ event, command, origin, sandbox }: Hook, doubt: string | undefined, agent: Agent): void {
    if (sandbox !== undefined || this.#told.has(command)) return
    this.#told.add(command)
    const text =
      `The ${event} hook \`${oneLine(command, 80)}\` runs in the sandbox, since it ${origin ? "is the project's" : doubt}. ` +
      'It cannot write your home or reach your desktop. Give it "sandbox: true" to keep it so, or "sandbox: false" to run it with your rights.'
    agent.notify({ type: 'notice', level: 'warning', text })
  }
}
