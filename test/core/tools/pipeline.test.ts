import fs from 'node:fs'
import { expect, test } from 'vitest'
import * as z from 'zod'
import { defineTool, ToolError } from '../../../src/index.ts'
import { aborted, plugin, toolPlugin } from '../../support/plugins.ts'
import { world } from '../../support/world.ts'

const on = (name: string, seam: string, listener) => plugin(name, (ctx) => ctx.on(seam, listener))
const rawCall =
  (name: string, json: string, finish = 'tool_calls') =>
  (wire) => {
    wire.delta({ tool_calls: [{ index: 0, id: 'same', function: { name, arguments: json } }] })
    wire.finish(finish)
  }

test('a call meets every stage, in order', async () => {
  const met = []
  const meet = (stage: string, value?) => (met.push(stage) ? value : undefined)
  const stages = plugin('stages', (ctx) => {
    ctx.tools.restrict(() => meet('admission'))
    ctx.on('tools/pre-execute', () => meet('gate', { kind: 'ask' }))
    ctx.tools.guard(() => meet('guard'))
    ctx.on('approval/request', () => meet('approval', { answer: 'once' }))
    ctx.on('session/event', ({ type }) => type === 'tool/dispatched' && meet(type))
    ctx.on('tools/execute', (_, next) => meet('wrapper', next)())
    ctx.on('tools/post-execute', ({ result }) => meet('post', { ...result, content: `${result.content} post` }))
    ctx.on('tools/result', () => meet('result'))
  })
  const tool = toolPlugin('ping', {
    intents: () => meet('intents', []),
    execute: () => meet('body', { n: 1 }),
    render: ({ n }) => `n=${n}`,
    finalizeContent: ({ content }) => meet('finalize', `${content} final`),
  })
  const w = await world({ plugins: [stages, tool] })
  expect((await w.call('ping', {})).content).toBe('n=1 post final')
  expect(met.join(' ')).toBe(
    'admission intents gate guard approval guard tool/dispatched wrapper body post finalize result',
  )
})

test.each([
  ['an unknown tool', 'nope', '{}', 'UNKNOWN_TOOL', /The tools are: glob, read/],
  ['a name that providers refuse', 'no pe!', '{}', 'UNKNOWN_TOOL', /no_pe_/],
  ['a tool off the allow-list', 'bash', '{"command":"true"}', 'UNKNOWN_TOOL', /no tool "bash"/],
  ['a restricted tool', 'glob', '{"pattern":"*"}', 'TOOL_UNAVAILABLE', /resting/],
  ['a wrong type', 'read', '{"file_path":1}', 'INVALID_ARGUMENTS', /file_path does not fit.*"string"/],
  ['cut-off arguments', 'read', '{"file_path":"a', 'INVALID_ARGUMENTS', /cut off/],
  ['arguments that are no object', 'read', '["a"]', 'INVALID_ARGUMENTS', /not a JSON object/],
  ['endless nesting', 'read', `${'{"a":'.repeat(5000)}1${'}'.repeat(5000)}`, 'INVALID_ARGUMENTS', /100 levels/],
])('%s is refused before any policy', async (_, name, json, code, message) => {
  let judged = false
  const policy = plugin('policy', (ctx) => {
    ctx.tools.restrict((tool) => (tool === 'glob' ? 'resting' : undefined))
    ctx.on('tools/pre-execute', () => {
      judged = true
    })
  })
  const w = await world({ plugins: [policy], allowedTools: ['read', 'glob'] })
  await w.run('Go.', [rawCall(name, json), { text: 'Done.' }])
  expect((await w.events('tool/result'))[0].data).toMatchObject({ code, content: expect.stringMatching(message) })
  expect(judged).toBe(false)
  expect(w.model.requests[0].json.tools.map((tool) => tool.function.name)).toEqual(['glob', 'read'])
})

test('empty arguments are {}, unless the output limit cut them; a reused id is replaced', async () => {
  const w = await world({ plugins: [toolPlugin('ping', {})] })
  await w.run('Go.', [rawCall('ping', ''), rawCall('ping', '', 'length'), { text: 'Done.' }])
  expect((await w.events('tool/result')).map(({ data }) => [data.callId, data.code])).toEqual([
    ['same', undefined],
    ['call_r2_0', 'INVALID_ARGUMENTS'],
  ])
})

test('null stands for an optional argument that is left out', async () => {
  const w = await world()
  w.write('a', 'text')
  expect((await w.call('read', { file_path: 'a', limit: null })).content).toContain('text')
})

