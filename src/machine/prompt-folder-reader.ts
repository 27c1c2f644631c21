import { readdirSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import type { Agent } from '../core/protocol/agent.ts'
import { messageOf } from '../core/protocol/errors.ts'
import type { PermissionsService } from '../core/protocol/services.ts'
import { type Markdown, readMarkdown } from './front-matter.ts'
import { displayPath, realPath } from './paths.ts'
import type { PromptFolder } from './prompt-folders.ts'
import { isProjectFile } from './repository.ts'

/** Also what ends a loop of symlinks. */
const MAX_DEPTH = 3

/** Reads folders of skills, commands or agents for one session. What cannot be used is skipped, with one notice. */
export class PromptFolderReader {
  readonly #agent: Agent
  readonly #permissions: () => PermissionsService | undefined
  readonly #notices = new Set<string>()

  constructor(agent: Agent, permissions: () => PermissionsService | undefined) {
    this.#agent = agent
    this.#permissions = permissions
  }

  /** The paths in a folder, in order and without the hidden ones. A file has none. */
  entries(path: string): string[] {
    try {
      if (!statSync(path).isDirectory()) return []
      const names = readdirSync(path).filter((name) => !name.startsWith('.'))
      return names.sort().map((name) => join(path, name))
    } catch (error) {
      this.skip(path, error)
      return []
    }
  }

  /** The Markdown files in a folder, and in those up to two below it. */
  markdownIn(path: string, depth: number = MAX_DEPTH): string[] {
    if (/\.md$/i.test(path)) return [path]
    return depth === 0 ? [] : this.entries(path).flatMap((entry) => this.markdownIn(entry, depth - 1))
  }

  /** What `interpret` makes of a file. Nothing if it throws, or if permissions keep the file from being read. */
  async read<T>(source: PromptFolder, file: string, interpret: (markdown: Markdown) => T): Promise<T | undefined> {
    const isHidden = this.#permissions()?.hidden(this.#agent)
    try {
      if (isHidden?.(file) || isHidden?.(realPath(file))) return undefined
      if (escapes(source, file)) throw new Error("it is a symlink that leads out of the repository's files")
      return interpret(await readMarkdown(file))
    } catch (error) {
      this.skip(file, error)
      return undefined
    }
  }

  skip(path: string, why: unknown): void {
    this.note(path, `was skipped: ${messageOf(why).replace(/\.$/, '')}.`)
  }

  /** Tells the user about `path`, once. A subagent reads the files that its parent did, and stays silent. */
  note(path: string, words: string): void {
    const agent = this.#agent
    const text = `${displayPath(agent.cwd, path)} ${words}`
    if (!this.#notices.has(text) && !agent.state.parent) agent.notify({ type: 'notice', level: 'warning', text })
    this.#notices.add(text)
  }
}

/** A cloned repository must not be able to send the user's other files to a provider. */
function escapes({ root }: PromptFolder, file: string): boolean {
  return root !== undefined && ![file, dirname(file)].every((path) => isProjectFile(realPath(path), root))
}
