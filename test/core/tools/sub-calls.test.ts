import fs from 'node:fs'
import { expect, test } from 'vitest'
import { audit, repair, verify } from '../../../src/index.ts'
import { cliWorld } from '../../support/cli.ts'
import { aborted, plugin, toolPlugin } from '../../support/plugins.ts'
import { world } from '../../support/world.ts'

const write = (file_path: string) => ({ file_path, content: 'x' })
const shout = (description = 'Returns the text in capitals.') =>
  toolPlugin('shout', {
    description,
    deferred: true,
    parameters: { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] },
    intents: undefined,
    execute: ({ text }) => text.toUpperCase(),
  })
const viaStandIn = (args: object = { text: 'hi' }) =>
  ['call_tool', { name: 'shout', arguments: args }] as [string, object]

test('sub-calls pass the whole pipeline in order, and stay out of the history', async () => {
  const execute = async (_, { call }) => {
    const results = await Promise.all([
      call('write', write('a')),
      call('read', { file_path: 'a' }),
      call('write', write('no')),
      call('read', 7),
    ])
    return results.map(({ code, value }) => code ?? value.path.split('/').at(-1)).join()
  }
  const w = await world({ rules: { deny: ['write(no)'] }, plugins: [toolPlugin('outer', { execute })] })
  await w.run('Go.', [{ calls: [{ name: 'outer', arguments: {}, id: 'p' }] }, { text: 'Done.' }])
  const sent = w.model.requests[1].json.messages.filter(({ role }) => role === 'tool')
  expect(sent.map(({ content }) => content)).toEqual(['a,a,DENIED,INVALID_ARGUMENTS'])
  expect((await w.events('tool/result')).map(({ data }) => data.parent)).toEqual(['p', 'p', 'p', 'p', undefined])
})

test('a sub-call that is still open when its parent returns is ended first', async () => {
  let started: () => void
  const inner = toolPlugin('inner', { execute: (_, { signal }) => Promise.all([aborted(signal), started()]) })
  const execute = (_, { call }) =>
    new Promise((resolve) => {
      started = () => resolve('early')
      call('inner', {})
    })
  const w = await world({ plugins: [inner, toolPlugin('outer', { execute })] })
  await w.run('Go.', [{ calls: [{ name: 'outer', arguments: {} }] }, { text: 'Done.' }])
  expect((await w.events('tool/result')).map(({ data }) => data.code ?? data.content)).toEqual(['ABORTED', 'early'])
})

test('content that a plugin replaced does not reach a program through the value', async () => {
  const mask = plugin('mask', (ctx) =>
    ctx.on('tools/post-execute', ({ name, result }) => (name === 'secret' ? { ...result, content: '***' } : undefined)),
  )
  const outer = toolPlugin('outer', { execute: async (_, { call }) => (await call('secret', {})).value ?? 'no value' })
  const w = await world({ plugins: [mask, outer, toolPlugin('secret', {})] })
  await w.run('Go.', [{ calls: [{ name: 'outer', arguments: {} }] }, { text: 'Done.' }])
  expect((await w.events('tool/result')).at(-1).data.content).toBe('no value')
})

