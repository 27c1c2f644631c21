// How soon the terminal UI's editor is there, against the start-up of `run`, and what a key costs in an empty and in a
// long session. The program runs in tmux, whose control mode reports its output. Usage: node bench/tui.mjs [STEPS] [RUNS]
// The window is 100 by 30, and every time includes tmux's own. Starts are interleaved, and their median is reported.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout as delay } from 'node:timers/promises'
import { scriptedModel } from '../dist/testing.js'
import { median, quantile } from './figures.mjs'
import { CLI, scratch } from './scratch.mjs'

const [steps = 2000, runs = 15] = process.argv.slice(2).map(Number)
const KEYS = 200
const { root, cwd, env: bare, remove } = scratch('tui')
fs.writeFileSync(path.join(cwd, 'notes'), 'A line of the notes.\n'.repeat(10))

let stepsLeft = 0
let onRequest = () => {}
const model = await scriptedModel(() => {
  onRequest(performance.now())
  model.requests.length = 0
  if (stepsLeft === 0) return { text: 'All done.' }
  const read = { name: 'read', arguments: { file_path: 'notes', offset: 1 + (stepsLeft % 9) } }
  return { text: `There are **${stepsLeft--}** steps left.`, calls: [read] }
})
const env = { ...bare, LANG: 'C.UTF-8', DEEPSEEK_BASE_URL: model.url, DEEPSEEK_API_KEY: 'sk-bench-0123456789abcdef' }
const server = ['-u', '-f', '/dev/null', '-S', path.join(root, 'tmux')]
const tmux = spawn('tmux', [...server, '-C', 'new-session', 'sh'], { cwd, env, stdio: ['pipe', 'pipe', 'inherit'] })
const lines = createInterface({ input: tmux.stdout })
const command = (text) => tmux.stdin.write(`${text}\n`)

/** When tmux next reports a line that matches. */
function next(pattern) {
  return new Promise((resolve) => {
    lines.on('line', function listener(line) {
      if (!pattern.test(line)) return
      lines.off('line', listener)
      resolve(performance.now())
    })
  })
}

/** Starts the program in a window of its own. */
function launch(...args) {
  const closed = next(/window-close/)
  const started = performance.now()
  command(`new-window ${[process.execPath, CLI, ...args].map((word) => `'${word}'`).join(' ')}`)
  return { started, closed }
}

async function timeRun() {
  const requested = new Promise((resolve) => {
    onRequest = resolve
  })
  const { started, closed } = launch('run', 'Say hello.')
  await closed
  return (await requested) - started
}

async function timeTui(args, keys = 0) {
  const [editor, session] = [next(/Give a task/), next(/deepseek-flash/)]
  const { started, closed } = launch(...args)
  const times = { editor: (await editor) - started, session: (await session) - started, keys: [] }
  await delay(keys > 0 ? 1000 : 100)
  for (let n = 0; n < keys; n++) {
    const painted = next(/2026l/)
    const sent = performance.now()
    command(`send-keys ${n % 6 === 5 ? 'Space' : 'x'}`)
    times.keys.push((await painted) - sent)
    await delay(10)
  }
  command(`send-keys ${keys > 0 ? 'C-c' : ''} C-d`)
  await closed
  return times
}

const ms = (value) => `${value.toFixed(value < 20 ? 1 : 0)} ms`

try {
  command('refresh-client -C 100x30')
  await next(/%output/)
  const starts = []
  for (let n = 0; n < runs; n++) starts.push({ run: await timeRun(), ...(await timeTui([])) })
  const [run, editor, session] = ['run', 'editor', 'session'].map((name) => median(starts.map((each) => each[name])))
  console.log(`run, to its first request: ${ms(run)}`)
  console.log(`editor ready: ${ms(editor)} (${(editor / run).toFixed(2)}x; the target is 2x)`)
  console.log(`session open: ${ms(session)} (${(session / run).toFixed(2)}x)`)

  stepsLeft = steps
  await once(spawn(process.execPath, [CLI, 'run', 'Read on.'], { cwd, env, stdio: 'ignore' }), 'exit')
  if (stepsLeft > 0) throw new Error(`The long session ended ${stepsLeft} steps early.`)
  for (const [name, args] of Object.entries({ empty: [], [`${steps} steps`]: ['-c'] })) {
    const { keys, session: open } = await timeTui(args, KEYS)
    console.log(`${name}: open in ${ms(open)}; key to paint ${ms(median(keys))}, p95 ${ms(quantile(keys, 0.95))}`)
  }
} finally {
  command('kill-server')
  await Promise.all([once(tmux, 'exit'), model.close()])
  remove()
}
