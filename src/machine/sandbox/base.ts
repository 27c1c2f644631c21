// What every command of a session finds: the system, the user's toolchains and settings, and folders of its own.
import { mkdirSync, writeFileSync } from 'node:fs'
import { userInfo } from 'node:os'
import { basename, dirname, isAbsolute, join, resolve } from 'node:path'
import { sha256 } from '../../core/protocol/hash.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import { namesIn } from '../files.ts'
import { lineage, visibleEntry, visibleTarget } from '../inspect.ts'
import { realPath } from '../paths.ts'
import { SYSTEM_SOFTWARE, toolchainsOf, type User } from '../toolchains.ts'
import { type Layout, mountAt, shows, TEMP, within } from './layout.ts'
import type { OwnFolders } from './own-folders.ts'
import { pnpmStore, type Settings } from './settings.ts'

const LINUX = `/etc /sys /nix/var/nix/profiles /var/cache/fontconfig /var/lib/dpkg /var/lib/rpm /var/lib/texmf
  /var/lib/ca-certificates`.split(/\s+/)

/** Variables that move a cache out of the home. */
const CACHE_VARIABLES =
  `XDG_CACHE_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CONFIG_HOME CARGO_HOME RUSTUP_HOME CARGO_TARGET_DIR
  GOPATH GOMODCACHE GOCACHE npm_config_cache NPM_CONFIG_CACHE YARN_CACHE_FOLDER COREPACK_HOME PIP_CACHE_DIR UV_CACHE_DIR
  PRE_COMMIT_HOME GRADLE_USER_HOME CCACHE_DIR`.split(/\s+/)

/** The user's agents and session bus are out of reach, and a program that is told of them may wait for them. */
const UNSET = ['XDG_RUNTIME_DIR', 'SSH_AUTH_SOCK', 'DBUS_SESSION_BUS_ADDRESS']

const DEFAULT_ENV = {
  // uv cannot link from its cache to the workspace, which is another mount, and would warn each time.
  UV_LINK_MODE: 'copy',
  // A check for updates, or a report of use, would be a question about a host that the work does not need.
  npm_config_update_notifier: 'false',
  NO_UPDATE_NOTIFIER: '1',
  PIP_DISABLE_PIP_VERSION_CHECK: '1',
  CHECKPOINT_DISABLE: '1',
  DO_NOT_TRACK: '1',
  NEXT_TELEMETRY_DISABLED: '1',
  DOTNET_CLI_TELEMETRY_OPTOUT: '1',
}

/** What a command finds of `env`. */
export function baseEnv(env: Readonly<Record<string, string>>, user: User, own: OwnFolders): Record<string, string> {
  const kept = Object.entries(env).filter(([name]) => !UNSET.includes(name))
  const TMPDIR = process.platform === 'linux' ? '/tmp' : own.temp
  return { ...DEFAULT_ENV, ...Object.fromEntries(kept), HOME: user.home, TMPDIR }
}

/** The layout of a session in `workspace`, less the settings. It makes nothing. */
export function baseLayout(user: User, workspace: readonly string[], own: OwnFolders): Layout {
  const { home, env } = user
  const layout: Layout = new Map()
  const standIn = (path: string): void => {
    const from = isWithin(path, home) ? own.home + path.slice(home.length) : join(own.project, sha256(path).slice(0, 8))
    layout.set(path, { access: 'write', from })
  }
  if (process.platform === 'darwin') {
    layout.set('/', { access: 'read' }).set('/private/tmp', { access: 'write' }).set(own.temp, { access: 'write' })
    for (const path of ['/Users', '/Volumes', '/private/var/folders']) layout.set(path, { access: 'hidden' })
  } else {
    for (const path of [...SYSTEM_SOFTWARE, ...LINUX].filter(visibleTarget)) show(layout, path)
    for (const path of TEMP) layout.set(path, { access: 'write', from: own.temp })
  }

  // Java takes the home from the system's list of users.
  const caches = [accountHome(), ...CACHE_VARIABLES.map((name) => env[name])].flatMap((path) =>
    path && isAbsolute(path) && !path.includes(':') ? realPath(path) : [],
  )
  if (home !== '/' && !within(home, workspace)) standIn(home)
  else
    for (const name of namesIn(home).filter((each) => each.startsWith('.') && each !== '.git')) cover(join(home, name))
  for (const path of caches) if (path !== '/' && !within(path, [home, ...workspace])) standIn(path)
  function cover(path: string): void {
    if (visibleEntry(path)?.isDirectory()) standIn(path)
    else if (visibleEntry(path)?.isFile()) layout.set(path, { access: 'hidden' })
  }

  // What a command made beside the workspace would vanish into the sandbox's folders. It had better fail.
  for (const folder of workspace) {
    const { at, from } = mountAt(layout, folder)
    const top = lineage(dirname(folder)).find((each) => dirname(each) === at && each !== at)
    if (from && top && !layout.has(top) && !basename(top).startsWith('.')) layout.set(top, { access: 'hidden' })
  }
  // The outermost first, since what they hold then needs no mount of its own.
  for (const path of toolchainsOf(user).sort()) show(layout, path)
  const store = pnpmStore(user)
  if (shows(layout, store) && visibleEntry(store)) standIn(store)
  return layout
}

/** `base` with the user's settings. Those that are made go into `folder`. */
export function withSettings(base: Layout, { shown, made, covers }: Settings, folder: string): Layout {
  const layout = new Map(base)
  for (const path of shown) show(layout, resolve(path))
  for (const [path, text] of Object.entries(made)) {
    const from = join(folder, `setting-${sha256(path).slice(0, 8)}`)
    writeFileSync(from, text)
    if (!shows(layout, path)) layout.set(path, { access: 'read', from })
    else if (covers && visibleTarget(path)) layout.set(realPath(path), { access: 'read', from })
  }
  for (const { access, from } of layout.values()) if (from && access === 'write') mkdirSync(from, { recursive: true })
  return layout
}

/** Shows `path` read-only, both as it is spelt and where it leads. */
function show(layout: Layout, path: string): void {
  const real = realPath(path)
  if (!shows(layout, real)) layout.set(real, { access: 'read' })
  if (real !== path && mountAt(layout, dirname(path)).access !== 'read')
    layout.set(path, { access: 'read', from: real })
}

function accountHome(): string | undefined {
  try {
    return userInfo().homedir
  } catch {
    return undefined
  }
}
