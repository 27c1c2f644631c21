import { setTimeout as delay } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { dshStreamGuard, streamGuard } from '../../src/plugins/stream-guard/index.ts'
import { cliWorld } from '../support/cli.ts'
import { callTo, plugin, toolPlugin } from '../support/plugins.ts'
import { until } from '../support/processes.ts'
import { world } from '../support/world.ts'

/** Limits that should trip are short. Those that should not are far longer than any pause of a busy machine. */
const SHORT = 150
const quickRetry = { id: 'retry', config: { baseDelayMs: 0 } }
const strict = (config, more = {}) =>
  world({
    ...more,
    config: { plugins: [quickRetry, { id: 'dsh-stream-guard', config: { providers: ['scripted'], ...config } }] },
  })
const lenient = (config, more = {}) =>
  world({ ...more, config: { plugins: [quickRetry, { id: 'stream-guard', config }] } })

/** Calls `tick` every 20 ms, until the client hangs up or `ms` have passed. */
async function repeat(wire, tick, ms = 30_000) {
  const timer = setInterval(tick, 20)
  await Promise.race([wire.closed, delay(ms, undefined, { ref: false })])
  clearInterval(timer)
}
const idling =
  (...deltas) =>
  (wire) => {
    for (const delta of deltas) wire.delta(delta)
    return repeat(wire, () => [wire.raw(': keep-alive\n\n'), wire.delta({ content: '' })])
  }
const flowing =
  (delta, ms?, end = (wire) => [wire.delta({ content: '.' }), wire.finish('stop')]) =>
  async (wire) => {
    await repeat(wire, () => wire.delta(delta), ms)
    end(wire)
  }
const unended = (wire) => {
  wire.delta({
    tool_calls: [{ index: 0, id: 'a', function: { name: 'write', arguments: '{"file_path":"a","content":""}' } }],
  })
  wire.data({ choices: [{ index: 0, delta: {}, finish_reason: 'tool_calls' }] })
  return idling()(wire)
}
const onStream = (listener) => plugin('adapter', (ctx) => ctx.on('llm/stream', listener))
const alwaysRetry = plugin('always', (ctx) => ctx.on('agent/request-error', () => ({ retry: true }), { before: ['*'] }))

test.each([
  ['STALLED', { stalledMs: SHORT }, idling()],
  ['STALLED', { stalledMs: SHORT, thinkingMs: 60_000 }, idling({ reasoning_content: 'Hm' }, { content: 'So' })],
  ['STALLED', { thinkingMs: SHORT }, idling({ reasoning_content: 'Hm' })],
  ['TERMINAL_TIMEOUT', { terminalGraceMs: SHORT }, unended],
  ['CALL_DEADLINE', { maxCallMs: SHORT }, flowing({ content: 'x' })],
  ['STEP_DEADLINE', { maxStepMs: SHORT }, flowing({ content: 'x' })],
])('%s under %j closes the socket and ends the step, whatever the retry policy', async (name, config, reply) => {
  const w = await strict(config, { plugins: [alwaysRetry] })
  const code = `DSH_STREAM_GUARD_${name}`
  expect(await w.run('Go.', [reply])).toMatchObject({ reason: 'failed', code, answer: '' })
  await until(() => w.model.requests[0].closed)
  expect([w.model.requests.length, w.exists('a')]).toEqual([1, false])
  expect((await w.events('request/failed'))[0].data.code).toBe(code)
  const { id: sessionId } = await w.session()
  expect((await w.events('plugin:dsh-stream-guard/trip')).map(({ data }) => data)).toEqual([
    { code, durationMs: expect.any(Number), attempt: 1, provider: 'scripted', model: 'model', sessionId },
  ])

  expect((await w.run(undefined, [{ text: 'Picked up.' }])).answer).toBe('Picked up.')
  expect(w.model.requests[1].body.equals(w.model.requests[0].body)).toBe(true)
})

test('silence before content, and inside reasoning, gets the longer limit', async () => {
  const w = await lenient({ stalledMs: SHORT, retryStalls: false })
  const pensive = async (wire) => {
    await delay(3 * SHORT)
    wire.delta({ reasoning_content: 'Hm' })
    await delay(3 * SHORT)
    wire.delta({ content: 'So.' })
    wire.finish('stop')
  }
  expect((await w.run('Go.', [pensive])).answer).toBe('So.')
})

