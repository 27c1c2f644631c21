// Where a benchmark runs the built command.
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { fileURLToPath } from 'node:url'

export const CLI = fileURLToPath(new URL('../dist/cli.cjs', import.meta.url))

/** An empty home and workspace under a new `root`, and an environment that has nothing of the user's but PATH. */
export function scratch(name) {
  const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), `reprise-${name}-`)))
  const [home, cwd] = ['home', 'workspace'].map((folder) => path.join(root, folder))
  for (const folder of [home, cwd]) fs.mkdirSync(folder)
  const env = { PATH: process.env.PATH, HOME: root, REPRISE_HOME: home }
  return { root, home, cwd, env, remove: () => fs.rmSync(root, { recursive: true, force: true, maxRetries: 5 }) }
}
