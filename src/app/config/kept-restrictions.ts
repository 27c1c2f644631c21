// Each session has files of its own here, so that two at once cannot lose each other's.
import { randomUUID } from 'node:crypto'
import { rmSync } from 'node:fs'
import { hostname } from 'node:os'
import { join } from 'node:path'
import { codeOf } from '../../core/protocol/errors.ts'
import { isRecord, parseJson } from '../../core/protocol/json.ts'
import { namesIn } from '../../machine/files.ts'
import { textAt } from '../../machine/inspect.ts'
import { writePrivateJson } from '../../machine/private-file.ts'
import type { Restricted } from './types.ts'

/** What one project's config forbade when a session began. */
export interface Kept extends Restricted {
  file: string
  /** The session's process, until the session ends. */
  owner?: { host: string; pid: number }
}

/** Those of all projects. */
export function keptRestrictions(home: string): Kept[] {
  const folder = join(home, 'restrictions')
  return namesIn(folder).flatMap((name) => {
    const file = join(folder, name)
    const record = name.endsWith('.json') ? parseJson(textAt(file) ?? '') : undefined
    return isRecord(record) && Array.isArray(record.bases) ? ({ ...record, file } as unknown as Kept) : []
  })
}

/** Writes a new record, as this process's, or one that was read. Gives its file. */
export function writeKept(home: string, kept: Restricted & Partial<Kept>, { ended = false } = {}): string {
  const { file = join(home, 'restrictions', `${randomUUID()}.json`), ...record } = kept
  const owner = kept.file ? kept.owner : { host: hostname(), pid: process.pid }
  writePrivateJson(file, { ...record, owner: ended ? undefined : owner })
  return file
}

export function removeKept({ file }: Kept): void {
  rmSync(file, { force: true })
}

/** Whether its session may still be running. Another machine's cannot be known to have ended. */
export function isRunning({ owner }: Kept): boolean {
  try {
    return owner !== undefined && (owner.host !== hostname() || process.kill(owner.pid, 0))
  } catch (error) {
    return codeOf(error) === 'EPERM'
  }
}
