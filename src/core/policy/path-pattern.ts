import { dirname, isAbsolute, join, resolve } from 'node:path'
import picomatch from 'picomatch'
import { isWithin } from '../protocol/intents.ts'

/** Where a session works. All are real, absolute paths. */
export interface Places {
  /** The workspace first, then the folders that count as part of it. */
  roots: readonly string[]
  userHome: string
  /** The home of Reprise. */
  home: string
  /** This session's blobs, which results point to. */
  blobs: string | undefined
  /** The patches and plugins in force, wherever they lie. */
  controls?: readonly string[]
  /** Whether a path belongs to a toolchain or to an installed library. */
  isSoftware?(file: string): boolean
  ignoreCase: boolean
}

/** A glob that is anchored at absolute folders. Matching a folder matches all that lies below it. */
export interface PathPattern {
  /** The fixed part of the glob, under each root that it applies to. */
  bases: readonly string[]
  /** Whether it matches just its bases, whole, so that its files can be known without a search. */
  whole: boolean
  matches(file: string): boolean
}

/** `alsoAt` gives further spellings of a base, such as where its symlinks lead. */
export function pathPattern(pattern: string, places: Places, alsoAt: (base: string) => string[]): PathPattern {
  const segments = pattern.replace(/\/+$/, '').split('/')
  const firstGlob = segments.findIndex((segment) => /[*?[{(]/.test(segment.replace(/\\./g, '')))
  const fixed = (firstGlob < 0 ? segments : segments.slice(0, firstGlob)).join('/').replace(/\\(.)/g, '$1')
  const glob = firstGlob < 0 ? '**' : segments.slice(firstGlob).join('/')
  const spelt = anchors(isAbsolute(pattern) ? `/${fixed}` : fixed, places)
  const bases = [...new Set([...spelt, ...spelt.flatMap(alsoAt)])]
  const whole = glob === '**'
  const fits = picomatch(glob, { dot: true, nocase: places.ignoreCase, nonegate: true })
  const fold = (path: string): string => (places.ignoreCase ? path.toLowerCase() : path)

  const matchesUnder = (base: string, file: string): boolean => {
    if (!isWithin(fold(file), fold(base))) return false
    if (whole) return true
    // A glob's wildcards do not match a line break, which a file's name may hold.
    const below = file
      .slice(base.length)
      .replace(/^\//, '')
      .replace(/[\n\r\u2028\u2029]/g, '_')
    for (let path = below; path !== '.' && path !== ''; path = dirname(path)) if (fits(path)) return true
    return false
  }
  return { bases, whole, matches: (file) => bases.some((base) => matchesUnder(base, file)) }
}

/** The pattern that matches `file` and nothing beside it. */
export function literalPath(file: string, [workspace = '/']: Places['roots']): string {
  const spelt = file !== workspace && isWithin(file, workspace) ? file.slice(workspace.length).replace(/^\//, '') : file
  return spelt.replace(/[*?[\]{}()\\]|^[~!]/g, '\\$&').replace(/^\\~|^(?=\s)/, (start) => `./${start.slice(1)}`)
}

function anchors(fixed: string, { roots, userHome }: Places): string[] {
  if (fixed === '~' || fixed.startsWith('~/')) return [join(userHome, fixed.slice(1))]
  // `../x` is beside the workspace, not beside each added folder.
  return (fixed.startsWith('..') ? roots.slice(0, 1) : roots).map((root) => resolve(root, fixed))
}
