// A fleet's overhead for a step and for a task, and its throughput, with real servers and a model that answers at once.
// It needs Linux. Usage, after "npm install --prefix fleet": node fleet/bench/throughput.mjs
//
// One run, on Node 20. Three workers of 16 slots, Postgres 15, Temporal's development server and the model shared two
// AMD EPYC cores. A step stored 3.3 kB, and a worker's memory peaked under 300 MB.
//
//                                                 Measured                  CPU: workers  Postgres  Temporal
//   One task alone, a step that reads 1 kB        8.1 ms; 3.7 ms on files
//   96 tasks of 100 such steps                    212 steps a second        6.1 ms a step   1.2 ms    1.4 ms
//   200 tasks of one step, with clone and patch   6.2 tasks a second        205 ms a task    13 ms     92 ms
//
// 10,000 sessions at once, on paper. Suppose that a step takes 10 s, of which the model streams for 5, and that a task
// takes 50 steps. That is 1,000 steps and 20 tasks a second.
//
//   Workers    10 cores, and more for decoding streams. 100 workers of 100 slots take about 50 GB, at 2 MB a session.
//              The tasks' own builds and tests come on top, and will dwarf this.
//   Temporal   20 tasks and 2,000 heartbeats a second, and nothing for a step: a small cluster.
//   Postgres   8 commits a step, and a row for each 50 ms of a stream: 8,000 commits and 110,000 rows a second, or about
//              25 MB. 2,000 reads a second ask whether a batch is paused. 2,000 connections, so a pooler.
//   Volume     A clone and a checkout for each task: 2 TB for repositories of 100 MB.
//
// The first bottleneck is the one Postgres primary, writing the chunks of streams: nine rows in ten, and some 2 TB a day.
// Tasks share nothing, so past it run several fleets, each with its own database and queue. A provider's rate limit is
// likely to come sooner, since 1,000 requests of 50,000 tokens a second are 3 billion tokens a minute.
import assert from 'node:assert/strict'
import { execFile, execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { createHarness } from 'reprise-harness'
import { childrenOf, median, peakMb } from '../../bench/figures.mjs'
import { fileText, quickModel } from '../../bench/quick-model.mjs'
import { scratch } from '../../bench/scratch.mjs'
import { Database } from '../dist/postgres/database.js'
import { startServers } from '../test/servers.mjs'

const CLI = fileURLToPath(new URL('../dist/cli.js', import.meta.url))
const { root, home, cwd: repository, env: bare, remove } = scratch('fleet-bench')
const servers = await startServers()
const url = await servers.database()
const db = new Database(url)
const env = {
  ...bare,
  REPRISE_FLEET_STORE: url,
  REPRISE_FLEET_VOLUME: path.join(root, 'volume'),
  TEMPORAL_ADDRESS: servers.address,
}
let steps = 0
const model = await quickModel((_, body) => {
  const done = body.toString('latin1').split('"role":"tool"').length - 1
  return done < steps && { text: 'Reading.', call: { name: 'read', arguments: { file_path: `${done % 20}.txt` } } }
})
const workers = []

/** Milliseconds of CPU so far, for the processes that this one started and theirs, by program. */
function cpuMs() {
  const used = { node: 0, postgres: 0, temporal: 0 }
  const visit = (pid, name) => {
    const [, own, rest] = /\((.*)\) (.*)/.exec(fs.readFileSync(`/proc/${pid}/stat`, 'utf8'))
    if (pid !== process.pid)
      used[name ?? own] +=
        10 *
        rest
          .split(' ')
          .slice(11, 15)
          .reduce((sum, ticks) => sum + Number(ticks), 0)
    for (const child of childrenOf(pid)) visit(child, pid === process.pid ? undefined : (name ?? own))
  }
  visit(process.pid)
  return { workers: used.node, Postgres: used.postgres, Temporal: used.temporal }
}

async function batch(tasks, stepsEach) {
  steps = stepsEach
  model.steps.length = 0
  const file = path.join(root, 'tasks.jsonl')
  const lines = Array.from({ length: tasks }, (_, n) =>
    JSON.stringify({ prompt: `Task ${n} of ${tasks}, ${steps}.`, repository }),
  )
  fs.writeFileSync(file, lines.join('\n'))
  const size = async () => (await db.query(`SELECT pg_total_relation_size('reprise.events') AS n`))[0].n
  const before = { cpu: cpuMs(), bytes: await size() }
  await promisify(execFile)(process.execPath, [CLI, 'submit', file, '--concurrency', '48', '--watch'], { env })
  const seconds = (model.steps.at(-1).came - model.steps[0].came) / 1000
  const requests = tasks * (steps + 1)
  assert.equal(model.steps.length, requests)
  const cpu = Object.entries(cpuMs()).map(([name, ms]) => [name, ms - before.cpu[name]])
  const each = (n) => cpu.map(([name, ms]) => `${name} ${(ms / n).toFixed(1)} ms`).join(', ')
  return { seconds, requests, each, bytes: (await size()) - before.bytes }
}

try {
  for (let n = 0; n < 20; n++) fs.writeFileSync(path.join(repository, `${n}.txt`), fileText(n))
  for (const args of ['init -q', 'add .', '-c user.name=b -c user.email=b@example.org commit -qm Files'])
    execFileSync('git', args.split(' '), { cwd: repository })
  const providers = { quick: { baseUrl: model.url, contextWindow: 100_000_000 } }
  fs.writeFileSync(path.join(home, 'config.yml'), JSON.stringify({ model: 'quick/m', providers }))
  for (let n = 0; n < 3; n++) {
    workers.push(
      spawn(process.execPath, [CLI, 'worker', '--slots', '16'], { env, stdio: ['ignore', 'ignore', 'pipe'] }),
    )
    await once(workers[n].stderr, 'data')
    workers[n].stderr.resume()
  }

  steps = 300
  const harness = await createHarness({ home, cwd: repository, env })
  await harness.run('Read.').finally(() => harness.close())
  console.log(`A step of one session, on files: ${median(model.gaps()).toFixed(1)} ms`)
  await batch(1, 300)
  console.log(`A step of one task, in the fleet: ${median(model.gaps()).toFixed(1)} ms`)
  const short = await batch(200, 0)
  console.log(
    `200 tasks of one step: ${(200 / short.seconds).toFixed(1)} tasks a second. CPU a task: ${short.each(200)}`,
  )
  const long = await batch(96, 99)
  console.log(
    `96 tasks of 100 steps: ${(long.requests / long.seconds).toFixed(0)} steps a second. CPU a step: ${long.each(long.requests)}`,
  )
  console.log(`Stored for a step that reads 1 kB: ${(long.bytes / long.requests / 1000).toFixed(1)} kB`)
  const peaks = workers.map(({ pid }) => Math.floor(peakMb(pid)))
  console.log(`The workers' peak memory: ${peaks.join(', ')} MB`)
} finally {
  for (const worker of workers) worker.kill('SIGKILL')
  model.close()
  await db.close()
  await servers.stop()
  remove()
}
