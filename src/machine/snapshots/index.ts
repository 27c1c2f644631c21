import { join, relative } from 'node:path'
import type { Agent } from '../../core/protocol/agent.ts'
import { attempt } from '../../core/protocol/attempt.ts'
import { messageOf } from '../../core/protocol/errors.ts'
import { type Intent, isWithin } from '../../core/protocol/intents.ts'
import type {
  CallPlace,
  Checkpoint,
  Snapshots,
  Staged,
  WatchedCall,
  WatchOptions,
} from '../../core/protocol/snapshots.ts'
import type { ToolCall } from '../../core/protocol/tools.ts'
import { entryAt } from '../files.ts'
import { findProgram } from '../process/find-program.ts'
import { foldersAbove, isCovered } from './changes.ts'
import type { Outcome } from './compare.ts'
import { expireStores } from './expiry.ts'
import { watchIndex } from './git-index.ts'
import { type Site, TooLarge } from './object-store.ts'
import { changedBy, changesTo, readNamed, recover, runningIn, setAside } from './pending.ts'
import { textOf } from './raw.ts'
import { type Threat, threatOf } from './threat.ts'
import { Watcher } from './watcher.ts'

/** What a call will have changed. `drop` forgets its "before". */
interface Watch {
  outcome(): Promise<Outcome>
  drop(): void
}

/** After this, as when a person was asked, the files that a command threatens are looked up again. */
const THREAT_LIFE_MS = 1000

/** The snapshots of one session and of its subagents, on this computer. */
export class LocalSnapshots implements Snapshots {
  readonly #agent: Agent
  readonly #site: Site
  readonly #folders = new Map<string, WatchedFolder>()

  constructor(agent: Agent, home: string, env: Site['env']) {
    this.#agent = agent
    this.#site = { cwd: agent.cwd, home, env }
  }