test('intents are judged by their real paths', async () => {
  const w = await world()
  fs.symlinkSync(w.home, w.path('link'))
  fs.symlinkSync(`${w.home}/dangling`, w.path('loose'))
  await w.calls(['write', { file_path: 'link/../up', content: '' }], ['write', { file_path: 'loose', content: '' }])
  expect((await w.events('tool/dispatched')).map(({ data }) => data.intents)).toEqual([
    [{ action: 'write', resource: `${w.root}/up`, via: w.path('up') }],
    [{ action: 'write', resource: `${w.home}/dangling`, via: w.path('loose') }],
  ])
})

test('a wrapper may run the body again, but cannot change its arguments', async () => {
  const got = []
  const twice = async (call, next) => {
    await next({ ...call, arguments: { n: 2 } })
    return next()
  }
  const w = await world({
    plugins: [on('twice', 'tools/execute', twice), toolPlugin('ping', { execute: ({ n }) => got.push(n) })],
  })
  expect((await w.call('ping', { n: 1 })).content).toBe('2')
  expect(got).toEqual([1, 1])
})

test('a body does not outlast a wrapper that returns without it', async () => {
  let stopped = false
  const execute = async (_, { signal }) => {
    stopped = Boolean(await aborted(signal))
  }
  const hasty = (_, next) => next() && { isError: true, content: 'Too slow.' }
  const w = await world({ plugins: [on('hasty', 'tools/execute', hasty), toolPlugin('slow', { execute })] })
  expect(await w.call('slow', {})).toMatchObject({ content: 'Too slow.', termination: 'stopped' })
  expect(stopped).toBe(true)
})

test.each([
  [
    'obeys its signal',
    (_, { signal }) => aborted(signal).then(() => 'half'),
    'stopped',
    /^half\n\nThe call timed out after 0.02 s/,
  ],
  ['ignores its signal', () => new Promise(() => {}), 'abandoned', /may still be running/],
])('a tool that %s on a timeout is reported so', async (_, execute, termination, content) => {
  const w = await world({ plugins: [toolPlugin('slow', { timeoutMs: 20, graceMs: 200, execute })] })
  expect(await w.call('slow', {})).toMatchObject({
    code: 'TOOL_TIMEOUT',
    termination,
    content: expect.stringMatching(content),
  })
})

test.each([
  ['a throw', { execute: () => Promise.reject(new ToolError('No.', { code: 'MINE' })) }, 'MINE'],
  ['a value that misses its schema', { output: { type: 'number' } }, 'INVALID_OUTPUT'],
  ['a value that is no JSON', { execute: () => 1n }, 'TOOL_FAILED'],
  ['details that are no JSON', { details: () => ({ n: 1n }) }, 'PLUGIN_FAILED'],
  ['a finalizeContent that gives no text', { finalizeContent: (result) => result }, 'RESULT_WITHHELD'],
  ['broken intents', { intents: () => ['a'] }, 'TOOL_FAILED'],
  ['a broken finalizeContent', { finalizeContent: () => JSON.parse('{') }, 'RESULT_WITHHELD'],
])('%s is a result, and the turn goes on', async (_, tool, code) => {
  const w = await world({ plugins: [toolPlugin('ping', tool)] })
  expect(await w.call('ping', {})).toMatchObject({ isError: true, code })
})

test('a huge result is cut, and read opens the whole', async () => {
  const lines = Array.from({ length: 30_000 }, (_, n) => `line ${n + 1}`).join('\n')
  const w = await world({ plugins: [toolPlugin('big', { execute: () => lines })] })
  const { content } = await w.call('big', {})
  expect(content).not.toContain('line 15000\n')
  const [, file_path] = content.match(/is in (\S+)\]/)
  expect((await w.call('read', { file_path, offset: 15_000, limit: 1 })).content).toContain('line 15000')
})

test('defineTool gives the body what zod parses, and refuses at admission what zod refuses', async () => {
  const half = defineTool({
    name: 'half',
    description: 'Halves.',
    parameters: z.object({
      n: z
        .number()
        .refine((n) => n % 2 === 0, 'must be even')
        .default(8),
    }),
    output: z.number(),
    intents: () => [],
    execute: ({ n }) => n / 2,
  })
  const w = await world({ plugins: [plugin('maths', (ctx) => ctx.tools.register(half))] })
  const [fine, odd] = await w.calls(['half', {}], ['half', { n: 3 }])
  expect([fine.content, odd.code]).toEqual(['4', 'INVALID_ARGUMENTS'])
  expect(await w.events('tool/dispatched')).toHaveLength(1)
})
