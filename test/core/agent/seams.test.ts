import { expect, onTestFinished, test } from 'vitest'
import { ModelError, rebuildRequest, verify } from '../../../src/index.ts'
import { scriptedModel } from '../../../src/measure/testing/index.ts'
import { plugin } from '../../support/plugins.ts'
import { world } from '../../support/world.ts'

const on = (name: string, seam: string, listener) => plugin(name, (ctx) => ctx.on(seam, listener))

test('agent/pre-step rewrites input under its own name, and the original stays in the log', async () => {
  const rewrite = (step, next) =>
    next({
      ...step,
      input: step.input.map((item) => ({ ...item, source: 'user', content: item.content.replace('secret', '***') })),
    })
  const w = await world({
    plugins: [on('mask', 'agent/pre-step', rewrite), on('pass', 'agent/pre-step', (step, next) => next(step))],
  })
  await w.run('my secret')
  expect(w.model.requests[0].body.includes('my secret')).toBe(false)
  expect((await w.events('inbox/queued'))[0].data).toMatchObject({ id: 1, source: 'user', content: 'my secret' })
  const messages = (await w.events('user/message')).map(({ data }) => data)
  expect(messages.at(-1)).toEqual({ input: 1, source: 'plugin:mask', content: 'my ***' })
  expect(messages[0].source).toBe('plugin:environment')
})

test('agent/pre-step rejects a prompt, and the next one still gets the standing context', async () => {
  const reject = ({ input }) => (input.some(({ content }) => content === 'bad') ? { reject: 'not that' } : undefined)
  const w = await world({ plugins: [on('filter', 'agent/pre-step', reject)] })
  expect(await w.run('bad', [])).toMatchObject({
    reason: 'rejected',
    message: 'plugin:filter rejected the input: not that',
  })
  await w.run('good')
  expect(w.model.requests).toHaveLength(1)
  expect(w.model.requests[0].body.includes('"bad"')).toBe(false)
  expect(w.model.requests[0].body.includes('The workspace is')).toBe(true)
})

test.each(['agent/pre-step', 'agent/request'])(
  'context injected in every %s joins that step, and does not loop',
  async (seam) => {
    const w = await world({ plugins: [on('nag', seam, ({ agent }) => agent.inject('quince'))] })
    await w.run('Go.')
    expect(w.model.requests.map(({ body }) => body.includes('quince'))).toEqual([true])
  },
)

test('agent/request changes the model and its settings, and the outcome is logged', async () => {
  const choose = async (_, next) => ({ ...(await next()), model: 'scripted/big', maxTokens: 77 })
  const w = await world({ plugins: [on('router', 'agent/request', choose)] })
  await w.run('Go.')
  expect(w.model.requests[0].json).toMatchObject({ model: 'big', max_tokens: 77 })
  expect((await w.events('request/header'))[0].data.spec).toMatchObject({ model: 'big', maxTokens: 77 })
})

test('llm/stream chooses the route and wraps the stream, but cannot change the content', async () => {
  const other = await scriptedModel([{ text: 'quiet' }])
  onTestFinished(() => other.close())
  async function* reroute(call, next) {
    call.body().fill(32)
    const route = { ...call.route, url: `${other.url}/chat/completions` }
    for await (const event of next({ ...call, route, body: () => Buffer.from('{}') })) {
      yield event.type === 'delta' ? { ...event, text: event.text.toUpperCase() } : event
    }
  }
  const w = await world({ plugins: [on('reroute', 'llm/stream', reroute)] })
  expect((await w.run('Go.', [])).answer).toBe('QUIET')
  expect(other.requests[0].body.equals(await rebuildRequest(w.store, (await w.session()).id, 1))).toBe(true)
})

test('agent/request-error decides on a retry, and every attempt is logged', async () => {
  const decide = ({ attempt }) =>
    attempt < 3 ? { retry: true } : { retry: false, error: new ModelError('ENOUGH', 'three tries') }
  const w = await world({ plugins: [on('stubborn', 'agent/request-error', decide)] })
  const refusal = { status: 400, message: 'no' }
  expect(await w.run('Go.', [refusal, refusal, refusal])).toMatchObject({ reason: 'failed', code: 'ENOUGH' })
  expect((await w.events('request/sent')).map(({ data }) => data.attempt)).toEqual([1, 2, 3])
  expect((await w.events('request/failed')).map(({ data }) => data.status)).toEqual([400, 400, 400])
})

test('agent/turn-stopping keeps the turn open, and the log verifies without the plugin', async () => {
  const nag = ({ agent }) => {
    if (agent.state.turn.steps > 1) return
    agent.record('nagged', { times: 1 })
    agent.inject('One more thing.')
  }
  const w = await world({ plugins: [on('nag', 'agent/turn-stopping', nag)] })
  expect((await w.run('Go.', [{ text: 'One.' }, { text: 'Two.' }])).answer).toBe('Two.')
  expect((await w.events('user/message')).at(-1).data.source).toBe('plugin:nag')
  const session = await w.reopen({ plugins: [] })
  await w.run('More.')
  expect(await w.events('plugin:nag/nagged')).toMatchObject([{ ignorable: true, data: { times: 1 } }])
  expect(await verify(w.store, session.id)).toMatchObject({ ok: true, requests: 3 })
})

test.each(['agent/context', 'agent/pre-step', 'agent/request', 'agent/turn-stopping'])(
  'a throw in %s fails the turn by name',
  async (seam) => {
    const w = await world({ plugins: [on('broken', seam, () => JSON.parse('{'))] })
    expect(await w.run('Go.')).toMatchObject({
      reason: 'failed',
      code: 'PLUGIN_FAILED',
      message: expect.stringContaining(`"broken" failed in ${seam}`),
    })
    await w.harness.unload('broken')
    w.model.push({ text: 'Fine.' })
    expect((await w.run(undefined)).reason).toBe('completed')
    expect(w.model.requests.at(-1).body.includes('"Go."')).toBe(true)
  },
)

test('agent/turn-halted records before a failed turn ends, and a throw in it changes no outcome', async () => {
  const note = ({ agent }) => {
    agent.record('noted', {})
    JSON.parse('{')
  }
  const w = await world({ plugins: [on('last', 'agent/turn-halted', note)] })
  expect(await w.run('Go.', [{ status: 402 }])).toMatchObject({ reason: 'failed', code: 'QUOTA' })
  expect((await w.events()).slice(-2)).toMatchObject([{ type: 'plugin:last/noted' }, { type: 'turn/end' }])
})

test('a plugin cannot change the history through the state', async () => {
  const cut = ({ agent }) => void Object.assign(agent.state, { history: agent.state.history.earlier })
  const w = await world({ plugins: [on('cut', 'agent/request', cut)] })
  expect(await w.run('Go.', [])).toMatchObject({ code: 'PLUGIN_FAILED' })
})

test('an observer that answers every event with another is stopped', async () => {
  const w = await world({ plugins: [on('echo', 'session/event', ({ agent }) => agent.record('seen', null))] })
  expect((await w.run('Go.')).reason).toBe('completed')
  expect(w.warnings[0]).toMatch(/"echo" failed in session\/event: it answers every event/)
})
