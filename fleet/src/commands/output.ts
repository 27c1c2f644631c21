import { printable } from 'reprise-harness/kit'
import type { Database } from '../postgres/database.ts'
import { postgresStore } from '../postgres/store.ts'
import { type Settings, settingsOf } from '../settings.ts'

/** The flags of every command that talks to a fleet. */
export interface Flags {
  store?: string
  json?: boolean
}

/** Writes lines to stdout. Control characters in them stay text. */
export function print(...lines: string[]): void {
  process.stdout.write(`${printable(lines.join('\n'))}\n`)
}

/** The same on stderr. */
export function say(text: string): void {
  process.stderr.write(`${printable(text)}\n`)
}

/** Has the fleet's database for as long as `use` takes. */
export async function withFleet(
  flags: Flags,
  use: (db: Database, settings: Settings) => Promise<number>,
): Promise<number> {
  const settings = settingsOf(flags)
  const store = await postgresStore(settings.store, { connections: 2 })
  return use(store.db, settings).finally(() => store.close())
}
