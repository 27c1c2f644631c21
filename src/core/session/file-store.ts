import {
  closeSync,
  constants,
  existsSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  type Stats,
  statSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { attempt } from '../protocol/attempt.ts'
import { codeOf, messageOf, RepriseError } from '../protocol/errors.ts'
import type { SessionEvent } from '../protocol/events.ts'
import { oneLine } from '../protocol/text.ts'
import { blobsAmong, copyBlobFiles, fileBlobs } from './file-blobs.ts'
import { FileWriter } from './file-writer.ts'
import { FILE_MODE, isAbsent, makeFolders, namesIn } from './folders.ts'
import { checkLeadingLine, parseBody, SEAL_BYTES } from './line-format.ts'
import { lock, seemsHeld, unlock } from './lock.ts'
import { emptyLog, type LogEnd, type LogFile, linesOf, readChunk, readLog, skimLog } from './log-reader.ts'
import { checkSessionId, isSessionId, workspaceName } from './names.ts'
import { folderOf, Projects } from './projects.ts'
import { cachePath, type Extent, readCache } from './resume-cache.ts'
import { type SessionHead, sessionHead } from './session-head.ts'
import type { LogWriter, SessionInfo, SessionStore } from './store.ts'
import { sessionExists, sessionNotFound, sessionUnfinished } from './store-errors.ts'
import type { Logs } from './workspace-logs.ts'

const LOG = 'log.jsonl'
const NAME = 'name'
const UNFINISHED = 'unfinished'
const READ = constants.O_RDONLY
const APPEND = constants.O_RDWR | constants.O_APPEND
const CREATE = APPEND | constants.O_CREAT | constants.O_EXCL
const HEAD_BYTES = 4000

/** A log that was found on the disk. */
interface FoundLog {
  id: string
  path: string
  stats: Stats
}

/**
 * Keeps each session in a folder under `home`: a log of JSON lines, with its blobs beside it. So are the files `name`,
 * `writer.pid`, `unfinished` while it is being copied, and `project`, which names its workspace's record in the home's `projects/`.
 */
export function fileStore(home: string): SessionStore {
  const root = resolve(home, 'sessions')
  const projects = new Projects(resolve(home))

  /** Where the last log was found, since the next is likely to be beside it. */
  let near: string[] = []

  function pathOf(id: string): string {
    const path = search(root, id, near) ?? search(root, id)
    if (!path) throw sessionNotFound(id)
    near = [folderOf(path)]
    return path
  }

  function openLog(id: string, flags: number): LogFile {
    const path = pathOf(id)
    try {
      return { id, path, fd: openSync(path, flags) }
    } catch (error) {
      if (isAbsent(error)) throw sessionNotFound(id)
      throw unusableHome(flags === READ ? 'read' : 'write', path, error)
    }
  }

  async function* reading<T>(id: string, read: (log: LogFile) => AsyncIterable<T>): AsyncGenerator<T> {
    const log = openLog(id, READ)
    try {
      yield* read(log)
    } finally {
      closeSync(log.fd)
    }
  }

  const markOf = (id: string): string => join(dirname(pathOf(id)), UNFINISHED)
  const blobFolder = (id: string): string => join(dirname(pathOf(id)), 'blobs')

  const logs = (): Logs<FoundLog> => ({
    store,
    projects,
    root,
    folders: () => entries(root),
    logsIn: (folders) => logsIn(root, folders),
    describe: listLogs,
  })

  const store: SessionStore = {
    async create(id, cwd) {
      checkSessionId(id)
      if (search(root, id)) throw sessionExists(id)
      const { log, changed } = createLog(id, join(root, workspaceName(cwd), id, LOG))
      projects.assign(log.path, cwd)
      return startWriting(log, changed, async () => emptyLog())
    },

    markUnfinished(id) {
      const mark = markOf(id)
      writeFileSync(mark, '', { mode: FILE_MODE })
      return () => rmSync(mark)
    },

    async open(id, visit, restore) {
      if (existsSync(markOf(id))) throw sessionUnfinished(id)
      const log = openLog(id, APPEND)
      return startWriting(log, [], async () => {
        const cache = restore && readCache(log)
        const isSkipped = cache && restore(cache.value)
        const end = { ...emptyLog(), ...(isSkipped && { ...cache.chain, offset: cache.extent.offset }) }
        for await (const events of readLog(log, end)) for (const event of events) visit(event)
        return { ...end, summed: cache?.extent }
      })
    },

    read: (id, from = 0) =>
      reading(id, async function* (log) {
        if (existsSync(markOf(id))) throw sessionUnfinished(id)
        yield* from === 0 ? readLog(log) : (await import('./log-seek.ts')).readFrom(log, from)
      }),

    skim(id, skimmer) {
      const { fd } = openLog(id, READ)
      try {
        return skimLog(fd, skimmer)
      } finally {
        closeSync(fd)
      }
    },

    watch: async (id, listener) => (await import('./file-watch.ts')).watchLog(pathOf(id), listener),

    async writing(ids) {
      const wanted = new Set(ids)
      const paths = entries(root).flatMap((workspace) =>
        entries(join(root, workspace)).flatMap((id) =>
          wanted.has(id) ? { id, path: join(root, workspace, id, LOG) } : [],
        ),
      )
      return paths.filter(seemsHeld).map(({ id }) => id)
    },

    salvage: (id) =>
      reading(id, async function* ({ fd }) {
        const { salvageLog } = await import('./salvage.ts')
        yield* salvageLog(fd)
      }),

    async list(filter = {}) {
      if (filter.cwd === undefined) {
        const places = new Map(projects.all().map(({ id, cwd }) => [id, cwd]))
        return listLogs(logsIn(root, entries(root)), filter, (path) => places.get(projects.ownerOf(path)))
      }
      const { logsOf } = await import('./workspace-logs.ts')
      return listLogs(await logsOf(logs(), filter.cwd, filter.limit !== 1), filter, () => filter.cwd)
    },

    moves: {
      async follow(id, cwd) {
        const log = findLog(id, pathOf(id))
        return log ? (await import('./workspace-logs.ts')).whereaboutsOf(logs(), log, cwd) : { cwd }
      },
      assign: (id, cwd) => projects.assign(pathOf(id), cwd),
    },

    async rename(id, name) {
      const file = join(dirname(pathOf(id)), NAME)
      try {
        writeFileSync(`${file}.new`, name, { mode: FILE_MODE, flush: true })
        renameSync(`${file}.new`, file)
      } catch (error) {
        throw unusableHome('write', file, error)
      }
    },

    find: async (prefix) =>
      logsIn(root, entries(root), prefix)
        .map(({ id }) => id)
        .sort(),

    async remove(id) {
      const writer = await startWriting(openLog(id, APPEND), [], async () => emptyLog())
      try {
        const owner = projects.ownerOf(pathOf(id))
        rmSync(dirname(pathOf(id)), { recursive: true, force: true })
        projects.release(owner, (folders) => logsIn(root, folders))
      } finally {
        await writer.close()
      }
    },

    async inspect(id) {
      const log = openLog(id, APPEND)
      const locked = probeLock(log)
      const folder = blobFolder(id)
      const files = [log.path, cachePath(log.path), ...entries(folder).map((name) => join(folder, name))]
      const sizes = files.map((file) => statSync(file, { throwIfNoEntry: false })?.size ?? 0)
      return { bytes: sizes.reduce((sum, size) => sum + size), locked }
    },

    listBlobs: async (id) => blobsAmong(entries(blobFolder(id))),
    locate: async (id) => pathOf(id),
    blobs: async (id) => fileBlobs(id, blobFolder(id)),
    copyBlobs: async (from, to) => copyBlobFiles(to, blobFolder(from), blobFolder(to)),
  }
  return store
}

function search(root: string, id: string, workspaces?: readonly string[]): string | undefined {
  if (!isSessionId(id)) return undefined
  return (workspaces ?? entries(root))
    .map((workspace) => `${root}/${workspace}/${id}/${LOG}`)
    .find((path) => findLog(id, path))
}

function logsIn(root: string, workspaces: readonly string[], prefix = ''): FoundLog[] {
  return workspaces.flatMap((workspace) =>
    entries(join(root, workspace))
      .filter((id) => id.startsWith(prefix) && isSessionId(id))
      .flatMap((id) => findLog(id, `${root}/${workspace}/${id}/${LOG}`) ?? []),
  )
}

function entries(folder: string): string[] {
  try {
    return namesIn(folder)
  } catch (error) {
    throw unusableHome('read', folder, error)
  }
}

function createLog(id: string, path: string): { log: LogFile; changed: string[] } {
  try {
    const changed = makeFolders(dirname(path))
    return { log: { id, path, fd: openSync(path, CREATE, FILE_MODE) }, changed }
  } catch (error) {
    throw codeOf(error) === 'EEXIST' ? sessionExists(id) : unusableHome('write', path, error)
  }
}

/** Locks `log`, and only then finds its end. The descriptor goes to the writer, or is closed. */
async function startWriting(
  log: LogFile,
  changed: string[],
  findEnd: () => Promise<LogEnd & { summed?: Extent }>,
): Promise<LogWriter> {
  lock(log)
  // Even old folders are synced once: whoever made them may have been killed before its first sync.
  const session = dirname(log.path)
  const folders = new Set([session, dirname(session), resolve(session, '../..'), ...changed])
  try {
    const { summed, ...end } = await findEnd()
    return new FileWriter(log, end, [...folders], summed)
  } catch (error) {
    unlock(log)
    throw error
  }
}

/** Whether `log` has a writer, which only trying its lock can tell. The descriptor is closed. */
function probeLock(log: LogFile): boolean {
  try {
    lock(log)
  } catch (error) {
    if (codeOf(error) === 'SESSION_LOCKED') return true
    throw error
  }
  unlock(log)
  return false
}

function unusableHome(action: 'read' | 'write', path: string, cause: unknown): RepriseError {
  return new RepriseError(
    'HOME_UNUSABLE',
    `cannot ${action} ${path} (${messageOf(cause)}). Fix that, or set REPRISE_HOME to a folder that you can write to.`,
    { cause },
  )
}

/** The log at `path`, unless something else is there, or nothing. */
function findLog(id: string, path: string): FoundLog | undefined {
  const stats = attempt(() => statSync(path, { throwIfNoEntry: false }))
  return stats?.isFile() ? { id, path, stats } : undefined
}

/** Describes `logs`, the most recently written first, opening no more of them than `limit` calls for. */
function listLogs(
  logs: readonly FoundLog[],
  filter: Parameters<SessionStore['list']>[0] = {},
  placeOf?: (path: string) => string | undefined,
): SessionInfo[] {
  const { topLevel, limit = Number.POSITIVE_INFINITY } = filter
  const listed: { info: SessionInfo; stats: Stats }[] = []
  for (const { id, path, stats } of logs.toSorted((a, b) => b.stats.mtimeMs - a.stats.mtimeMs)) {
    // File times are coarse, and it takes the heads to break a tie.
    if (listed.length >= limit && stats.mtimeMs !== listed.at(-1)?.stats.mtimeMs) break
    const head = readHead(path)
    if (!head || (topLevel && head.parent !== undefined)) continue
    const updated = Math.round(stats.mtimeMs)
    listed.push({
      stats,
      info: {
        id,
        ...head,
        ...nameBeside(path),
        cwd: placeOf?.(path) ?? head.cwd ?? '',
        created: head.created ?? updated,
        updated,
      },
    })
  }
  listed.sort(
    (a, b) =>
      b.stats.mtimeMs - a.stats.mtimeMs || b.info.created - a.info.created || b.stats.birthtimeMs - a.stats.birthtimeMs,
  )
  return listed.slice(0, limit).map(({ info }) => info)
}

function nameBeside(log: string): { name: string; title: string } | undefined {
  const file = join(dirname(log), NAME)
  const name = existsSync(file) && attempt(() => oneLine(readFileSync(file, 'utf8'), 80))
  return name ? { name, title: name } : undefined
}

function readHead(path: string): SessionHead | undefined {
  let fd: number | undefined
  try {
    fd = openSync(path, 'r')
    return sessionHead(uncheckedEvents(fd))
  } catch {
    // Like a damaged log, an unreadable one is listed, so that `last` does not quietly mean an older session.
    return { title: '' }
  } finally {
    if (fd !== undefined) closeSync(fd)
  }
}

/** What each line seems to say, which is good enough for a list. */
function* uncheckedEvents(fd: number): Generator<SessionEvent | undefined> {
  for (let offset = 0; ; ) {
    const { kind, bytes, next } = readChunk(fd, offset, HEAD_BYTES)
    if (kind === 'tail' && offset === 0 && !checkLeadingLine(bytes, 0)) return
    if (kind === 'overlong') yield undefined
    for (const line of linesOf(bytes)) yield parseBody(line.subarray(0, -SEAL_BYTES))
    if (kind === 'tail') return
    offset = next
  }
}
