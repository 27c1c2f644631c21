// Records a new set of logs for test/compat, by running the built product against the scripted model.
// Usage: npm run record:logs -- NAME. A set is never recorded again: it stands for what users have stored.
import fs from 'node:fs'
import { join } from 'node:path'
import { createHarness, eventsOf, exportSession, fileStore, fork, importSession, repair } from '../dist/index.js'
import { scriptedModel } from '../dist/testing.js'
import { root } from './stamp.mjs'

// Paths are part of the hashed requests, so they cannot be made neutral afterwards.
const STAGE = '/tmp/reprise-fixture'
const [home, cwd] = [join(STAGE, 'home'), join(STAGE, 'workspace')]
const PROTOCOLS = ['openai-chat', 'anthropic', 'openai-responses']
const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=='
const FILES = {
  'AGENTS.md': 'Answer briefly.\n',
  'dot.png': Buffer.from(PNG, 'base64'),
  'long.txt': 'A line that is there to fill the context window.\n'.repeat(300),
}

const store = fileStore(home)
const call = (name, args) => ({ name, arguments: args })
const calling = (...calls) => ({ calls })

/** Approves what it is asked, and logs an event of its own. No such plugin is there when the logs are read. */
const witness = {
  name: 'witness',
  apply(ctx) {
    ctx.on('approval/request', () => ({ answer: 'once' }))
    ctx.on('agent/turn-stopping', ({ agent }) => void agent.record('seen', { turn: true }))
    ctx.on('agent/opened', async ({ agent }) => {
      const intents = [{ action: 'fetch', resource: 'example.org', sandboxed: true }]
      const [address, { signal }] = ['example.org:443', new AbortController()]
      await agent.permit({ name: 'connect', arguments: { address }, intents, text: address, scope: address, signal })
    })
  },
}

/** Runs `play(turn, session)` in a new session. `turn` takes a prompt and the model's replies. */
async function record(id, protocol, play) {
  const queue = []
  const summary = { text: 'A file was written, edited and read.' }
  const model = await scriptedModel(({ headers }) => (headers['x-reprise-purpose'] ? summary : queue.shift()), {
    protocol,
  })
  const scripted = { ...model.config.providers.scripted, vision: true, contextWindow: 30_000 }
  const harness = await createHarness({
    home,
    cwd,
    env: { PATH: '/usr/bin:/bin', HOME: STAGE },
    config: { ...model.config, providers: { scripted } },
    plugins: [witness],
    mode: 'ask',
    sandbox: 'off',
    tools: 'both',
    rules: { deny: ['read(keys/**)'] },
  })
  try {
    const session = await harness.start({ id })
    await play((prompt, replies, options) => {
      queue.push(...replies)
      return session.run(prompt, options)
    }, session)
    if (model.violations.length > 0) throw new Error(`${id}: ${model.violations.join('; ')}`)
  } finally {
    await harness.close()
    await model.close()
  }
}

/** All that a codec encodes: reasoning, parallel calls, failures, images from both sides, and a compacted history. */
async function tour(turn, session) {
  const file_path = `${session.id}.txt`
  const images = [{ blob: await session.blobs.put(FILES['dot.png']), mediaType: 'image/png' }]
  const first = [call('write', { file_path, content: 'one\n' }), call('read', { file_path: 'dot.png' })]
  await turn(
    'Note what this shows: café, 日本語, 🙂, "quotes" and a \\.',
    [
      { status: 503, headers: { 'retry-after': '0' } },
      { reasoning: 'Write first, then look.', text: 'Starting now.', calls: first, delayMs: 20 },
      calling(call('edit', { file_path, old_string: 'one', new_string: 'two' }), call('read', { file_path: 'keys/a' })),
      calling(call('bash', { command: 'echo hello' }), call('no_such_tool', {}), call('read', '{"file_pa')),
      calling(call('run_code', { code: `return await tools.read({ file_path: '${file_path}' })` })),
      calling(call('subagent', { prompt: 'Say what the workspace holds.' })),
      { text: 'A few small files.' },
      { text: 'It shows one pixel.' },
    ],
    { images },
  )
  session.withdraw(await session.inject('Never mind this.'))
  await turn('Read the long file.', [
    ...[1, 2, 3, 4, 5].map((offset) => calling(call('read', { file_path: 'long.txt', offset }))),
    { text: 'It repeats.' },
  ])
  await turn('Go on.', [{ text: 'There is no more.' }])
  await turn('/compact', [])
  await turn('Fail.', [{ status: 402, message: 'No credit.' }])
  await turn('Sum up.', [{ reasoning: 'Little happened.', text: 'All done.' }])
}

async function shortTask(turn, { id }) {
  await turn('Make a file.', [calling(call('bash', { command: `echo once >> ${id}.txt` })), { text: 'Made.' }])
}

/** Rewrites a session's log around its first event of `type`, as a crash or a bad disk would. */
async function spoil(id, type, change) {
  const file = await store.locate(id)
  const lines = fs.readFileSync(file, 'utf8').split('\n')
  const at = lines.findIndex((line) => JSON.parse(line).type === type)
  fs.writeFileSync(file, change(lines, at).join('\n'))
}

async function recordAll(target) {
  for (const folder of [home, cwd]) fs.mkdirSync(folder)
  for (const [name, content] of Object.entries(FILES)) fs.writeFileSync(join(cwd, name), content)
  for (const protocol of PROTOCOLS) await record(protocol, protocol, tour)
  for (const id of ['crashed', 'damaged', 'shared']) await record(id, PROTOCOLS[0], shortTask)
  for await (const { type, seq } of eventsOf(store, 'shared')) {
    if (type === 'tool/dispatched') await fork(store, 'shared', { seq })
  }
  await spoil('crashed', 'tool/result', (lines, at) => [...lines.slice(0, at), lines[at].slice(0, 30)])
  await spoil('damaged', 'tool/result', (lines, at) => lines.with(at, lines[at].replace('bash', 'b#sh')))
  await repair(store, 'damaged', cwd)
  const bundle = join(home, 'shared.bundle')
  await fs.promises.writeFile(bundle, exportSession(store, 'shared'))
  await importSession(store, bundle, { cwd, mode: 'ask' })
  for (const name of ['sessions', 'shared.bundle']) fs.cpSync(join(home, name), join(target, name), { recursive: true })
}

const name = process.argv[2] ?? ''
const target = join(root, 'test/compat/logs', name)
if (name === '' || fs.existsSync(target)) {
  console.error(
    'Name a set that is not in test/compat/logs yet, such as the next version: npm run record:logs -- 0.2.0',
  )
  process.exit(2)
}
// It fails if the folder exists, so only what this run made is removed.
fs.mkdirSync(STAGE)
try {
  await recordAll(target)
} finally {
  fs.rmSync(STAGE, { recursive: true })
}
