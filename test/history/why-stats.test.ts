import { setTimeout as delay } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { memoryStore, messagesOf, stats, why } from '../../src/index.ts'
import { cliWorld } from '../support/cli.ts'
import { callTo, plugin, toolPlugin } from '../support/plugins.ts'
import { world } from '../support/world.ts'

test('why accounts for every text of a request, and each points at the event that holds it', async () => {
  const w = await world()
  w.write('AGENTS.md', 'Prefer "tabs".')
  w.write('a', 'quince')
  await w.run('Hello.', [
    { reasoning: 'Hmm.', text: 'Looking.', ...callTo('read', { file_path: 'a' }) },
    { text: 'Done.' },
  ])
  const { id } = await w.session()
  const [{ parts }, events, { json }] = [await why(w.store, id, 2), await w.events(), w.model.requests[1]]
  const texts = (...kinds) => parts.filter(({ kind }) => kinds.includes(kind)).map(({ text }) => text)
  expect(texts('system').join('\n\n')).toBe(json.messages[0].content)
  expect(texts('tool').map((text) => JSON.parse(text))).toEqual(json.tools.map((tool) => tool.function))
  expect(texts('message', 'text', 'result')).toEqual(json.messages.slice(1).map(({ content }) => content))
  for (const { seq, text } of parts.filter(({ kind }) => kind !== 'tool'))
    expect(JSON.stringify(events[seq])).toContain(JSON.stringify(text))
  const sources = async (grep, n = 2) => (await why(w.store, id, n, { grep })).parts.map(({ source }) => source)
  expect([await sources('PREFER "tabs"'), await sources('quince'), await sources('Hmm.')]).toEqual([
    ['file:AGENTS.md'],
    ['tool:read'],
    ['model'],
  ])

  const other = { ...w.model.config.providers.scripted }
  await w.reopen({
    model: 'other/model',
    config: {
      providers: { other: { ...other, baseUrl: 'http://127.0.0.1:1' } },
      plugins: [{ id: 'retry', disabled: true }],
    },
  })
  await w.run('More.', [])
  expect(await sources('Hmm.', 3)).toEqual([])
})

test('stats names the first part that broke the prefix, and the cause', async () => {
  const pruner = plugin('pruner', (ctx) =>
    ctx.on('agent/between-steps', ({ agent }) => {
      const old = messagesOf(agent.state.history).find(({ role }) => role === 'results')
      if (agent.state.counts.steps === 2) agent.prune([{ seq: old.seq, content: '[gone]' }])
    }),
  )
  const w = await world({ plugins: [pruner] })
  await w.call('glob', { pattern: '*' })
  await w.run('Pruned.')
  await w.harness.load(toolPlugin('zebra', {}))
  await w.run('A tool.')
  const session = await w.session()
  session.configure({ effort: 'max' })
  await w.run('An effort.')
  session.configure({ model: 'scripted/big' })
  await w.run('A model.')
  const { requests, total } = await stats(w.store, session.id)
  expect(requests.map(({ prefixBreak }) => prefixBreak && [prefixBreak.part?.name, prefixBreak.cause])).toEqual([
    undefined,
    undefined,
    ['glob', 'old output was pruned'],
    ['zebra', 'tools changed: zebra'],
    undefined,
    [undefined, 'model settings changed: model'],
  ])
  expect(requests[2].rewrittenBytes).toBe(JSON.stringify(w.model.requests[1].json.messages.at(-1)).length + 1)
  expect(requests[5].rewrittenBytes).toBe(requests[4].bytes)
  expect([total.bytes, total.cost]).toEqual([
    w.model.requests.reduce((sum, { body }) => sum + body.length, 0),
    undefined,
  ])
  expect((await why(w.store, session.id, 3, { grep: '[gone]' })).parts).toMatchObject([{ source: 'plugin:pruner' }])
})

test('time is split among the model, tools, approvals with questions, and backoff', async () => {
  const person = plugin('person', (ctx) => ctx.on('approval/request', () => delay(1, { answer: 'once' })))
  const w = await world({
    mode: 'ask',
    plugins: [person],
    config: { plugins: [{ id: 'retry', config: { baseDelayMs: 0 } }] },
  })
  const calls = [callTo('write', { file_path: 'a', content: '' }), callTo('ask_user', { question: 'Which?' })]
  await w.run('Go.', [{ status: 503 }, ...calls, { text: 'Done.' }])
  // The same events on a clock of our own, where each named event is followed by its wait.
  const waits = {
    'request/sent': 1000,
    'request/failed': 200,
    'approval/asked': 30,
    'tool/dispatched': 4,
    'turn/start': 50_000,
  }
  const store = memoryStore()
  const writer = await store.create('a', w.cwd)
  let time = 0
  for (const event of await w.events()) {
    writer.append({ ...event, time })
    time += waits[event.type] ?? 0
  }
  expect((await stats(store, 'a')).total.ms).toEqual({ model: 4000, backoff: 200, approvals: 34, tools: 4 })
})

test('the commands print tables, with costs that include a subagent once', async () => {
  const w = await cliWorld()
  w.write('../home/config.yml', 'providers: { deepseek: { price: { input: 1000, output: 0 } } }')
  w.model.push(callTo('subagent', { prompt: 'Look \x1b[2J.', fork: true }), { text: 'Report.' }, { text: 'Done.' })
  await w.cli('run', 'Go.')
  const { total, subagents } = JSON.parse((await w.cli('stats', 'last', '--json')).stdout)
  expect(subagents).toMatchObject([{ requests: 1 }])
  expect(total.cost).toBeCloseTo(total.usage.input / 1000)
  expect((await w.cli('stats', 'last')).stdout).toMatch(/subagent\n +total .*\$[\s\S]*Each request extended/)
  expect((await w.cli('why', subagents[0].id, '2', '--grep', 'look ')).stdout).toMatch(
    /tool:subagent +message .*Look ␛\[2J/,
  )
})

test('failed attempts count, in a subagent too, and the limit, the closing line and stats agree', async () => {
  const w = await cliWorld()
  w.write('../home/config.yml', 'providers: { deepseek: { price: { input: 1, output: 0 } } }')
  const used = (millions: number) => ({ usage: { input: millions * 1e6, output: 0 } })
  w.model.push(
    { ...callTo('subagent', { prompt: 'Say.' }), ...used(0) },
    { text: '', ...used(1) },
    { text: 'Said.', ...used(0) },
    { text: 'Half', finish: 'error', ...used(2) },
    { ...callTo('glob', { pattern: '*' }), ...used(0) },
  )
  const { stderr } = await w.cli('run', '--max-cost', '2.5', 'Go.')
  expect(stderr).toContain('the turn has cost $3,')
  expect(stderr).toMatch(/ out · at least \$3\.00 · /)
  const { total } = JSON.parse((await w.cli('stats', 'last', '--json')).stdout)
  expect(total).toMatchObject({ cost: 3, usage: { input: 3e6 }, unpriced: 1, partial: 1 })
})
