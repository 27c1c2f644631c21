import type { Blobs } from '../../core/protocol/agent.ts'
import type { SessionEvent } from '../../core/protocol/events.ts'
import type { LogWriter, SessionStore } from '../../core/session/store.ts'

/** A session that is open but not yet stored. */
class Draft implements LogWriter {
  readonly id: string
  readonly #cwd: string
  readonly #store: SessionStore
  readonly #held: SessionEvent[] = []
  #storing: Promise<Blobs> | undefined
  #writer: LogWriter | undefined
  #blobs: Blobs | undefined

  readonly blobs: Blobs = {
    put: async (bytes) => (await this.store()).put(bytes),
    get: async (hash) => (await this.store()).get(hash),
    locate: (hash) => this.#blobs?.locate(hash) ?? `blob:${hash}`,
  }

  constructor(store: SessionStore, id: string, cwd: string) {
    this.#store = store
    this.id = id
    this.#cwd = cwd
  }

  get isStored(): boolean {
    return this.#storing !== undefined
  }

  append(event: SessionEvent): void {
    if (this.#writer) this.#writer.append(event)
    else this.#held.push(event)
  }

  async sync(): Promise<void> {
    if (!this.#writer) await this.store()
    await this.#writer?.sync()
  }

  async close(derived?: () => unknown): Promise<void> {
    await this.#storing?.catch(() => {})
    await this.#writer?.close(derived)
  }

  store(): Promise<Blobs> {
    this.#storing ??= this.#write()
    return this.#storing
  }

  async #write(): Promise<Blobs> {
    const writer = await this.#store.create(this.id, this.#cwd)
    this.#blobs = await this.#store.blobs(this.id)
    for (const event of this.#held.splice(0)) writer.append(event)
    this.#writer = writer
    await writer.sync()
    return this.#blobs
  }
}

/**
 * `store`, but the next session that is created stays in memory until it is synced or read. An interface opens a
 * session before anyone has spoken, and an empty one would pass for the folder's last.
 */
export function draftStore(store: SessionStore): SessionStore {
  let draft: Draft | undefined
  let isSpent = false
  const stored = async (id: string): Promise<string> => {
    if (id === draft?.id) await draft.store()
    return id
  }
  return {
    async create(id, cwd) {
      if (isSpent) return store.create(id, cwd)
      isSpent = true
      draft = new Draft(store, id, cwd)
      return draft
    },
    open(id, visit, restore) {
      // What is created after a resume is a subagent or a fork, and has content.
      isSpent = true
      return store.open(id, visit, restore)
    },
    async *read(id, from) {
      yield* store.read(await stored(id), from)
    },
    watch: async (id, listener) => store.watch(await stored(id), listener),
    writing: (ids) => store.writing(ids),
    blobs: async (id) => (id === draft?.id && !draft.isStored ? draft.blobs : store.blobs(id)),
    locate: async (id) => store.locate(await stored(id)),
    remove: async (id) => (id === draft?.id && !draft.isStored ? undefined : store.remove(id)),
    salvage: (id) => store.salvage(id),
    skim: store.skim?.bind(store),
    list: (filter) => store.list(filter),
    moves: store.moves,
    rename: store.rename?.bind(store),
    find: (prefix) => store.find(prefix),
    listBlobs: (id) => store.listBlobs(id),
    inspect: (id) => store.inspect(id),
    copyBlobs: (from, to) => store.copyBlobs(from, to),
  }
}
