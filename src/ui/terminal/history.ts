import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { attempt } from '../../core/protocol/attempt.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import { writePrivateJson } from '../../machine/private-file.ts'

const KEPT = 100
const LONGEST = 10_000
/** What may hold a key that no provider here is known to have. */
const SECRET = /^\/login\s|\b(?:sk-|AIza)[\w-]{16}/

/** What was sent in one workspace, oldest first. It is a convenience, so a file that fails is passed over. */
export class History {
  readonly #file: string

  constructor(home: string, cwd: string) {
    this.#file = join(home, 'prompts', `${sha256(cwd).slice(0, 32)}.json`)
  }

  read(): string[] {
    const stored: unknown = attempt(() => JSON.parse(readFileSync(this.#file, 'utf8')))
    return Array.isArray(stored) ? stored.filter((text) => typeof text === 'string') : []
  }

  add(text: string): void {
    if (text.length > LONGEST || SECRET.test(text)) return
    try {
      // Read again, since another terminal may have added to it.
      writePrivateJson(this.#file, [...this.read().filter((each) => each !== text), text].slice(-KEPT))
    } catch {
      // The session's own log reports a home that cannot be written.
    }
  }
}
