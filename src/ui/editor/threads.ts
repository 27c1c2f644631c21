import { existsSync } from 'node:fs'
import { isAbsolute } from 'node:path'
import type { LoadSessionResponse, McpServer, NewSessionResponse } from '@agentclientprotocol/sdk'
import type { McpServerConfig } from '../../app/config/types.ts'
import type { Harness, HarnessOptions } from '../../app/harness.ts'
import { realFolder } from '../../app/places.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { workspaceToUse } from '../../history/lookup.ts'
import { Conversation, type ConversationOptions } from '../conversation/conversation.ts'
import type { Editor } from './channel.ts'
import type { ChatIds } from './chat-ids.ts'
import { Thread } from './thread.ts'

/** What an editor gives with each session that it opens. */
interface Workspace {
  cwd: string
  additionalDirectories?: readonly string[]
  mcpServers?: readonly McpServer[]
}

/** The command's options, with the editor's folders and servers. A server replaces one of its name in the config. */
function optionsIn(workspace: Workspace, base: HarnessOptions): HarnessOptions {
  const { cwd, additionalDirectories = [], mcpServers = [] } = workspace
  const servers = Object.fromEntries(mcpServers.map((server) => [server.name, serverOf(server)]))
  return {
    ...base,
    cwd: folderOf(cwd),
    addDirs: [...(base.addDirs ?? []), ...additionalDirectories.map(folderOf)],
    config: mcpServers.length > 0 ? { ...base.config, mcpServers: servers } : base.config,
  }
}

function folderOf(path: string): string {
  if (!isAbsolute(path))
    throw new RepriseError('USAGE', `"${path}" is a relative path. Give the folder's absolute one.`)
  return realFolder(path, 'Open a folder in the editor.')
}

function serverOf(server: McpServer): McpServerConfig {
  if ('url' in server) return { type: server.type, url: server.url, headers: recordOf(server.headers) }
  return { command: server.command, args: server.args, env: recordOf(server.env) }
}

function recordOf(pairs: readonly { name: string; value: string }[]): Record<string, string> {
  return Object.fromEntries(pairs.map(({ name, value }) => [name, value]))
}

/** The commands for which an editor has its own ways. */
const EDITORS_OWN = ['new', 'resume', 'login', 'quit']

/** A chat to go on in, and whether the editor wants its past. */
interface Past {
  id: string
  replay: boolean
}

/** The sessions that one editor has open. */
export class Threads {
  readonly #options: HarnessOptions
  readonly #store: SessionStore
  readonly #ids: ChatIds
  readonly #threads = new Map<string, Thread>()
  /** Those of sessions that are still opening or closing too. */
  readonly #harnesses = new Set<Harness>()
  readonly #closing = new Set<Promise<void>>()
  #ended = false

  constructor(options: HarnessOptions, store: SessionStore, ids: ChatIds) {
    this.#ids = ids
    this.#options = options
    this.#store = store
  }

  find(id: string): Thread | undefined {
    return this.#threads.get(id)
  }

  get(id: string): Thread {
    const thread = this.find(id)
    if (thread) return thread
    throw new RepriseError('SESSION_NOT_FOUND', `session "${id}" is not open here. Load it, or start a new one.`)
  }

  start(editor: Editor, workspace: Workspace): Promise<NewSessionResponse> {
    return this.#open(editor, optionsIn(workspace, this.#options))
  }

  async resume(editor: Editor, workspace: Workspace, past: Past): Promise<LoadSessionResponse> {
    const options = optionsIn(workspace, this.#options)
    const open = this.find(past.id)
    // A session without a prompt is not in the store, and has nothing to replay.
    if (open?.session.state.counts.turns === 0) return open.choices()
    const session = await this.#ids.sessionOf(past.id)
    if (!session) {
      throw new RepriseError('SESSION_NOT_FOUND', `there is no session "${past.id}". "reprise sessions" lists them.`)
    }
    // A command may have taken another thread into this session.
    for (const [id, thread] of [...this.#threads])
      if (id === past.id || thread.session.id === session) await this.close(id)
    // A chat that went into a worktree must not come back to work on the project's own files.
    const place = past.id.startsWith(session) ? undefined : await workspaceToUse(this.#store, session)
    const cwd = place && existsSync(place) ? place : options.cwd
    const { sessionId: _, ...choices } = await this.#open(editor, { ...options, cwd, resume: session }, past)
    return choices
  }

  async close(id: string): Promise<void> {
    const closing = this.get(id).close()
    this.#threads.delete(id)
    this.#closing.add(closing)
    await closing.finally(() => this.#closing.delete(closing))
  }

  /** Closes every session, for good. */
  async end(): Promise<void> {
    this.#ended = true
    const opening = [...this.#harnesses].map((harness) => harness.close())
    await Promise.allSettled([...opening, ...this.#closing, ...[...this.#threads.keys()].map((id) => this.close(id))])
  }

  async #open(editor: Editor, options: ConversationOptions, past?: Past): Promise<NewSessionResponse> {
    let opening: Harness | undefined
    try {
      const own = { ...options, store: this.#store, without: EDITORS_OWN }
      const conversation = await Conversation.open(own, (harness) => {
        opening = harness
        this.#harnesses.add(harness)
        this.#assertRunning()
      })
      const chat = past?.id ?? conversation.status.id
      const thread = new Thread(editor, conversation, chat)
      if (past?.replay) await thread.replay()
      const choices = await thread.choices()
      this.#assertRunning()
      this.#threads.set(chat, thread)
      // An editor drops updates for a session that it has not been told of yet.
      setImmediate(() => thread.announce((session) => this.#ids.move(chat, session)))
      return { sessionId: chat, ...choices }
    } catch (error) {
      await opening?.close()
      throw error
    } finally {
      if (opening) this.#harnesses.delete(opening)
    }
  }

  #assertRunning(): void {
    if (this.#ended) throw new RepriseError('HARNESS_CLOSED', 'Reprise is stopping. Start it again from the editor.')
  }
}
