import { accessSync, constants, existsSync, mkdirSync, realpathSync } from 'node:fs'
import { sep } from 'node:path'
import { codeOf, RepriseError } from 'reprise-harness'

const WAY = 'Name a folder that every worker has at the same path, with --volume or REPRISE_FLEET_VOLUME.'

/** The real path of the volume, which is made if need be. One that would fail every task is refused. */
export function openVolume(folder: string | undefined, home: string): string {
  if (!folder) throw new RepriseError('USAGE', `a worker needs a volume for the tasks' clones. ${WAY}`)
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 })
    accessSync(folder, constants.W_OK)
  } catch (error) {
    throw new RepriseError('USAGE', `the volume ${folder} cannot be written (${codeOf(error)}). ${WAY}`)
  }
  const volume = realpathSync(folder)
  if (existsSync(home) && `${volume}${sep}`.startsWith(`${realpathSync(home)}${sep}`))
    throw new RepriseError('USAGE', `the volume ${folder} is in ${home}, which tasks are kept out of. ${WAY}`)
  return volume
}
