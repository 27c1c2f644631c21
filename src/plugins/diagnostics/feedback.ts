import { dirname, extname, join } from 'node:path'
import {
  type Agent,
  isWithin,
  type PermissionsService,
  type PluginContext,
  type ToolCall,
  type ToolResult,
  untilAborted,
  within,
} from '../../api.ts'
import { Checker, type Edits, type Terms, textAt } from './checker.ts'
import { listed, type Problem } from './problems.ts'
import { type DiagnosticsConfig, kindsOf, locate, type ServerKind, serves } from './servers.ts'
import { newSyntaxError } from './syntax.ts'

const MAX_SERVERS = 6
/** The least time that a step waits to learn whether errors that came late still hold. */
const RECHECK_MS = 1500

/** What the plugin `limits` provides under `--max-steps`. */
type StepLimit = { isReached(agent: Agent): boolean }

/** What is kept for one agent. It is no state of the session's: after a resume, servers start again. */
interface Session {
  /** By the server's name and root. */
  checkers: Map<string, Checker>
  /** The files of the calls that are running, whose own results will tell of them. */
  editing: Set<string>
  /** The edits that no result has told of: a program's, and those that more calls of their message followed. */
  unread: Edits
  /** The checkers that have outlasted a wait. Nothing waits for them again until they are done. */
  late: Set<Checker>
}

/** Tells the model what its edits broke. A failure in here never fails a call or a turn. */
export class Feedback {
  readonly #ctx: PluginContext
  readonly #config: DiagnosticsConfig
  readonly #kinds: ServerKind[]
  readonly #sessions = new Map<string, Session>()

