// One long turn in a small window, with subagents, killed again and again. It must finish, repeat no effect and
// verify, and the memory of each process is reported. Usage: node bench/soak.mjs [STEPS] [KILLS]
import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { eventsOf, fileStore, verify } from '../dist/index.js'
import { scriptedModel } from '../dist/testing.js'
import { CLI, scratch } from './scratch.mjs'

const [steps = 2000, kills = 6] = process.argv.slice(2).map(Number)
const WINDOW = 32_768
const { home, cwd, env, remove } = scratch('soak')
fs.writeFileSync(path.join(cwd, 'notes'), 'A line of the notes, which is read many times over.\n'.repeat(60))

// The kills fall in the first half, so that the last process is the longest, and any growth would show in it.
const killAt = new Set(
  Array.from({ length: kills }, (_, n) => 10 * Math.ceil(((n + 1) * steps) / kills / 20) + (n % 2) * 5),
)
const memory = []
let [step, effects, child] = [0, 0]
const call = (name, args) => ({ calls: [{ name, arguments: args }] })
const effect = () => call('bash', { command: `echo ${++effects} >> effects` })

function reply({ body, headers, json }) {
  if (body.length > WINDOW * 4)
    return { status: 400, message: `This model's maximum context length is ${WINDOW} tokens.` }
  if (headers['x-reprise-purpose']) return { text: `A summary, up to step ${step}.` }
  if (!body.includes('the long task')) return json.messages.at(-1).role === 'tool' ? { text: 'A report.' } : effect()
  if (++step > steps) return { text: 'All done.' }
  if (killAt.has(step)) setTimeout(() => child.kill('SIGKILL'), 3 + (step % 17))
  if (step % Math.ceil(steps / 10) === 0) memory.push({ step, pid: child.pid, residentMb: residentMb(child.pid) })
  const action =
    step % 10 === 0
      ? call('subagent', { prompt: 'A side task.' })
      : step % 5 === 0
        ? effect()
        : call('read', { file_path: 'notes', offset: 1 + (step % 9) })
  return { text: `Step ${step}. ${'Thinking aloud. '.repeat(30)}`, ...action }
}

function residentMb(pid) {
  return Math.round(Number(spawnSync('ps', ['-o', 'rss=', '-p', String(pid)]).stdout) / 1024)
}

const model = await scriptedModel((request) => {
  model.requests.length = 0
  return reply(request)
})
try {
  model.config.providers.scripted.contextWindow = WINDOW
  fs.writeFileSync(path.join(home, 'config.yml'), JSON.stringify(model.config))
  let killed = 0
  for (let args = ['--mode', 'full', 'Do the long task.']; ; args = ['-c'], killed++) {
    child = spawn(process.execPath, [CLI, 'run', ...args], { cwd, env, stdio: 'ignore' })
    const [code, signal] = await once(child, 'exit')
    if (signal === 'SIGKILL') continue
    assert.equal(code, 0)
    break
  }

  assert.deepEqual([model.violations, step > steps, killed], [[], true, kills])
  const done = fs.readFileSync(path.join(cwd, 'effects'), 'utf8').trim().split('\n')
  assert.equal(new Set(done).size, done.length, 'an effect was repeated')
  const store = fileStore(home)
  const sessions = await store.list()
  const totals = {
    steps,
    kills,
    subagents: sessions.length - 1,
    effects: done.length,
    requests: 0,
    turns: 0,
    prunings: 0,
    summaries: 0,
  }
  for (const { id, parent } of sessions) {
    const report = await verify(store, id)
    assert.ok(report.ok, report.error?.message)
    totals.requests += report.requests
    for await (const { type } of parent ? [] : eventsOf(store, id)) {
      const counted = { 'turn/start': 'turns', 'compaction/prune': 'prunings', 'compaction/summary': 'summaries' }[type]
      if (counted) totals[counted]++
    }
  }
  console.log(JSON.stringify(totals))
  console.table(memory)
} finally {
  await model.close()
  remove()
}
