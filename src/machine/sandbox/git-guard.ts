// Git runs what a repository's hooks and config name, with the rights of whoever runs git. So after a command they are
// checked, in every repository that it could write. The watchdog runs this same code, from its text, after the harness has
// died: this file imports nothing and keeps no constants, and `GUARD_FUNCTIONS` lists every function.

/** A file that git obeys. */
export interface Obeyed {
  /** A pointer names a git dir, or is a link to one or to its hooks. */
  kind: 'config' | 'hook' | 'pointer'
  /** Its bytes as Latin-1, or for a pointer where it leads. A very large file has its hash. */
  text: string
  mode: number
  changedAt: number
  /** The git dir that it belongs to. */
  owner: string
}

/** Where a command may have changed something. */
interface Area {
  /** The real folders that it could write. */
  roots: string[]
  /** What in them it could not, and so is the user's doing. */
  skipped: string[]
}

/** A line of a git config, with the header of its section. A header has no line. */
type ConfigLine = { header: string; line: string }

/** What a command's changes are judged against. */
export interface Guard extends Area {
  before: Record<string, Obeyed>
  /** No command ran between these two times, so what changed then is the user's too. */
  idle: [from: number, to: number]
  /** It only moved the work tree to another commit, which may have other hooks in that tree. */
  trustsTree: boolean
}

/** What was last seen in each folder. A folder whose change time stands need not be listed again. */
export type Listings = Map<string, ReturnType<typeof listingOf>>

function nodeFs(): typeof import('node:fs') {
  return process.getBuiltinModule('node:fs')
}

function attempt<T>(action: () => T): T | undefined {
  try {
    return action()
  } catch {
    return undefined
  }
}

function isAmong(path: string, folders: readonly string[]): boolean {
  return folders.some((folder) => path === folder || path.startsWith(folder === '/' ? folder : `${folder}/`))
}

/** A command may have locked a folder to keep what it planted there. */
function unlock(folder: string): void {
  const { mode } = nodeFs().lstatSync(folder)
  if ((mode & 0o700) !== 0o700) nodeFs().chmodSync(folder, mode | 0o700)
}

/** What matters here of the `entries` of `folder`. Its change time was taken, at the time `now`, before they were read. */
export function listingOf(
  folder: string,
  entries: readonly import('node:fs').Dirent[],
  changedAt: number,
  now: number,
): { changedAt: number; folders: string[]; isGit: boolean; hasPointer: boolean } {
  const isNamed = /\/\.git$/i.test(folder)
  const folders: string[] = []
  const marks: string[] = []
  let hasPointer = false
  for (const entry of entries) {
    const { name } = entry
    const isFolder = entry.isDirectory()
    if (isFolder && !(isNamed && ['objects', 'refs', 'logs', 'lfs'].includes(name)))
      folders.push(`${folder === '/' ? '' : folder}/${name}`)
    if (!/^(?:head|objects|commondir|\.git)$/i.test(name)) continue
    marks.push(name.toLowerCase())
    hasPointer ||= !isFolder && name.startsWith('.')
  }
  const isGit = isNamed || (marks.includes('head') && (marks.includes('objects') || marks.includes('commondir')))
  // A change within one tick of the kernel's clock would not show.
  return { changedAt: changedAt < now - 50 ? changedAt : -1, folders, isGit, hasPointer }
}

/** The git dirs below `roots`, and the `.git` files and links. Locked folders that changed `since` are opened. */
function findRepositories(guard: Area, listings: Listings, since: number, knownOnly: boolean): string[] {
  const found: string[] = []
  const folders = guard.roots.filter((root) => !guard.roots.some((other) => other !== root && isAmong(root, [other])))
  const skipped = new Set(guard.skipped)
  const fs = nodeFs()
  const now = Date.now()
  for (const folder of folders) {
    if (skipped.has(folder)) continue
    let listing = listings.get(folder)
    const changedAt = knownOnly && listing ? listing.changedAt : attempt(() => fs.lstatSync(folder).ctimeMs)
    if (changedAt === undefined) continue
    if (listing?.changedAt !== changedAt) {
      if (changedAt >= since) attempt(() => unlock(folder))
      const entries = attempt(() => fs.readdirSync(folder, { withFileTypes: true })) ?? []
      listing = listingOf(folder, entries, changedAt, now)
      listings.set(folder, listing)
    }
    if (listing.isGit) found.push(folder)
    if (listing.hasPointer) found.push(`${folder}/.git`)
    for (const each of listing.folders) folders.push(each)
  }
  return found
}

