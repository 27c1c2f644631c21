// The folders that stand in for the user's home and for /tmp. They lie in the home of Reprise, and outlast a run.
import { type ChildProcess, spawn } from 'node:child_process'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { sha256 } from '../../core/protocol/hash.ts'
import { namesIn } from '../files.ts'
import { textAt, visibleEntry } from '../inspect.ts'

const HOUR_MS = 3_600_000
const HOME_KEPT_MS = 30 * 24 * HOUR_MS
const TEMP_KEPT_MS = 7 * 24 * HOUR_MS

export interface OwnFolders {
  /** The project that they are for. */
  owner: string
  /** The project's, which holds the rest. */
  project: string
  home: string
  /** The session's, shared with its subagents. */
  temp: string
}

/** Where they are, whether or not they have been made. */
export function ownFolders(
  repriseHome: string,
  project: string,
  session: string,
  name = sha256(project).slice(0, 16),
): OwnFolders {
  const folder = join(repriseHome, 'sandbox', name)
  return { owner: project, project: folder, home: join(folder, 'home'), temp: join(folder, 'tmp', session) }
}

/** Makes them, marks them as in use, and has those removed that have not been for long, or whose project is gone. */
export function openOwnFolders({ owner: project, project: folder, home, temp }: OwnFolders): void {
  for (const each of [home, temp]) mkdirSync(each, { recursive: true, mode: 0o700 })
  writeFileSync(join(folder, 'project'), project)
  writeFileSync(`${temp}.used`, '')
  const all = join(folder, '..')
  const isOlder = (path: string, ms: number): boolean => Date.now() - (visibleEntry(path)?.mtimeMs ?? 0) > ms
  if (!isOlder(join(all, '.expired'), HOUR_MS)) return
  writeFileSync(join(all, '.expired'), '')
  const stale = namesIn(all).flatMap((name) => {
    const [marker, temps] = [join(all, name, 'project'), join(all, name, 'tmp')]
    const owner = textAt(marker)
    if (!owner) return []
    if (isOlder(marker, visibleEntry(owner) ? HOME_KEPT_MS : HOUR_MS)) return join(all, name)
    const unused = namesIn(temps).filter((each) => each.endsWith('.used') && isOlder(join(temps, each), TEMP_KEPT_MS))
    return unused.flatMap((each) => [join(temps, each), join(temps, each.slice(0, -'.used'.length))])
  })
  // Caches are large, so nothing waits for this.
  if (stale.length > 0) remove(stale).unref()
}

/** Removes what stood in for /tmp in these sessions. */
export async function removeTemps(repriseHome: string, sessions: ReadonlySet<string>): Promise<void> {
  const all = join(repriseHome, 'sandbox')
  for (const temps of namesIn(all).map((name) => join(all, name, 'tmp'))) {
    const gone = namesIn(temps).filter((name) => sessions.has(name.replace(/\.used$/, '')))
    if (gone.length > 0) await removeFolders(gone.map((name) => join(temps, name)))
  }
}

/** Removes folders that commands have worked in, whatever they left there. */
export async function removeFolders(paths: readonly string[]): Promise<void> {
  await new Promise((done) => remove(paths).on('close', done))
}

/** A command may leave read-only folders, as Go does. */
function remove(paths: readonly string[]): ChildProcess {
  const script = 'chmod -R u+rwX "$@"; rm -rf "$@"'
  const options = { cwd: '/', env: {}, stdio: 'ignore', detached: true } as const
  return spawn('/bin/sh', ['-c', script, 'sh', ...paths], options).on('error', () => {})
}
