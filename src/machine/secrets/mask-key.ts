import { createHmac, randomBytes } from 'node:crypto'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { textAt } from '../inspect.ts'

/** The file in the home that holds the key of the tags. */
export const MASK_KEY_FILE = 'mask-key'

/** The home's key, made on first use. Where none can be kept, masks hold for this process only. */
export function maskKey(home: string): string {
  const file = join(home, MASK_KEY_FILE)
  const fresh = randomBytes(32).toString('hex')
  try {
    mkdirSync(home, { recursive: true, mode: 0o700 })
    writeFileSync(file, fresh, { flag: 'wx', mode: 0o600 })
    return fresh
  } catch {
    return textAt(file) || fresh
  }
}

export function tagOf(key: string, text: string): string {
  return createHmac('sha256', key).update(text).digest('hex').slice(0, 12)
}