  async lossOf(call: ToolCall): Promise<string | undefined> {
    const { cwd, env } = this.#site
    if (!findProgram('git', env.PATH, [cwd])) throw new Error('git is not installed')
    return (await Promise.all(this.#roots().map((root) => this.#folder(root).lossOf(call)))).find(Boolean)
  }

  async watch(call: WatchedCall, options: WatchOptions): Promise<() => Promise<Checkpoint>> {
    const { place, effects, hasJob } = options
    const isNamed = effects?.every(({ action, resource }) => action === 'write' && !mayBeFolder(resource))
    const roots = isNamed && !hasJob ? [] : this.#roots()
    const watches = effects && isNamed ? await started(this.#watchPaths(place, effects), call, options) : []
    const named = watches.length
    const drop = (): void => {
      for (const watch of watches) watch.drop()
    }
    try {
      for (const root of roots) {
        const [folder, inner] = [this.#folder(root), roots.filter((other) => other !== root && isWithin(other, root))]
        watches.push(...(await started(folder.watch(options, call, inner), call, options, folder)))
      }
    } catch (error) {
      drop()
      throw error
    }
    const index = isNamed ? undefined : watchIndex(this.#site)
    return async () => {
      const outcomes = await Promise.all(watches.map((watch) => watch.outcome()))
      const outcome = joined(isNamed ? outcomes.slice(0, named) : outcomes)
      if (isNamed && hasJob) {
        const [all, own] = [joined(outcomes.slice(named)), new Set(outcome.files.map(({ path }) => path))]
        const beside = changedBy(place, { ...all, files: all.files.filter(({ path }) => !own.has(path)) })
        return { changed: changedBy(place, outcome), beside, drop }
      }
      // A repository that comes back whole brings its index.
      const isReplaced = outcome.removed?.some(({ paths }) => paths.includes('.git/'))
      const staged = async (): Promise<Staged | undefined> =>
        index?.().then((found) => (isReplaced ? undefined : found))
      return { changed: changedBy(place, outcome), drop, staged }
    }
  }

  recover(): Promise<Checkpoint[]> {
    return recover(this.#site, this.#agent.id, this.#agent.blobs)
  }

  async #watchPaths(place: CallPlace, effects: readonly Intent[]): Promise<Watch> {
    const { cwd, home } = this.#site
    const { id, blobs, state } = this.#agent
    const isKept = (path: string): boolean => isCovered(path, cwd, state.settings.addDirs)
    const paths = effects.map(({ resource }) => relative(cwd, resource))
    const outside = paths.filter((path) => !isKept(path)).map((path) => `${path} (outside the workspace, or in .git)`)
    const withFolders = paths.filter(isKept).flatMap((path) => [...foldersAbove(path).filter(isKept), path])
    for (const root of this.#roots())
      for (const { resource } of effects)
        if (isWithin(resource, root)) this.#folder(root).edited.add(relative(root, resource))
    const named = await readNamed(cwd, [...new Set(withFolders)], blobs)
    return {
      drop: setAside(home, id, { place, named }),
      async outcome() {
        const { files, skipped } = await changesTo(cwd, named, blobs)
        return { files, skipped: [...skipped, ...outside] }
      },
    }
  }

  /** The workspace, and the added folders that lie in no other. */
  #roots(): string[] {
    const { cwd } = this.#site
    const added = this.#agent.state.settings.addDirs.filter((folder) => !isWithin(folder, cwd) && mayBeFolder(folder))
    return [cwd, ...added.filter((folder) => !added.some((other) => other !== folder && isWithin(folder, other)))]
  }

  #folder(cwd: string): WatchedFolder {
    const folder = this.#folders.get(cwd) ?? new WatchedFolder(this.#agent, { ...this.#site, cwd })
    this.#folders.set(cwd, folder)
    return folder
  }
}

/** A session's workspace, or an added folder. */
class WatchedFolder {
  /** Once this is set, no snapshot is tried again. */
  tooLarge?: TooLarge
  /** The paths that calls have written by name since the last snapshot. */
  readonly edited = new Set<string>()
  readonly #agent: Agent
  readonly #site: Site
  #watcher?: Watcher
  #isFailing = false
  /** What `lossOf` last found, for the `watch` that follows it. */
  #judged?: { intents: ToolCall['intents']; threat: Threat; time: number; stopped?: string }
  /** The raw path that a command was stopped from writing, until the user is asked, and those that they have let go. */
  #stopped?: string
  readonly #forgone = new Set<string>()
  /** The commands that have run. Only one of these can be the one that was stopped. */
  readonly #ran = new Set<string>()

  constructor(agent: Agent, site: Site) {
    this.#agent = agent
    this.#site = site
  }

  async lossOf(call: ToolCall): Promise<string | undefined> {
    const { cwd } = this.#site
    const named = (path: string): string => this.#spelt(path)
    const watcher = await this.#open()
    // Its processes run while the call is judged and logged.
    if (!this.tooLarge) watcher.prepare()
    const threat = await threatOf(call, watcher.snapshots)
    const stopped = this.#ran.has(commandOf(call)) ? this.#stopped : undefined
    if (stopped) this.#stopped = undefined
    this.#judged = { intents: call.intents, threat, time: Date.now(), stopped }
    if (stopped)
      return `${named(textOf(stopped))}, which is too large to copy, and which a command was stopped from writing`
    if (threat.overwritten) return `${named(threat.overwritten)}, which is too large to copy`
    const [first] = [...threat.named, ...threat.removed]
    if (this.tooLarge) return first && named(first)
    if (this.#isFailing || threat.removed.length > 0) await this.#before(watcher, call, threat)
    this.#isFailing = false
    const overlaps = (a: string, b: string): boolean => isWithin(join(cwd, a), join(cwd, b))
    const lost = watcher.links.unkept.find((path) =>
      threat.removed.some((root) => overlaps(path, root) || overlaps(root, path)),
    )
    return lost && `${named(lost)}, which is too large to keep`
  }

  /** `inner` are the watched folders that lie in this one. */
  async watch(options: WatchOptions, call: WatchedCall, inner: string[]): Promise<Watch> {
    const { place, continues, onlyIgnored } = options
    if (this.tooLarge) throw this.tooLarge
    const [{ id, cwd: workspace, blobs }, { home, cwd }, judged] = [this.#agent, this.#site, this.#judged]
    const watcher = await this.#open()
    const isCurrent = judged && judged.intents === call.intents && Date.now() - judged.time < THREAT_LIFE_MS
    const threat = isCurrent ? judged.threat : await threatOf(call, watcher.snapshots)
    if (judged?.stopped && judged.intents === call.intents) this.#forgone.add(judged.stopped)
    this.#ran.add(commandOf(call))
    const { leases } = watcher.links
    const onStopped = (path: string): void => {
      this.#stopped = path
      options.onStopped?.(this.#spelt(textOf(path)))
    }
    // Jobs run on under the terms of the last command.
    if (options.effects?.some(({ action }) => action === 'bash'))
      leases.onStopped = options.isRequired ? onStopped : undefined
    const release = leases.use()
    try {
      watcher.enter(place.aside ? undefined : place.turn)
      const before = await this.#before(watcher, call, threat, continues)
      // Between turns the user works, and so neither their programs nor their server are held up or stopped.
      if (place.aside && place.job) await leases.drop()
      this.edited.clear()
      const drop = setAside(home, id, { place, ...before, ...(cwd !== workspace && { inner }) })
      const others = (): string[] => (threat.removed.length > 0 ? [] : runningIn(home, cwd))
      return {
        drop() {
          release()
          drop()
        },
        outcome: () => watcher.after(before, blobs, workspace, inner, others(), onlyIgnored).finally(release),
      }
    } catch (error) {
      release()
      throw error
    }
  }

  #spelt(path: string): string {
    return relative(this.#agent.cwd, join(this.#site.cwd, path)) || '.'
  }

  fail(error: unknown): void {
    if (error instanceof TooLarge) this.tooLarge = error
    else this.#isFailing = true
    this.#watcher = undefined
  }

  #before(
    watcher: Watcher,
    { signal }: WatchedCall,
    threat: Threat,
    continues?: boolean,
  ): ReturnType<Watcher['before']> {
    const running = (): string[] => runningIn(this.#site.home, this.#site.cwd)
    const [edited, forgone] = [[...this.edited], [...this.#forgone]]
    return watcher.before({ ...threat, session: this.#agent.id, running, signal, continues, edited, forgone })
  }

  async #open(): Promise<Watcher> {
    if (this.#watcher?.snapshots.store.renew()) return this.#watcher
    await expireStores(this.#site.home)
    this.#watcher = new Watcher(this.#site)
    return this.#watcher
  }
}

function commandOf({ intents = [] }: WatchedCall): string {
  return intents.flatMap(({ action, resource }) => (action === 'bash' ? resource : [])).join('\n')
}

/** A watch whose failure is an outcome. It throws only if the call was let through on the strength of a snapshot. */
async function started(
  starting: Promise<Watch>,
  call: WatchedCall,
  options: WatchOptions,
  folder?: WatchedFolder,
): Promise<Watch[]> {
  const isRequired = options.isRequired && !folder?.tooLarge
  const missed = (error: unknown): Outcome => {
    folder?.fail(error)
    options.onFailure(messageOf(error))
    return { files: [], skipped: [`all that a ${call.name} call changed (${messageOf(error)})`] }
  }
  try {
    const { outcome, drop } = await starting
    return [{ drop, outcome: () => outcome().catch(missed) }]
  } catch (error) {
    if (call.signal.aborted) return []
    const outcome = missed(error)
    if (isRequired) throw error
    return [{ outcome: async () => outcome, drop() {} }]
  }
}

function joined(outcomes: readonly Outcome[]): Outcome {
  const lossy = outcomes.filter(({ skipped }) => skipped.length > 0)
  const removed = outcomes.flatMap((outcome) => outcome.removed ?? [])
  return {
    files: outcomes.flatMap(({ files }) => files),
    skipped: lossy.flatMap(({ skipped }) => skipped),
    ...(lossy.length > 0 && { intact: lossy.every(({ intact }) => intact) }),
    ...(removed.length > 0 && { removed }),
  }
}

function mayBeFolder(path: string): boolean {
  return attempt(() => entryAt(path)?.isDirectory() ?? false) ?? true
}
