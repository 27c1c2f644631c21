import { readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { sha256 } from '../core/protocol/hash.ts'
import { stampOf } from '../machine/files.ts'
import {
  PROJECT_FILE,
  type ProjectConfig,
  readProjectConfig,
  readProjectServers,
  SERVERS_FILE,
} from './config/project.ts'
import { namedFiles } from './trust-files.ts'
import { type Fingerprint, recordedTrust } from './trust-store.ts'

/** A command may name a large program, which must not be read at every start. */
const MAX_HASHED_BYTES = 16 * 1024 * 1024

/** A project as it is now, against what was trusted. */
export interface Trust {
  status: 'trusted' | 'changed' | 'untrusted'
  /** The project's config files. `faults` says what was left out of one, and why. */
  configs: readonly (ProjectConfig<unknown> & { faults?: readonly string[] })[]
  fingerprint: Fingerprint
  /** The files that were changed, added or removed since. */
  changed: readonly string[]
}

/** Checks the real folder `cwd`. `parsed` are the config files that the caller will act on: these very bytes are hashed. */
export async function trustIn(home: string, cwd: string, parsed: readonly ProjectConfig<unknown>[]): Promise<Trust> {
  const servers = parsed.some(({ file }) => file === join(cwd, SERVERS_FILE))
    ? undefined
    : await readProjectServers(cwd)
  const configs = servers ? [...parsed, servers] : parsed
  const named = configs.flatMap(({ file, config }) => namedFiles(cwd, file, config))
  const fingerprint: Record<string, string> = Object.fromEntries(
    configs.map(({ file, bytes }) => [file, contentDigest(bytes)]),
  )
  for (const file of named) fingerprint[file] ??= digestOf(file)

  const recorded = recordedTrust(home, cwd)
  if (!recorded) return { status: 'untrusted', configs, fingerprint, changed: [] }
  const changed = Object.keys({ ...fingerprint, ...recorded }).filter((file) => fingerprint[file] !== recorded[file])
  return { status: changed.length > 0 ? 'changed' : 'trusted', configs, fingerprint, changed }
}

/** Checks the real folder `cwd`, with its config files as they are now. */
export async function projectTrust(home: string, cwd: string): Promise<Trust> {
  const project = await readProjectConfig(cwd, home)
  return trustIn(home, cwd, project ? [project] : [])
}

/** The plugins and scripts of the project in `cwd` that are not as they were trusted, whatever its config says now. */
export function changedScripts(home: string, cwd: string): string[] | 'untrusted' {
  const recorded = recordedTrust(home, cwd)
  if (!recorded) return 'untrusted'
  const configs = [join(cwd, PROJECT_FILE), join(cwd, SERVERS_FILE)]
  return Object.keys(recorded).filter((file) => !configs.includes(file) && digestOf(file) !== recorded[file])
}

/** What tells one content of `file` from another. */
export function digestOf(file: string): string {
  try {
    const stats = statSync(file)
    if (stats.size > MAX_HASHED_BYTES) return `stamp:${stampOf(stats)}`
    // Files under /proc claim to be empty, and some have no end.
    return contentDigest(stats.size === 0 ? new Uint8Array() : readFileSync(file))
  } catch {
    return 'unreadable'
  }
}

function contentDigest(bytes: Uint8Array): string {
  return `sha256:${sha256(bytes)}`
}
