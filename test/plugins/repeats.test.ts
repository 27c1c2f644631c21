import fc from 'fast-check'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { assertReplays } from '../../src/measure/testing/index.ts'
import { callTo, toolPlugin } from '../support/plugins.ts'
import { world } from '../support/world.ts'

const DONE = { text: 'Done.' }
const range = (length: number) => Array.from({ length }, (_, n) => n)
const told = async (w) => (await w.events('user/message')).filter(({ data }) => data.source === 'plugin:repeats')
const replays = async (w, plugins = []) =>
  assertReplays((await w.session()).id, { home: w.home, cwd: w.cwd, config: w.model.config, plugins })

describe('calls', () => {
  /** Runs `steps` with a tool `act`, which gives `outcome(n, args)` for its nth call. */
  async function acting(steps, outcome, config = {}) {
    let calls = 0
    const plugins = [{ ...toolPlugin('act', { execute: (args) => outcome(calls++, args) }), replay: 'pure' }]
    const w = await world({ plugins, config: { plugins: [{ id: 'repeats', config }] } })
    const result = await w.run('Go.', [...steps, DONE])
    return { w, plugins, result, calls }
  }
  const same = (times: number, args = {}) => range(times).map((n) => ({ text: `Try ${n}.`, ...callTo('act', args) }))
  const fail = (message: string) => {
    throw new Error(message)
  }
  /** An outcome that takes `ms` by the log's clock. */
  function taking(ms: number) {
    vi.useFakeTimers({ toFake: ['Date'] })
    onTestFinished(() => void vi.useRealTimers())
    return () => {
      vi.setSystemTime(Date.now() + ms)
      return fail('refused')
    }
  }

  test.each([
    ['the same', () => 'no such file'],
    ['a time', (n) => `2026-01-01T10:00:${10 + n}Z failed after ${n * 37} ms`],
    ['an id', (n) => `request req_${n} failed, pid ${90 + n}, in /tmp/tmp.${'abcdefghijklm'[n]}Xy`],
    ['a hash', (n) => `cannot lock ${(n * 2654435761 + 1e12).toString(16)}: ${1767225600 + n}`],
  ])('a failing call whose error is or has %s is warned of three times, and then ends the turn', async (_, error) => {
    const { w, plugins, result, calls } = await acting(same(13), (n) => fail(error(n)))
    expect([result.reason, result.code, calls, (await told(w)).length]).toEqual(['limit', 'CALL_LOOP', 12, 3])
    expect((await w.run(undefined, [])).reason).toBe('completed')
    await replays(w, plugins)
  })

  test('a failure is the same behind a pipe, and under another description', async () => {
    const command = 'echo "1 failed in 0.$RANDOM s" | tail -1'
    const steps = range(13).map((n) => callTo('bash', { command, description: `try ${n}` }))
    expect((await (await world({ mode: 'full' })).run('Go.', steps)).code).toBe('CALL_LOOP')
  })

  test('a cycle with the same results ends the turn', async () => {
    const steps = range(60).map((n) => callTo('act', { n: n % 3 }))
    const { w, result, calls } = await acting(steps, (_, { n }) => `result ${n}`)
    expect([result.code, calls, (await told(w)).length]).toEqual(['CALL_LOOP', 36, 3])
  })

  test('many copies of a call in one reply are warned of before they end the turn', async () => {
    const batch = { calls: same(20).flatMap(({ calls }) => calls) }
    const { w, result, calls } = await acting([batch, batch], () => 'ok')
    expect([result.code, calls, (await told(w)).length]).toEqual(['CALL_LOOP', 40, 1])
  })

  test.each([
    ['polling whose output changes', same(30), (n) => `12:00:${10 + n}`],
    ['polling that fails with progress', same(30), (n) => fail(`${n} of 30 ready, ${n}.5%`)],
    ['polling that counts down', same(30), (n) => fail(`not ready: ${90_000 - n * 600} rows left`)],
    ['a new failure each time', same(30), (n) => fail(`FAILED test_case${n}`)],
    ['a test after each new edit', range(60).map((n) => callTo('act', n % 2 ? {} : { n })), () => fail('1 failed')],
  ])('%s is left alone', async (_, steps, outcome) => {
    const { w, result } = await acting(steps, outcome)
    expect([result.reason, await told(w)]).toEqual(['completed', []])
  })

  test.each([
    ['sleeps', 200, { command: 'sleep 0.2; curl health' }, {}, 61],
    ['takes half a minute', 30_000, {}, {}, 61],
    ['is ignored', 0, {}, { ignore: ['act'] }, 61],
    ['takes a second', 1000, {}, {}, 7],
    ['only mentions sleeping', 0, { text: 'sleep 5' }, {}, 4],
  ])('a call that %s may be repeated as often as its wait warrants', async (_, ms, args, config, expected) => {
    const { result, calls } = await acting(same(70, args), taking(ms), { every: 2, maxReminders: 1, ...config })
    expect([result.code, calls]).toEqual(['CALL_LOOP', expected])
  })

  test('a crash does not reset the count', async () => {
    const { w } = await acting(same(11), () => 'ok')
    const { id } = await w.session()
    const { seq } = (await w.events('step/end'))[10]
    await w.harness.close()
    const log = await w.store.locate(id)
    w.write(
      log,
      `${w
        .read(log)
        .split('\n')
        .slice(0, seq + 1)
        .join('\n')}\n`,
    )
    await w.reopen({ plugins: [toolPlugin('act', {})], mode: 'full' })
    expect((await w.run(undefined, same(1))).code).toBe('CALL_LOOP')
  })

  test('a subagent that loops is ended, and its parent hears why', async () => {
    const { w, result, calls } = await acting([callTo('subagent', { prompt: 'Act.' }), ...same(12)], () => 'ok')
    expect([result.answer, calls]).toEqual(['Done.', 12])
    expect((await w.events('tool/result'))[0].data.content).toContain('the model is in a loop')
  })
})

