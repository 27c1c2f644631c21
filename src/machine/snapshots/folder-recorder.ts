import { join, relative } from 'node:path'
import type { Agent } from '../../core/protocol/agent.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import type { ToolCall } from '../../core/protocol/tools.ts'
import type { Outcome } from './compare.ts'
import { expireStores } from './expiry.ts'
import { type Site, TooLarge } from './object-store.ts'
import { type Place, runningIn, setAside } from './pending.ts'
import { type Threat, threatOf } from './threat.ts'
import { Watcher } from './watcher.ts'

/** What a call will have changed. `drop` forgets its "before". */
export interface Watch {
  outcome(): Promise<Outcome>
  drop(): void
}

/** Records what a session's commands do in one folder: its workspace, or an added one. */
export class FolderRecorder {
  /** Once this is set, no snapshot is tried again. */
  tooLarge?: TooLarge
  readonly #agent: Agent
  readonly #site: Site
  #watcher?: Watcher
  #isFailing = false

  constructor(agent: Agent, site: Site) {
    this.#agent = agent
    this.#site = site
  }

  /** The first thing that a command visibly destroys here and that cannot be kept. It throws if nothing can be. */
  async lossOf(call: ToolCall): Promise<string | undefined> {
    const { cwd } = this.#site
    const named = (path: string): string => relative(this.#agent.cwd, join(cwd, path)) || '.'
    const watcher = await this.#open()
    // Its processes run while the call is judged and logged.
    if (!this.tooLarge) watcher.prepare()
    const threat = await threatOf(call.intents ?? [], textOf(call), watcher.snapshots)
    if (threat.overwritten) return `${named(threat.overwritten)}, which is too large to copy`
    const [first] = [...threat.named, ...threat.removed]
    if (this.tooLarge) return first && named(first)
    if (this.#isFailing || threat.removed.length > 0) await this.#before(watcher, call, threat)
    this.#isFailing = false
    const overlaps = (a: string, b: string): boolean => isWithin(join(cwd, a), join(cwd, b))
    const lost = watcher.keeper.unkept.find((path) =>
      threat.removed.some((root) => overlaps(path, root) || overlaps(root, path)),
    )
    return lost && `${named(lost)}, which is too large to keep`
  }

  /** `inner` are the watched folders that lie in this one. */
  async watch(place: Place, call: ToolCall, inner: string[]): Promise<Watch> {
    if (this.tooLarge) throw this.tooLarge
    const { id, cwd, blobs } = this.#agent
    const watcher = await this.#open()
    const threat = await threatOf(call.intents ?? [], textOf(call), watcher.snapshots)
    const { rest: _, ...before } = await this.#before(watcher, call, threat)
    return {
      drop: setAside(this.#site.home, id, { place, ...before, ...(this.#site.cwd !== cwd && { inner }) }),
      outcome: () =>
        watcher.after(
          before,
          blobs,
          cwd,
          inner,
          threat.removed.length > 0 ? [] : runningIn(this.#site.home, this.#site.cwd),
        ),
    }
  }

  fail(error: unknown): void {
    if (error instanceof TooLarge) this.tooLarge = error
    else this.#isFailing = true
    this.#watcher = undefined
  }

  #before(watcher: Watcher, call: ToolCall, { named, unlinked, repositories }: Threat): ReturnType<Watcher['before']> {
    const { home, cwd } = this.#site
    const isSandboxed = call.intents?.some(({ action, sandboxed }) => action === 'bash' && sandboxed) ?? false
    const canSpare = isSandboxed && !/\bgit\b/.test(textOf(call))
    const running = (): string[] => runningIn(home, cwd)
    return watcher.before({
      session: this.#agent.id,
      named,
      unlinked,
      repositories,
      canSpare,
      running,
      signal: call.signal,
    })
  }

  async #open(): Promise<Watcher> {
    if (this.#watcher?.snapshots.store.renew()) return this.#watcher
    await expireStores(this.#site.home)
    this.#watcher = new Watcher(this.#site)
    return this.#watcher
  }
}

function textOf(call: ToolCall): string {
  return JSON.stringify(call.arguments)
}
