import {
  closeSync,
  constants,
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { attempt } from '../protocol/attempt.ts'
import { codeOf, messageOf, RepriseError } from '../protocol/errors.ts'
import { FILE_MODE } from './folders.ts'
import type { LogFile } from './log-reader.ts'
import { sessionLocked } from './store-errors.ts'

type TryLock = (fd: number) => boolean

const PACKAGE = 'fs-native-extensions'

let tryLock: TryLock | undefined

/**
 * Takes the system's lock on an open log, or fails with `SESSION_LOCKED`. The lock belongs to the descriptor, so
 * it refuses a second one in this process too, dies with the process, and is not inherited by children.
 * On Linux it is an open file description lock, and on macOS `flock`. A failure closes the descriptor.
 */
export function lock(log: LogFile): void {
  let locked = false
  try {
    tryLock ??= loadTryLock()
    locked = tryLock(log.fd)
  } catch (cause) {
    throw new RepriseError(
      'LOCK_UNAVAILABLE',
      `cannot lock ${log.path} (${messageOf(cause)}). Set REPRISE_HOME to a folder on a local disk, and check that ${PACKAGE} is installed.`,
      { cause },
    )
  } finally {
    if (!locked) closeSync(log.fd)
  }
  if (!locked) throw sessionLocked(log.id, holder(log))
  attempt(() => writeFileSync(pidFile(log), `${process.pid}\n`, { mode: FILE_MODE }))
}

/** Closes a locked log, which frees it. */
export function unlock(log: LogFile): void {
  attempt(() => unlinkSync(pidFile(log)))
  attempt(() => closeSync(log.fd))
}

/** Whether the process that last took the lock is still there. It is good enough to show, never to decide by. */
export function seemsHeld(log: Pick<LogFile, 'path'>): boolean {
  const pid = existsSync(pidFile(log)) && holder(log)
  return Boolean(pid && attempt(() => process.kill(pid, 0)) && (attempt(() => writesTo(pid, log.path)) ?? true))
}

/** The number of a process that was killed passes to another. This throws where there is no /proc to tell them apart. */
function writesTo(pid: number, path: string): boolean {
  const [folder, file] = [`/proc/${pid}/fd`, realpathSync(path)]
  return readdirSync(folder).some((fd) =>
    attempt(() => readlinkSync(join(folder, fd)) === file && lstatSync(join(folder, fd)).mode & constants.S_IWUSR),
  )
}

/** The system does not tell who holds such a lock. This file does, for people to read. */
function pidFile(log: Pick<LogFile, 'path'>): string {
  return join(dirname(log.path), 'writer.pid')
}

function holder(log: Pick<LogFile, 'path'>): number | undefined {
  return Number(attempt(() => readFileSync(pidFile(log), 'utf8'))) || undefined
}

/** The package's loader takes some 25 ms to find a binding that loads in 1 ms, so it is only the fallback. */
function loadTryLock(): TryLock {
  const prebuilt = `${PACKAGE}/prebuilds/${process.platform}-${process.arch}/${PACKAGE}.node`
  const binding = attempt(() => {
    const addon = { exports: {} }
    let folder = fileURLToPath(import.meta.url)
    do folder = dirname(folder)
    while (folder !== dirname(folder) && !existsSync(`${folder}/node_modules/${PACKAGE}`))
    process.dlopen(addon, `${folder}/node_modules/${prebuilt}`)
    return addon.exports
  }) as { tryLock(fd: number, offset: number, length: number, exclusive: boolean): void } | undefined
  if (!binding) return (createRequire(import.meta.url)(PACKAGE) as { tryLock: TryLock }).tryLock
  return (fd) => {
    try {
      binding.tryLock(fd, 0, 0, true)
      return true
    } catch (error) {
      if (codeOf(error) === 'EAGAIN') return false
      throw error
    }
  }
}
