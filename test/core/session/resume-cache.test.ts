import fs from 'node:fs'
import path from 'node:path'
import fc from 'fast-check'
import { expect, test, vi } from 'vitest'
import { messagesOf } from '../../../src/core/protocol/state.ts'
import { createHarness, verify } from '../../../src/index.ts'
import { scratch } from '../../support/world.ts'

const DONE = { text: 'Done.' }
const call = (name, args) => ({ text: 'Working.', calls: [{ name, arguments: args }] })

/** A place where each sitting has a harness of its own, as a process would. */
async function sittings(provider = {}) {
  const place = await scratch()
  const { home, cwd, model, store } = place
  const id = 'cached'
  for (let n = 0; n < 20; n++) place.write(`f${n}.txt`, `File ${n}, naïve 😀.\n`)
  const warnings = []

  /** `parsed` is how many stored events the store had to read. */
  async function sit(body = async (_session, _agent) => {}, options = {}) {
    let [parsed, agent] = [0, undefined]
    const counting = {
      ...store,
      open: (name, visit, restore) => store.open(name, (event) => void [parsed++, visit(event)], restore),
      async *read(name, from) {
        for await (const batch of store.read(name, from)) {
          parsed += batch.length
          yield batch
        }
      },
    }
    const harness = await createHarness({
      home,
      cwd,
      mode: 'full',
      store: counting,
      onWarning: (text) => warnings.push(text),
      env: { PATH: process.env.PATH, HOME: place.root, ...place.noServers },
      config: { ...model.config, providers: { scripted: { ...model.config.providers.scripted, ...provider } } },
      ...options,
    })
    try {
      harness.on('agent/opened', (moment) => {
        agent = moment.agent
      })
      const session = await ((await store.find(id)).length > 0 ? harness.resume(id) : harness.start({ id }))
      const views = () => harness.runtime.folds.for().map(({ value }) => agent.view(value))
      // Only a copy is safe from later events. It holds the whole history, which is therefore read last.
      const opened = { state: session.state, views: structuredClone(views()) }
      await body(session, agent)
      return { ...opened, state: { ...opened.state, history: messagesOf(opened.state.history) }, parsed }
    } finally {
      await harness.close()
    }
  }
  const turn =
    (...replies) =>
    async (session) => {
      model.push(...replies, DONE)
      await session.run('Go on.')
    }
  const reads = Array.from({ length: 12 }, (_, n) => call('read', { file_path: `f${n}.txt` }))
  await sit(turn(...reads))
  const log = await store.locate(id)
  const cache = path.join(path.dirname(log), 'resume-cache')

  /** Resumes with the cache as it is, and again from the same log without one. Both must come to the same. */
  async function compare(options = {}) {
    const kept = [log, cache].filter(fs.existsSync).map((file) => [file, fs.readFileSync(file)] as const)
    const outcomes = []
    for (const hasCache of [true, false]) {
      if (!hasCache) fs.rmSync(cache, { force: true })
      vi.useFakeTimers({ toFake: ['Date'], now: fs.statSync(cwd).mtimeMs })
      const outcome = await sit(turn(), options).then(
        (result) => ({ ...result, body: model.requests.at(-1).body.toString() }),
        ({ code, message }) => ({ code, message }),
      )
      vi.useRealTimers()
      outcomes.push({ ...outcome, warnings: warnings.splice(0), log: fs.readFileSync(log, 'utf8') })
      for (const [file, bytes] of kept) fs.writeFileSync(file, bytes)
    }
    const [cached, plain] = outcomes
    expect({ ...cached, parsed: 0 }).toStrictEqual({ ...plain, parsed: 0 })
    expect(model.violations).toEqual([])
    return { ...cached, parsedWithout: plain.parsed }
  }
  return { ...place, id, log, cache, sit, turn, reads, compare }
}

test('a resume of a long session reads none of its events, with all the default plugins', async () => {
  const { compare, cache, log } = await sittings()
  const { parsed, parsedWithout } = await compare()
  expect(parsed, 'a fold of a default plugin lacks `cacheAs`').toBe(0)
  expect(parsedWithout).toBeGreaterThan(100)
  expect(fs.statSync(cache).mode).toBe(fs.statSync(log).mode)
})

test('whatever a session has been through, a resume sends the same bytes and reaches the same state without the cache', async () => {
  const deed = fc.constantFrom('reads', 'write', 'todos', 'summarise', 'prune', 'effort', 'image', 'crash', 'nothing')
  const providers = fc.constantFrom({}, { dialect: 'mistral' }, { vision: true })
  const property = fc.asyncProperty(
    providers,
    fc.array(deed, { minLength: 3, maxLength: 5 }),
    async (provider, deeds) => {
      const { sit, turn, reads, compare, log, cache, store, id } = await sittings(provider)
      const actions = {
        reads: turn(...reads),
        write: turn(call('write', { file_path: 'f1.txt', content: 'New.\n' })),
        todos: turn(call('todo', { todos: [{ content: 'Finish', status: 'pending' }] })),
        summarise: (_, agent) => agent.summarise({ before: agent.state.seq, keep: [], content: 'All is well.' }),
        prune: (_, agent) => agent.prune([{ seq: agent.state.history.message.seq, content: 'Gone.' }]),
        async effort(session) {
          await session.configure({ effort: 'high' })
          await turn()(session)
        },
        async image(session, agent) {
          const blob = await agent.blobs.put(Buffer.from('pixels'))
          agent.inject('Look.', { images: [{ blob, mediaType: 'image/png' }] })
          await turn(...reads)(session)
        },
        crash: turn(...reads.slice(0, 2)),
      }
      for (const name of deeds) {
        const before = fs.readFileSync(cache)
        await sit(actions[name])
        if (name === 'crash') {
          fs.truncateSync(log, fs.statSync(log).size - 700)
          fs.writeFileSync(cache, before)
        }
        expect((await compare()).parsed).toBeLessThan(100)
      }
      await sit(turn())
      expect(await verify(store, id)).toMatchObject({ ok: true })
    },
  )
  await fc.assert(property, { seed: 7, numRuns: 6, examples: [[{ vision: true }, ['image', 'prune', 'crash']]] })
}, 120_000)

