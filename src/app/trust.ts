import { createHash } from 'node:crypto'
import { readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { decodeText } from '../host/encoding.ts'
import { stampOf } from '../host/files.ts'
import type { ProjectConfig } from './config/index.ts'
import { readConfigFile } from './config/read.ts'
import { namedFiles } from './trust-files.ts'
import { type Fingerprint, recordedTrust } from './trust-store.ts'

/** A command may name a large program, which must not be read at every start. */
const MAX_HASHED_BYTES = 16 * 1024 * 1024

/** A project as it is now, against what was trusted. */
export interface Trust {
  status: 'trusted' | 'changed' | 'untrusted'
  /** The project's config files. `config` is absent where one does not parse. */
  configs: readonly ProjectConfig<unknown>[]
  fingerprint: Fingerprint
  /** The files that were changed, added or removed since. */
  changed: readonly string[]
}

/** Checks the real folder `cwd`. `parsed` are the config files that the caller will act on: these very bytes are hashed. */
export async function trustIn(home: string, cwd: string, parsed: readonly ProjectConfig<unknown>[]): Promise<Trust> {
  const servers = join(cwd, '.mcp.json')
  const configs = parsed.some(({ file }) => file === servers) ? parsed : [...parsed, ...(await readJson(servers))]
  const named = configs.flatMap(({ file, config }) => namedFiles(cwd, file, config))
  const fingerprint: Record<string, string> = Object.fromEntries(
    configs.map(({ file, bytes }) => [file, sha256(bytes)]),
  )
  for (const file of named) fingerprint[file] ??= digestOf(file)

  const recorded = recordedTrust(home, cwd)
  if (!recorded) return { status: 'untrusted', configs, fingerprint, changed: [] }
  const changed = Object.keys({ ...fingerprint, ...recorded }).filter((file) => fingerprint[file] !== recorded[file])
  return { status: changed.length > 0 ? 'changed' : 'trusted', configs, fingerprint, changed }
}

async function readJson(file: string): Promise<ProjectConfig<unknown>[]> {
  const bytes = readConfigFile(file)
  if (!bytes) return []
  try {
    return [{ file, bytes, config: JSON.parse((await decodeText(bytes)).text) }]
  } catch {
    // It can start nothing as it is, and mending it changes its hash.
    return [{ file, bytes, config: undefined }]
  }
}

function digestOf(file: string): string {
  try {
    const stats = statSync(file)
    if (stats.size > MAX_HASHED_BYTES) return `stamp:${stampOf(stats)}`
    // Files under /proc claim to be empty, and some have no end.
    return sha256(stats.size === 0 ? new Uint8Array() : readFileSync(file))
  } catch {
    return 'unreadable'
  }
}

function sha256(bytes: Uint8Array): string {
  return `sha256:${createHash('sha256').update(bytes).digest('hex')}`
}
