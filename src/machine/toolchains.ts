// The programs and libraries that are installed on this machine: what any command may read, and the model too.
import { basename, delimiter, dirname, isAbsolute, join, resolve } from 'node:path'
import { isWithin } from '../core/protocol/intents.ts'
import { entriesIn, namesIn } from './files.ts'
import { lineage, visibleTarget } from './inspect.ts'
import { realPath } from './paths.ts'

/** Where the system keeps software, and nothing of a user's. */
export const SYSTEM_SOFTWARE =
  `/usr /bin /sbin /lib /lib32 /lib64 /libx32 /opt /snap /nix/store /gnu/store /var/lib/gems
  /run/current-system /run/opengl-driver /home/linuxbrew/.linuxbrew /System/Library /Library/Developer /Library/Java
  /Library/Frameworks /Applications`.split(/\s+/)

/** Version managers, which hold nothing but toolchains. Each version that ends in `*` stands alone, so more can be added. */
const MANAGERS = `.pyenv .nvm .rbenv .rvm .goenv .nodenv .asdf .volta .sdkman .ghcup .opam .jdks .tool-versions .fnm
  .rustup/toolchains/* .local/share/uv/python/* .local/share/mise .local/share/fnm .config/mise/config.toml
  .bun/install/global .pub-cache/global_packages`.split(/\s+/)

/** Variables that name the folder of a toolchain. */
const ROOT_VARIABLES =
  `JAVA_HOME GOROOT PYENV_ROOT NVM_DIR RBENV_ROOT ASDF_DATA_DIR VOLTA_HOME MISE_DATA_DIR VIRTUAL_ENV
  ANDROID_HOME ANDROID_SDK_ROOT FLUTTER_ROOT`.split(/\s+/)

/** What stands beside a `bin` and belongs to it. Anything else there may be the user's data or credentials. */
const PARTS =
  /^(s?bin|shims|lib(32|64|exec)?|include|share|versions?|installs|toolchains|plugins|envs|node_modules|boot|conf|jre|jmods|release|ssl|conda-meta|pyvenv\.cfg|package\.json|[\w-]+-linux-\w+)$/i
/** Go keeps its library's source beside its programs, and a GOPATH looks much the same. */
const GO_PARTS = ['src', 'pkg', 'api', 'go.env']

/** Where package managers unpack other people's code, below the home. */
const LIBRARIES =
  `go/pkg/mod .cargo/registry .cargo/git/checkouts .m2/repository .gradle/caches/modules-2 .local/lib .gem/ruby
  .local/share/gem .nuget/packages .pub-cache/hosted .cache/uv/archive-v0 .cache/pypoetry/virtualenvs .cache/deno
  .local/share/virtualenvs .bun/install/cache .rustup/toolchains .npm/_npx`.split(/\s+/)

/** A user, as far as their software goes. */
export interface User {
  /** A real path. */
  home: string
  env: Readonly<Record<string, string>>
  /** Folders in which a command could have made a program or a link, so that none there is followed. */
  untrusted: readonly string[]
}

/** The files and folders of the user's toolchains that lie outside the system's folders, as they are spelt. */
export function toolchainsOf({ home, env, untrusted }: User): string[] {
  const found = new Set<string>()
  const isCovered = (path: string): boolean => [...SYSTEM_SOFTWARE, ...found].some((each) => isWithin(path, each))
  const isForeign = (path: string): boolean =>
    isWithin(home, path) || untrusted.some((folder) => isWithin(path, folder) && !isDotted(path, folder, home))
  const add = (path: string): void => {
    if (!isCovered(path) && visibleTarget(path) && ![path, realPath(path)].some(isForeign)) found.add(path)
  }
  const visited = new Set<string>()
  function addPrograms(folder: string): void {
    if (visited.has(folder) || isForeign(folder)) return
    visited.add(folder)
    const root = dirname(folder)
    const hasParts = /^(s?bin|shims|condabin)$/.test(basename(folder)) && !isWithin(home, root) && !isCovered(folder)
    const names = hasParts ? namesIn(root) : []
    const isPart = (name: string): boolean =>
      (PARTS.test(name) && (name !== 'share' || basename(root) !== '.local')) ||
      (names.includes('VERSION') && GO_PARTS.includes(name))
    add(folder)
    for (const name of names.filter(isPart)) add(join(root, name))
    for (const target of linkTargets(folder).filter((each) => !isCovered(each))) {
      if (basename(dirname(target)) === 'bin') addPrograms(dirname(target))
      else add(/^.*?\/node_modules(?=\/)/.exec(target)?.[0] ?? target)
    }
  }

  const rustup = env.RUSTUP_HOME ? [join(env.RUSTUP_HOME, 'toolchains/*')] : []
  const roots = [
    ...MANAGERS.map((name) => join(home, name)),
    ...rustup,
    ...ROOT_VARIABLES.flatMap((name) => env[name] ?? []),
  ]
  for (const root of roots.filter((path) => isAbsolute(path))) {
    const versions = root.endsWith('*') ? namesIn(dirname(root)).filter((name) => !name.startsWith('.')) : undefined
    for (const path of versions?.map((name) => join(dirname(root), name)) ?? [resolve(root)]) add(path)
  }
  // The system's own folders hold thousands of links, and none that leads out of it.
  const folders = (env.PATH ?? '')
    .split(delimiter)
    .filter((path) => isAbsolute(path) && !/^(\/usr)?\/s?bin\/?$/.test(path))
  for (const folder of folders) addPrograms(resolve(folder))
  return [...found]
}

/** The folders in which a package manager keeps the libraries that the user has installed. */
export function librariesOf({ home, env }: Pick<User, 'home' | 'env'>): string[] {
  const moved = [
    env.GOMODCACHE,
    env.GOPATH && join(env.GOPATH, 'pkg/mod'),
    env.CARGO_HOME && join(env.CARGO_HOME, 'registry'),
  ]
  return [
    ...LIBRARIES.map((name) => join(home, name)),
    ...moved.filter((path): path is string => isAbsolute(path ?? '')),
  ]
}

/** A test for the real paths of installed software. */
export function softwareOf(user: User): (path: string) => boolean {
  const folders = [
    ...SYSTEM_SOFTWARE,
    ...[...toolchainsOf(user), ...librariesOf(user)].map(realPath),
    // A package of a monorepo finds its libraries in the folders above.
    ...user.untrusted.flatMap(lineage).flatMap((above) => [join(above, 'node_modules'), join(above, '.venv/lib')]),
  ]
  return (path) => folders.some((folder) => isWithin(path, folder))
}

/** Whether `path` is among the home's dot files, which are no part of a workspace `root` that holds the home. */
export function isDotted(path: string, root: string, home: string): boolean {
  return isWithin(home, root) && path.startsWith(join(home, '/.x').slice(0, -1))
}

function linkTargets(folder: string): string[] {
  return entriesIn(folder).flatMap((entry) => (entry.isSymbolicLink() ? realPath(join(folder, entry.name)) : []))
}
