// How a guest's command differs from one of the user's own.
import { homedir } from 'node:os'
import { isAbsolute, join } from 'node:path'
import type { Guest } from '../../core/protocol/machine.ts'
import type { Environment } from '../../core/wire/directory.ts'
import { namesIn } from '../files.ts'
import { textAt, visibleEntry } from '../inspect.ts'
import { expandPath, realPath } from '../paths.ts'
import type { Program } from '../process/launch.ts'
import { secretsInFile, userSettings } from '../secrets/contents.ts'
import { secretsInSetting } from '../secrets/values.ts'
import { credentialPaths } from './credentials.ts'
import type { Settings } from './settings.ts'

/** What says where the toolchains, their caches, the registries and the certificates are. */
const INHERITED = [
  /^(PATH|LANG|LANGUAGE|TZ|USER|LOGNAME|SHELL|CI|VIRTUAL_ENV|GO[A-Z\d]+)$/,
  /_(HOME|ROOT|BUNDLE|CAINFO)$|CERT(S|_FILE|_DIR)?$/,
  /^(https?|all|no)_proxy$/i,
  /^(LC|NPM_CONFIG|YARN|COREPACK|NODE|NVM|ASDF|MISE|PIP|UV|CONDA|CARGO|RUSTUP|CCACHE|MAVEN|GRADLE|JAVA)_/i,
]

/** Registry settings among the system's files, which the sandbox would show as they are. */
const OF_SYSTEM = `/etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc /etc/pip.conf /etc/xdg/pip/pip.conf /etc/uv/uv.toml
  /etc/gemrc /etc/conda/.condarc /etc/maven/settings.xml`.split(/\s+/)
/** The user and password of a URL, unless a variable stands for them. */
const LOGIN = /(?<=(?:https?|socks\w*):\/\/)(?![^\s/]*\$\{)[^\s/"']*@/gi
/** The same as Yarn and Bundler write them, which look like no secret. */
const PAIR = /(?<=(?:npmAuthIdent|BUNDLE_\w+__\w+): ["']?)[^\s:/"'$]+:[^\s/"'$][^\s"']*/g

/** Runs once the mounts are made. If the lease is still there, they are of the folders that it was given for. */
const WHILE_HELD = '[ -e "$0" ] || { echo "The workspace has been taken over, so nothing ran."; exit 125; }; exec "$@"'

/**
 * `program` with only those of the user's variables that builds need or that are `given`. The guest's own are set
 * inside the sandbox, since one such as LD_PRELOAD would otherwise act on bubblewrap.
 */
export function asGuest<P extends Pick<Program, 'argv' | 'env'>>(program: P, guest: Guest, given: string[]): P {
  const kept = Object.entries(program.env).flatMap(([name, value]) => {
    if (given.includes(name)) return [[name, value]]
    const bare = value.replace(LOGIN, '')
    return INHERITED.some((each) => each.test(name)) && secretsInSetting(name, bare).length === 0 ? [[name, bare]] : []
  })
  const own = Object.entries(guest.env ?? {}).map(([name, value]) => `${name}=${value}`)
  return {
    ...program,
    argv: ['/bin/sh', '-c', WHILE_HELD, guest.lease ?? '/', '/usr/bin/env', ...own, ...program.argv],
    env: { ...Object.fromEntries(kept), ...guest.secrets },
  }
}

/** The user's settings without their credentials. A guest that needs one is given it as a secret. */
export function settingsForGuest({ shown, made }: Settings): Settings {
  const files = shown.flatMap((path) =>
    path.endsWith('/init.d') ? namesIn(path).map((name) => join(path, name)) : path,
  )
  const texts = [...new Set([...files, ...OF_SYSTEM])].flatMap((path) => {
    const text = textAt(path)
    // What is no text, such as a key store, cannot be copied as text.
    return text === undefined || text.includes('\0') ? [] : [[path, text] as const]
  })
  const copies = [...texts, ...Object.entries(made)].map(([path, text]) => [path, withoutCredentials(path, text)])
  const own = Object.fromEntries(copies)
  return { shown: files.filter((path) => !(path in own)), made: own, covers: true }
}

function withoutCredentials(path: string, text: string): string {
  const bare = text.replace(LOGIN, '').replace(PAIR, '')
  const kind = /\.(pem|crt|cer)$/.test(path) ? 'key' : 'settings'
  const secrets = secretsInFile(path, kind, bare).flatMap(({ value, also = [] }) => [value, ...also])
  return secrets.sort((a, b) => b.length - a.length).reduce((rest, value) => rest.replaceAll(value, ''), bare)
}

/** `guest`, kept from the user's credentials and from what their config hides, even where those lie among software. */
export function keptFromKeys(guest: Guest, env: Environment, configured: readonly string[], cwd: string): Guest {
  const home = realPath(env.HOME || homedir())
  const paths = [
    ...(guest.hidden ?? []),
    ...configured.map((path) => expandPath(path, cwd, home)),
    ...[...credentialPaths(home, env), ...userSettings(home, env), ...OF_SYSTEM].filter(isAbsolute),
  ]
  return { ...guest, hidden: paths.map((path) => (visibleEntry(path) ? realPath(path) : path)) }
}
