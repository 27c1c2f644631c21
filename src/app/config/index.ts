import { existsSync, readdirSync, realpathSync } from 'node:fs'
import { basename, resolve } from 'node:path'
import { displayPath } from '../../host/paths.ts'
import { RepriseError } from '../../protocol/errors.ts'
import { mergeLayers, resolveFrom } from './merge.ts'
import { readConfigFile } from './read.ts'
import type { Config, Layer, LoadConfigOptions, LoadedConfig } from './types.ts'

export type { Config, ConfigPath, ConfigRow, ConfigRule, LoadConfigOptions, LoadedConfig, PluginRow } from './types.ts'

/** A config file of the project's, with the very bytes that `config` was parsed from. */
export interface ProjectConfig<Settings = Config> {
  file: string
  bytes: Uint8Array
  config: Settings
}

/** Whether the project's file may do more than tighten. If it once might, the answer names the files that changed. */
export type TrustCheck = (project: ProjectConfig) => Promise<boolean | { changed: readonly string[] }>

const PROJECT_FILE = '.reprise/config.yml'

/** Reads and merges the home's config, the project's, the profiles, the patches and `inline`, later over earlier. */
export async function loadConfig(options: LoadConfigOptions & { trusted?: TrustCheck }): Promise<LoadedConfig> {
  const { cwd, home, profiles = [], patches = [], inline, trusted } = options
  const layers: Layer[] = []
  const files: string[] = []
  const notices: string[] = []

  const read = async (file: string, parser: 'parseConfig' | 'parsePatch'): Promise<Layer | undefined> => {
    const bytes = readConfigFile(file)
    if (!bytes) return undefined
    files.push(file)
    // The parser and the schema checker cost start-up time, which only those with a file should pay.
    return (await import('./parse.ts'))[parser](file, bytes)
  }
  const noteMisnamed = (file: string): void => {
    const misnamed = file.replace(/yml$/, 'yaml')
    if (existsSync(misnamed)) notices.push(`${misnamed} is not read. Put its settings in ${file}.`)
  }

  noteMisnamed(resolve(home, 'config.yml'))
  const own = await read(resolve(home, 'config.yml'), 'parseConfig')
  if (own) layers.push(own)

  if (!isHome(cwd, home)) noteMisnamed(resolve(cwd, PROJECT_FILE))
  const project = await readProjectConfig(cwd, home)
  if (project) {
    files.push(project.file)
    const ignored = looseningKeys(project)
    const trust = ignored.length === 0 || (await trusted?.(project))
    if (trust === true) layers.push(project)
    else {
      const { ask, deny } = project.config.permissions ?? {}
      layers.push({ ...project, config: { permissions: { ask, deny } } })
      const changed = trust ? trust.changed.map((file) => displayPath(cwd, file)) : []
      notices.push(untrustedNotice(project.file, ignored, changed))
    }
  }

  for (const name of profiles) {
    const profile = resolve(home, 'profiles', `${name}.yml`)
    if (name !== basename(name)) fail(`"${name}" is a path, not a profile's name. Give a file with --patch.`)
    layers.push((await read(profile, 'parsePatch')) ?? fail(missingProfile(name, profile)))
  }
  for (const patch of patches.map((path) => resolveFrom(cwd, path))) {
    layers.push((await read(patch, 'parsePatch')) ?? fail(`The patch ${patch} does not exist. Check its path.`))
  }
  if (inline) layers.push({ config: inline, folder: cwd, where: () => 'inline config' })

  return { ...mergeLayers(layers), files, notices }
}

/** The project's own config file, if it has one, whether or not it is trusted. */
export async function readProjectConfig(cwd: string, home: string): Promise<(ProjectConfig & Layer) | undefined> {
  const file = resolve(cwd, PROJECT_FILE)
  const bytes = isHome(cwd, home) ? undefined : readConfigFile(file)
  return bytes && { ...(await (await import('./parse.ts')).parseConfig(file, bytes)), file, bytes }
}

function untrustedNotice(file: string, ignored: readonly string[], changed: readonly string[]): string {
  const [state, them] =
    changed.length > 0
      ? [`is no longer trusted, since ${changed.join(', ')} changed`, 'the change']
      : ['is not trusted', 'it']
  return (
    `${file} ${state}, so only its deny and ask rules apply. Ignored: ${ignored.join(', ')}. ` +
    `Read ${them}, then run "reprise trust" to apply it all.`
  )
}

/** The keys that need trust: all but the deny and ask rules, so that a new key needs it by default. */
function looseningKeys({ config }: Layer): string[] {
  const { permissions: { ask: _ask, deny: _deny, ...permissions } = {}, ...others } = config
  const used = (settings: object): string[] =>
    Object.entries(settings).flatMap(([key, value]) =>
      typeof value === 'object' && Object.keys(value).length === 0 ? [] : key,
    )
  return [...used(others), ...used(permissions).map((key) => `permissions.${key}`)]
}

/** In the user's home folder, `.reprise` is the home of Reprise and no project's. */
function isHome(cwd: string, home: string): boolean {
  const own = resolve(cwd, '.reprise')
  return existsSync(own) && existsSync(home) && realpathSync.native(own) === realpathSync.native(home)
}

function missingProfile(name: string, file: string): string {
  let names: string[] = []
  try {
    names = readdirSync(resolve(file, '..')).flatMap((entry) => (entry.endsWith('.yml') ? basename(entry, '.yml') : []))
  } catch {
    // With no folder to list there are no others to offer.
  }
  return `There is no profile "${name}". Create ${file}${names.length > 0 ? `, or use one of: ${names.sort().join(', ')}` : ''}.`
}

function fail(message: string): never {
  throw new RepriseError('CONFIG_INVALID', message)
}
