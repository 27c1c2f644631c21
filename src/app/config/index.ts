import { existsSync, readdirSync, realpathSync } from 'node:fs'
import { basename, resolve } from 'node:path'
import { RepriseError } from '../../protocol/errors.ts'
import { mergeLayers, resolveFrom } from './merge.ts'
import { readConfigFile } from './read.ts'
import type { Layer, LoadConfigOptions, LoadedConfig } from './types.ts'

export type { Config, ConfigPath, ConfigRow, ConfigRule, LoadConfigOptions, LoadedConfig, PluginRow } from './types.ts'

/** Reads and merges the home's config, the project's, the profiles, the patches and `inline`, later over earlier. */
export async function loadConfig(options: LoadConfigOptions): Promise<LoadedConfig> {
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
  const readConfig = async (file: string): Promise<Layer | undefined> => {
    const misnamed = file.replace(/yml$/, 'yaml')
    if (existsSync(misnamed)) notices.push(`${misnamed} is not read. Put its settings in ${file}.`)
    return read(file, 'parseConfig')
  }

  const own = await readConfig(resolve(home, 'config.yml'))
  if (own) layers.push(own)

  const file = resolve(cwd, '.reprise/config.yml')
  const project = isSameFolder(resolve(cwd, '.reprise'), home) ? undefined : await readConfig(file)
  if (project) {
    const ignored = looseningKeys(project)
    if (ignored.length === 0 || (await trusted?.({ file, config: project.config }))) layers.push(project)
    else {
      const { ask, deny } = project.config.permissions ?? {}
      layers.push({ ...project, config: { permissions: { ask, deny } } })
      notices.push(
        `${file} is not trusted, so only its deny and ask rules apply. Ignored: ${ignored.join(', ')}. ` +
          'Read it, then run "reprise trust" to apply it all.',
      )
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

/** The keys that need trust: all but the deny and ask rules, so that a new key needs it by default. */
function looseningKeys({ config }: Layer): string[] {
  const { permissions: { ask: _ask, deny: _deny, ...permissions } = {}, ...others } = config
  const used = (settings: object): string[] =>
    Object.entries(settings).flatMap(([key, value]) =>
      typeof value === 'object' && Object.keys(value).length === 0 ? [] : key,
    )
  return [...used(others), ...used(permissions).map((key) => `permissions.${key}`)]
}

function isSameFolder(a: string, b: string): boolean {
  return existsSync(a) && existsSync(b) && realpathSync.native(a) === realpathSync.native(b)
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
