import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import type { SessionStore } from '../../core/session/store.ts'
import { hasSession } from '../../history/lookup.ts'

/**
 * An editor knows a chat by one id for good, while a command such as `/rewind` takes it into another session.
 * So the id follows the chat, and the session that it has left is offered as `ID~1`.
 */
export class ChatIds {
  readonly #folder: string
  readonly #store: SessionStore

  constructor(home: string, store: SessionStore) {
    this.#folder = join(home, 'editor-chats')
    this.#store = store
  }

  /** Notes that `chat` goes on in `session`. */
  move(chat: string, session: string): void {
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 })
    writeFileSync(join(this.#folder, chat), session)
  }

  /** The stored session that `chat` is in. Only a whole id will do, since the editor goes on using the name that it gave. */
  async sessionOf(chat: string): Promise<string | undefined> {
    const own = chat.replace(/~\d{1,9}$/, '')
    return (await this.#moves()).get(chat) ?? (own && (await hasSession(this.#store, own)) ? own : undefined)
  }

  /** Gives the way from a session's id to its chat's. */
  async namer(): Promise<(session: string) => string> {
    const moves = await this.#moves()
    const chats = new Map([...moves].map(([chat, session]) => [session, chat]))
    return (session) => {
      let free = session
      for (let n = 1; moves.has(free); n++) free = `${session}~${n}`
      return chats.get(session) ?? free
    }
  }

  /** A move into a session that was removed, or never stored, does not count. */
  async #moves(): Promise<Map<string, string>> {
    const moves = new Map<string, string>()
    const stored = new Set(existsSync(this.#folder) ? await this.#store.find('') : [])
    for (const chat of stored.size > 0 ? readdirSync(this.#folder) : []) {
      const session = readFileSync(join(this.#folder, chat), 'utf8')
      if (stored.has(session)) moves.set(chat, session)
    }
    return moves
  }
}