function configLines(config: string): ConfigLine[] {
  let header = ''
  return config.split(/(?<!\\\r?)\n/).flatMap((line) => {
    if (!/^(\xef\xbb\xbf)?\s*\[/.test(line)) return /^\s*([#;][^\n]*)?$/.test(line) ? [] : { header, line }
    header = line.trim()
    return { header, line: '' }
  })
}

/** Whether a line of a config in `gitDir` is known to name no program. */
function isHarmless({ header, line }: ConfigLine, gitDir: string, roots: readonly string[]): boolean {
  const keys: Record<string, string> = {
    core: 'repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|(auto|safe)crlf|eol|sparsecheckout(cone)?|quotepath|untrackedcache|longpaths',
    extensions: 'objectformat|refstorage|worktreeconfig|partialclone|relativeworktrees',
    remote: '(push)?url|fetch|push|promisor|partialclonefilter|tagopt|prune|mirror|pushdefault|gh-resolved',
    branch: '(push)?remote|merge|rebase|description|autosetup(merge|rebase)|[\\w-]+-base',
    submodule: 'url|active|branch|ignore|recurse',
    user: 'name|email|signingkey',
    commit: 'gpgsign|template|verbose|cleanup',
    tag: 'gpgsign|sort',
    init: 'defaultbranch',
    pull: 'rebase|ff',
    push: 'default|autosetupremote|followtags',
    fetch: 'prune',
    merge: 'ff|conflictstyle',
    rebase: 'auto(stash|squash)|updaterefs',
    rerere: 'enabled',
    gc: 'auto',
    index: 'sparse',
    blame: 'ignorerevsfile',
    lfs: 'repositoryformatversion|access|locksverify',
    color: 'ui',
    diff: 'algorithm|renames|colormoved|indentheuristic|mnemonicprefix|noprefix',
    status: '\\w+',
    log: 'date|decorate|follow',
    advice: '\\w+',
  }
  const section = /^\[(\w+)(?: "[^"\\]*")?\]$/.exec(header)?.[1]?.toLowerCase() ?? ''
  if (line === '') return section !== ''
  // A submodule's git dir names its work tree, which git would write.
  const tree = section === 'core' && /^\s*worktree *= *([\w./-]+)$/i.exec(line)?.[1]
  if (tree) return isAmong(process.getBuiltinModule('node:path').resolve(gitDir, tree), roots)
  // An alias with no arguments is only another name for a command.
  if (section === 'alias') return /^\s*[\w-]+ *= *[a-z][a-z-]*\s*$/.test(line)
  // A backslash may continue the line, and `NAME::` in a URL runs a helper.
  return (
    Object.hasOwn(keys, section) &&
    new RegExp(`^\\s*(${keys[section]}) *=[^\\\\]*$`, 'i').test(line) &&
    !line.includes('::')
  )
}

/** Every file below `roots` that git obeys, by its real path. With `knownOnly`, no new repository is looked for. */
export function obeyedFiles(guard: Area, listings: Listings, since: number, knownOnly = false): Guard['before'] {
  const { basename, dirname, join, resolve } = process.getBuiltinModule('node:path')
  const files: Guard['before'] = {}
  const visited = new Set<string>()
  // Most of these files are not there, and an error costs many times what a look does.
  const entryAt = (path: string) => attempt(() => nodeFs().lstatSync(path, { throwIfNoEntry: false }))
  const real = (path: string): string => (entryAt(path) && attempt(() => nodeFs().realpathSync.native(path))) ?? path
  const isOurs = (path: string): boolean => isAmong(path, guard.roots) && !isAmong(path, guard.skipped)
  const note = (kind: Obeyed['kind'], path: string, owner: string, leadsTo?: string): string => {
    const entry = isOurs(path) ? entryAt(path) : undefined
    if (!entry || entry.isDirectory()) return ''
    const bytes = entry.isFile() && entry.size < 1e8 ? attempt(() => nodeFs().readFileSync(path)) : undefined
    const hash = bytes && bytes.length > 500_000 && process.getBuiltinModule('node:crypto').hash('sha256', bytes)
    const text = leadsTo ?? (hash ? `\0${hash}` : (bytes?.toString('latin1') ?? `\0${entry.ctimeMs}`))
    files[path] = { kind, text, mode: entry.mode, changedAt: entry.ctimeMs, owner }
    return text
  }
  /** Where `path` leads, having noted it if it is a link. */
  const followed = (path: string, owner: string): string => {
    const own = join(real(dirname(path)), basename(path))
    if (entryAt(own)?.isSymbolicLink()) note('pointer', own, owner, real(own))
    return real(own)
  }
  const pointedTo = (path: string, owner: string): string | undefined => {
    const file = followed(path, owner)
    const entry = attempt(() => nodeFs().statSync(file, { throwIfNoEntry: false }))
    if (entry?.isDirectory()) return file
    const text = entry?.isFile() && entry.size < 5000 ? attempt(() => nodeFs().readFileSync(file, 'utf8')) : undefined
    const named = text?.replace(/^gitdir: |[\r\n]+$/g, '')
    const target = named ? real(named.startsWith('/') ? named : `${dirname(path)}/${named}`) : undefined
    note('pointer', file, owner, target ?? '')
    return target
  }
  const addHooks = (folder: string, owner: string): void => {
    const hooks = followed(folder, owner)
    // No name that git runs has a dot in it.
    const names = attempt(() => nodeFs().readdirSync(hooks))?.filter((name) => !name.includes('.')) ?? []
    for (const name of names) note('hook', followed(join(hooks, name), owner), owner)
    // Husky's hooks only run their namesakes in the folder above.
    if (hooks.endsWith('/.husky/_')) addHooks(dirname(hooks), owner)
  }
  const addConfig = (path: string, owner: string, tree: string): void => {
    const file = followed(path, owner)
    if (files[file]) return
    for (const { header, line } of configLines(note('config', file, owner))) {
      const [, key, value] = /^\s*(hookspath|path) *= *"?([^~"#;][^"#;]*?)"?\s*$/i.exec(line) ?? []
      if (value && /^\[core/i.test(header) && key !== 'path') addHooks(resolve(tree, value), owner)
      else if (value && /^\[include/i.test(header)) addConfig(resolve(dirname(path), value), owner, tree)
    }
  }
  const addRepository = (gitDir: string | undefined, tree: string): void => {
    if (!gitDir || !isOurs(gitDir) || visited.has(`${gitDir} ${tree}`)) return
    visited.add(`${gitDir} ${tree}`)
    for (const name of ['config', 'config.worktree']) addConfig(join(gitDir, name), gitDir, tree)
    addHooks(join(gitDir, 'hooks'), gitDir)
    addRepository(pointedTo(join(gitDir, 'commondir'), gitDir), tree)
  }
  for (const path of findRepositories(guard, listings, since, knownOnly))
    addRepository(pointedTo(path, path), dirname(path))
  return files
}

/** `file` as it may stay: itself, the part of a config that is harmless or was there before, or nothing. */
function disarmed(path: string, file: Obeyed, { roots, before }: Guard): string | undefined {
  const old = before[path]
  // Any other place could be changed later by a file tool, which asks only for a `.git`.
  const isInGit = (place: string): boolean => /\/\.git(\/|$)/.test(place)
  if (file.kind === 'pointer') return isAmong(file.text, roots) && isInGit(file.text) ? file.text : undefined
  const kin = Object.entries(before).filter(
    ([at, { kind, owner }]) => kind === file.kind && (at === path || isInGit(owner)),
  )
  const name = path.slice(path.lastIndexOf('/'))
  // A repository that was moved or copied keeps what it had.
  if (file.kind === 'hook') {
    const isKnown = kin.some(([at, { text, mode }]) => at.endsWith(name) && text === file.text && mode === file.mode)
    return isKnown ? file.text : old?.kind === 'hook' && !old.text.startsWith('\0') ? old.text : undefined
  }
  const idOf = ({ header, line }: ConfigLine): string => `${header}\n${line.trim()}`
  const known = new Set(kin.flatMap(([, { text }]) => configLines(text).map(idOf)))
  const lines = configLines(file.text)
  const harmless = lines.filter((each) => isHarmless(each, file.owner, roots))
  if (lines.every((each) => harmless.includes(each) || known.has(idOf(each)))) return file.text
  const users = configLines(old?.kind === 'config' ? old.text : '').filter(
    (each) => !isHarmless(each, file.owner, roots),
  )
  const kept = [...harmless.filter(({ line }) => line), ...users]
  return kept.map(({ header, line }, at) => `${header === kept[at - 1]?.header ? '' : `${header}\n`}${line}\n`).join('')
}

/** Whether the user made the repository of `file` between two commands. Renaming a folder to `.git` changes two times. */
function wasMadeWhileIdle({ changedAt, owner }: Obeyed, { idle: [from, to] }: Guard): boolean {
  const gitDir = /^.*?\/\.git(?=\/|$)/.exec(owner)?.[0]
  const isEarlier = (path: string): boolean => (attempt(() => nodeFs().lstatSync(path).ctimeMs) ?? to) < to - 10
  return (
    changedAt > from - 10 && changedAt < to - 10 && gitDir !== undefined && [gitDir, `${gitDir}/..`].some(isEarlier)
  )
}

/** Takes back what a command planted, and gives the files that it set aside, and those that it could not. */
export function enforceGuard(
  guard: Guard,
  listings: Listings,
  knownOnly = false,
): { undone: string[]; unchecked: string[] } {
  const found = { undone: [] as string[], unchecked: [] as string[] }
  // Each round may bring an earlier config back, and with it other hooks.
  for (let round = 0, settled = -1; round < 6 && settled < found.undone.length; round++) {
    settled = found.undone.length
    const files = Object.entries(obeyedFiles(guard, listings, guard.idle[1] - 50, knownOnly))
    const pending = files.flatMap(([path, file]) => {
      const old = guard.before[path]
      const isSame = old?.kind === file.kind && old.text === file.text && old.mode === file.mode
      const isUsers = (!old && wasMadeWhileIdle(file, guard)) || (guard.trustsTree && !isAmong(path, [file.owner]))
      const text = isSame || isUsers ? file.text : disarmed(path, file, guard)
      return text === file.text && (file.kind !== 'hook' || !old || old.mode === file.mode || isUsers)
        ? []
        : { path, file, text, old }
    })
    // Once a config no longer leads to a file, that file is an ordinary one.
    const first = (['pointer', 'config', 'hook'] as const).find((kind) =>
      pending.some(({ file }) => file.kind === kind),
    )
    for (const { path, file, text, old } of pending.filter((each) => each.file.kind === first)) {
      const isDone = attempt(() => {
        unlock(path.slice(0, path.lastIndexOf('/')))
        // It is renamed and never deleted, since it may have been the user who wrote it meanwhile.
        nodeFs().renameSync(path, `${path}.blocked-${Math.random().toString(36).slice(2, 8)}`)
        const mode = (old?.mode ?? 0o644) & 0o777
        if (file.kind !== 'pointer' && text !== undefined)
          nodeFs().writeFileSync(path, text, { encoding: 'latin1', flag: 'wx', mode })
        return true
      })
      if (!found.unchecked.includes(path)) found[isDone ? 'undone' : 'unchecked'].push(path)
    }
  }
  return found
}

/** All that `enforceGuard` calls. */
export const GUARD_FUNCTIONS = [
  nodeFs,
  attempt,
  isAmong,
  unlock,
  listingOf,
  findRepositories,
  configLines,
  isHarmless,
  obeyedFiles,
  disarmed,
  wasMadeWhileIdle,
]
