// Looks at paths that a command may have tampered with: nothing here throws, or waits on a FIFO.
import { lstatSync, readFileSync, type Stats, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { attempt } from '../core/protocol/attempt.ts'

const MAX_TEXT_BYTES = 4_000_000

/** What is at `path` itself, if anything can be seen there. */
export function visibleEntry(path: string): Stats | undefined {
  return attempt(() => lstatSync(path, { throwIfNoEntry: false }))
}

/** What `path` leads to, through any symlinks, if anything can be seen there. */
export function visibleTarget(path: string): Stats | undefined {
  return attempt(() => statSync(path, { throwIfNoEntry: false }))
}

/** The text of a regular file of modest size. */
export function textAt(file: string): string | undefined {
  const stats = visibleTarget(file)
  if (!stats?.isFile() || stats.size > MAX_TEXT_BYTES) return undefined
  return attempt(() => readFileSync(file, 'utf8'))
}

/** An absolute path and each folder above it, nearest first. */
export function lineage(path: string): string[] {
  const paths = [path]
  for (let above = dirname(path); above !== paths.at(-1); above = dirname(above)) paths.push(above)
  return paths
}
