// What the comparison with other harnesses leaves out: a sandboxed shell step, the log's size, verify, and many
// sessions in one process. Usage, after a build: node bench/costs.mjs
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { createHarness, eventsOf, textOf, verify } from '../dist/index.js'
import { median } from './figures.mjs'
import { fileText, quickModel } from './quick-model.mjs'
import { scratch } from './scratch.mjs'

const FILES = 1000
const { home, cwd, env, remove } = scratch('costs')
const git = (...args) => execFileSync('git', ['-c', 'user.name=b', '-c', 'user.email=b@example.org', ...args], { cwd })
const read = (n) => ({
  text: `Reading file ${n}.`,
  call: { name: 'read', arguments: { file_path: `${n % FILES}.txt` } },
})
const report = (what, figure) => console.log(`${what.padEnd(62)} ${figure}`)

async function withHarness(script, options, use) {
  const model = await quickModel(script)
  const providers = { quick: { baseUrl: model.url, contextWindow: 100_000_000 } }
  const harness = await createHarness({ home, cwd, env, config: { model: 'quick/m', providers }, ...options })
  try {
    return await use(harness, model)
  } finally {
    await harness.close()
    model.close()
  }
}

async function run(harness) {
  const { reason, message, unanswered, sessionId } = await harness.run('Go.')
  assert.deepEqual([reason, unanswered], ['completed', 0], message)
  return sessionId
}

async function shellSteps() {
  const bare = Array.from({ length: 30 }, () => {
    const start = performance.now()
    execFileSync('bash', ['-c', 'true'])
    return performance.now() - start
  })
  report('Starting bash from Node', `${median(bare).toFixed(1)} ms`)
  const cases = [
    ['A step that runs a read-only command, unconfined', 'full', (n) => `cat ${n}.txt`],
    ['The same in auto mode, with the sandbox', 'auto', (n) => `cat ${n}.txt`],
    ['A command that writes, with the sandbox and the snapshot', 'auto', (n) => `sh -c 'echo more >> ${n}.txt'`],
  ]
  for (const [what, mode, command] of cases) {
    const script = (n) => n < 60 && { call: { name: 'bash', arguments: { command: command(n) } } }
    await withHarness(script, { mode, sandbox: mode === 'auto' ? 'on' : 'off' }, async (harness, model) => {
      await run(harness)
      report(what, `${median(model.gaps()).toFixed(1)} ms`)
    })
  }
}

/** All that the model was given or said, once each. */
async function contentOf(store, id) {
  let bytes = 0
  for await (const { type, data } of eventsOf(store, id)) {
    if (type === 'request/header') bytes += Buffer.byteLength(JSON.stringify([data.system, data.tools]))
    if (type === 'user/message' || type === 'tool/result') bytes += Buffer.byteLength(data.content)
    if (type === 'assistant/message')
      bytes += Buffer.byteLength(textOf(data.blocks) + data.blocks.map((block) => block.arguments ?? '').join(''))
  }
  return bytes
}

async function logs() {
  const cases = [
    ['300 reads of 1 kB', (n) => n < 300 && read(n)],
    ['3,000 reads of 1 kB', (n) => n < 3000 && read(n)],
    ['an answer of 20,000 deltas', () => ({ deltas: 20_000 })],
  ]
  for (const [what, script] of cases) {
    await withHarness(script, { mode: 'full' }, async (harness) => {
      const [id, { store }] = [await run(harness), harness]
      const [{ bytes }, content] = [await store.inspect(id), await contentOf(store, id)]
      report(`The log of ${what}, against its content`, `${(bytes / content).toFixed(2)} times (${bytes >> 10} kB)`)
      const times = []
      for (let round = 0; round < 5; round++) {
        const start = performance.now()
        assert.ok((await verify(store, id)).ok)
        times.push(performance.now() - start)
      }
      report(
        '  Verifying it',
        `${median(times).toFixed(0)} ms, ${((median(times) * 2 ** 20) / bytes).toFixed(0)} ms a MB`,
      )
    })
  }
}

async function manySessions(count = 200, steps = 20) {
  const resident = () => {
    globalThis.gc?.()
    return process.memoryUsage().rss / 2 ** 20
  }
  const script = (_, body) => body.toString().split('"role":"tool"').length <= steps && read(body.length)
  await withHarness(script, { mode: 'full' }, async (harness, model) => {
    await run(harness)
    const [before, start] = [resident(), performance.now()]
    let peak = before
    const sampler = setInterval(() => {
      peak = Math.max(peak, process.memoryUsage.rss() / 2 ** 20)
    }, 20)
    const sessions = await Promise.all(Array.from({ length: count }, () => harness.start()))
    for (const { reason } of await Promise.all(sessions.map((session) => session.run('Go.'))))
      assert.equal(reason, 'completed')
    clearInterval(sampler)
    const rate = (1000 * (model.steps.length - steps - 1)) / (performance.now() - start)
    const content = (await contentOf(harness.store, sessions[0].id)) / 2 ** 20
    const each = (mb) => `${((mb - before) / count - content).toFixed(2)} MB`
    report(`${count} sessions at once, each beyond its content: at the peak`, each(peak))
    report('  Afterwards, still open', each(resident()))
    report('  Steps a second, with the model in the same process', rate.toFixed(0))
  })
}

const PARTS = { shellSteps, logs, manySessions }
const [, self, part] = process.argv
try {
  if (part) {
    for (let n = 0; n < FILES; n++) fs.writeFileSync(path.join(cwd, `${n}.txt`), fileText(n))
    git('init', '-q')
    git('add', '.')
    git('commit', '-qm', 'Files')
    await PARTS[part]()
  } else {
    // A process for each, since a heap that has grown hides new memory and slows the start of programs.
    for (const name of Object.keys(PARTS))
      execFileSync(process.execPath, ['--expose-gc', self, name], { stdio: 'inherit' })
  }
} finally {
  remove()
}
