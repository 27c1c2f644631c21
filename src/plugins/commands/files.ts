import { readdirSync, statSync } from 'node:fs'
import { join, relative } from 'node:path'
import { descriptionOf, readFromShelf, type Shelf, withArguments } from '../../host/front-matter.ts'
import { displayPath, realPath } from '../../host/paths.ts'
import { oneLine } from '../../protocol/text.ts'
import { type Agent, type Disposer, messageOf, type PermissionsService, type PluginContext } from '../api.ts'

/** Also what ends a loop of symlinks. */
const MAX_DEPTH = 3

/** The commands that one session has from Markdown files. */
export class CommandFiles {
  readonly #ctx: PluginContext
  readonly #agent: Agent
  readonly #notices = new Set<string>()
  #registered: Disposer[] = []

  constructor(ctx: PluginContext, agent: Agent) {
    this.#ctx = ctx
    this.#agent = agent
  }

  /** Reads `shelves` again. A name that is taken, by a plugin or an earlier shelf, stays so. */
  async refresh(shelves: readonly Shelf[]): Promise<void> {
    for (const dispose of this.#registered.splice(0)) await dispose()
    const taken = new Set(this.#ctx.commands.list(this.#agent).map(({ name }) => name))
    const hidden = this.#ctx.get<PermissionsService>('permissions')?.hidden(this.#agent)
    for (const shelf of shelves) {
      for (const file of this.#filesAt(shelf.path, MAX_DEPTH)) {
        const name = relative(shelf.path, file).slice(0, -'.md'.length).replaceAll('/', ':').replace(/\s+/g, '-')
        if (taken.has(name) || hidden?.(file) || hidden?.(realPath(file))) continue
        try {
          this.#registered.push(await this.#register(name, shelf, file))
          taken.add(name)
        } catch (error) {
          this.#skip(file, error)
        }
      }
    }
  }

  async #register(name: string, shelf: Shelf, file: string): Promise<Disposer> {
    const markdown = await readFromShelf(shelf, file)
    if (!markdown.body) throw new Error('it holds no prompt')
    const description = oneLine(descriptionOf(markdown), 200)
    return this.#ctx.commands.register({ name, description, run: (args) => withArguments(markdown.body, args) })
  }

  #filesAt(path: string, depth: number): string[] {
    if (/\.md$/i.test(path)) return [path]
    try {
      if (depth === 0 || !statSync(path).isDirectory()) return []
      const entries = readdirSync(path).filter((entry) => !entry.startsWith('.'))
      return entries.sort().flatMap((entry) => this.#filesAt(join(path, entry), depth - 1))
    } catch (error) {
      this.#skip(path, error)
      return []
    }
  }

  #skip(path: string, error: unknown): void {
    const text = `${displayPath(this.#agent.cwd, path)} was skipped: ${messageOf(error).replace(/\.$/, '')}.`
    if (!this.#notices.has(text)) this.#agent.notify({ type: 'notice', level: 'warning', text })
    this.#notices.add(text)
  }
}
