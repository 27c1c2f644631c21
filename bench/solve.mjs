// Runs `reprise eval` on bench/tasks with a small local model, and passes its own arguments on.
// Runs differ even at temperature 0: the prompt holds the copy's random path, which is enough to change this model's
// answer. It makes no second round of calls, so this measures its first guess. On one thread it takes over half an hour.
import { spawn } from 'node:child_process'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { CACHE, serve } from '../scripts/live/server.mjs'
import { CLI } from './scratch.mjs'

const TASKS = fileURLToPath(new URL('tasks', import.meta.url))
const HOUR = 3600
/** Set at the server, so that every harness has the same. */
const FLAGS = ['--temp', 0, '--seed', 1, '--timeout', HOUR]
/** Steps and tokens end an attempt. Time must not, or the machine's load would decide it. */
const LIMITS = ['--jobs', '1', '--max-steps', '3', '--timeout', String(HOUR)]
const CONFIG = {
  providers: { llamacpp: { maxTokens: 150 } },
  plugins: [{ id: 'stream-guard', config: { stalledMs: HOUR * 1000, thinkingMs: HOUR * 1000 } }],
}

// Exit handlers, which end the server and the command, do not run on a signal that nobody handles.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(1))
const home = join(CACHE, 'home')
mkdirSync(home, { recursive: true })
const { url, name } = await serve({ window: 8192, flags: FLAGS, log: join(home, 'llama-server.log') })
writeFileSync(join(home, 'config.yml'), JSON.stringify({ model: `llamacpp/${name}`, ...CONFIG }))
console.error(`The sessions and results are in REPRISE_HOME=${home}`)
const env = { PATH: process.env.PATH, HOME: process.env.HOME, REPRISE_HOME: home, LLAMACPP_BASE_URL: url }
const child = spawn(process.execPath, [CLI, 'eval', TASKS, ...LIMITS, ...process.argv.slice(2)], {
  env,
  stdio: 'inherit',
})
process.on('exit', () => child.kill())
child.on('exit', (status) => process.exit(status ?? 1))