describe('text', () => {
  const FIELDS = {
    text: (content) => ({ content }),
    reasoning: (text) => ({ reasoning_content: text }),
    arguments: (text) => ({ tool_calls: [{ index: 0, id: 'a', function: { name: 'write', arguments: text } }] }),
  }
  /** It never ends by itself. */
  const looping = (field, unit: string) => (wire) => wire.delta(field(`Well. ${unit.repeat(140_000 / unit.length)}`))

  test('any sentence or paragraph over and over ends the request, and the next does not hold it', async () => {
    const w = await world()
    const words = fc.array(fc.constantFrom('open ', 'the ', 'file. ', '7 ', '\n'), { maxLength: 1500, size: 'max' })
    const property = fc.asyncProperty(fc.constantFrom(...Object.values(FIELDS)), words, async (field, rest) => {
      const result = await w.run('Go.', [looping(field, `I will kumquat ${rest.join('')}`)])
      expect(result).toMatchObject({ reason: 'limit', code: 'REPLY_LOOP', answer: '' })
      await expect.poll(() => w.model.requests.at(-1).closed).toBe(true)
      expect((await w.run(undefined)).answer).toBe('Done.')
      const { json, body } = w.model.requests.at(-1)
      expect([body.includes('kumquat'), JSON.stringify(json.messages.at(-1))]).toEqual([
        false,
        expect.stringContaining('over and over'),
      ])
    })
    await fc.assert(property, { seed: 17, numRuns: 15, endOnFailure: true })
    await replays(w)
  }, 30_000)

  test.each([
    ['one character without end', looping(FIELDS.text, '!')],
    ['a sentence without spaces', looping(FIELDS.arguments, '我现在打开文件。')],
    [
      'a sentence inside markup that is held back',
      (wire) => wire.delta({ content: `<tool_call>\n${'I will do it. '.repeat(3000)}` }),
    ],
    ['a sentence up to the output limit', { text: 'I will do it. '.repeat(400), finish: 'length' }],
  ])('%s is a loop', async (_, reply) => {
    expect((await (await world()).run('Go.', [reply])).code).toBe('REPLY_LOOP')
  })

  test('tables, numbers, rules and repetitive files are no loop', async () => {
    const w = await world()
    const rows = range(3000).map((n) => `| node-${n} | healthy | no action is needed |\n`)
    for (const text of [
      rows.join(''),
      range(30_000).join(', '),
      '='.repeat(50_000),
      '| not set | no value | ok |\n'.repeat(1500),
      '0,0,0\n'.repeat(10_000),
      'I will be good.\n'.repeat(1000),
    ])
      expect(await w.run('Go.', [{ text }])).toMatchObject({ reason: 'completed', answer: text })
    const content = 'alice,admin,active\n'.repeat(3000)
    await w.call('write', { file_path: 'users.csv', content })
    expect(w.read('users.csv')).toBe(content)
  })
})
