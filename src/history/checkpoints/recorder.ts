import { relative } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { entryAt } from '../../machine/files.ts'
import { findProgram } from '../../machine/process/find-program.ts'
import {
  type Agent,
  type HostService,
  type Intent,
  messageOf,
  type ToolCall,
  ToolError,
  type ToolResult,
} from '../../plugins/api.ts'
import { type Changed, foldersAbove, isPlainPath } from './snapshots/changes.ts'
import { compare, type Outcome } from './snapshots/compare.ts'
import { expireStores } from './snapshots/expiry.ts'
import { type Staged, watchIndex } from './snapshots/git-index.ts'
import { LargeFiles } from './snapshots/large.ts'
import { type Site, TooLarge } from './snapshots/object-store.ts'
import { changesTo, type Place, readNamed, recover, setAside } from './snapshots/pending.ts'
import { Snapshots } from './snapshots/snapshot.ts'
import { type Threat, threatOf } from './threat.ts'
import { restsOnUndo } from './unasked.ts'

interface Watch {
  outcome(): Promise<Outcome>
  drop(): void
}

/** Records the changes of one session and of its subagents. Its own failure is a notice, and never fails a call. */
export class Recorder {
  readonly #agent: Agent
  readonly #site: Site
  readonly #told = new Set<string>()
  #snapshots?: Snapshots
  #tooLarge?: TooLarge
  #isFailing = false
  /** The calls that the user was asked about. */
  readonly #warned = new Set<string>()

  constructor(agent: Agent, host: HostService) {
    this.#agent = agent
    this.#site = { cwd: agent.cwd, home: host.home, env: host.env() }
  }

  /** Why a command could not be taken back, if that shows before it runs. */
  async objection(call: ToolCall): Promise<string | undefined> {
    const { cwd, env } = this.#site
    try {
      if (!findProgram('git', env.PATH, [cwd])) throw new Error('git is not installed')
      const snapshots = await this.#open()
      if (this.#isFailing) await snapshots.take(call.signal)
      this.#isFailing = false
      const { paths, lost = this.#tooLarge && paths.values().next().value } = await this.#threatOf(call, snapshots)
      if (!lost) return undefined
      this.#warned.add(call.callId)
      return `undo could not bring back ${lost}`
    } catch (error) {
      this.#warned.add(call.callId)
      return `what it changes could not be undone (${messageOf(error)})`
    }
  }

  /** Runs a call that has these `effects`, and logs what it changed. */
  async around(call: ToolCall, effects: Intent[] | undefined, run: () => Promise<ToolResult>): Promise<ToolResult> {
    const { id, state } = this.#agent
    const callId = call.agent.id === id ? call.callId : `${call.agent.id}/${call.callId}`
    const place = { callId, turn: state.counts.turns, step: state.counts.steps }
    const isNamed = effects?.every(({ action, resource }) => action === 'write' && !mayBeFolder(resource))
    const watch = await (effects && isNamed ? this.#watchPaths(place, effects) : this.#watchAll(place, call)).catch(
      (error: unknown): Watch | undefined => {
        if (call.signal.aborted) return undefined
        // It was let through on the strength of a snapshot.
        if (restsOnUndo(call) && !this.#warned.has(call.callId) && !this.#tooLarge) {
          this.#missed(call, error)
          throw new ToolError(`Nothing ran, since no snapshot could be taken: ${messageOf(error)}. Call it again.`)
        }
        return { outcome: () => Promise.reject(error), drop() {} }
      },
    )
    const staged = isNamed ? undefined : watchIndex(this.#site)
    try {
      return await run()
    } finally {
      if (watch) {
        const outcome = await watch.outcome().catch((error) => this.#missed(call, error))
        await this.#log({ ...place, ...outcome }, watch.drop)
      }
      await this.#logStaged(place, staged?.())
    }
  }

  /** Logs what the calls that a crash cut off had changed. */
  async recover(): Promise<void> {
    for (const { changed, drop } of await recover(this.#site, this.#agent.id, this.#agent.blobs))
      await this.#log(changed, drop)
  }

  async #watchPaths(place: Place, effects: readonly Intent[]): Promise<Watch> {
    const { cwd, home } = this.#site
    const { id, blobs } = this.#agent
    const paths = effects.map(({ resource }) => relative(cwd, resource))
    const outside = paths
      .filter((path) => !isPlainPath(path))
      .map((path) => `${path} (outside the workspace, or in .git)`)
    const withFolders = paths.filter(isPlainPath).flatMap((path) => [...foldersAbove(path), path])
    const named = await readNamed(cwd, [...new Set(withFolders)], blobs)
    return {
      drop: setAside(home, id, { place, named }),
      async outcome() {
        const { files, skipped } = await changesTo(cwd, named, blobs)
        return { files, skipped: [...skipped, ...outside] }
      },
    }
  }

  async #watchAll(place: Place, call: ToolCall): Promise<Watch> {
    if (this.#tooLarge) throw this.#tooLarge
    const { cwd, home } = this.#site
    const snapshots = await this.#open()
    const { paths } = await this.#threatOf(call, snapshots)
    const before = await snapshots.take(call.signal, paths)
    const unkept = [...before.overlay].flatMap(([path, { version }]) => (version === undefined ? path : []))
    const large = new LargeFiles()
    try {
      await large.hold(cwd, unkept, paths, snapshots.store.folder)
      const pending = { place, cwd, ...before, overlay: [...before.overlay], copies: large.copies }
      const drop = setAside(home, this.#agent.id, pending)
      return {
        drop() {
          drop()
          large.release()
        },
        outcome: async () => compare(snapshots, before, await snapshots.take(), this.#agent.blobs, large),
      }
    } catch (error) {
      large.release()
      throw error
    }
  }

  async #open(): Promise<Snapshots> {
    if (this.#snapshots?.store.renew()) return this.#snapshots
    await expireStores(this.#site.home)
    this.#snapshots = new Snapshots(this.#site)
    return this.#snapshots
  }

  #threatOf({ intents = [], agent }: ToolCall, { store }: Snapshots): Promise<Threat> {
    return threatOf(intents, store, agent.state.settings.addDirs)
  }

  #missed({ name }: ToolCall, error: unknown): Outcome {
    if (error instanceof TooLarge) this.#tooLarge = error
    else this.#isFailing = true
    this.#snapshots = undefined
    this.#tell(`What ${name} changes cannot be undone: ${messageOf(error)}.`)
    return { files: [], skipped: [`all that a ${name} call changed (${messageOf(error)})`] }
  }

  async #log(changed: Changed, drop: () => void): Promise<void> {
    try {
      if (changed.files.length + changed.skipped.length > 0) this.#agent.record('changed', changed)
      // The event is written at the next turn of the event loop.
      await setImmediate()
      drop()
    } catch (error) {
      this.#tell(`A checkpoint was not logged: ${messageOf(error)}`)
    }
  }

  async #logStaged(place: Place, outcome?: Promise<Staged | undefined>): Promise<void> {
    try {
      const staged = await outcome
      if (staged) this.#agent.record('staged', { ...place, ...staged })
    } catch (error) {
      this.#tell(`What a command staged in git cannot be undone: ${messageOf(error)}.`)
    }
  }

  #tell(text: string): void {
    if (!this.#told.has(text)) this.#agent.notify({ type: 'notice', level: 'warning', text })
    this.#told.add(text)
  }
}

function mayBeFolder(path: string): boolean {
  try {
    return entryAt(path)?.isDirectory() ?? false
  } catch {
    return true
  }
}
