import { join } from 'node:path'
import { mergeLayers } from './config/merge.ts'
import { readConfigFile } from './config/read.ts'
import { importGraph, isFile } from './import-graph.ts'
import { locate, locateRow, type PluginPlaces } from './plugin-module.ts'
import { digestOf, type Fingerprint } from './trust.ts'

/** The files that a flag has a harness load. */
export interface Loaded {
  files: Fingerprint
  /** For a plugin: its module, since a package's name is looked up from the folder where it was typed. */
  module?: string
}

/** Runs none of them. What is missing or faulty has no files, and is for the harness to report. */
export async function loadedBy(flag: string, value: string, places: PluginPlaces): Promise<Loaded | undefined> {
  const modulesOf = async (patch: string): Promise<string[]> => {
    const bytes = readConfigFile(patch)
    const rows = bytes ? mergeLayers([await (await import('./config/parse.ts')).parsePatch(patch, bytes)]).plugins : []
    const found = await Promise.all(rows.map((row) => row.path && !row.disabled && locateRow(row, row.path, places)))
    return found.flatMap((each) => (each ? each.file : []))
  }
  try {
    if (flag === 'output-schema') return { files: fingerprint([value], []) }
    if (flag === 'plugin') {
      const { file } = await locate(value, process.cwd(), places, true)
      return { module: file, files: fingerprint([], [file]) }
    }
    if (flag !== 'patch' && flag !== 'profile') return undefined
    const patch = flag === 'patch' ? value : join(places.home, 'profiles', `${value}.yml`)
    return { files: fingerprint([patch], await modulesOf(patch)) }
  } catch {
    return { files: {} }
  }
}

function fingerprint(files: readonly string[], modules: readonly string[]): Fingerprint {
  return Object.fromEntries(
    [...files.filter(isFile), ...importGraph(modules).keys()].map((file) => [file, digestOf(file)]),
  )
}
