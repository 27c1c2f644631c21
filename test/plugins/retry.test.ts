import { expect, test, vi } from 'vitest'
import { ModelError, messageOf } from '../../src/api.ts'
import { StreamFailure } from '../../src/core/wire/failures.ts'
import type { Reply } from '../../src/measure/testing/index.ts'
import { divide } from '../../src/plugins/compaction/division.ts'
import { writeSummary } from '../../src/plugins/compaction/summary.ts'
import { Retries, type RetryConfig } from '../../src/plugins/retry.ts'
import { countdown } from '../../src/ui/view/wording.ts'
import { cliWorld } from '../support/cli.ts'
import { world } from '../support/world.ts'

const DONE = { text: 'Done.' }
const tuned = (config: Partial<RetryConfig>): ReturnType<typeof world> =>
  world({ config: { plugins: [{ id: 'retry', config: { baseDelayMs: 1, ...config } }] } })

test('failures that may pass are retried with the same request, and their partial text is dropped', async () => {
  const w = await tuned({})
  const broken: Reply = (wire) => {
    wire.delta({ content: 'Half' })
    wire.cut()
  }
  const result = await w.run('Go.', [{ status: 503 }, { status: 429 }, broken, {}, DONE])
  expect(result).toMatchObject({ reason: 'completed', answer: 'Done.' })
  const failures = await w.events('request/failed')
  expect(failures.map(({ data }) => data.code)).toEqual(['SERVER', 'RATE_LIMIT', 'TRANSPORT', 'EMPTY'])
  expect(new Set(w.model.requests.map(({ body }) => body.toString())).size).toBe(1)
})

test.each([400, 401, 402])('a %i is not retried', async (status) => {
  const w = await tuned({})
  expect((await w.run('Go.', [{ status }, DONE])).reason).toBe('failed')
  expect(w.model.requests).toHaveLength(1)
})

test('it gives up after five retries, with the code of the last failure', async () => {
  const w = await tuned({})
  const result = await w.run('Go.', Array(7).fill({ status: 500 }))
  expect(result).toMatchObject({ code: 'SERVER', message: expect.stringContaining('Gave up after 6 attempts') })
  expect(w.model.requests).toHaveLength(6)
})

test('each step has retries of its own', async () => {
  const w = await tuned({ maxRetries: 1 })
  const call = { calls: [{ name: 'glob', arguments: { pattern: '*' } }] }
  expect((await w.run('Go.', [{ status: 500 }, call, { status: 500 }, DONE])).reason).toBe('completed')
})

test('Retry-After holds even above the cap of the backoff', async () => {
  const w = await tuned({ maxDelayMs: 5 })
  await w.run('Go.', [{ status: 429, headers: { 'retry-after-ms': '150' } }, DONE])
  const [first, second] = await w.events('request/sent')
  expect(second.time - first.time).toBeGreaterThanOrEqual(145)
  expect(w.live).toContainEqual(expect.objectContaining({ type: 'notice', until: expect.any(Number) }))
})

test('a Retry-After past the limit ends the turn, and names the limit', async () => {
  const w = await tuned({})
  const result = await w.run('Go.', [{ status: 429, headers: { 'retry-after': '86400' } }, DONE])
  expect(result).toMatchObject({
    code: 'RATE_LIMIT',
    message: expect.stringMatching(/86400 s.*21600 s.*maxRetryAfterMs/),
  })
})

/** The waits between attempts that all fail with `error`, under the defaults. */
function waitsFor(error: ModelError): number[] {
  const retries = new Retries()
  const waits: number[] = []
  for (let wait = retries.after(error); typeof wait === 'number'; wait = retries.after(error)) waits.push(wait)
  return waits
}
const sum = (waits: number[]): number => waits.reduce((total, wait) => total + wait, 0)

test('the wait doubles up to its cap, less up to a quarter', () => {
  for (const [attempt, most] of Object.entries({ 1: 500, 2: 1000, 6: 16_000, 7: 30_000, 5000: 30_000 })) {
    const wait = new Retries({ maxRetries: 5000 }).after(new ModelError('SERVER', 'down'), Number(attempt))
    expect(wait).toSatisfy((ms: number) => ms >= most * 0.75 && ms <= most)
  }
})

