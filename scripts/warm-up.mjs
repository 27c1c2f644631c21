// Takes the built program through new sessions and a resumed one, against a scripted model, and then saves what V8
// has compiled. The build runs it in an empty workspace and home, and names the folder for the caches.
import { spawnSync } from 'node:child_process'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createHarness } from '../dist/index.js'
import loader from '../dist/loader.cjs'
import { scriptedModel } from '../dist/testing.js'

const [folder] = process.argv.splice(2)
const home = process.env.REPRISE_HOME
const turn = [{ text: 'Reading.', calls: [{ name: 'read', arguments: { file_path: 'notes.txt' } }] }, { text: 'Done.' }]
const command = 'sh -c : && ls "$PWD" | head -n 1 > listed.txt'
const work = [{ calls: [{ name: 'bash', arguments: { command } }] }, { text: 'Done.' }]
const model = await scriptedModel([{ text: 'Hello.' }, ...turn, ...work, ...turn])
mkdirSync(home)

// With no config, as a new user has it.
Object.assign(process.env, { DEEPSEEK_BASE_URL: model.url, DEEPSEEK_API_KEY: 'warm-up-0123456789abcdef' })
const first = await createHarness()
await first.run('Say hello.')
await first.close()

writeFileSync(
  join(home, 'config.yml'),
  `model: ${model.config.model}\nproviders:\n  ${JSON.stringify(model.config.providers)}\n`,
)
writeFileSync('notes.txt', 'A line.\n')

const harness = await createHarness({ mode: 'full' })
await harness.run('Read the notes.')
// A run's closing line prices it.
await harness.runtime.providers.cost('deepseek', 'deepseek-flash', { input: 1, output: 1 }, Date.now())
await harness.close()

spawnSync('sh', ['-c', 'git init && git add notes.txt'])
// Where there is no sandbox, the command is refused.
const worker = await createHarness({ mode: 'auto' })
await worker.run('List the files.')
await worker.close()

process.on('exit', () => {
  for (const [name, cache] of loader.caches()) writeFileSync(join(folder, name), cache)
})
process.argv.push('run', '--mode', 'full', '--continue', 'Again.')
await import('../dist/cli.cjs')