test('steady reasoning outlasts the stall limit, and tools count against no clock', async () => {
  const slow = toolPlugin('slow', { execute: () => delay(1600) })
  const w = await strict({ stalledMs: 700, maxStepMs: 2400 }, { plugins: [slow] })
  const thenCall = (wire) => [
    wire.delta({ tool_calls: [{ index: 0, id: 'a', function: { name: 'slow', arguments: '' } }] }),
    wire.finish('tool_calls'),
  ]
  const replies = [flowing({ reasoning_content: 'x' }, 1300, thenCall), flowing({ content: 'x' }, 1300)]
  expect((await w.run('Go.', replies)).reason).toBe('completed')
})

test('the stall clock stands still while the consumer is busy', async () => {
  async function* dawdle(_, next) {
    for await (const event of next()) yield await delay(event.type === 'connected' ? 1200 : 0, event)
  }
  const outer = plugin('outer', (ctx) => ctx.on('llm/stream', dawdle), { before: ['dsh-stream-guard'] })
  expect((await (await strict({ stalledMs: 800 }, { plugins: [outer] })).run('Go.')).reason).toBe('completed')
})

test('a new block clears the terminal clock', async () => {
  async function* twoBlocks() {
    yield* [
      { type: 'block-start', index: 0, kind: 'text' },
      { type: 'block-end', index: 0 },
      { type: 'block-start', index: 1, kind: 'text' },
    ]
    await delay(3 * SHORT)
    yield* [
      { type: 'delta', index: 1, text: 'Late.' },
      { type: 'block-end', index: 1 },
      { type: 'finish', stop: 'end' },
    ]
  }
  const w = await strict({ terminalGraceMs: SHORT }, { plugins: [onStream(twoBlocks)] })
  expect((await w.run('Go.', [])).answer).toBe('Late.')
})

test('the step deadline adds up attempts, and leaves out the backoff', async () => {
  const w = await strict({ maxStepMs: 1500, maxRetries: 10 })
  const broken = flowing({ content: 'x' }, 1000, (wire) => wire.cut())
  const busy = { status: 429, headers: { 'retry-after': '2' } }
  expect((await w.run('Go.', [busy, broken, broken])).code).toBe('DSH_STREAM_GUARD_STEP_DEADLINE')
  expect(w.model.requests).toHaveLength(3)
})

test('the retry limit holds under any policy, and a completed step resets it', async () => {
  const w = await strict({ maxRetries: 1 }, { plugins: [alwaysRetry] })
  const down = { status: 503, message: 'Down' }
  const result = await w.run('Go.', [down, callTo('glob', { pattern: '*' }), down, down])
  expect(result).toMatchObject({
    code: 'DSH_STREAM_GUARD_RETRY_LIMIT',
    message: expect.stringMatching(/SERVER: .*Down/),
  })
  expect(w.model.requests).toHaveLength(4)
})

test('each session has its own counts', async () => {
  const w = await strict({ maxRetries: 1 })
  const broken = (wire) => until(() => w.model.requests.length >= 2).then(() => wire.cut())
  w.model.push(broken, broken, { text: 'Fine.' }, { text: 'Fine.' })
  expect((await Promise.all([w.harness.run('a'), w.harness.run('b')])).map(({ answer }) => answer)).toEqual([
    'Fine.',
    'Fine.',
  ])
})

test.each([
  [{ stalledMs: SHORT }, idling({ content: 'PARTIAL' })],
  [{ terminalGraceMs: SHORT }, unended],
])('the default row retries under %j, and keeps nothing of the attempt', async (config, reply) => {
  const w = await lenient(config)
  expect((await w.run('Go.', [reply, { text: 'Whole.' }])).answer).toBe('Whole.')
  expect([w.model.requests[1].body.equals(w.model.requests[0].body), w.exists('a')]).toEqual([true, false])
})

