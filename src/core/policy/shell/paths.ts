import { posix } from 'node:path'
import type { Intent } from '../../protocol/intents.ts'
import type { Arg } from './analysis.ts'
import { either, type Folders, report, type Scope, spend } from './analysis.ts'

/** A path as a command names it. It has no `path` when that is computed. */
export interface PathUse extends Pick<Intent, 'recursive'> {
  action: 'read' | 'write'
  path: string | undefined
}

const STREAM = /^\/dev\/(null|zero|u?random|stdin|stdout|stderr|fd\/\d+)$/

/** `path` as seen from `folder`. A `..` stays, since a symlink before it decides where it leads. */
export function absolute(path: string, folder: string): string {
  const segments = (path.startsWith('/') ? path : `${folder}/${path}`).split('/')
  return `/${segments.filter((segment) => segment !== '' && segment !== '.').join('/')}`
}

/** Every place that `path` may name. */
export function locate(path: string | undefined, folders: Folders): Folders {
  if (path?.startsWith('/')) return [absolute(path, '/')]
  if (path === undefined || folders === 'unknown') return 'unknown'
  return folders.map((folder) => absolute(path, folder))
}

/** Where `cd` may lead. It drops a `..` together with the name before it, but can also follow the disk. */
export function destinations(path: string | undefined, folders: Folders): Folders {
  const places = locate(path, folders)
  return places === 'unknown' ? places : either(places.map(posix.normalize), places)
}

/** Reports a path, and says whether it could be placed. */
export function reportPath(scope: Scope, { action, path, recursive }: PathUse, operand?: Intent['operand']): boolean {
  const places = locate(path, scope.folders)
  if (places === 'unknown') return false
  for (const resource of places) {
    if (!STREAM.test(resource)) {
      report(scope, { action, resource, ...(operand && { operand }), ...(recursive && { recursive }) })
    } else if (action === 'write' && /std|fd/.test(resource)) {
      scope.analysis.descriptors.reopened = true
      if (!/(out|err|\/[12]|\/63)$/.test(resource)) scope.analysis.descriptors.rewired = true
    }
  }
  return true
}

/** Reports as read each argument, or value of an option, that names something that exists. */
export function guessPaths(scope: Scope, args: readonly Arg[]): void {
  for (const { value } of args) {
    if (!value || value.length > 4096) continue
    const candidates = [value, /^[\w-]+=@?(.+)/s.exec(value)?.[1], /^(?:@|-\w(?=[./]))(.+)/s.exec(value)?.[1]]
    for (const candidate of candidates) {
      const places = locate(candidate, scope.folders)
      if (places === 'unknown') continue
      spend(scope, places.length)
      for (const path of places) {
        if (scope.analysis.context.exists(path)) reportPath(scope, { action: 'read', path }, 'guessed')
      }
    }
  }
}
