import { readFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { visibleTarget } from '../../machine/inspect.ts'
import { realPath } from '../../machine/paths.ts'
import { repositoryRoot } from '../../machine/repository.ts'
import { MAX_FILE_BYTES } from '../../machine/snapshots/changes.ts'
import { deedsAround } from './deeds.ts'
import type { Author } from './edits.ts'
import type { Authored } from './lines.ts'
import { markBrought } from './originals.ts'
import { lineageOf } from './renames.ts'
import { type Credit, type Deed, Trace } from './trace.ts'

/** `line` counts from 1, in the file as it is now. */
export type BlamedLine = Author & { line: number; text: string }

export interface Blame {
  file: string
  /** How many lines it has. */
  total: number
  /** Those that an agent wrote. */
  lines: BlamedLine[]
  /** Those that appeared while a long command ran that did not name the file, and so may be anyone's. */
  unsure: BlamedLine[]
  /** The sessions whose logs or blobs are damaged, and whose lines may be missing. */
  unread: string[]
}

/** Says which step of which session wrote each line of `file`, a path from the workspace `cwd`. */
export async function blame(
  store: SessionStore,
  name: string,
  { home, cwd }: { home: string; cwd: string },
): Promise<Blame> {
  const file = realPath(resolve(cwd, name))
  const bytes = readText(file, name)
  const { deeds, complete, homes, unread } = await deedsAround(store, file, { home, cwd })
  const blob = sha256(bytes)
  const read = async (): Promise<Uint8Array> => bytes
  const apart = [...homes.keys()].find((folder) => isWithin(file, folder))
  const now: Deed = { began: Infinity, time: Infinity, files: [{ path: file, before: blob, after: blob }], apart, read }

  const { paths, sources } = await lineageOf(file, [...deeds, now], homes)
  const past = [...(await complete(paths)), now]
  const filesOf = (deed: Deed): Deed['files'] => deed.files.filter(({ path }) => paths.has(path))
  async function follow(): Promise<Authored<Credit>> {
    const trace = new Trace()
    for (const deed of past) await trace.play(deed, filesOf(deed), (touch) => sources.get(touch))
    return trace.see(file, blob, read)
  }
  const first = await follow()
  // Only the commands that still have a line are worth a search.
  const credited = new Set<Credit | null | undefined>(first.authors)
  const suspects = past
    .filter(({ author }) => credited.has(author))
    .flatMap((deed) => filesOf(deed).flatMap((file) => (file.doubt === 'scripted' ? { deed, file } : [])))
  const isRevised = await markBrought(suspects, { root: repositoryRoot(file) ?? cwd, deeds, paths })
  const { lines, authors } = isRevised ? await follow() : first
  const found: Blame = { file, total: lines.length, lines: [], unsure: [], unread: [...unread] }
  for (const [at, credit] of authors.entries()) {
    if (!credit) continue
    const { isUnsure, ...author } = credit
    found[isUnsure ? 'unsure' : 'lines'].push({ line: at + 1, ...author, text: lines[at] as string })
  }
  return found
}

function readText(file: string, name: string): Buffer {
  const refusal = (fault: string): RepriseError => new RepriseError('USAGE', `${name} ${fault}. Name a text file.`)
  const stats = visibleTarget(file)
  if (!stats?.isFile()) throw refusal(stats ? 'is not a file' : 'does not exist')
  if (stats.size > MAX_FILE_BYTES) throw refusal('is over 10 MB')
  let bytes: Buffer
  try {
    bytes = readFileSync(file)
  } catch (error) {
    throw refusal(`cannot be read (${messageOf(error)})`)
  }
  if (bytes.includes(0)) throw refusal('is binary')
  return bytes
}
