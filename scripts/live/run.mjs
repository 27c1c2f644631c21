// Drives the built command against a real model. --help has the options, and docs/reference/benchmarks.md the results.
// The default model is kept in ~/.cache/reprise-live, where micromamba also installs llama-server if PATH has none.
// It was not trained on tool results, so the template follows each with a line that asks for the answer.
// The run has a home of its own, so stored keys do not apply. On a busy machine, set LLAMA_ARG_THREADS=1.
import { spawn } from 'node:child_process'
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { Command, Option } from 'commander'
import { root } from '../stamp.mjs'
import { CHECKS, Skip } from './checks.mjs'
import { serve } from './server.mjs'

const OWN_WINDOW = 4096
/** Hosted models keep their own sampling: several refuse a temperature or a seed. */
const LOCAL = ['llamacpp', 'ollama', 'vllm']
const REPEATABLE = { temperature: 0, maxTokens: 500, body: { seed: 1 } }
/** The first puts the date and a random path in the prompt. The others' tools go unused, and a CPU reads slowly. */
const LEFT_OUT = ['environment', 'planning', 'subagents', 'web-fetch', 'search'].map((id) => ({ id, disabled: true }))
/** Where there is no sandbox, a command needs a rule. */
const ALLOWED = ['bash(sh pay.sh)', 'bash(cat numbers.txt)']

const options = new Command('npm run test:live --')
  .addOption(new Option('-m, --model <provider/model>', 'start no server; use this model').conflicts('gguf'))
  .option('--gguf <file>', 'serve this model, with its own chat template')
  .option('--own-template', 'serve the default model with its own template, which has no tools')
  .option('--window <tokens>', "with -m, the model's window: sends a prompt that overflows it", Number)
  .option('--keep', 'keep the logs even if every check passes')
  .parse()
  .opts()

/** The built command, in a home and a workspace of its own under `scratch`. */
function driver(scratch, model, variables) {
  const [home, cwd] = ['home', 'workspace'].map((folder) => join(scratch, folder))
  for (const folder of [home, cwd]) mkdirSync(folder)
  const env = { ...process.env, ...variables, REPRISE_HOME: home }
  const [provider] = model.split('/')
  const local = LOCAL.includes(provider)
  const settings = local ? { providers: { [provider]: REPEATABLE }, plugins: LEFT_OUT } : {}
  writeFileSync(join(home, 'config.yml'), JSON.stringify({ model, permissions: { allow: ALLOWED }, ...settings }))
  const sessions = []
  const parse = (lines) => (lines.match(/.+\n/g) ?? []).map((line) => JSON.parse(line))

  let running
  process.on('exit', () => running?.kill('SIGKILL'))

  function reprise(args, input = '') {
    const child = spawn(process.execPath, [join(root, 'dist/cli.cjs'), ...args], { cwd, env })
    running = child
    // A command that fails early does not read its input.
    child.stdin.on('error', () => {}).end(input)
    const ended = new Promise((resolve) => child.on('close', (status, signal) => resolve(status ?? signal)))
    const outcome = Promise.all([ended, text(child.stdout), text(child.stderr)])
    const result = outcome.then(([status, stdout, stderr]) => ({ status, stdout, stderr: stderr.trim() }))
    return Object.assign(result, { kill: () => child.kill('SIGKILL') })
  }

  /** One `reprise run`, with the events that it logged and its last reply's text. */
  function run(args, input) {
    const command = reprise(['run', '--json', '--max-steps', '6', ...args], input)
    const result = command.then(({ status, stdout, stderr }) => {
      const events = parse(stdout)
      const id = events.find(({ type }) => type === 'session/start')?.data.id
      if (id) sessions.push(id)
      const blocks = events.findLast(({ type }) => type === 'assistant/message')?.data.blocks ?? []
      const answer = blocks.flatMap((block) => (block.kind === 'text' ? block.text : [])).join('')
      return { status, stderr, events, id, answer }
    })
    return Object.assign(result, { kill: command.kill })
  }

  const log = async (id) => parse((await reprise(['log', id])).stdout)
  return { cwd, provider, local, sessions, reprise, run, log }
}

async function start(scratch) {
  if (options.model) return { ...driver(scratch, options.model), window: options.window }
  const { url, name } = await serve({ ...options, window: OWN_WINDOW, log: join(scratch, 'llama-server.log') })
  return { ...driver(scratch, `llamacpp/${name}`, { LLAMACPP_BASE_URL: url }), window: OWN_WINDOW, ownServer: true }
}

// Exit handlers, which end the server and the command, do not run on a signal that nobody handles.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(1))
const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'reprise-live-')))
const live = await start(scratch).catch((error) => {
  console.error(error.message)
  process.exit(2)
})

const counts = { pass: 0, FAIL: 0, skip: 0 }
for (const [name, check] of Object.entries(CHECKS)) {
  const began = Date.now()
  const [outcome, reason] = await check(live).then(
    () => ['pass'],
    (error) => [error instanceof Skip ? 'skip' : 'FAIL', error.message],
  )
  counts[outcome]++
  console.log(`${outcome}  ${name} (${Math.round((Date.now() - began) / 1000)} s)`)
  if (reason) console.log(reason.replace(/^/gm, '      '))
}
if (counts.FAIL > 0 || options.keep) {
  console.log(`To read the logs: REPRISE_HOME=${join(scratch, 'home')} reprise -C ${live.cwd} sessions`)
} else rmSync(scratch, { recursive: true, force: true, maxRetries: 5 })
console.log(`${counts.pass} passed, ${counts.FAIL} failed`)
process.exit(counts.FAIL > 0 ? 1 : 0)