test('a crash at any point of a call that makes calls repeats nothing, and tells which had finished', async () => {
  let runs = 0
  const execute = async (_, { call }) => {
    runs++
    await call('write', write('a'))
    await Promise.all([call('write', write('b')), call('write', write('c'))])
  }
  const w = await world({ plugins: [toolPlugin('outer', { execute })] })
  await w.run('Go.', [{ calls: [{ name: 'outer', arguments: {}, id: 'p' }] }, { text: 'Done.' }])
  const events = await w.events()
  const session = await w.session()
  await session.close()
  const file = await w.store.locate(session.id)
  const lines = fs.readFileSync(file, 'utf8').split(/(?<=\n)/)
  const ofParent = (type) => events.findIndex((event) => event.type === type && event.data.callId === 'p')

  for (let kept = ofParent('tool/dispatched') + 1; kept <= ofParent('tool/result'); kept++) {
    fs.writeFileSync(file, lines.slice(0, kept).join(''))
    w.model.push({ text: 'Checked.' })
    const resumed = await w.harness.resume(session.id)
    await resumed.run()
    await resumed.close()
    const finished = events.slice(0, kept).filter(({ type }) => type === 'tool/result').length
    const told = w.model.requests.at(-1).json.messages.at(-1).content
    expect([told.startsWith('The outcome'), told.match(/: finished/g)?.length ?? 0]).toEqual([true, finished])
    expect((await verify(w.store, session.id)).ok).toBe(true)

    fs.writeFileSync(file, lines.with(kept - 1, 'damage\n').join(''))
    expect((await verify(w.store, (await repair(w.store, session.id, w.cwd)).id)).ok).toBe(true)
  }
  expect([runs, w.model.violations]).toEqual([1, []])
})

test('a deferred tool costs only its name, and runs once its current spec is loaded', async () => {
  const w = await world({ plugins: [shout()] })
  const [early, found, late, bad] = await w.calls(
    viaStandIn(),
    ['find_tools', { query: 'capital letters' }],
    viaStandIn(),
    viaStandIn({}),
  )
  expect(w.model.requests[0].body.toString()).toMatch(/Deferred tools[^"]*: shout\./)
  expect(w.model.requests[0].body.includes('capitals')).toBe(false)
  expect(early).toMatchObject({ code: 'SPEC_NOT_LOADED', content: expect.stringContaining('find_tools') })
  expect(JSON.parse(found.content).parameters.required).toEqual(['text'])
  expect([late.content, bad.code]).toEqual(['HI', 'INVALID_ARGUMENTS'])

  await w.reopen()
  expect((await w.call(...viaStandIn())).content).toBe('HI')
  await w.reopen({ plugins: [shout('Now whispers.')] })
  expect((await w.call(...viaStandIn())).content).toMatch(/has changed/)
  expect(await w.events('request/header')).toHaveLength(1)
})

test('rules and the audit see the real tool behind call_tool', async () => {
  const w = await world({ plugins: [shout()], rules: { deny: ['shout', 'write(a)'] } })
  const results = await w.calls(
    ['find_tools', { query: 'shout' }],
    viaStandIn(),
    ['call_tool', { name: 'write', arguments: write('a') }],
    ['call_tool', { name: 'call_tool' }],
  )
  expect(results.map(({ code }) => code)).toEqual([undefined, 'DENIED', 'DENIED', 'UNKNOWN_TOOL'])
  expect((await audit(w.store, (await w.session()).id))[1]).toMatchObject({ name: 'shout', by: { rule: 'shout' } })
})

test('with nothing deferred, neither find_tools nor call_tool is offered', async () => {
  const w = await world()
  expect((await w.call('find_tools', { query: 'x' })).code).toBe('UNKNOWN_TOOL')
})

test('config --cost measures what is really sent, in each presentation', async () => {
  const w = await cliWorld()
  const costs = JSON.parse((await w.cli('config', '--cost', '--json')).stdout)
  expect(costs.map(({ presentation }) => presentation)).toEqual(['native', 'code', 'both'])
  for (const { presentation, promptBytes, schemaBytes } of costs) {
    w.model.push({ text: 'Hi.' })
    await w.cli('run', '--tools', presentation, 'Go.')
    const { messages, tools } = w.model.requests.at(-1).json
    expect(promptBytes).toBe(Buffer.byteLength(messages[0].content))
    expect(schemaBytes).toBe(Buffer.byteLength(JSON.stringify(tools.map((tool) => tool.function))))
  }
})

test('a call that fails after making calls lists them', async () => {
  const execute = (_, { call }) => call('write', write('a')).then(() => JSON.parse('{'))
  const w = await world({ plugins: [toolPlugin('outer', { execute })] })
  expect((await w.call('outer', {})).content).toMatch(/It had made 1 call:\nwrite .*"a".*: finished$/)
})
