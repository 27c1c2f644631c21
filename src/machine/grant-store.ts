import { readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { sha256 } from '../core/protocol/hash.ts'
import { compareText } from '../core/protocol/text.ts'
import { namesIn } from './files.ts'
import { writePrivateJson } from './private-file.ts'

/** An "always" that a person gave in one workspace. */
export interface Grant {
  rule: string
  workspace: string
  /** In milliseconds since the epoch. */
  time: number
}

// One file for each grant, so that two sessions can save and revoke at once with no lock.
const digest = (text: string): string => sha256(text).slice(0, 32)
const fileOf = (home: string, { workspace, rule }: Omit<Grant, 'time'>): string =>
  join(home, 'grants', digest(workspace), `${digest(rule)}.json`)

/** The grants of `workspace`, or of all, oldest first. A file that cannot be read grants nothing. */
export function listGrants(home: string, workspace?: string): Grant[] {
  const root = join(home, 'grants')
  const folders = workspace === undefined ? namesIn(root) : [digest(workspace)]
  return folders
    .flatMap((folder) => namesIn(join(root, folder)).flatMap((name) => readGrant(home, join(root, folder, name))))
    .sort((a, b) => a.time - b.time || compareText(a.rule, b.rule))
}

export function saveGrant(home: string, grant: Grant): void {
  writePrivateJson(fileOf(home, grant), grant)
}

export function revokeGrant(home: string, grant: Grant): void {
  rmSync(fileOf(home, grant), { force: true })
}

function readGrant(home: string, file: string): Grant[] {
  try {
    const { rule, workspace, time } = JSON.parse(readFileSync(file, 'utf8'))
    // A file in the wrong place could not be revoked.
    return fileOf(home, { rule, workspace }) === file ? [{ rule, workspace, time: Number(time) }] : []
  } catch {
    return []
  }
}
