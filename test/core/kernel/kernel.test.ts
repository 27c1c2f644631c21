import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Registry } from '../../../src/core/kernel/registry.ts'
import { callTo, plugin, toolPlugin } from '../../support/plugins.ts'
import { world } from '../../support/world.ts'

const owner = (plugin: string, order = {}) => ({ plugin, order, hold: (dispose) => dispose })

test('the order is the declared one, however the plugins were loaded', () => {
  const owners = [
    owner('z', { before: ['*'] }),
    owner('y', { before: ['z'] }),
    owner('a', { after: ['*'] }),
    owner('b', { after: ['c'] }),
    owner('c'),
    owner('d'),
  ]
  fc.assert(
    fc.property(fc.shuffledSubarray(owners, { minLength: owners.length }), (loaded) => {
      const registry = new Registry('a seam')
      for (const one of loaded) registry.add(one, null)
      expect(registry.for().map(({ plugin }) => plugin)).toEqual(['y', 'z', 'c', 'b', 'd', 'a'])
    }),
    { seed: 1 },
  )
})

test('a cycle in the order names its plugins, and registers nothing', () => {
  const registry = new Registry('a seam')
  registry.add(owner('a', { before: ['b'] }), null)
  expect(() => registry.add(owner('b', { before: ['a'] }), null)).toThrow(/a seam has a cycle among a, b/)
  expect(registry.for()).toHaveLength(1)
})

test('a plugin loads after the provider of a service that it injects, and unloads before it', async () => {
  const story = []
  const user = plugin(
    'user',
    (ctx) => {
      story.push(`user got ${ctx.get('clock').now}`)
      ctx.onDispose(() => story.push(`user left at ${ctx.get('clock').now}`))
    },
    { inject: ['clock', 'tools'] },
  )
  const clock = plugin('clock', (ctx) => ctx.provide('clock', { now: 7 }))
  const w = await world({ plugins: [user, clock] })
  await w.harness.unload('clock')
  expect(story).toEqual(['user got 7', 'user left at 7'])
})

test.each([
  ['a missing service', plugin('p', () => {}, { inject: ['clock'] }), /"p" needs the service "clock"/],
  ['a throw', plugin('p', () => JSON.parse('{')), /"p" failed to load/],
  ['an unknown seam', plugin('p', (ctx) => ctx.on('tools/before', () => {})), /"tools\/before", which is no seam/],
  ['a taken tool name', toolPlugin('read', {}), /plugin "files" has a tool of that name/],
  ['a name that providers refuse', toolPlugin('a.b', {}), /1 to 64 of/],
])('%s is a load error that names it', async (_, broken, message) => {
  await expect(world({ plugins: [broken] })).rejects.toMatchObject({
    code: 'PLUGIN_LOAD_FAILED',
    message: expect.stringMatching(message),
  })
})

test('unloading undoes every registration, and the next header says why it changed', async () => {
  let heard = 0
  const everything = plugin('everything', (ctx) => {
    toolPlugin('ping', {}).apply(ctx, {})
    ctx.prompt.section({ id: 'extra', text: 'Quince.' })
    ctx.tools.guard(() => 'never')
    ctx.on('session/event', () => heard++)
  })
  const w = await world({ plugins: [everything] })
  expect((await w.call('ping', {})).code).toBe('DENIED')
  await w.harness.unload('everything')
  heard = 0
  expect((await w.call('glob', { pattern: '*' })).isError).toBe(false)
  expect(heard).toBe(0)
  expect(w.model.requests.at(-1).json.tools.map((tool) => tool.function.name)).not.toContain('ping')
  expect((await w.events('request/header')).map(({ data }) => data.reason)).toEqual([
    'first request',
    'system sections changed: extra; tools changed: ping',
  ])
})

test('a plugin that fails halfway leaves nothing behind', async () => {
  const w = await world()
  const half = plugin('half', (ctx) => {
    ctx.tools.guard(() => 'never')
    throw new Error('boom')
  })
  await expect(w.harness.load(half)).rejects.toThrow('boom')
  expect((await w.call('glob', { pattern: '*' })).isError).toBe(false)
})

test('a scoped registration holds for one agent, and ends with it', async () => {
  let opened = 0
  let disposed = 0
  const first = plugin('first', (ctx) =>
    ctx.on('agent/opened', ({ agent }) => {
      if (opened++ > 0) return
      toolPlugin('mine', {}).apply(ctx.scope(agent), {})
      ctx.scope(agent).onDispose(() => disposed++)
    }),
  )
  const w = await world({ plugins: [first] })
  expect((await w.call('mine', {})).content).toBe('ok')
  w.model.push(callTo('mine'), { text: 'No.' })
  await w.harness.run('Go.')
  expect(w.model.requests.at(-1).json.messages.at(-1).content).toMatch(/no tool "mine"/)
  expect(disposed).toBe(0)
  await (await w.session()).close()
  expect(disposed).toBe(1)
})

test('an observer that throws or rejects is reported, and the others still run', async () => {
  const seen = []
  const w = await world({
    plugins: [
      plugin('a', (ctx) => ctx.on('tools/result', (call) => Object.assign(call.result, { content: 'changed' }))),
      plugin('b', (ctx) => ctx.on('tools/result', () => Promise.reject(new Error('late')))),
      plugin('c', (ctx) => ctx.on('tools/result', ({ result }) => seen.push(result.content))),
      toolPlugin('ping', {}),
    ],
  })
  await w.call('ping', {})
  expect(seen).toEqual(['ok'])
  expect(w.warnings).toEqual([expect.stringContaining('"a" failed in tools/result'), expect.stringContaining('late')])
})

test('observers hear events in order, even when one of them appends', async () => {
  const seqs = []
  const w = await world({
    plugins: [
      plugin('a', (ctx) =>
        ctx.on('session/event', ({ type, agent }) => type === 'step/start' && agent.record('noted', 1)),
      ),
      plugin('b', (ctx) => ctx.on('session/event', ({ seq }) => seqs.push(seq))),
    ],
  })
  await w.run('Go.')
  expect(seqs).toEqual((await w.events()).map(({ seq }) => seq))
})

test('a fold is rebuilt on resume, and catches up when its plugin loads late', async () => {
  const turns = { init: () => 0, apply: (n, { type }) => n + Number(type === 'turn/start') }
  const seen = []
  const counter = plugin('counter', (ctx) => {
    ctx.sessions.fold(turns)
    ctx.on('agent/context', ({ agent }) => seen.push(agent.view(turns)))
  })
  const w = await world()
  await w.run('One.')
  await w.harness.load(counter)
  await w.run('Two.')
  await w.reopen({ plugins: [counter] })
  await w.run('Three.')
  expect(seen).toEqual([2, 3])
})
