// Tells whether dist was built from the files as they are now. It needs no package, so it works before an install.
import { createHash } from 'node:crypto'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const root = fileURLToPath(new URL('..', import.meta.url))
export const dist = join(root, 'dist')
export const STAMP = '.stamp'

/** The paths of all the files under `folder`, in a fixed order. */
export function filesUnder(folder) {
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true })
  return entries.flatMap((entry) => (entry.isFile() ? join(entry.parentPath, entry.name) : [])).sort()
}

/** A digest of all that a build reads. */
export function sourceStamp() {
  const hash = createHash('sha256')
  const settings = ['package.json', 'package-lock.json', 'tsconfig.json'].map((name) => join(root, name))
  for (const file of [...settings, ...['src', 'web', 'scripts'].flatMap((folder) => filesUnder(join(root, folder)))]) {
    if (existsSync(file)) hash.update(`${file.slice(root.length)}\0`).update(readFileSync(file))
  }
  return hash.digest('hex')
}

/** Whether the last build was of these sources, and all its files are still there. */
export function isBuilt() {
  if (!existsSync(join(dist, STAMP))) return false
  const [stamp, ...files] = readFileSync(join(dist, STAMP), 'utf8').split('\n')
  return stamp === sourceStamp() && files.every((file) => existsSync(join(dist, file)))
}
