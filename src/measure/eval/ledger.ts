import { join } from 'node:path'
import { lockFolder } from '../../app/folder-lock.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { Result } from '../../core/protocol/eval.ts'
import { parseJson } from '../../core/protocol/json.ts'
import { textAt } from '../../machine/inspect.ts'
import { writePrivateJson } from '../../machine/private-file.ts'

/** What an evaluation remembers from one run to the next. */
export interface Entries {
  /** Those that passed or failed. */
  results: Result[]
  /** All that it has started, and so paid for. */
  sessions: string[]
  /** What another harness has spent, in USD. It has no sessions to tell that from. */
  spent?: number
  /** Where the last run made its copies, which a kill leaves behind. */
  copies?: string
  /** The name under which a fleet counts what it spends. */
  account?: string
  /** By attempt: the id of the last job that a fleet was given for it. */
  jobs?: Record<string, string>
}

/** The entries of one evaluation, which one process has at a time. */
export class Ledger {
  readonly entries: Entries
  readonly #file: string
  readonly close: () => void

  constructor(home: string, key: string) {
    const folder = join(home, 'evals', key)
    const unlock = lockFolder(folder)
    if (!unlock)
      throw new RepriseError('EVAL_LOCKED', 'another process runs this same evaluation. Wait for it, or end it.')
    this.close = unlock
    this.#file = join(folder, 'ledger.json')
    this.entries = { results: [], sessions: [], ...(parseJson(textAt(this.#file) ?? '') as Entries | undefined) }
  }

  /** The change is on disk when this returns. */
  save(change: Partial<Entries>): void {
    writePrivateJson(this.#file, Object.assign(this.entries, change))
  }
}
