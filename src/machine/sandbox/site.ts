import { rmdirSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { sha256 } from '../../core/protocol/hash.ts'
import { visibleEntry } from '../inspect.ts'
import { type Network, openNetwork } from '../network/index.ts'
import { makeTempFolder } from '../temp-folder.ts'
import type { User } from '../toolchains.ts'
import { withSettings } from './base.ts'
import { prepareMounts } from './bubblewrap.ts'
import { settingsForGuest } from './guest.ts'
import { HiddenTracked } from './hidden-tracked.ts'
import type { Layout } from './layout.ts'
import { type OwnFolders, openOwnFolders } from './own-folders.ts'
import type { Backend } from './probe.ts'
import type { Repositories } from './sandbox.ts'
import { type Settings, settingsOf } from './settings.ts'

/** What the sandboxes of a session and of its subagents share: its folders, its network, and what is known of git. */
export class Site {
  readonly repositories: Repositories = { running: 0, checkedAt: 0 }
  readonly hiddenTracked: HiddenTracked
  readonly #user: User
  readonly #own: OwnFolders
  readonly #settings: Promise<Settings>
  #network: Network | undefined
  #folder: string | undefined
  #completed = new WeakMap<Layout, Layout>()

  constructor(user: User, project: string, own: OwnFolders, isGuest = false) {
    this.#user = user
    this.#own = own
    this.#settings = settingsOf(user, project).then((found) => (isGuest ? settingsForGuest(found) : found))
    this.hiddenTracked = new HiddenTracked(
      { cwd: project, env: user.env, timeoutMs: 30_000 },
      join(own.project, project === own.owner ? 'skipped' : `skipped-${sha256(project).slice(0, 16)}`),
    )
  }

  /** For files that end with the session. Made at first use, and again if a cleaner of old files has taken any of ours. */
  get folder(): string {
    if (this.#folder && [`${this.#folder}/sealed`, this.#own.temp].every(visibleEntry)) return this.#folder
    openOwnFolders(this.#own)
    this.#folder = makeTempFolder('reprise-sandbox-')
    this.#completed = new WeakMap()
    prepareMounts(this.#folder)
    return this.#folder
  }

  network(backend: Backend, meanwhile?: () => void): Network {
    this.#network ??= openNetwork(backend, this.#user.env, this.folder, meanwhile)
    return this.#network
  }

  /** `base` with the user's settings. */
  async complete(base: Layout): Promise<Layout> {
    const [settings, folder] = [await this.#settings, this.folder]
    const layout = this.#completed.get(base) ?? withSettings(base, settings, folder)
    this.#completed.set(base, layout)
    return layout
  }

  async close(): Promise<void> {
    await this.#network?.close()
    if (!this.#folder) return
    try {
      rmdirSync(`${this.#folder}/sealed`)
      rmSync(this.#folder, { recursive: true, force: true })
      rmdirSync(this.#own.temp)
      rmSync(`${this.#own.temp}.used`)
    } catch {
      // What is in the session's /tmp stays for a resume.
    }
  }
}