  constructor(ctx: PluginContext, config: DiagnosticsConfig) {
    this.#ctx = ctx
    this.#config = config
    this.#kinds = kindsOf(config)
    for (const { name } of this.#kinds.filter(({ command, extensions }) => !command[0] || !extensions[0])) {
      ctx.host.warn(`The language server "${name}" is not used. Give it both a command and extensions in the config.`)
    }
    ctx.on('agent/context', ({ agent, signal }) => this.#tellLate(agent, signal).catch(() => {}))
    ctx.on('agent/turn-stopping', async ({ agent, signal }) => {
      // With no step left, news would only turn a finished turn into a failed one.
      if (ctx.get<StepLimit>('step-limit')?.isReached(agent) || agent.state.lastReply?.stop === 'refusal') return
      await this.#tellLate(agent, signal).catch(() => {})
    })
    ctx.on('tools/post-execute', ({ agent, intents }, next) => {
      if (!intents?.some(({ action, readOnly }) => action === 'bash' && !readOnly)) return next()
      for (const checker of this.#sessions.get(agent.id)?.checkers.values() ?? []) checker.mayLackLibraries = true
      return next()
    })
    ctx.on('agent/closing', ({ agent }) => this.#close(agent.id))
    ctx.onDispose(() => Promise.all([...this.#sessions.keys()].map((id) => this.#close(id))))
  }

  /** Runs a call that writes `paths`, and adds the new errors to its result. */
  async around(call: ToolCall, paths: readonly string[], run: () => Promise<ToolResult>): Promise<ToolResult> {
    const { agent } = call
    if (!call.usesMachine && !this.#ctx.machine.of(agent).isLocal) return run()
    const session = this.#sessions.get(agent.id) ?? {
      checkers: new Map(),
      editing: new Set(),
      unread: new Map(),
      late: new Set(),
    }
    this.#sessions.set(agent.id, session)
    const edits = await this.#textsOf(agent, paths).catch((): Edits => new Map())
    for (const path of paths) session.editing.add(path)
    try {
      const result = await run()
      if (result.isError) return result
      const which = session.unread.size > 0 ? 'these edits' : 'this edit'
      session.unread = new Map([...edits, ...session.unread])
      // The model reads all results at once, when a call that has yet to start may have finished the change.
      const isMidway = agent.state.step?.calls.some(({ phase }) => phase !== 'dispatched' && phase !== 'settled')
      if (call.parent || isMidway) return result
      const news = await this.#check(agent, session, call.signal).catch(() => '')
      return news ? { ...result, content: `${result.content}\n\nNew errors after ${which}:\n${news}` } : result
    } finally {
      for (const path of paths) session.editing.delete(path)
    }
  }

  async #tellLate(agent: Agent, signal: AbortSignal): Promise<void> {
    const session = this.#sessions.get(agent.id)
    if (!session) return
    // A command or an undo may have mended them since.
    const doubted = [...session.checkers.values()].filter((checker) => checker.news().length > 0)
    if (session.unread.size + doubted.length === 0) return
    const news = await this.#check(agent, session, signal, doubted)
    if (news) agent.inject(`New errors after your earlier edits:\n${news}`)
  }

  async #textsOf(agent: Agent, paths: readonly string[]): Promise<Edits> {
    const machine = this.#ctx.machine.of(agent)
    const isHidden = this.#hidden(agent)
    const texts: Edits = new Map()
    for (const path of paths.filter((each) => !isHidden(each))) {
      const text = await textAt(machine, path)
      if (text !== undefined || !(await machine.stat(path))) texts.set(path, text)
    }
    return texts
  }

  /** The errors that are new after the unread edits, as lines for the model. */
  async #check(agent: Agent, session: Session, signal: AbortSignal, also: Checker[] = []): Promise<string> {
    const edits = session.unread
    session.unread = new Map()
    const machine = this.#ctx.machine.of(agent)
    const problems: Problem[] = []
    const asked = new Map<Checker, Edits>(also.map((checker) => [checker, new Map()]))
    const texts = await this.#textsOf(agent, [...edits.keys()])
    const gone = [...edits.keys()].filter((path) => texts.get(path) === undefined)
    for (const [path, now] of texts) {
      const before = edits.get(path)
      if (now === before) continue
      const movedFrom = gone.find((each) => extname(each) === extname(path))
      const was = before ?? (movedFrom && edits.get(movedFrom))
      if (now !== undefined) problems.push(...(await newSyntaxError(path, was, now).catch(() => [])))
      const checker = await this.#checkerFor(agent, session, path)
      if (checker) asked.set(checker, (asked.get(checker) ?? new Map()).set(path, before))
    }
    const checks = [...asked].map(async ([checker, own]) => {
      const done = checker.check(own).then(() => session.late.delete(checker))
      if (session.late.has(checker)) return
      const ms = Math.max(this.#config.waitMs, own.size > 0 ? 0 : RECHECK_MS)
      if ((await within(done, ms)) === undefined) session.late.add(checker)
    })
    await untilAborted(Promise.all(checks), signal)

    const isHidden = this.#hidden(agent)
    for (const checker of asked.keys()) {
      const news = checker.news().filter(({ path }) => edits.has(path) || !session.editing.has(path))
      checker.markTold(news)
      for (const each of news.filter(({ path }) => isWithin(path, machine.cwd) && !isHidden(path))) {
        // A server may keep the errors of a file that is gone.
        if ((await machine.exists(each.path)) && !isHidden(await machine.realPath(each.path))) problems.push(each)
      }
    }
    // A secret that was cut short would no longer be known for one.
    const masked = problems.map((each) => ({ ...each, message: agent.redact(each.message) }))
    return listed(masked, machine.cwd, [...edits.keys()])
  }

  async #checkerFor(agent: Agent, { checkers }: Session, path: string): Promise<Checker | undefined> {
    const machine = this.#ctx.machine.of(agent)
    const kind = this.#kinds.find((each) => serves(each, path))
    if (!kind || !isWithin(path, machine.cwd)) return undefined
    const place = await locate(kind, dirname(path), machine, this.#ctx.host.env().PATH)
    if (place.programs.length === 0) return undefined
    const key = `${kind.name} ${place.root}`
    if (!checkers.has(key) && checkers.size < MAX_SERVERS && this.#sessions.has(agent.id)) {
      checkers.set(key, new Checker(kind, place, machine, () => this.#terms(agent, kind)))
    }
    return checkers.get(key)
  }

  /** A server runs the project's code, such as its plugins and build scripts. So in every mode it runs in the sandbox or not at all. */
  async #terms(agent: Agent, { libraries }: ServerKind): Promise<Terms> {
    const machine = this.#ctx.machine.of(agent)
    const permissions = this.#ctx.get<PermissionsService>('permissions')
    const { on } = await machine.sandbox()
    const isHidden = this.#hidden(agent)
    // Outside, nothing would keep it from quoting a denied file in the error of another.
    if (!on && this.#config.unsandboxed && !permissions?.denies(agent)) return { key: '', isHidden }
    // A sandbox hides the denied files that there were at its start.
    const denied = (await permissions?.denied(agent)) ?? []
    const found = await Promise.all(denied.map((path) => machine.stat(path)))
    const key = JSON.stringify([on, denied, found.map((each) => each?.kind === 'file' && each.version)])
    // Commands that run outside the sandbox install into the real home.
    return { key, isHidden, sandboxed: true, readable: on || !libraries ? [] : [join(machine.home, libraries)] }
  }

  #hidden(agent: Agent): (path: string) => boolean {
    return this.#ctx.get<PermissionsService>('permissions')?.hidden(agent) ?? (() => false)
  }

  async #close(id: string): Promise<void> {
    const checkers = [...(this.#sessions.get(id)?.checkers.values() ?? [])]
    this.#sessions.delete(id)
    await Promise.all(checkers.map((checker) => checker.close()))
  }
}
