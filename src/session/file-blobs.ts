import { randomUUID } from 'node:crypto'
import { link, open, readFile, rename, rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import type { Blobs } from '../protocol/agent.ts'
import { codeOf, messageOf, RepriseError } from '../protocol/errors.ts'
import { sha256 } from '../protocol/hash.ts'
import { FILE_MODE, isAbsent, makeFolders, namesIn, syncFolder } from './folders.ts'
import { isBlobHash } from './names.ts'
import { blobNotFound, writeFailed } from './store-errors.ts'

/** The blobs of session `id`, one file each in `folder`. */
export function fileBlobs(id: string, folder: string): Blobs {
  function locate(hash: string): string {
    if (!isBlobHash(hash)) throw blobNotFound(id, hash)
    return join(folder, hash)
  }

  return {
    locate,

    async put(bytes) {
      const hash = sha256(bytes)
      const path = locate(hash)
      await addTo(id, folder, async () => {
        const present = await readFile(path).catch(() => undefined)
        if (!present?.equals(bytes)) await writeAtomically(path, bytes)
      })
      return hash
    },

    async get(hash) {
      const path = locate(hash)
      const unusable = (why: string): RepriseError =>
        new RepriseError('BLOB_DAMAGED', `${path} ${why}. Restore it from a backup, or start a new session.`)
      const bytes = await readFile(path).catch((error: unknown) => {
        throw isAbsent(error) ? blobNotFound(id, hash) : unusable(`cannot be read (${messageOf(error)})`)
      })
      if (sha256(bytes) !== hash) throw unusable('no longer matches its hash')
      return bytes
    },
  }
}

/** Gives session `id`, whose blobs are in `to`, those in `from`: as hard links, or else as copies. */
export async function copyBlobFiles(id: string, from: string, to: string): Promise<void> {
  const hashes = namesIn(from).filter(isBlobHash)
  if (hashes.length === 0) return
  await addTo(id, to, async () => {
    for (const hash of hashes) {
      try {
        await link(join(from, hash), join(to, hash))
      } catch (error) {
        if (codeOf(error) !== 'EEXIST') await writeAtomically(join(to, hash), await readFile(join(from, hash)))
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
