// How export and storage grow, for a session in which each step adds a line to one file; and the room that edits take.
// Usage: node bench/export.mjs [STEPS...]
import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { createHarness, eventsOf, fileStore } from '../dist/index.js'
import { scriptedModel } from '../dist/testing.js'
import { longSession } from './long-session.mjs'
import { CLI, scratch } from './scratch.mjs'

const megabytes = (file) => `${(Number.parseInt(execFileSync('du', ['-sk', file]), 10) / 1024).toFixed(1)} MB`
const EVENTS_A_STEP = 10

/** The checkpoints are written straight to the log, since 20,000 real commands take too long. */
async function growingSession({ home, cwd }, steps) {
  const id = await longSession(home, cwd, steps * (EVENTS_A_STEP - 1))
  const store = fileStore(home)
  const blobs = await store.blobs(id)
  let seq = 0
  for await (const _ of eventsOf(store, id)) seq++
  const log = await store.open(id, () => {})
  let [text, before] = ['', null]
  for (let step = 1; step <= steps; step++) {
    text += `step ${step} is done\n`
    const after = { kind: 'file', mode: 0o644, blob: await blobs.put(Buffer.from(text)) }
    const data = { callId: `c${step}`, turn: 1, step, files: [{ path: 'progress', before, after }], skipped: [] }
    log.append({ seq: seq++, time: Date.now(), type: 'plugin:checkpoints/changed', data, ignorable: true })
    before = after
  }
  await log.close()
  return id
}

async function measureExport(place, steps) {
  const id = await growingSession(place, steps)
  const file = path.join(place.root, 'bundle.jsonl')
  const start = performance.now()
  execFileSync(process.execPath, [CLI, 'export', id, '-o', file], { cwd: place.cwd, env: place.env })
  const seconds = ((performance.now() - start) / 1000).toFixed(1)
  console.log(
    `${steps} steps: export takes ${seconds} s for ${megabytes(file)}; the home holds ${megabytes(place.home)}`,
  )
}

async function measureEdits({ home, cwd, env }) {
  fs.writeFileSync(path.join(cwd, 'table'), randomBytes(2.5e6).toString('hex').replace(/.{80}/g, '$&\n'))
  const edits = Array.from({ length: 100 }, (_, n) => (n % 2 ? `echo ${n} >> table` : `sed -i ${n * 600 + 1}d table`))
  const steps = edits.map((command) => ({ calls: [{ name: 'bash', arguments: { command } }] }))
  const model = await scriptedModel([...steps, { text: 'Done.' }])
  const harness = await createHarness({ home, cwd, env, config: model.config })
  await (await harness.start({ mode: 'full' })).run('Edit the table.')
  await Promise.all([harness.close(), model.close()])
  const used = megabytes(home)
  execFileSync(process.execPath, [CLI, 'prune', 'last', '--yes'], { cwd, env })
  console.log(`100 edits to a 5 MB file: the home holds ${used}, and ${megabytes(home)} after prune`)
}

const sizes = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [2000, 20_000]
for (const measure of [measureEdits, ...sizes.map((steps) => (place) => measureExport(place, steps))]) {
  const place = scratch('export')
  await measure(place).finally(place.remove)
}
