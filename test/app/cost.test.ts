import { expect, test } from 'vitest'
import { Budget } from '../../src/app/budget.ts'
import { fork } from '../../src/history/fork.ts'
import { stats } from '../../src/index.ts'
import { assertReplays } from '../../src/measure/testing/index.ts'
import { Meter } from '../../src/ui/conversation/meter.ts'
import { Tally } from '../../src/ui/view/tally.ts'
import { scratch, world } from '../support/world.ts'

const MILLION = { input: 1e6, output: 0 }
const DONE = { text: 'Done.', usage: MILLION }
const GLOB = { calls: [{ name: 'glob', arguments: { pattern: '*' } }], usage: MILLION }
const price = async (_provider, _model, { input }) => input / 1e6

/** A world in which a million tokens of input cost $1. */
async function priced({ protocol = 'openai-chat', plugins = [], rows = [] } = {}) {
  const { model } = await scratch()
  const scripted = { ...model.config.providers.scripted, protocol, price: { input: 1, output: 0 } }
  const retry = { id: 'retry', config: { baseDelayMs: 0 } }
  const w = await world({ plugins, config: { providers: { scripted }, plugins: [retry, ...rows] } })
  const total = async (id: string) => (await stats(w.store, id, price)).total
  return { ...w, model, total, session: await w.session() }
}

/** A plugin that asks the model about each result. */
const judge = (isNamed = false) => ({
  name: 'judge',
  apply: (ctx) =>
    ctx.on('tools/post-execute', async (call, next) => {
      const { agent } = call
      await ctx.llm.complete({ model: agent.state.settings.model, prompt: 'Is it safe?', ...(isNamed && { agent }) })
      return next(call)
    }),
})

test("a plugin's request counts toward the limit, and a program's own does not", async () => {
  const w = await priced({ plugins: [judge()], rows: [{ id: 'limits', disabled: false, config: { maxCost: 1.5 } }] })
  w.model.push(GLOB, DONE, DONE)
  expect(await w.session.run('Go.')).toMatchObject({ code: 'COST_LIMIT', cost: 2 })
  await w.harness.complete({ model: w.model.config.model, prompt: 'Hi.' })
  await w.events()
  expect(await w.total(w.session.id)).toMatchObject({ cost: 2, unpriced: 0 })
})

test.each([
  [true, { cost: 3, partial: 0 }, { cost: 1, partial: 0 }],
  [false, { cost: 2, partial: 1 }, { cost: 1, partial: 1 }],
])('with two sessions at work, a plugin that names its agent (%s) makes both costs exact', async (isNamed, a, b) => {
  const w = await priced({ plugins: [judge(isNamed)] })
  const other = await w.harness.start()
  const wire = await new Promise((resolve) => {
    w.model.push(resolve, GLOB, DONE, DONE)
    void other.run('Wait.')
  })
  await w.session.run('Go.')
  wire.delta({ content: 'Done.' })
  wire.finish(undefined, MILLION)
  await other.idle()
  expect([await w.total(w.session.id), await w.total(other.id)]).toMatchObject([a, b])
})

test.each([
  ['openai-chat', 'text', (wire) => wire.delta({ content: 'Hel' }), 1],
  ['openai-chat', 'reasoning', (wire) => wire.delta({ reasoning_content: 'Hm' }), 1],
  [
    'anthropic',
    'text',
    (wire) => {
      wire.data({ type: 'message_start', message: { usage: { input_tokens: 2e6, output_tokens: 1 } } })
      wire.data({ type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } })
      wire.data({ type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text: 'Hel' } })
    },
    3,
  ],
])('a reply in %s that is cancelled in its %s costs at least what was reported', async (protocol, _, begin, cost) => {
  const w = await priced({ protocol })
  w.harness.on('agent/live', ({ type, kind }) => void (type === 'delta' && kind !== 'call' && w.session.cancel()))
  w.model.push(GLOB, begin)
  const result = await w.session.run('Go.')
  expect([result.reason, result.cost, result.usage.input]).toEqual(['cancelled', undefined, cost * 1e6])
  expect(await w.total(w.session.id)).toMatchObject({ cost, unpriced: 1, partial: 1 })

  const [tally, meter] = [new Tally(), new Meter({ cost: price, contextWindow: async () => undefined })]
  for (const event of await w.events()) tally.take(event)
  await meter.update(tally)
  expect(meter.figures).toEqual({ cost, atLeast: true })
})

test('a summary that a crash cut off makes the cost inexact, and its session replays', async () => {
  const w = await priced()
  for (const prompt of ['One.', 'Two.', 'Three.', '/compact']) {
    w.model.push({ ...DONE, text: prompt === '/compact' ? 'Summary.' : 'Done. '.repeat(400) })
    await w.session.run(prompt)
  }
  const { seq } = (await w.events()).find(({ type, data }) => type === 'request/sent' && data.purpose)
  const id = await fork(w.store, w.session.id, { seq })
  await (await w.harness.resume(id)).close()
  const session = await w.harness.resume(id)
  w.model.push(DONE)
  await session.run()
  await session.close()
  expect(await w.total(id)).toMatchObject({ cost: 4, unpriced: 1, partial: 1 })
  await assertReplays(id, { home: w.home, env: { HOME: w.root }, config: w.model.config })
})

test("a subagent's broken reply makes the cost inexact but stops no budget, and a refused request is free", async () => {
  const w = await priced()
  new Budget(10, 0).hold(w.harness)
  w.model.push({ status: 500 }, DONE)
  expect(await w.session.run('Go.')).toMatchObject({ cost: 1 })
  const broken = (wire) => {
    wire.delta({ content: 'Hel' })
    wire.cut()
  }
  w.model.push({ calls: [{ name: 'subagent', arguments: { prompt: 'Say.' } }], usage: MILLION }, broken, DONE, DONE)
  const { reason, cost } = await w.session.run('Go on.')
  expect([reason, cost]).toEqual(['completed', undefined])
  expect(await w.total(w.session.id)).toMatchObject({ cost: 4, partial: 1 })
})
