import { relative } from 'node:path'
import { type Agent, type Disposer, oneLine, type PermissionsService, type PluginContext } from '../../api.ts'
import { isCommandName } from '../../core/protocol/slash.ts'
import { descriptionOf, type Markdown } from '../../machine/front-matter.ts'
import { withArguments } from '../../machine/prompt-arguments.ts'
import { PromptFolderReader } from '../../machine/prompt-folder-reader.ts'
import type { PromptFolder } from '../../machine/prompt-folders.ts'

/** The commands that one session has from Markdown files. */
export class CommandFiles {
  readonly #ctx: PluginContext
  readonly #agent: Agent
  readonly #reader: PromptFolderReader
  readonly #registered = new Map<string, Disposer>()

  constructor(ctx: PluginContext, agent: Agent) {
    this.#ctx = ctx
    this.#agent = agent
    this.#reader = new PromptFolderReader(agent, () => ctx.get<PermissionsService>('permissions'))
  }

  /** Reads `sources` again. A name that is taken, by a plugin or an earlier source, stays so. */
  async refresh(sources: readonly PromptFolder[]): Promise<void> {
    for (const dispose of this.#registered.values()) await dispose()
    this.#registered.clear()
    const taken = new Set(this.#ctx.commands.list(this.#agent).map(({ name }) => name))
    for (const source of sources) {
      for (const file of this.#reader.markdownIn(source.path)) {
        const name = nameOf(relative(source.path, file))
        if (this.#registered.has(name)) continue
        await this.#reader.read(source, file, (markdown) => {
          if (taken.has(name)) throw new Error(`there is already a command /${name}. Rename the file`)
          this.#register(name, markdown)
        })
      }
    }
  }

  #register(name: string, markdown: Markdown): void {
    if (!isCommandName(name)) throw new Error('a command\'s name has only letters, digits and "_.-". Rename the file')
    if (!markdown.body) throw new Error('it holds no prompt')
    const description = oneLine(descriptionOf(markdown), 200)
    const run = (args: string): string => withArguments(markdown.body, args)
    this.#registered.set(name, this.#ctx.commands.register({ name, description, run }))
  }
}

/** macOS may store an accent apart from its letter, and a keyboard types them as one. */
function nameOf(path: string): string {
  return path.slice(0, -'.md'.length).normalize().replaceAll('/', ':').replace(/\s+/g, '-')
}
