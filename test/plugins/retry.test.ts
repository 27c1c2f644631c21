import { expect, test } from 'vitest'
import { ModelError, type PluginContext, type RequestFailure, type RetryDecision } from '../../src/plugins/api.ts'
import { apply, type RetryConfig } from '../../src/plugins/retry.ts'
import type { Reply } from '../../src/testing/index.ts'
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
  const result = await w.run('Go.', [{ status: 429, headers: { 'retry-after': '3600' } }, DONE])
  expect(result).toMatchObject({ code: 'RATE_LIMIT', message: expect.stringMatching(/3600 s.*300 s.*maxRetryAfterMs/) })
})

test('the wait doubles up to its cap, less up to a quarter', () => {
  let decide = (_failure: Partial<RequestFailure>): RetryDecision => ({ retry: false })
  const on = (_seam: string, listener: typeof decide): void => {
    decide = listener
  }
  const config = { maxRetries: 5000, baseDelayMs: 500, maxDelayMs: 30_000, maxRetryAfterMs: 0 }
  apply({ on } as unknown as PluginContext, config)
  for (const [attempt, most] of Object.entries({ 1: 500, 2: 1000, 6: 16_000, 7: 30_000, 5000: 30_000 })) {
    const decision = decide({ error: new ModelError('SERVER', 'down'), attempt: Number(attempt) })
    expect(decision.retry && decision.delayMs).toSatisfy((ms: number) => ms >= most * 0.75 && ms <= most)
  }
})