test('a log or a cache that is damaged, cut or extended gives what the log alone gives', async () => {
  const { compare, log, cache } = await sittings()
  const harms = {
    flip: (bytes, at) => Buffer.from(bytes).fill(bytes[at] ^ 1, at, at + 1),
    cut: (bytes, at) => bytes.subarray(0, at),
    extend: (bytes, at) => Buffer.concat([bytes, bytes.subarray(at)]),
  }
  const codes = new Set()
  const places = fc.sample(fc.nat(), { seed: 7, numRuns: 2 })
  for (const file of [log, cache]) {
    const whole = fs.readFileSync(file)
    for (const harm of Object.values(harms)) {
      for (const at of [3, ...places.map((place) => place % whole.length), whole.length - 1]) {
        fs.writeFileSync(file, harm(whole, at))
        const { code, parsed, parsedWithout } = await compare()
        codes.add(code)
        if (file === cache) expect([code, parsed]).toEqual([undefined, parsedWithout])
      }
    }
    fs.writeFileSync(file, whole)
  }
  expect(codes).toContain('LOG_DAMAGED')
}, 120_000)

test('a cache does not vouch for a change that was made to the log while it was open', async () => {
  const { sit, turn, reads, log } = await sittings()
  await sit(async (session) => {
    await turn(...reads)(session)
    fs.writeFileSync(log, fs.readFileSync(log, 'utf8').replace('File 3', 'Fake 3'))
  })
  await expect(sit()).rejects.toMatchObject({ code: 'LOG_DAMAGED' })
})

test("a plugin's fold is taken from the cache only under the one name that it was stored with", async () => {
  const { sit, turn, reads, compare } = await sittings()
  const counter = (cacheAs, step) => ({ cacheAs, init: () => 0, apply: (count) => count + step })
  const having = (...folds) => ({
    plugins: [{ name: 'counting', apply: (ctx) => void folds.map((fold) => ctx.sessions.fold(fold)) }],
  })
  await sit(turn(), having(counter('v1', 1)))
  expect((await compare(having(counter('v1', 1)))).parsed).toBe(0)
  await compare(having(counter('v2', 2)))
  await compare(having(counter(undefined, 2)))

  const throwing = { ...counter('v1', 1), apply: (count, { seq }) => (seq === 5 ? JSON.parse('') : count) }
  for (const options of [having(counter('twin', 1), counter('twin', 2)), having({ ...throwing, cacheAs: 'throws' })]) {
    await sit(turn(...reads), options)
    await sit(undefined, options).then(({ parsed }) => expect(parsed).toBeGreaterThan(100))
  }
})

test('a compaction shrinks the cache to what is live, and it goes with its session', async () => {
  const { sit, cache, store, id, log } = await sittings()
  expect(fs.readFileSync(cache, 'latin1')).toContain('Working.')
  await sit((_, agent) => agent.summarise({ before: agent.state.seq, keep: [], content: 'All is well.' }))
  expect(fs.readFileSync(cache, 'latin1')).not.toContain('Working.')
  expect((await store.inspect(id)).bytes).toBe(fs.statSync(log).size + fs.statSync(cache).size)
  await store.remove(id)
  expect(fs.existsSync(cache)).toBe(false)
})

test('the id of a call from before a cached resume is still taken', async () => {
  const { sit, turn, model } = await sittings()
  const ids = () => model.requests.at(-1).json.messages.flatMap(({ tool_call_id }) => tool_call_id ?? [])
  const { parsed } = await sit(turn({ calls: [{ id: ids()[0], name: 'read', arguments: { file_path: 'f19.txt' } }] }))
  expect([parsed, new Set(ids()).size]).toEqual([0, 13])
})

test('what the user said before a cached resume is still no secret from them', async () => {
  const { sit, turn, reads, model, write } = await sittings()
  const [said, unsaid] = ['Zq8xT4vLm2Rk9Wp7Hs3N', 'Bd5yC1uJf6Xe0Gn4Va8K']
  await sit(async (session) => {
    model.push(...reads, DONE)
    await session.run(`Use ${said}.`)
  })
  write('.env', `ONE_TOKEN=${said}\nTWO_TOKEN=${unsaid}\n`)
  const { parsed } = await sit(turn(call('read', { file_path: '.env' })))
  const { content } = model.requests.at(-1).json.messages.findLast(({ role }) => role === 'tool')
  expect([parsed, content.includes(said), content.includes(unsaid)]).toEqual([0, true, false])
})
