import fs from 'node:fs'
import { describe, expect, it, onTestFinished } from 'vitest'
import type { PluginContext } from '../../src/api.ts'
import { scriptedModel } from '../../src/measure/testing/index.ts'
import type { Reply, ScriptedRequest } from '../../src/measure/testing/script.ts'
import { statedWindow } from '../../src/plugins/compaction/stated-window.ts'
import { world } from '../support/world.ts'

const WINDOW_BYTES = 80_000
const STATED = "This model's maximum context length is 20000 tokens."

const emitter = {
  name: 'emitter',
  apply(ctx: PluginContext) {
    ctx.on('agent/context', ({ agent }) => agent.inject('House rule: tabs.', { topic: 'rules' }))
    ctx.tools.register<{ size: number }, string>({
      name: 'emit',
      description: 'Gives text.',
      parameters: { type: 'object' },
      intents: () => [],
      execute: ({ size }) => 'output '.repeat(size / 7),
    })
  },
}

const emit = (size: number, step: number) => [{ name: 'emit', arguments: { size, step } }]
const talkative = (step: number): Reply => ({ text: `Step ${step}. ${'Musing. '.repeat(900)}`, calls: emit(7, step) })
const isSummary = (request: ScriptedRequest) => request.headers['x-reprise-purpose'] !== undefined

/** A session with a model that refuses requests over `WINDOW_BYTES`, and is done after `steps` steps. */
async function cramped({
  steps = 20,
  step = talkative,
  summary = (_: ScriptedRequest): Reply => ({ text: 'The gist.' }),
  refusal = STATED,
} = {}) {
  let taken = 0
  let overflows = 0
  const model = await scriptedModel((request) => {
    if (request.body.length > WINDOW_BYTES) {
      overflows++
      return { status: 400, message: refusal }
    }
    if (isSummary(request)) return summary(request)
    return ++taken <= steps ? step(taken) : { text: 'Done.' }
  })
  onTestFinished(() => model.close())
  const w = await world({ config: model.config, plugins: [emitter] })
  return {
    w,
    model,
    overflows: () => overflows,
    summaries: () => model.requests.filter(isSummary),
    last: () => String(model.requests.at(-1)?.body),
    async run(prompt: string) {
      const result = await (await w.session()).run(prompt)
      expect(model.violations).toEqual([])
      return result
    },
  }
}

describe('compaction', { timeout: 30_000 }, () => {
  it.each([STATED, 'The prompt is too long.'])('overflows once on "%s", and then compacts in time', async (refusal) => {
    const c = await cramped({ steps: 26, refusal })
    expect(await c.run('Mind the quince.')).toMatchObject({ reason: 'completed', answer: 'Done.' })
    expect(c.overflows()).toBe(1)
    expect((await c.w.events('compaction/summary')).length).toBeGreaterThan(1)
    for (const kept of ['Mind the quince.', 'House rule: tabs.', 'Step 26.', 'The gist.']) {
      expect(c.last().split(kept), kept).toHaveLength(2)
    }
    expect(c.summaries().at(-1)?.json.tools).toEqual(c.model.requests[0]?.json.tools)
  })

  it('only prunes when that is enough, and the pointer leads to the output', async () => {
    const c = await cramped({ steps: 9, step: (n) => ({ calls: emit(9800, n) }) })
    expect((await c.run('Go.')).reason).toBe('completed')
    expect(c.summaries()).toEqual([])
    const place = /in parts from (\S+)/.exec(c.last())?.[1] ?? ''
    expect(fs.readFileSync(place, 'utf8')).toBe('output '.repeat(1400))
  })

  it('prunes the newest results when nothing else helps', async () => {
    const c = await cramped({ steps: 1, step: () => ({ calls: [1, 2, 3, 4, 5, 6].flatMap((n) => emit(14_000, n)) }) })
    expect((await c.run('Go.')).reason).toBe('completed')
    expect(c.last()).toContain('Shortened to free context')
  })

  it('works in smaller pieces when the summary request overflows', async () => {
    const c = await cramped({
      steps: 11,
      summary: ({ body }) => (body.length > 25_000 ? { status: 400, message: STATED } : { text: 'The gist.' }),
    })
    expect((await c.run('Go.')).reason).toBe('completed')
    const accepted = c.summaries().filter(({ body }) => body.length <= 25_000)
    expect(String(accepted[0]?.body)).toContain('Step 1.')
    expect(String(accepted[1]?.body)).toContain('The gist.')
  })

  it.each<[string, Reply]>([
    ['empty', { reasoning: 'Well.' }],
    ['cut off', { text: 'The gi', finish: 'length' }],
    ['refused', { status: 401 }],
  ])('keeps the history and stops when the summary is %s', async (_, reply) => {
    const c = await cramped({ summary: () => reply })
    const result = await c.run('Go.')
    expect(result).toMatchObject({ reason: 'failed', code: 'CONTEXT_OVERFLOW' })
    expect(result.message).toContain('history is kept')
    expect(c.summaries().length).toBeLessThanOrEqual(3)
    expect(await c.w.events('compaction/summary')).toEqual([])
  })

  it('fails a request that is too large by itself, and recovers at the next', async () => {
    const c = await cramped({ steps: 0 })
    expect((await c.run('word '.repeat(20_000))).message).toContain('Nothing is left to compact')
    expect((await c.run('Never mind.')).reason).toBe('completed')
  })

  it('summarises on /compact with the focus, and sends no prompt', async () => {
    const c = await cramped({ steps: 2 })
    await c.run('/compact')
    expect(c.model.requests).toEqual([])
    await c.run('Go.')
    expect((await c.run('/compact the parser')).reason).toBe('completed')
    expect(c.summaries()).toHaveLength(1)
    expect(c.last()).toContain('focus on: the parser')
    await c.run('Next.')
    expect(c.last()).toContain('The gist.')
    expect(c.last()).not.toContain('Step 1.')
  })

  it.each([
    ["This model's maximum context length is 8192 tokens. However, you requested 9000 tokens", 8192],
    ['prompt is too long: 210000 tokens > 200000 maximum', 200_000],
    ['input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000', 200_000],
    ['The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).', 1_048_576],
    ['request (5000 tokens) exceeds the available context size (4096 tokens)', 4096],
    ['prompt token count of 140000 exceeds the limit of 128,000', 128_000],
    ['the body exceeds the limit of 1048576 bytes', undefined],
    ['Your input exceeds the context window of this model.', undefined],
  ])('reads the window in "%s"', (message, window) => {
    expect(statedWindow(message)).toBe(window)
  })
})

it('the request that is repeated after an overflow has the open todos', async () => {
  const todos = [{ content: 'Feed the kumquat', status: 'pending' }]
  const { model, run, overflows } = await cramped({
    steps: 14,
    step: (step) => (step === 1 ? { calls: [{ name: 'todo', arguments: { todos } }] } : talkative(step)),
  })
  await run('Work.')
  expect(overflows()).toBe(1)
  const steps = model.requests.filter((request) => !isSummary(request)).slice(1)
  expect(steps.filter(({ body }) => !body.includes('Feed the kumquat'))).toHaveLength(0)
})
