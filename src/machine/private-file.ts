import { randomUUID } from 'node:crypto'
import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'

/** Writes `content` in one step, to a file and folders that only this user can open. */
export function writePrivate(file: string, content: string | Uint8Array, { flush = false } = {}): void {
  const draft = `${file}.${randomUUID()}.tmp`
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
    writeFileSync(draft, content, { mode: 0o600, flag: 'wx', flush })
    renameSync(draft, file)
  } finally {
    if (existsSync(draft)) rmSync(draft)
  }
}

/** The same for `value` as JSON, which is on disk when this returns. */
export function writePrivateJson(file: string, value: unknown): void {
  writePrivate(file, `${JSON.stringify(value, null, 2)}\n`, { flush: true })
}
