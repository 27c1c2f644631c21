import { relative } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import {
  type Agent,
  type HostService,
  type Intent,
  messageOf,
  type ToolCall,
  ToolError,
  type ToolResult,
} from '../../api.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import { entryAt } from '../../machine/files.ts'
import { findProgram } from '../../machine/process/find-program.ts'
import { type Changed, foldersAbove, isCovered, isEmpty } from '../../machine/snapshots/changes.ts'
import type { Outcome } from '../../machine/snapshots/compare.ts'
import { FolderRecorder, type Watch } from '../../machine/snapshots/folder-recorder.ts'
import { type Staged, watchIndex } from '../../machine/snapshots/git-index.ts'
import type { Site } from '../../machine/snapshots/object-store.ts'
import { changesTo, type Place, readNamed, recover, setAside } from '../../machine/snapshots/pending.ts'
import { restsOnUndo } from './unasked.ts'

/** Records the changes of one session and of its subagents. Its own failure is a notice, and never fails a call. */
export class Recorder {
  readonly #agent: Agent
  readonly #site: Site
  readonly #told = new Set<string>()
  readonly #folders = new Map<string, FolderRecorder>()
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
      const losses = await Promise.all(this.#roots().map((root) => this.#folder(root).lossOf(call)))
      const lost = losses.find(Boolean)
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
    const watches = await (effects && isNamed ? this.#watchPaths(place, effects, call) : this.#watchAll(place, call))
    const staged = isNamed ? undefined : watchIndex(this.#site)
    try {
      return await run()
    } finally {
      const outcome = joined(await Promise.all(watches.map((watch) => watch.outcome())))
      await this.#log({ ...place, ...outcome }, () => dropAll(watches))
      // A repository that comes back whole brings its index.
      const isReplaced = outcome.removed?.some(({ paths }) => paths.includes('.git/'))
      await this.#logStaged(
        place,
        staged?.().then((found) => (isReplaced ? undefined : found)),
      )
    }
  }

  /** Logs what the calls that a crash cut off had changed. */
  async recover(): Promise<void> {
    for (const { changed, drop } of await recover(this.#site, this.#agent.id, this.#agent.blobs))
      await this.#log(changed, drop)
  }

  async #watchPaths(place: Place, effects: readonly Intent[], call: ToolCall): Promise<Watch[]> {
    const { cwd, home } = this.#site
    const { id, blobs, state } = this.#agent
    const isKept = (path: string): boolean => isCovered(path, cwd, state.settings.addDirs)
    const paths = effects.map(({ resource }) => relative(cwd, resource))
    const outside = paths.filter((path) => !isKept(path)).map((path) => `${path} (outside the workspace, or in .git)`)
    const withFolders = paths.filter(isKept).flatMap((path) => [...foldersAbove(path).filter(isKept), path])
    const start = async (): Promise<Watch> => {
      const named = await readNamed(cwd, [...new Set(withFolders)], blobs)
      return {
        drop: setAside(home, id, { place, named }),
        async outcome() {
          const { files, skipped } = await changesTo(cwd, named, blobs)
          return { files, skipped: [...skipped, ...outside] }
        },
      }
    }
    return this.#started(call, start())
  }

  async #watchAll(place: Place, call: ToolCall): Promise<Watch[]> {
    const [roots, watches] = [this.#roots(), [] as Watch[]]
    try {
      for (const root of roots) {
        const inner = roots.filter((other) => other !== root && isWithin(other, root))
        const folder = this.#folder(root)
        watches.push(...(await this.#started(call, folder.watch(place, call, inner), folder)))
      }
      return watches
    } catch (error) {
      dropAll(watches)
      throw error
    }
  }

  /** A watch whose failure is an outcome. It throws only if the call was let through on the strength of a snapshot. */
  async #started(call: ToolCall, starting: Promise<Watch>, folder?: FolderRecorder): Promise<Watch[]> {
    const isKnown = this.#warned.has(call.callId) || folder?.tooLarge !== undefined
    const missed = (error: unknown): Outcome => {
      folder?.fail(error)
      this.#tell(`What ${call.name} changes cannot be undone: ${messageOf(error)}.`)
      return { files: [], skipped: [`all that a ${call.name} call changed (${messageOf(error)})`] }
    }
    try {
      const { outcome, drop } = await starting
      return [{ drop, outcome: () => outcome().catch(missed) }]
    } catch (error) {
      if (call.signal.aborted) return []
      const outcome = missed(error)
      if (isKnown || !restsOnUndo(call)) return [{ outcome: async () => outcome, drop() {} }]
      throw new ToolError(`Nothing ran, since no snapshot could be taken: ${messageOf(error)}. Call it again.`)
    }
  }

  /** The workspace, and the added folders that lie in no other. */
  #roots(): string[] {
    const { cwd } = this.#site
    const added = this.#agent.state.settings.addDirs.filter((folder) => !isWithin(folder, cwd) && mayBeFolder(folder))
    return [cwd, ...added.filter((folder) => !added.some((other) => other !== folder && isWithin(folder, other)))]
  }

  #folder(cwd: string): FolderRecorder {
    const folder = this.#folders.get(cwd) ?? new FolderRecorder(this.#agent, { ...this.#site, cwd })
    this.#folders.set(cwd, folder)
    return folder
  }

  async #log(changed: Changed, drop: () => void): Promise<void> {
    try {
      if (!isEmpty(changed)) this.#agent.record('changed', changed)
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

function dropAll(watches: readonly Watch[]): void {
  for (const { drop } of watches) drop()
}

function mayBeFolder(path: string): boolean {
  try {
    return entryAt(path)?.isDirectory() ?? false
  } catch {
    return true
  }
}
