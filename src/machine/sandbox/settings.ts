// The user's settings that builds need: where the registries, the proxy and the certificates are, and who commits.
import { isAbsolute, join } from 'node:path'
import { gitConfig } from '../git.ts'
import { textAt, visibleTarget } from '../inspect.ts'
import { secretsInText } from '../secrets/values.ts'
import type { User } from '../toolchains.ts'

const IN_HOME =
  `.yarnrc .yarnrc.yml .bunfig.toml .pip/pip.conf .condarc .cargo/config .cargo/config.toml .m2/settings.xml
  .m2/toolchains.xml .gradle/gradle.properties .gradle/init.d .gemrc .bundle/config .rustup/settings.toml .claude/skills
  .agents/skills`.split(/\s+/)
const IN_CONFIG = ['pip/pip.conf', 'uv/uv.toml', 'go/env', 'pypoetry/config.toml', 'git/ignore', 'git/attributes']
const BELOW_VARIABLES = {
  CARGO_HOME: 'config.toml',
  RUSTUP_HOME: 'settings.toml',
  GRADLE_USER_HOME: 'gradle.properties',
}
const NAMES_FILE = /CERT(S|_FILE|_DIR)?$|CA_?(BUNDLE|INFO|FILE)$|^(PIP|UV)_CONFIG_FILE$|^GOENV$/i

const GIT_FILES = /^(core\.(excludesfile|attributesfile|hookspath)|commit\.template|http\.(.*\.)?sslca(info|path))$/
/** Credentials, and what names a file or a proxy that the sandbox has no use for. */
const NOT_FOR_GIT =
  /^(credential|include|includeif|sendemail|maintenance)\.|token|pass|secret|extraheader|cookie|proxy$|fsmonitor/i

/** Files to show as they are, and files to make, by the path that each has in the sandbox. */
export interface Settings {
  shown: string[]
  made: Record<string, string>
  /** What is made is found even where the sandbox would show the user's own file. */
  covers?: boolean
}

/** What a command in `cwd` gets of the user's settings. */
export async function settingsOf(user: User, cwd: string): Promise<Settings> {
  const { home, env } = user
  const config = env.XDG_CONFIG_HOME || join(home, '.config')
  const git = (await gitConfig({ cwd, env, timeoutMs: 5000 }, 'global')).filter(
    ([key, value]) =>
      !NOT_FOR_GIT.test(key) &&
      !/\/\/[^/\s]*:[^/\s]*@/.test(key + value) &&
      secretsInText(key, `${key} ${value}`).length === 0,
  )
  const npmrc = env.NPM_CONFIG_USERCONFIG ?? env.npm_config_userconfig ?? join(home, '.npmrc')
  const npm = withRegistryKeys(textAt(npmrc) ?? '', textAt(join(cwd, '.npmrc')) ?? '')
  const named = [
    ...Object.entries(env).flatMap(([name, value]) => (NAMES_FILE.test(name) ? value : [])),
    ...git.flatMap(([key, value]) => (GIT_FILES.test(key) ? value : [])),
    ...[npm, textAt(join(config, 'pip/pip.conf')) ?? ''].flatMap(
      (text) => text.match(/(?<=^(cafile|cert) *= *)\S+/gm) ?? [],
    ),
  ]
  const shown = [
    ...IN_HOME.map((name) => join(home, name)),
    ...IN_CONFIG.map((name) => join(config, name)),
    ...Object.entries(BELOW_VARIABLES).flatMap(([name, file]) => (env[name] ? join(env[name], file) : [])),
    ...named.map((path) => path.replace(/^~(?=\/)/, () => home)),
  ]
  // Left to itself, pnpm would start a store in the workspace, since that is another mount.
  const pnpm = `store-dir=${pnpmStore(user)}\n${withRegistryKeys(textAt(join(config, 'pnpm/rc')) ?? '', '')}`
  const made = {
    [env.GIT_CONFIG_GLOBAL || join(home, '.gitconfig')]: git.map(gitEntry).join(''),
    [npmrc]: npm,
    [join(config, 'pnpm/rc')]: pnpm,
  }
  return {
    shown: shown.filter((path) => isAbsolute(path) && visibleTarget(path)),
    made: Object.fromEntries(Object.entries(made).filter(([path, text]) => text && /^\/(?!dev\/)/.test(path))),
  }
}

/** Where pnpm keeps its packages. A `node_modules` remembers it, so it must be the same inside and outside. */
export function pnpmStore({ home, env }: User): string {
  return join(env.PNPM_HOME || join(env.XDG_DATA_HOME || join(home, '.local/share'), 'pnpm'), 'store')
}

/** An npmrc with only the keys of registries that it, or the project's, installs from. Any other serves to publish. */
function withRegistryKeys(npmrc: string, project: string): string {
  const hosts = `${npmrc}\n${project}`.match(/(?<=^[^#;\n]*registry *= *["']?https?:)\/\/[^/\s"']+/gm) ?? []
  const isKept = (line: string): boolean =>
    line.startsWith('//') ? hosts.some((host) => line.startsWith(`${host}/`)) : !/^(https?[-_])?proxy *=/.test(line)
  return npmrc
    .split('\n')
    .filter((line) => isKept(line.trim()))
    .join('\n')
}

function gitEntry([key, value]: readonly [string, string]): string {
  const [, section, subsection, name] = /^([^.]+)\.(?:(.*)\.)?([^.]+)$/s.exec(key) ?? []
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`
  return `[${section}${subsection === undefined ? '' : ` ${quoted(subsection)}`}]\n\t${name} = ${quoted(value)}\n`
}
