// Looks at paths that a command may have tampered with: nothing here throws, or waits on a FIFO.
import { lstatSync, readFileSync, type Stats, statSync } from 'node:fs'
import { dirname } from 'node:path'

const MAX_TEXT_BYTES = 4_000_000

/** What is at `path` itself, if anything can be seen there. */
export function entryAt(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false })
  } catch {
    return undefined
  }
}

/** The text of a regular file of modest size. */
export function textAt(file: string): string | undefined {
  try {
    const stats = statSync(file, { throwIfNoEntry: false })
    return stats?.isFile() && stats.size <= MAX_TEXT_BYTES ? readFileSync(file, 'utf8') : undefined
  } catch {
    return undefined
  }
}

/** An absolute path and each folder above it, nearest first. */
export function lineage(path: string): string[] {
  return dirname(path) === path ? [path] : [path, ...lineage(dirname(path))]
}
