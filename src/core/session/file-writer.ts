import { fdatasync, fdatasyncSync, fstatSync, ftruncateSync, writeSync } from 'node:fs'
import { promisify } from 'node:util'
import { crc32 } from 'node:zlib'
import type { RepriseError } from '../protocol/errors.ts'
import type { SessionEvent } from '../protocol/events.ts'
import { syncFolder } from './folders.ts'
import { type Chain, encodeLine } from './line-format.ts'
import { unlock } from './lock.ts'
import { breathe, type LogEnd, type LogFile } from './log-reader.ts'
import { type Extent, extended, NOTHING, writeCache } from './resume-cache.ts'
import type { LogWriter } from './store.ts'
import { logClosed, logDeleted, writeFailed } from './store-errors.ts'

const syncData = promisify(fdatasync)

/** Bounds the buffer of a caller that appends without ever yielding. */
const MAX_BUFFER = 8 * 1024 * 1024
/** While syncs take no longer, one that is only waited for runs on this thread, which saves the trip to a worker. */
const QUICK_SYNC_MS = 2

/** Appends to a log that is locked and open for appending, and unlocks it when closed. */
export class FileWriter implements LogWriter {
  readonly #log: LogFile
  /** Some network file systems do not. */
  readonly #countsLinks: boolean
  #chain: Chain
  /** Summed as it is written, so that a cache cannot vouch for what another hand has changed meanwhile. */
  readonly #written: Extent
  readonly #unsyncedFolders: string[]
  #buffer = ''
  #flushSoon: NodeJS.Immediate | undefined
  /** How many events are known to be on the disk. */
  #durable: number
  #syncing: Promise<void> | undefined
  #syncsAreQuick = false
  #closing: Promise<void> | undefined
  #failure: RepriseError | undefined

  /**
   * Drops whatever follows `end`. The first sync also covers `folders`, through which the log is reached.
   * `summed` need not be read again.
   */
  constructor(log: LogFile, end: LogEnd, folders: readonly string[], summed: Extent = NOTHING) {
    this.#log = log
    this.#chain = end
    this.#durable = end.seq
    this.#unsyncedFolders = [...folders]
    try {
      const { size, nlink } = fstatSync(log.fd)
      this.#countsLinks = nlink > 0
      if (size > end.offset) ftruncateSync(log.fd, end.offset)
      this.#written = extended(log.fd, summed, end.offset)
      if (end.unterminated) this.#write(Buffer.from('\n'))
    } catch (error) {
      throw this.#fail(error)
    }
  }

  get failed(): boolean {
    return this.#failure !== undefined
  }

  append(event: SessionEvent): void {
    if (this.#failure) throw this.#failure
    if (this.#closing) throw logClosed(this.#log.id)
    const { text, chain } = encodeLine(event, this.#chain)
    this.#chain = chain
    this.#buffer += text
    if (this.#buffer.length >= MAX_BUFFER) this.#flush()
    else this.#flushSoon ??= setImmediate(() => this.#flush())
  }

  async sync(inBackground = false): Promise<void> {
    const wanted = this.#chain.seq
    // A sync that is under way may have begun before the latest events were written. Then a second one follows.
    while (!this.#failure && this.#durable < wanted) {
      this.#syncing ??= this.#syncOnce(this.#syncsAreQuick && !inBackground)
      await this.#syncing
    }
    if (this.#failure) throw this.#failure
  }

  close(derived?: () => unknown): Promise<void> {
    this.#closing ??= Promise.allSettled([this.sync(), this.#syncing])
      .then(() => {
        const value = !this.#failure && derived?.()
        if (value) writeCache(this.#log, this.#written, { chain: this.#chain, value })
      })
      .finally(() => unlock(this.#log))
    return this.#closing
  }

  #write(bytes: Buffer): void {
    for (let written = 0; written < bytes.length; ) written += writeSync(this.#log.fd, bytes, written)
    this.#written.offset += bytes.length
    this.#written.sum = crc32(bytes, this.#written.sum)
  }

  #flush(): void {
    clearImmediate(this.#flushSoon)
    this.#flushSoon = undefined
    const bytes = Buffer.from(this.#buffer)
    this.#buffer = ''
    if (this.#failure || bytes.length === 0) return
    try {
      this.#write(bytes)
    } catch (error) {
      this.#fail(error)
    }
  }

  async #syncOnce(onThisThread: boolean): Promise<void> {
    this.#flush()
    if (this.#failure) return
    const written = this.#chain.seq
    const folders = this.#unsyncedFolders
      .splice(0)
      .map((folder) => syncFolder(folder).catch((error) => this.#fail(error)))
    try {
      const started = Date.now()
      const syncing = onThisThread ? fdatasyncSync(this.#log.fd) : syncData(this.#log.fd)
      this.#checkStillThere()
      await syncing
      this.#syncsAreQuick = Date.now() - started <= QUICK_SYNC_MS
    } catch (error) {
      this.#fail(error)
    }
    for (const folder of folders) await folder
    // The event loop turns during every sync, so that a run of quick steps starves nothing.
    if (onThisThread) await breathe()
    if (!this.#failure) this.#durable = written
    this.#syncing = undefined
  }

  /** A deleted file takes writes and syncs as ever, and keeps none of them. */
  #checkStillThere(): void {
    try {
      if (this.#countsLinks && fstatSync(this.#log.fd).nlink === 0) this.#failure ??= logDeleted(this.#log.path)
    } catch (error) {
      this.#fail(error)
    }
  }

  /** There is no retry: after a failed sync the kernel may drop the pages, and call the next sync a success. */
  #fail(cause: unknown): RepriseError {
    this.#failure ??= writeFailed('LOG_WRITE_FAILED', this.#log.path, cause, this.#log.id)
    return this.#failure
  }
}
