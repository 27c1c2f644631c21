import { randomUUID } from 'node:crypto'
import {
  closeSync,
  existsSync,
  fdatasync,
  openSync,
  promises,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { promisify } from 'node:util'
import type { Blobs } from '../protocol/agent.ts'
import { codeOf, messageOf, RepriseError } from '../protocol/errors.ts'
import { sha256 } from '../protocol/hash.ts'
import { DELTA, Deltas, type Encoding } from './deltas.ts'
import { FILE_MODE, isAbsent, makeFolders, namesIn, syncFolder } from './folders.ts'
import { isBlobHash } from './names.ts'
import { blobNotFound, writeFailed } from './store-errors.ts'

/** From this size, blobs are stored in turn, so that each can build on the one before. */
const IN_TURN_BYTES = 256 * 1024
/** Each blob of a group holds a file open. */
const MAX_GROUP = 256
const datasync = promisify(fdatasync)

/** The blobs of session `id` in `folder`: a file each, or a delta against others. */
export function fileBlobs(id: string, folder: string): Blobs {
  const deltas = new Deltas(folder)
  let turn: Promise<unknown> = Promise.resolve()
  let waiting: { contents: Map<string, Uint8Array>; stored: Promise<void> } | undefined

  function pathOf(hash: string): string {
    if (!isBlobHash(hash)) throw blobNotFound(id, hash)
    return join(folder, hash)
  }

  function read(hash: string): Buffer | undefined {
    try {
      return readFileSync(pathOf(hash))
    } catch (error) {
      if (!isAbsent(error)) throw error
      return deltas.read(hash)
    }
  }

  function encode(hash: string, bytes: Uint8Array): Encoding {
    const path = pathOf(hash)
    if (!existsSync(path) && !existsSync(path + DELTA)) return deltas.encode(hash, bytes)
    try {
      if (read(hash)?.equals(bytes)) return { files: [], written: () => deltas.learn(hash, bytes) }
    } catch {}
    // What is damaged is replaced by a whole file, which is read first.
    return { files: [[hash, bytes]], written() {} }
  }

  /** The blobs that are put at once, or while others are being written, share their syncs. */
  function add(hash: string, bytes: Uint8Array): Promise<void> {
    if (!waiting || waiting.contents.size >= MAX_GROUP || bytes.length >= IN_TURN_BYTES) {
      const contents = new Map<string, Uint8Array>()
      const stored = turn.then(() => {
        if (waiting?.contents === contents) waiting = undefined
        return addTo(id, folder, async () => {
          const encodings = [...contents].map((content) => encode(...content))
          await writeAtomically(
            folder,
            encodings.flatMap(({ files }) => files),
          )
          for (const { written } of encodings) written()
        })
      })
      turn = stored.catch(() => {})
      waiting = { contents, stored }
    }
    waiting.contents.set(hash, bytes)
    return waiting.stored
  }

  function unusable(hash: string, why: string): RepriseError {
    return new RepriseError('BLOB_DAMAGED', `${pathOf(hash)} ${why}. Restore it from a backup, or start a new session.`)
  }

  return {
    locate(hash) {
      const path = pathOf(hash)
      if (!existsSync(path + DELTA) || existsSync(path)) return path
      // Tools open the path themselves, so it must hold the whole blob.
      const draft = `${path}.${randomUUID()}.tmp`
      try {
        writeFileSync(draft, deltas.read(hash) ?? '', { mode: FILE_MODE, flush: true })
        renameSync(draft, path)
      } catch (error) {
        rmSync(draft, { force: true })
        throw writeFailed('BLOB_WRITE_FAILED', folder, error, id)
      }
      return path
    },

    async put(bytes) {
      const hash = sha256(bytes)
      await add(hash, bytes)
      return hash
    },

    async get(hash) {
      if (!isBlobHash(hash)) throw blobNotFound(id, hash)
      let bytes: Buffer | undefined
      try {
        bytes = read(hash)
      } catch (error) {
        throw unusable(hash, `cannot be read (${messageOf(error)})`)
      }
      if (!bytes) throw blobNotFound(id, hash)
      if (sha256(bytes) !== hash) throw unusable(hash, 'no longer matches its hash')
      return bytes
    },
  }
}

/** The hashes of the blobs that the files of these names hold, in order. */
export function blobsAmong(names: readonly string[]): string[] {
  return [...new Set(names.map((name) => basename(name, DELTA)))].filter(isBlobHash).sort()
}

/** Gives session `id`, whose blobs are in `to`, those in `from`: as hard links, or else as copies. */
export async function copyBlobFiles(id: string, from: string, to: string): Promise<void> {
  const names = namesIn(from).filter((name) => isBlobHash(name.replace(/\.(?:delta|part)$/, '')))
  if (names.length === 0) return
  await addTo(id, to, async () => {
    for (const name of names) {
      try {
        await promises.link(join(from, name), join(to, name))
      } catch (error) {
        if (codeOf(error) !== 'EEXIST') await writeAtomically(to, [[name, await promises.readFile(join(from, name))]])
      }
    }
  })
}

async function addTo(id: string, folder: string, add: () => Promise<void>): Promise<void> {
  try {
    makeFolders(folder)
    await add()
    await Promise.all([syncFolder(folder), syncFolder(dirname(folder))])
  } catch (error) {
    throw writeFailed('BLOB_WRITE_FAILED', folder, error, id)
  }
}

/** All are written before any is synced, which costs a fraction of taking turns. */
async function writeAtomically(folder: string, files: Encoding['files']): Promise<void> {
  const ending = `.${randomUUID()}.tmp`
  const drafts = new Map<string, number>()
  try {
    for (const [name, bytes] of new Map(files)) {
      const descriptor = openSync(join(folder, name + ending), 'wx', FILE_MODE)
      drafts.set(join(folder, name), descriptor)
      writeFileSync(descriptor, bytes)
    }
    await Promise.all([...drafts.values()].map((descriptor) => datasync(descriptor)))
    for (const path of drafts.keys()) renameSync(path + ending, path)
  } catch (error) {
    for (const path of drafts.keys()) rmSync(path + ending, { force: true })
    throw error
  } finally {
    for (const descriptor of drafts.values()) closeSync(descriptor)
  }
}
