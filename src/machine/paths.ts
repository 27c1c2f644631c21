import { readlinkSync, realpathSync } from 'node:fs'
import { homedir } from 'node:os'
import { basename, dirname, isAbsolute, join, resolve } from 'node:path'
import type { Blobs } from '../core/protocol/agent.ts'
import { attempt } from '../core/protocol/attempt.ts'

const MAX_LINKS = 40

/** `file` as an absolute path, with `~` expanded. `..` is left in, since a symlink before it changes its meaning. */
export function absolutePath(cwd: string, file: string): string {
  if (file === '~' || file.startsWith('~/')) return homedir() + file.slice(1)
  return isAbsolute(file) ? file : `${cwd}/${file}`
}

/** A path of the config, made absolute. */
export function expandPath(path: string, cwd: string, home: string): string {
  return resolve(cwd, /^~(\/|$)/.test(path) ? join(home, path.slice(1)) : path)
}

/** Where an absolute path really leads, even if it does not exist yet or ends in a dangling symlink. */
export function realPath(file: string): string {
  let links = 0
  const follow = (path: string): string => {
    try {
      return realpathSync.native(path)
    } catch {
      if (dirname(path) === path) return path
      const folder = follow(dirname(path))
      const inFolder = join(folder, basename(path))
      const target = attempt(() => readlinkSync(inFolder))
      if (target === undefined || ++links > MAX_LINKS) return inFolder
      return follow(isAbsolute(target) ? target : `${folder}/${target}`)
    }
  }
  return follow(file)
}

/** The real path of the folder that holds a session's blobs, if they are files of this machine. */
export function blobFolder(blobs: Blobs): string | undefined {
  const anyBlob = blobs.locate('0'.repeat(64))
  return isAbsolute(anyBlob) ? realPath(dirname(anyBlob)) : undefined
}