test('the strict row takes over for its providers only, and leaves auxiliary requests to the default row', async () => {
  const rows = (providers) => [
    { id: 'stream-guard', config: { thinkingMs: SHORT, retryStalls: false } },
    { id: 'dsh-stream-guard', config: { providers, maxCallMs: 4 * SHORT } },
  ]
  const w = await world({ config: { plugins: rows(['scripted']) } })
  expect((await w.run('Go.', [idling()])).code).toBe('DSH_STREAM_GUARD_CALL_DEADLINE')
  w.model.push(idling(), idling())
  const ask = (more) => w.harness.complete({ model: 'scripted/model', prompt: 'Go.', ...more })
  await expect(ask({ purpose: 'summary' })).rejects.toMatchObject({ code: 'DSH_STREAM_GUARD_STALLED' })
  expect(w.model.requests[1].headers['x-reprise-purpose']).toBe('summary')
  await expect(ask()).rejects.toMatchObject({ code: 'DSH_STREAM_GUARD_CALL_DEADLINE' })
  await w.reopen({ config: { plugins: rows(['other']) } })
  expect((await w.run('Go.', [idling()])).code).toBe('DSH_STREAM_GUARD_STALLED')
})

test('a request outside a session has no step limits', async () => {
  const w = await strict({ maxStepMs: 1, maxRetries: 0 })
  w.model.push(flowing({ content: 'x' }, SHORT), { status: 503 })
  const request = { model: 'scripted/model', prompt: 'Go.' }
  expect((await w.harness.complete(request)).stop).toBe('end')
  await expect(w.harness.complete(request)).rejects.toMatchObject({ code: 'SERVER' })
})

test.each([
  [
    'INCOMPLETE',
    async function* () {
      yield { type: 'connected' }
    },
  ],
  [
    'STALLED',
    () => ({
      [Symbol.asyncIterator]: () => ({ next: () => new Promise(() => {}), return: () => new Promise(() => {}) }),
    }),
  ],
])("a plugin's adapter that ends early or ignores its signal is %s", async (name, adapter) => {
  const w = await strict({ stalledMs: SHORT }, { plugins: [onStream(adapter)] })
  expect((await w.run('Go.', [])).code).toBe(`DSH_STREAM_GUARD_${name}`)
})

test('the wait is shown, and unloading ends the request and leaves no listener', async () => {
  const w = await strict({ noticeMs: 100 })
  const running = w.run('Go.', [idling()])
  await until(() => w.live.some(({ text }) => /^scripted: connected, no content for 0\.[2-9] s$/.test(text)))
  await w.harness.unload('dsh-stream-guard')
  expect(await running).toMatchObject({ reason: 'failed', code: 'ABORTED' })
  await until(() => w.model.requests[0].closed)
  expect(w.harness.runtime.hooks.listeners('llm/stream')).toEqual([
    'stream-guard',
    'text-calls',
    'think-tags',
    'repeats',
  ])
  expect(w.warnings).toEqual([expect.stringContaining('can end valid work')])
})

test('the two rows have their stated defaults', () => {
  const defaults = ({ configSchema }) => Object.values(configSchema.properties).map((property) => property.default)
  const none = undefined
  expect(defaults(streamGuard)).toEqual([none, 300_000, 660_000, 30_000, none, none, none, true, 20_000])
  expect(defaults(dshStreamGuard)).toEqual([
    ['deepseek-account', 'deepseek-official', 'deepseek-anthropic'],
    60_000,
    none,
    30_000,
    180_000,
    300_000,
    2,
    false,
    20_000,
  ])
})

test.each([
  { stalledMs: 0 },
  { stalledMs: 1.5 },
  { maxStepMs: '5' },
  { maxCallMs: 2 ** 31 },
  { thinkingMs: null },
  { maxRetries: -1 },
  { retryStalls: 1 },
  { providers: 'a' },
  { stalledMS: 5 },
])('%j refuses to load, by name', async (config) => {
  await expect(strict(config)).rejects.toMatchObject({
    code: 'CONFIG_INVALID',
    message: expect.stringContaining(Object.keys(config)[0]),
  })
})

test("that plugin's own YAML loads as a patch, and covers DeepSeek", async () => {
  const w = await cliWorld()
  w.model.push(idling())
  const { code, stderr } = await w.cli(
    'run',
    '--patch',
    w.write('guard.yml', '- id: dsh-stream-guard\n  config:\n    stalledMs: 150\n'),
    'Go.',
  )
  expect([code, stderr]).toEqual([1, expect.stringMatching(/can end valid work[\s\S]*DSH_STREAM_GUARD_STALLED/)])
})
