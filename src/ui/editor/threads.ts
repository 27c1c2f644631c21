import type { LoadSessionResponse, NewSessionResponse } from '@agentclientprotocol/sdk'
import { createHarness, type Harness, type HarnessOptions } from '../../app/harness.ts'
import { withSafeguards } from '../../app/safeguards.ts'
import type { Agent } from '../../core/protocol/agent.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { draftStore } from '../conversation/draft-store.ts'
import type { Editor, Notice } from './channel.ts'
import { Thread } from './thread.ts'
import { optionsIn, type Workspace } from './workspace.ts'

/** A session of the store to go on in, and whether the editor wants its past. */
interface Past {
  id: string
  replay: boolean
}

/** The sessions that one editor has open. */
export class Threads {
  readonly #options: HarnessOptions
  readonly #store: SessionStore
  readonly #threads = new Map<string, Thread>()
  /** Those of sessions that are still opening or closing too. */
  readonly #harnesses = new Set<Harness>()
  readonly #closing = new Set<Promise<void>>()
  #ended = false

  constructor(options: HarnessOptions, store: SessionStore) {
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
    // Only a whole id will do, since the editor goes on using the name that it gave.
    if (past.id === '' || !(await this.#store.find(past.id)).includes(past.id)) {
      throw new RepriseError('SESSION_NOT_FOUND', `there is no session "${past.id}". "reprise sessions" lists them.`)
    }
    if (open) await this.close(past.id)
    const { sessionId: _, ...choices } = await this.#open(editor, options, past)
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

  async #open(editor: Editor, options: HarnessOptions, past?: Past): Promise<NewSessionResponse> {
    // An editor drops updates for a session that it has not been told of yet.
    const early: Notice[] = []
    let tell = (notice: Notice): void => void early.push(notice)
    const onWarning = (text: string): void => {
      options.onWarning?.(text)
      tell({ level: 'warning', text })
    }
    const guarded = await withSafeguards({ ...options, store: this.#store, onWarning }, past?.id)
    const harness = await createHarness({ ...guarded, store: draftStore(this.#store) })
    this.#harnesses.add(harness)
    try {
      this.#assertRunning()
      const thread = await attach(editor, harness, past, (notice) => early.push(notice))
      if (past) await thread.recall(past.replay)
      const choices = await thread.choices()
      this.#assertRunning()
      this.#threads.set(thread.session.id, thread)
      setImmediate(() => {
        tell = (notice) => thread.channel.notice(notice)
        thread.announce()
        for (const notice of early.splice(0)) tell(notice)
      })
      return { sessionId: thread.session.id, ...choices }
    } catch (error) {
      await harness.close()
      throw error
    } finally {
      this.#harnesses.delete(harness)
    }
  }

  #assertRunning(): void {
    if (this.#ended) throw new RepriseError('HARNESS_CLOSED', 'Reprise is stopping. Start it again from the editor.')
  }
}

/** Opens the session. Until it has a thread, its notices go to `hold`. */
async function attach(
  editor: Editor,
  harness: Harness,
  past: Past | undefined,
  hold: (notice: Notice) => void,
): Promise<Thread> {
  const unlisten = harness.on('agent/live', (event) => event.type === 'notice' && hold(event))
  const opened = new Promise<Agent>((resolve) => harness.on('agent/opened', ({ agent }) => resolve(agent)))
  const session = await (past ? harness.resume(past.id, { cwd: harness.cwd }) : harness.start())
  const agent = await opened
  void unlisten()
  return new Thread(editor, harness, session, agent)
}
