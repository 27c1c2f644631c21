import { randomUUID } from 'node:crypto'
import { existsSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { link, open, readFile, rename, rm } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import type { Blobs } from '../protocol/agent.ts'
import { codeOf, messageOf, RepriseError } from '../protocol/errors.ts'
import { sha256 } from '../protocol/hash.ts'
import { DELTA, Deltas } from './deltas.ts'
import { FILE_MODE, isAbsent, makeFolders, namesIn, syncFolder } from './folders.ts'
import { isBlobHash } from './names.ts'
import { blobNotFound, writeFailed } from './store-errors.ts'

/** From this size, blobs are stored in turn, so that each can build on the one before. */
const IN_TURN_BYTES = 256 * 1024

/** The blobs of session `id` in `folder`: a file each, or a delta against others. */
export function fileBlobs(id: string, folder: string): Blobs {
  const deltas = new Deltas(folder)
  let turn: Promise<unknown> = Promise.resolve()

  function pathOf(hash: string): string {
    if (!isBlobHash(hash)) throw blobNotFound(id, hash)
    return join(folder, hash)
  }

  async function read(hash: string): Promise<Buffer | undefined> {
    return readFile(pathOf(hash)).catch((error: unknown) => {
      if (!isAbsent(error)) throw error
      return deltas.read(hash)
    })
  }

  async function add(hash: string, bytes: Uint8Array): Promise<void> {
    const present = await read(hash).catch(() => null)
    if (present?.equals(bytes)) return deltas.learn(hash, bytes)
    // What is damaged is replaced by a whole file, which is read first.
    if (present !== undefined) return writeAtomically(pathOf(hash), bytes)
    const { files, written } = deltas.encode(hash, bytes)
    for (const [name, content] of files) await writeAtomically(join(folder, name), content)
    written()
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
      await addTo(id, folder, () => {
        if (bytes.length < IN_TURN_BYTES) return add(hash, bytes)
        const added = turn.then(() => add(hash, bytes))
        turn = added.catch(() => {})
        return added
      })
      return hash
    },

    async get(hash) {
      if (!isBlobHash(hash)) throw blobNotFound(id, hash)
      const bytes = await read(hash).catch((error: unknown) => {
        throw unusable(hash, `cannot be read (${messageOf(error)})`)
      })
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
        await link(join(from, name), join(to, name))
      } catch (error) {
        if (codeOf(error) !== 'EEXIST') await writeAtomically(join(to, name), await readFile(join(from, name)))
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

async function writeAtomically(path: string, bytes: Uint8Array): Promise<void> {
  const draft = `${path}.${randomUUID()}.tmp`
  const file = await open(draft, 'wx', FILE_MODE)
  try {
    await file.writeFile(bytes)
    await file.datasync()
    await rename(draft, path)
  } catch (error) {
    await rm(draft, { force: true })
    throw error
  } finally {
    await file.close()
  }
}
