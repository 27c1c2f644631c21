// Puts things right once a sandboxed command has ended. The watchdog runs this same code, from its text, after the
// harness has died. So this file imports nothing and keeps no constants, and `tidyProgram` lists every function.

/** A path that could not be made read-only, and what it must be after the command. */
export type Watch =
  /** Still absent; or, if it was made, a git config or a git dir that names no program. */
  | { kind: 'absent' | 'config' | 'repository'; path: string }
  /** Still this symlink. */
  | { kind: 'link'; path: string; target: string }

/** What is owed when a command, or a session, ends. */
export interface Chores {
  watches?: Watch[]
  /** Claims on placeholders, to give up. */
  claims?: string[]
  /** Folders of our own, to remove with all that they hold. */
  folders?: string[]
}

function nodeFs(): typeof import('node:fs') {
  return process.getBuiltinModule('node:fs')
}

function attempt(action: () => unknown): boolean {
  try {
    action()
    return true
  } catch {
    return false
  }
}

function unlock(folder: string): void {
  const { mode } = nodeFs().lstatSync(folder)
  if ((mode & 0o700) !== 0o700) nodeFs().chmodSync(folder, mode | 0o700)
}

/** Renames, and never deletes: it may have been the user who made the file meanwhile. */
function setAside(path: string): string[] {
  if (!nodeFs().lstatSync(path, { throwIfNoEntry: false })) return []
  nodeFs().renameSync(path, `${path}.blocked-${Math.random().toString(36).slice(2, 8)}`)
  return [path]
}

/** The lines of a git config that are known to name no program. */
export function harmlessConfig(config: string): string {
  const keys = new Map([
    [
      'core',
      'repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol',
    ],
    ['extensions', 'objectformat|refstorage'],
    ['user', 'name|email'],
    ['init', 'defaultbranch'],
    ['commit', 'gpgsign'],
    ['pull', 'rebase|ff'],
    ['remote', 'url|fetch'],
    ['branch', 'remote|merge|rebase'],
  ])
  let allowed: string | undefined
  const kept = config.split('\n').filter((line) => {
    if (/^\s*\[/.test(line)) {
      allowed = keys.get(/^\[(\w+)(?: "[^"\\]*")?\]$/.exec(line)?.[1]?.toLowerCase() ?? '')
      return allowed !== undefined
    }
    // A backslash may continue the line, and `NAME::` in a URL runs a helper.
    const isPlain = allowed && new RegExp(`^\\s*(${allowed}) *=[^\\\\]*$`, 'i').test(line) && !line.includes('::')
    return line === '' || isPlain
  })
  return kept.join('\n')
}

function disarmConfig(path: string): string[] {
  const entry = nodeFs().lstatSync(path, { throwIfNoEntry: false })
  if (!entry?.isFile() || entry.size > 1e6 || entry.nlink > 1 || !(entry.mode & 0o400)) return setAside(path)
  const config = nodeFs().readFileSync(path, 'latin1')
  const harmless = harmlessConfig(config)
  if (harmless === config) return []
  setAside(path)
  nodeFs().writeFileSync(path, harmless, { encoding: 'latin1', flag: 'wx' })
  return [path]
}

function disarmHooks(path: string): string[] {
  if (!nodeFs().lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) return setAside(path)
  unlock(path)
  // No name that git runs has a dot in it.
  const live = nodeFs()
    .readdirSync(path)
    .filter((name) => !name.includes('.'))
  return live.flatMap((name) => setAside(`${path}/${name}`))
}

function enforce(watch: Watch): string[] {
  const { path } = watch
  const folder = path.slice(0, path.lastIndexOf('/'))
  // A command may have locked the folder, to keep what it planted.
  if (!attempt(() => nodeFs().accessSync(`${folder}/.`)) || nodeFs().lstatSync(path, { throwIfNoEntry: false })) {
    attempt(() => unlock(folder))
  }
  const entry = nodeFs().lstatSync(path, { throwIfNoEntry: false })
  if (watch.kind === 'link') {
    if (entry?.isSymbolicLink() && nodeFs().readlinkSync(path) === watch.target) return []
    setAside(path)
    nodeFs().symlinkSync(watch.target, path)
    return [path]
  }
  if (watch.kind === 'config') return disarmConfig(path)
  if (watch.kind === 'absent' || !entry?.isDirectory()) return setAside(path)
  unlock(path)
  return [...setAside(`${path}/commondir`), ...disarmHooks(`${path}/hooks`), ...disarmConfig(`${path}/config`)]
}

function isDead(pid: number): boolean {
  try {
    return !process.kill(pid, 0)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH'
  }
}

function release(claim: string): void {
  const placeholder = claim.slice(0, claim.lastIndexOf('/'))
  attempt(() => nodeFs().rmdirSync(claim))
  for (const name of nodeFs().readdirSync(placeholder)) {
    const pid = /^\.sandbox-claim-(\d+)-/.exec(name)?.[1]
    if (pid && isDead(Number(pid))) attempt(() => nodeFs().rmdirSync(`${placeholder}/${name}`))
  }
  nodeFs().rmdirSync(placeholder)
}

function unlockAll(folder: string): void {
  unlock(folder)
  for (const entry of nodeFs().readdirSync(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) unlockAll(`${folder}/${entry.name}`)
  }
}

/** Does `chores`, and says what it had to undo, and what it could not check. */
export function tidy({ watches = [], claims = [], folders = [] }: Chores): { undone: string[]; unchecked: string[] } {
  const undone: string[] = []
  const unchecked = watches.filter((watch) => !attempt(() => undone.push(...enforce(watch)))).map(({ path }) => path)
  for (const claim of claims) attempt(() => release(claim))
  for (const folder of folders) {
    attempt(() => unlockAll(folder))
    attempt(() => nodeFs().rmSync(folder, { recursive: true, force: true }))
  }
  return { undone, unchecked }
}

/** The text of a function that does a list of chores. */
export function tidyProgram(): string {
  const git = [harmlessConfig, disarmConfig, disarmHooks]
  const parts = [nodeFs, attempt, unlock, setAside, ...git, enforce, isDead, release, unlockAll]
  return `(list) => {\n${parts.join('\n')};\nlist.forEach(${tidy})}`
}
