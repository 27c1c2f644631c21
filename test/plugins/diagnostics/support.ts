import path from 'node:path'
import type { HarnessOptions } from '../../../src/index.ts'
import { world } from '../../support/world.ts'

export const NPM_BIN = path.resolve('node_modules/.bin')
const HEADING = '\n\nNew errors after this edit:\n'

/** A world in the default mode, whose edits wait for as long as a server takes. */
export async function project(files: Record<string, string>, config: object = {}, options: HarnessOptions = {}) {
  const plugins = [{ id: 'diagnostics', config: { waitMs: 120_000, ...config } }]
  const w = await world({ mode: 'auto', ...options, config: { plugins, ...options.config } })
  for (const [file, text] of Object.entries(files)) w.write(file, text)
  /** The lines that a call's result gives as new errors. */
  async function errorsOf(name: string, args: object): Promise<string[]> {
    const { content, isError } = await w.call(name, args)
    if (isError) throw new Error(content)
    return content.split(HEADING)[1]?.split('\n') ?? []
  }
  return Object.assign(w, {
    errorsOf,
    edit: (file_path: string, old_string: string, new_string: string) =>
      errorsOf('edit', { file_path, old_string, new_string }),
    create: (file_path: string, content: string) => errorsOf('write', { file_path, content }),
  })
}
