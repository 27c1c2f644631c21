import { existsSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { messageOf, RepriseError } from '../core/protocol/errors.ts'
import { sha256 } from '../core/protocol/hash.ts'
import { isRecord } from '../core/protocol/json.ts'
import { writePrivateJson } from '../machine/private-file.ts'

/** The digest of each file that trust rests on, by its absolute path. */
export type Fingerprint = Readonly<Record<string, string>>

/** Each workspace has a file of its own, so that two commands at once cannot lose each other's record. */
function recordPath(home: string, cwd: string): string {
  return join(home, 'trust', `${sha256(cwd).slice(0, 32)}.json`)
}

/** What was trusted in the real folder `cwd`. A record that cannot be read trusts nothing. */
export function recordedTrust(home: string, cwd: string): Fingerprint | undefined {
  try {
    const record: unknown = JSON.parse(readFileSync(recordPath(home, cwd), 'utf8'))
    if (!isRecord(record) || record.workspace !== cwd || !isRecord(record.files)) return undefined
    return Object.fromEntries(Object.entries(record.files).map(([file, digest]) => [file, String(digest)]))
  } catch {
    return undefined
  }
}

/** Trusts `cwd` for as long as its files are as `files` has them. */
export function recordTrust(home: string, cwd: string, files: Fingerprint): void {
  const path = recordPath(home, cwd)
  try {
    writePrivateJson(path, { workspace: cwd, files })
  } catch (cause) {
    throw unwritable(path, cause)
  }
}

/** Withdraws the trust in `cwd`, and says whether there was any. */
export function revokeTrust(home: string, cwd: string): boolean {
  const path = recordPath(home, cwd)
  if (!existsSync(path)) return false
  try {
    rmSync(path, { force: true })
    return true
  } catch (cause) {
    throw unwritable(path, cause)
  }
}

function unwritable(path: string, cause: unknown): RepriseError {
  const message = `${path} could not be changed (${messageOf(cause)}). Make its folder writable, or set REPRISE_HOME.`
  return new RepriseError('TRUST_WRITE_FAILED', message, { cause })
}
