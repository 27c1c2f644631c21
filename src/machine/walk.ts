import { promises } from 'node:fs'

/** Left out for their size. Rules still hold for a path in them that a call names. */
const SKIPPED = ['.git', 'node_modules']
const MAX_ENTRIES = 200_000

/** The paths below `folder` that `wanted` picks, nearest first. It enters neither a symlink nor a folder that was picked. */
export async function findBelow(
  folder: string,
  wanted: (path: string) => boolean,
  limit = MAX_ENTRIES,
): Promise<string[]> {
  const found: string[] = []
  const folders = [folder.replace(/\/$/, '')]
  let seen = 0
  for (const parent of folders) {
    for (const entry of await promises.readdir(`${parent}/`, { withFileTypes: true }).catch(() => [])) {
      const path = `${parent}/${entry.name}`
      if (wanted(path)) found.push(path)
      else if (entry.isDirectory() && !SKIPPED.includes(entry.name)) folders.push(path)
      if (++seen >= MAX_ENTRIES || found.length >= limit) return found
    }
  }
  return found
}
