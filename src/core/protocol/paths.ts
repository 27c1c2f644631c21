import { relative } from 'node:path'
import { type Intent, isWithin } from './intents.ts'
import type { FileKind } from './machine.ts'

const UNTIDY = /\/\.{0,2}(?:\/|$)/

/** A path as people and models should see it: relative inside the workspace, absolute outside. */
export function displayPath(cwd: string, file: string): string {
  if (!isWithin(file, cwd)) return file
  // `relative` is slow, and only a path that needs tidying needs it.
  return file[cwd.length] === '/' && !UNTIDY.test(file) ? file.slice(cwd.length + 1) : relative(cwd, file) || '.'
}

/** How to show `file`, which is the path of the judged `intent` or lies below it. */
export function shownPath(cwd: string, intent: Intent, file = intent.resource): string {
  const { scratch, via, resource } = intent
  return displayPath(cwd, scratch && via ? via + file.slice(resource.length) : file)
}

/** What stands at a real path, in words: "a folder", "a pipe". */
export function describeKind(kind: FileKind): string {
  return kind === 'link' ? 'a symlink that does not resolve' : `a ${kind}`
}

/** Whether a real path is among the files under `root`. A clone's symlink must not send other files to a provider. */
export function isProjectFile(real: string, root: string): boolean {
  return isWithin(real, root) && !relative(root, real).split('/').includes('.git')
}
