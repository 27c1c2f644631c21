// Kills the built command with SIGKILL at seeded instants in mixed work, resumes it each time, and checks what is left.
// Usage: node bench/faults.mjs [KILLS] [SEED]. It needs Linux's /proc.
// The work is parallel calls, Code Mode, subagents, jobs, approvals and compaction, in `reprise run` over Chat
// Completions. The seed fixes the work and the instants, but not the machine's timing, so the counts vary.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { createInterface } from 'node:readline'
import { fileStore } from '../dist/index.js'
import { scriptedModel } from '../dist/testing.js'
import { auditRound, survivors } from './faults-audit.mjs'
import { APPROVER, mixedWork, WINDOW } from './faults-work.mjs'
import { CLI, scratch } from './scratch.mjs'

const [kills = 500, seed = 1] = process.argv.slice(2).map(Number)
const KILLS_PER_SESSION = 10

/** Whole numbers below a bound, the same for the same name and seed. */
function dice(name) {
  let throws = 0
  return (bound) => createHash('sha256').update(`${seed} ${name} ${throws++}`).digest().readUInt32BE() % bound
}

/** One kill in five is timed from the start, to land in start-up or recovery. The rest follow an event closely. */
function instantOf(roll) {
  return roll(5) === 0 ? { events: 0, ms: roll(500) } : { events: 1 + roll(70), ms: roll(2) * roll(40) }
}

/** Runs the command until it ends or `instant` comes, and gives the events that it printed. */
async function runUntil(instant, args, options) {
  const child = spawn(process.execPath, [CLI, 'run', '--json', ...args], {
    ...options,
    stdio: ['ignore', 'pipe', 'pipe'],
  })
  const shown = []
  let [stderr, timer] = ['']
  const kill = () => child.kill('SIGKILL')
  const killIfDue = () => {
    if (shown.length !== instant?.events) return
    if (instant.ms === 0) kill()
    else timer = setTimeout(kill, instant.ms)
  }
  killIfDue()
  createInterface(child.stdout).on('line', (line) => {
    shown.push(line)
    killIfDue()
  })
  child.stderr.on('data', (part) => {
    stderr += part
  })
  const [code, signal] = await once(child, 'close')
  clearTimeout(timer)
  assert.deepEqual([code, signal], instant ? [null, 'SIGKILL'] : [0, null], stderr.slice(-2000))
  return shown
}

/** The whole lines of every log, by path. */
async function logsIn(store) {
  const files = await Promise.all((await store.list()).map(({ id }) => store.locate(id)))
  return new Map(files.map((file) => [file, fs.readFileSync(file, 'utf8').replace(/(?<=^|\n)[^\n]*$/, '')]))
}

/** One session in a home of its own, killed `count` times and then let finish. It is kept if it fails. */
async function round(number, count, tally) {
  const { root, home, cwd, env: bare, remove } = scratch('faults')
  const tmp = path.join(root, 'tmp')
  fs.mkdirSync(tmp)
  const work = mixedWork(cwd, dice(`work ${number}`))
  const model = await scriptedModel(work.reply)
  try {
    model.config.providers.scripted.contextWindow = WINDOW
    fs.writeFileSync(path.join(home, 'approver.mjs'), APPROVER)
    const plugins = [{ id: 'approver', path: path.join(home, 'approver.mjs') }]
    fs.writeFileSync(path.join(home, 'config.yml'), JSON.stringify({ ...model.config, plugins }))
    // Every process that Reprise starts inherits the marks, its watchdog too.
    const mark = path.basename(root)
    const env = { ...bare, TMPDIR: tmp, REPRISE_PROCESS_MARKS: mark }
    const flags = ['--tools', 'both', ...(number % 2 ? ['--sandbox', 'off'] : [])]
    const [store, roll, shown] = [fileStore(home), dice(`kills ${number}`), []]
    let logs = new Map()
    for (let n = 0; n <= count; n++) {
      if (n === count) work.finish()
      const begun = [...logs.values()].some((log) => log.includes(work.prompt))
      const args = [...flags, ...(begun ? ['-c'] : [work.prompt])]
      const lines = await runUntil(n < count ? instantOf(roll) : undefined, args, { cwd, env })
      const before = logs
      logs = await logsIn(store)
      for (const [file, log] of before) assert.ok(logs.get(file)?.startsWith(log), `${file} lost a line`)
      // The kill may tear the last line of stdout.
      shown.push(...lines.filter((line, at) => at < lines.length - 1 || parses(line)))
      if (n < count) tally(`kills after ${lastType(lines)}`)
    }
    assert.deepEqual(await survivors(mark), [], 'a process was left')
    assert.deepEqual(model.violations, [])
    await auditRound({ store, cwd, home, shown, requests: model.requests }, tally)
    remove()
  } catch (error) {
    console.error(`Session ${number} of seed ${seed} failed. Its files are in ${root}.`)
    throw error
  } finally {
    await model.close()
  }
}

function parses(line) {
  try {
    return Boolean(JSON.parse(line))
  } catch {
    return false
  }
}

function lastType(lines) {
  return /"type":"([^"]+)"/.exec(lines.at(-1) ?? '')?.[1] ?? 'no event'
}

const totals = {}
const tally = (name, count = 1) => {
  totals[name] = (totals[name] ?? 0) + count
}
for (let done = 0; done < kills; done += KILLS_PER_SESSION) {
  const count = Math.min(KILLS_PER_SESSION, kills - done)
  await round(done / KILLS_PER_SESSION, count, tally)
  console.error(`${done + count} of ${kills} kills`)
}
console.log(JSON.stringify({ kills, seed, ...Object.fromEntries(Object.entries(totals).sort()) }, null, 2))
