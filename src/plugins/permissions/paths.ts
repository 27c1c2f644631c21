import { basename, dirname, isAbsolute, join, resolve } from 'node:path'
import picomatch from 'picomatch'
import { inWorktree, isWithin, plainSpelling, type Worktree } from '../../api.ts'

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
  /** The machine takes no snapshots, so an edit there cannot be taken back. */
  hasNoUndo?: boolean
  /** The worktree that holds the workspace. A rule on a path of the project holds for its copy too. */
  worktree?: Worktree
  /** Set if the work is a guest's: what is hidden from it, though it may lie among the software. */
  keptFromGuest?: readonly string[]
  /** What a guest may read all the same. */
  shownToGuest?: readonly string[]
}

/** A glob that is anchored at absolute folders. Matching a folder matches all that lies below it. */
export interface PathPattern {
  /** The fixed part of the glob, under each root that it applies to. */
  bases: readonly string[]
  /** Whether it matches just its bases, whole, so that its files can be known without a search. */
  whole: boolean
  matches(file: string): boolean
  /** Set for a deny rule on this computer. */
  links?: OtherNames
}

/** The hard links to the files that a pattern matches. */
export interface OtherNames {
  has(file: string): boolean
  /** Those at or below a real path that the pattern does not match. */
  below(folder: string): Promise<string[]>
}

/** Where a walk ends. */
export const MAX_ENTRIES = 200_000

/** Whether `pattern` matches `file` under any of its names. */
export function reaches({ matches, links }: PathPattern, file: string): boolean {
  return matches(file) || (links?.has(file) ?? false)
}

/** `alsoAt` gives further spellings of a base, such as where its symlinks lead. With `twins`, lookalike names match. */
export function pathPattern(
  pattern: string,
  places: Places,
  alsoAt: (base: string) => string[],
  twins = true,
): PathPattern {
  const segments = pattern.replace(/\/+$/, '').split('/')
  const firstGlob = segments.findIndex((segment) => /[*?[{(]/.test(segment.replace(/\\./g, '')))
  const fixed = (firstGlob < 0 ? segments : segments.slice(0, firstGlob)).join('/').replace(/\\(.)/g, '$1')
  const glob = firstGlob < 0 ? '**' : segments.slice(firstGlob).join('/')
  const spelt = anchors(isAbsolute(pattern) ? `/${fixed}` : fixed, places)
  const bases = [...new Set([...spelt, ...spelt.flatMap(alsoAt)])]
  const whole = glob === '**'
  const plain = (path: string): string => (twins ? plainSpelling(path) : path)
  const fits = picomatch(plain(glob), { dot: true, nocase: places.ignoreCase, nonegate: true })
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
  return { bases, whole, matches: (file) => bases.some((base) => matchesUnder(plain(base), plain(file))) }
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

/** Why a path is sensitive, and the text that an allow rule must hold to count as naming it. */
export interface Sensitivity {
  what: string
  marker: string
}

const SECRETS: readonly [RegExp, string][] = [
  [
    /(\.env)(?!\.(?:example|sample|template|dist|defaults)$)(?:rc|\.[^/]*)?$(?<!\.(?:[cm]?[jt]sx?|md))/i,
    'an environment file',
  ],
  [/\/(id_(?:rsa|dsa|ecdsa|ed25519))[^/]*$(?<!\.pub)/i, 'a private key'],
  [/(\.(?:pem|key|p12|pfx|ppk|jks|keystore))$(?<!\/(?:cacert|ca-bundle|roots|fullchain)\.pem)/i, 'a private key'],
  [/\/(\.(?:ssh|gnupg|aws|netrc|git-credentials))(?:\/|$)/i, 'a store of credentials'],
]

const OPEN_IN_HOME = ['AGENTS.md', 'CLAUDE.md', 'skills', 'commands', 'agents']
const OWN = "the agent's own configuration"

const CONTROLS: readonly [RegExp, string][] = [
  [/\/(\.git)(?:\/|$)/i, "part of git's internals"],
  [/\/(\.husky)(?:\/|$)/i, "among git's hooks"],
  [/\/(\.reprise|\.mcp\.json|\.claude(?=\/(?:settings[^/]*\.json|hooks)))(?:\/|$)/i, OWN],
]

/** Whether reading or writing `file` needs more than the mode's usual say. */
export function sensitivity(action: string, file: string, places: Places): Sensitivity | undefined {
  // What lies above the workspace does not make its files sensitive.
  const root = places.roots.find((folder) => isWithin(file, folder))
  if (isWithin(file, places.home) && !(root && root !== places.home && isWithin(root, places.home))) {
    if (action === 'read' && isOpenToRead(file, places)) return firstMatch(SECRETS, file.slice(places.home.length))
    return { what: 'in the home of Reprise', marker: basename(places.home) }
  }
  const isControl = (each: string): boolean =>
    file === each || file === (places.worktree && inWorktree(places.worktree, each))
  if (action === 'write' && places.controls?.some(isControl)) return { what: OWN, marker: basename(file) }
  const path = root && root !== '/' ? file.slice(root.length) : file
  const match = firstMatch(action === 'write' ? [...SECRETS, ...CONTROLS] : SECRETS, path)
  // A workspace that holds the home does not make the user's own settings a project's files.
  const dotted =
    root &&
    isWithin(places.userHome, root) &&
    /^\/(\.[^/]+|Library(?=\/|$))/.exec(file.slice(places.userHome.length))?.[1]
  const isOpen = (): boolean => action === 'read' && (isOpenToRead(file, places) || places.isSoftware?.(file) === true)
  if (match || !dotted || !isWithin(file, places.userHome) || isOpen()) return match
  return { what: 'among your own settings', marker: dotted }
}

function firstMatch(patterns: readonly [RegExp, string][], path: string): Sensitivity | undefined {
  for (const [pattern, what] of patterns) {
    const marker = pattern.exec(path)?.[1]
    if (marker) return { what, marker }
  }
  return undefined
}

/** Whether the work is a guest's, and `file` is no part of what it may use so. */
export function isBeyondGuest(action: string, file: string, places: Places): boolean {
  const { keptFromGuest, roots, userHome, isSoftware } = places
  if (!keptFromGuest || roots.some((root) => isWithin(file, root))) return false
  if (action === 'read' && places.shownToGuest?.some((path) => isWithin(file, path))) return false
  if (action !== 'read' || sensitivity(action, file, places)) return true
  if (isOpenToRead(file, places)) return false
  const kept = isSoftware?.(userHome) ? [...keptFromGuest, userHome] : keptFromGuest
  return !isSoftware?.(file) || kept.some((path) => isWithin(file, path))
}

/** What is there for the model, though it may lie outside the workspace: parts of the home, and skills. */
export function isOpenToRead(file: string, { home, blobs, userHome, roots }: Places): boolean {
  if (blobs && isWithin(file, blobs)) return true
  if (OPEN_IN_HOME.some((name) => isWithin(file, `${home}/${name}`))) return true
  if (['CLAUDE.md', 'rules'].some((name) => isWithin(file, `${userHome}/.claude/${name}`))) return true
  // The skills of the user, of a root, or of a folder above one.
  const owner = /^(.*?\/)\.(?:agents|claude)\/skills(?:\/|$)/.exec(file)?.[1]
  return owner !== undefined && [userHome, ...roots].some((folder) => `${folder}/`.startsWith(owner))
}