test.each([
  new ModelError('RATE_LIMIT', 'slow down'),
  new ModelError('RATE_LIMIT', 'a wait of nothing', { retryAfterMs: 0 }),
  new ModelError('SERVER', 'a 503', { status: 503 }),
  new ModelError('SERVER', 'a 529', { status: 529 }),
  new StreamFailure('{"error":{"type":"overloaded_error","message":"Later"}}'),
  new StreamFailure('{"error":{"code":502,"message":"The model is at capacity"}}'),
  new StreamFailure('it stopped with the reason "insufficient_system_resource"'),
])('"$message" is waited out for about ten minutes, with few attempts at first', (error) => {
  const waits = waitsFor(error)
  expect(sum(waits) / 60_000).toSatisfy((minutes: number) => minutes > 8 && minutes < 12)
  expect(sum(waits.slice(0, 7))).toBeGreaterThan(25_000)
})

test.each(['SERVER', 'TRANSPORT', 'EMPTY'])('a plain %s is given up within 16 s', (code) => {
  expect(sum(waitsFor(new ModelError(code, 'down')))).toBeLessThan(16_000)
})

test('a stated wait of hours is kept, but not over and over', () => {
  const fiveHours = 5 * 3_600_000
  expect(waitsFor(new ModelError('RATE_LIMIT', 'later', { retryAfterMs: fiveHours }))).toEqual([fiveHours, fiveHours])
})

test('a fault in a long overload does not end the wait, and the next step counts afresh', async () => {
  const w = await tuned({ maxDelayMs: 1 })
  const trouble = [...Array(15).fill({ status: 529 }), ...Array(3).fill({ status: 500 })]
  const call = { calls: [{ name: 'glob', arguments: { pattern: '*' } }] }
  expect((await w.run('Go.', [...trouble, call, ...trouble, DONE])).reason).toBe('completed')
})

test('maxRetries holds for an overload too', async () => {
  const w = await tuned({ maxRetries: 2 })
  expect((await w.run('Go.', Array(4).fill({ status: 529 }))).message).toContain('Gave up after 3 attempts')
})

test.each([
  [undefined, 'The gist.', 10],
  [2, 'Overloaded', 2],
])('with a maxRetries of %s, a summary in an overload ends in "%s"', async (maxRetries, outcome, waits) => {
  const notify = vi.fn()
  const ask = async (): Promise<object> => {
    if (notify.mock.calls.length < 10) throw new ModelError('SERVER', 'Overloaded')
    return { text: 'The gist.', stop: 'end' }
  }
  const retry = { schedule: () => new Retries({ maxRetries, maxDelayMs: 1 }) }
  const moment = { agent: { ask, notify }, signal: new AbortController().signal, retry }
  const writing = writeSummary(moment as never, divide([], 0), { fits: true, pieceLength: 100, words: 10 })
  expect(await writing.catch(messageOf)).toBe(outcome)
  expect(notify.mock.calls).toEqual(Array(waits).fill([expect.objectContaining({ until: expect.any(Number) })]))
})

test.each([
  [-5, '0 s'],
  [8001, '9 s'],
  [59_500, '1 min 0 s'],
  [250_000, '4 min 10 s'],
  [7_500_000, '2 h 5 min'],
])('%i ms are counted down as %s', (ms, words) => {
  expect(countdown(ms)).toBe(words)
})

test('a pipe gets one line for a long wait, and Ctrl+C ends it', async () => {
  const w = await cliWorld()
  w.model.push({ status: 429, message: 'Please try again in 50m0s.' })
  const { child, done } = w.start(['run', 'Go.'])
  child.stderr.on('data', (text) => String(text).includes('follows') && child.kill('SIGINT'))
  const { code, stderr } = await done
  expect([code, stderr.match(/ in \d+ min \d+ s/g)?.length]).toEqual([130, 1])
})
