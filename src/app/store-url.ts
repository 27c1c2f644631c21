import { existsSync } from 'node:fs'
import { createRequire } from 'node:module'
import { pathToFileURL } from 'node:url'
import { RepriseError } from '../core/protocol/errors.ts'
import type { RemoteStore } from '../core/session/store.ts'

const PACKAGE = 'reprise-fleet'

/** The store at a URL. Its code is in the optional package, which is looked for beside Reprise and never in a project. */
export async function openStore(url: string): Promise<RemoteStore> {
  // The URL is not repeated: it may hold a password.
  if (!/^postgres(ql)?:\/\//.test(url)) throw new RepriseError('USAGE', "a store's URL starts with postgres://.")
  return (await loadFleet<{ openStore(url: string): Promise<RemoteStore> }>('--store')).openStore(url)
}

/** The optional package, which `flag` needs. */
export async function loadFleet<Exports>(flag: string): Promise<Exports> {
  return import(fleetModule(flag).href)
}

function fleetModule(flag: string): URL {
  const inClone = new URL('../../fleet/dist/index.js', import.meta.url)
  if (existsSync(inClone)) return inClone
  try {
    return pathToFileURL(createRequire(import.meta.url).resolve(PACKAGE))
  } catch {
    const way = 'In a clone, run "npm install --prefix fleet"; docs/reference/fleet.md has the rest.'
    throw new RepriseError('USAGE', `${flag} needs the package ${PACKAGE}, which is not installed. ${way}`)
  }
}
