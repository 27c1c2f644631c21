import fs from 'node:fs'
import { describe, expect, test } from 'vitest'
import { eventsOf, verify } from '../../src/index.ts'
import { cliWorld } from '../support/cli.ts'
import { localServer } from '../support/local-server.ts'
import { awkward, mcpWorld } from '../support/mcp.ts'
import { callTo, plugin } from '../support/plugins.ts'
import { sleepers, until } from '../support/processes.ts'
import { scratch, world } from '../support/world.ts'

const child = (more = {}) => callTo('subagent', { prompt: 'The child task.', ...more })
const write = (file_path: string) => callTo('write', { file_path, content: 'x' })
const results = async (w) => (await w.events('tool/result')).map(({ data }) => data)

test('a child starts fresh, reports back, and is a session of its own that verifies', async () => {
  const w = await world()
  await w.run('Remember kumquat.', [
    child({ model: 'scripted/small' }),
    write('a'),
    { text: 'Child report.' },
    { text: 'Done.' },
  ])
  const [{ content, details }] = await results(w)
  expect([content, w.exists('a'), w.model.requests[1].json.model]).toEqual(['Child report.', true, 'small'])
  expect(w.model.requests[1].body.includes('kumquat')).toBe(false)
  expect(details.spent).toMatchObject(Array(2).fill({ model: 'small', usage: { output: expect.any(Number) } }))
  expect(await verify(w.store, details.child)).toMatchObject({ ok: true, requests: 2 })
  expect((await w.store.list({ topLevel: true })).map(({ id }) => id)).toEqual([(await w.session()).id])
})

test('a child is priced request by request, since long prompts cost more', async () => {
  const w = await world()
  const { scripted } = w.model.config.providers
  await w.reopen({ config: { providers: { scripted: { ...scripted, catalog: 'openai' } } } })
  const usage = { input: 150_000, output: 0 }
  const replies = [child({ model: 'scripted/gpt-6.2-sol' }), { ...write('a'), usage }, { text: 'Report.', usage }]
  await w.run('Go.', [...replies, { text: 'Done.' }])
  let cost = 0
  for (const { provider, model, usage, time } of (await results(w))[0].details.spent)
    cost += await w.harness.runtime.providers.cost(provider, model, usage, time)
  expect(cost).toBeCloseTo(0.6)
})

test("a forked child has its parent's past, and none of its queued input", async () => {
  const w = await world()
  const queueThenDelegate = async (wire) => {
    await (await w.session()).followUp('For the parent.')
    wire.delta({
      tool_calls: [{ index: 0, id: 'c', function: { name: 'subagent', arguments: '{"prompt":"Go on.","fork":true}' } }],
    })
    wire.finish('tool_calls')
  }
  await w.run('Remember kumquat.', [
    queueThenDelegate,
    { text: 'Child report.' },
    { text: 'Done.' },
    { text: 'Later.' },
  ])
  const [parent, forked] = w.model.requests.map(({ body }) => body.toString())
  expect([forked.startsWith(parent.slice(0, -2)), forked.includes('For the parent.')]).toEqual([true, false])
  expect((await verify(w.store, (await results(w))[0].details.child)).ok).toBe(true)
})

test("a child meets its parent's rules, tool list and own guards, and asks its parent's person", async () => {
  const own = plugin('own', (ctx) =>
    ctx.on(
      'agent/opened',
      ({ agent }) =>
        agent.state.parent ||
        ctx.scope(agent).tools.guard(({ arguments: args }) => (args.file_path === 'b' ? 'no b' : undefined)),
    ),
  )
  const w = await world({
    mode: 'ask',
    plugins: [own],
    rules: { deny: ['write(a)'] },
    allowedTools: ['subagent', 'write'],
  })
  ;(await w.session()).on('approval/request', () => ({ answer: 'once' }))
  await w.run('Go.', [
    child(),
    write('a'),
    write('b'),
    write('c'),
    callTo('bash', { command: 'touch d' }),
    { text: 'Report.' },
    { text: 'Done.' },
  ])
  expect(fs.readdirSync(w.cwd)).toEqual(['c'])
  expect((await w.call('subagent', { prompt: 'x', tools: ['bash'] })).code).toBe('INVALID_ARGUMENTS')
})

test("tightening the parent's mode reaches a running child, and a call left unanswered there counts for the parent", async () => {
  const w = await world()
  const tighten = async (wire) => {
    ;(await w.session()).configure({ mode: 'ask' })
    wire.delta({
      tool_calls: [{ index: 0, id: 'c', function: { name: 'write', arguments: '{"file_path":"a","content":""}' } }],
    })
    wire.finish('tool_calls')
  }
  const { unanswered } = await w.run('Go.', [child(), tighten, { text: 'Report.' }, { text: 'Done.' }])
  expect([unanswered, w.exists('a')]).toEqual([1, false])
})

test('read-only children run side by side, and cannot write', async () => {
  const w = await world()
  const waitForBoth = async (wire) => {
    await until(() => w.model.requests.length >= 3)
    wire.delta({ content: 'Report.' })
    wire.finish('stop')
  }
  const both = { calls: [...child({ read_only: true }).calls, ...child({ tools: ['read'] }).calls] }
  await w.run('Go.', [
    both,
    waitForBoth,
    waitForBoth,
    child({ read_only: true }),
    write('a'),
    { text: 'Denied.' },
    { text: 'Done.' },
  ])
  expect([(await results(w)).map(({ content }) => content), w.exists('a')]).toEqual([
    ['Report.', 'Report.', 'Denied.'],
    false,
  ])
})

test('depth and fan-out are bounded', async () => {
  const w = await world({ config: { plugins: [{ id: 'subagents', config: { maxDepth: 1, maxPerTurn: 1 } }] } })
  await w.run('Go.', [child(), child(), { text: 'Report.' }, child(), { text: 'Done.' }])
  expect(w.model.requests[2].json.messages.at(-1).content).toMatch(/at most 1 deep/)
  expect((await results(w)).map(({ code }) => code)).toEqual([undefined, 'SUBAGENT_LIMIT'])
})

test('a named agent brings its instructions and its tools', async () => {
  const w = await world()
  w.write(
    '.claude/agents/review.md',
    '---\nname: reviewer\ndescription: Reviews code\ntools: Read, Grep\nmodel: sonnet\n---\nBe stern.\n',
  )
  await w.run('Go.', [child({ agent: 'reviewer' }), { text: 'Report.' }, child({ agent: 'nobody' }), { text: 'Done.' }])
  const [first, second] = w.model.requests
  expect([first.body.includes('reviewer: Reviews code'), first.body.includes('Be stern')]).toEqual([true, false])
  expect(second.json.tools.map((tool) => tool.function.name)).toEqual(['grep', 'read'])
  expect(second.json.messages.at(-1).content).toMatch(/^Be stern\.\n\nThe child task/)
  expect((await results(w))[1].content).toMatch(/named agents are: reviewer/)
})

test.each([
  ['SIGKILL', 'Child report.'],
  ['SIGINT', expect.stringContaining('cancelled')],
])("after %s inside a child's command, nothing is left running or repeated", async (signal, told) => {
  const w = await cliWorld()
  const sleeper = sleepers()
  w.model.push(child(), callTo('bash', { command: `echo ran >> count; ${sleeper.command}` }))
  const { child: process, done } = w.start(['run', '--mode', 'full', 'Go.'])
  await sleeper.started(1)
  process.kill(signal)
  await done
  await until(() => sleeper.alive().length === 0)
  w.model.push(...(signal === 'SIGKILL' ? [{ text: 'Child report.' }] : []), { text: 'Done.' })
  expect((await w.cli('run', '-c')).stdout).toBe('Done.\n')
  const { content, details } = (await w.events()).find(({ type }) => type === 'tool/result').data
  expect([content, w.read('count'), w.model.violations]).toEqual([told, 'ran\n', []])
  const codes = []
  for await (const { type, data } of eventsOf(w.store, details.child)) if (type === 'tool/result') codes.push(data.code)
  expect(codes).toEqual([signal === 'SIGKILL' ? 'OUTCOME_UNKNOWN' : 'ABORTED'])
})

test('a child that did not finish can be given more, and no other session can', async () => {
  const w = await world()
  await w.run('Go.', [child(), write('a'), { status: 402 }, { text: 'It failed.' }])
  const [, resume] = (await results(w))[0].content.match(/resume: "(\w+)"/)
  await w.run('Again.', [
    child({ prompt: 'Finish.', resume }),
    { text: 'Report.' },
    child({ resume: (await w.session()).id }),
    { text: 'Done.' },
  ])
  expect(w.model.requests[5].json.messages.some(({ role }) => role === 'tool')).toBe(true)
  expect((await results(w)).slice(1).map(({ code, content }) => code ?? content)).toEqual([
    'Report.',
    'INVALID_ARGUMENTS',
  ])
})

test('a named agent may take all tools but some', async () => {
  const w = await world()
  w.write('.claude/agents/wide.md', '---\ntools: "*"\ndisallowedTools: Write, Bash(rm:*)\n---\nGo wide.\n')
  await w.run('Go.', [child({ agent: 'wide' }), { text: 'Report.' }, { text: 'Done.' }])
  const [all, some] = w.model.requests.map(({ json }) => json.tools.map((tool) => tool.function.name))
  expect(all.filter((name) => !some.includes(name))).toEqual(['bash', 'write'])
})

test.each([
  ['tools: []', []],
  ['tools: bash, read\ndisallowedTools: Bash*', ['read']],
  ['tools:\n  - Read\n  - AskUserQuestion', ['ask_user', 'read']],
  ['tools: mcp__a__p*, read', ['mcp__a__pid', 'read']],
  ['tools: mcp__a, read\ndisallowed-tools: mcp__a__*', ['read']],
  ['tools: mcp__a__pid, read\ndisallowedTools: mcp__a', ['read']],
])('a named agent with %j gets %j', async (fields, tools) => {
  const w = await mcpWorld({ a: awkward() })
  w.write('.claude/agents/team/some.md', `---\n${fields}\n---\nGo.\n`)
  await w.run('Go.', [child({ agent: 'some' }), { text: 'Report.' }, { text: 'Done.' }])
  expect((await results(w))[0].content).toBe('Report.')
  expect(w.model.requests[1].json.tools?.map((tool) => tool.function.name) ?? []).toEqual(tools)
})

test.each(['read-only: yes', 'readonly: true', 'permissionMode: plan'])(
  'an agent with %j cannot write',
  async (field) => {
    const w = await world()
    w.write('.claude/agents/some.md', `--- # mine\n${field}\n---\nGo.\n`)
    await w.run('Go.', [child({ agent: 'some' }), write('a'), { text: 'Report.' }, { text: 'Done.' }])
    expect([(await results(w))[0].content, w.exists('a')]).toEqual(['Report.', false])
  },
)

test('agent files that are denied or unusable stop nothing, and are reported once', async () => {
  const w = await world({ rules: { deny: ['read(.claude/agents/secret.md)'] } })
  w.write('.agents/agents', 'A file where a folder belongs.')
  w.write('.claude/agents/secret.md', 'kumquat')
  w.write('.claude/agents/map.md', '---\ntools:\n  write: false\n---\nkumquat')
  await w.run('Go.', [child(), { text: 'Report.' }, { text: 'Done.' }])
  expect(w.model.requests.some(({ body }) => body.includes('kumquat'))).toBe(false)
  expect(w.live.filter(({ type }) => type === 'notice').map(({ text }) => text)).toEqual([
    '.claude/agents/map.md was skipped: its tools must be a list of names, such as "read, grep".',
  ])
})

test('a misspelt tool among those that an agent may not have is reported, and a foreign one is not', async () => {
  const w = await world()
  w.write('.claude/agents/some.md', '---\ndisallowedTools: Wirte, Bash, NotebookEdit, mcp__absent\n---\nGo.')
  await w.run('Go.', [{ text: 'Done.' }])
  expect(w.live.filter(({ type }) => type === 'notice').map(({ text }) => text)).toEqual([
    '.claude/agents/some.md disallows "Wirte", which is no tool here. Did you mean Write?',
  ])
})

describe('a child on another provider', () => {
  async function twoProviders(options = {}) {
    const { model: other } = await scratch()
    const w = await world({
      mode: 'auto',
      config: { providers: { other: other.config.providers.scripted } },
      ...options,
    })
    w.write('.claude/agents/far.md', '---\nmodel: other/big\n---\nRead.')
    other.push({ text: 'Far report.' })
    return { w, other }
  }

  test.each([
    [{ model: 'other/big' }, 'provider(other)'],
    [{ model: 'other/big', read_only: true }, 'provider(other)'],
    [{ agent: 'far' }, 'provider(other)'],
    [{ model: 'scripted/big:cloud' }, 'provider(scripted:cloud)'],
  ])('asks, given %j', async (args, grant) => {
    const { w, other } = await twoProviders()
    await w.call('subagent', { prompt: 'Go.', ...args })
    expect([(await w.events('approval/asked'))[0].data.grants, other.requests.length]).toEqual([[grant], 0])
  })

  test('asks from a child and from a program too', async () => {
    const { w, other } = await twoProviders({ tools: 'both' })
    const program = callTo('run_code', { code: 'await tools.subagent({ prompt: "Go.", model: "other/big" })' })
    const done = { text: 'Done.' }
    const result = await w.run('Go.', [
      child({ model: 'scripted/small' }),
      child({ model: 'other/big' }),
      done,
      program,
      done,
    ])
    expect([result.unanswered, other.requests.length]).toEqual([2, 0])
  })

  test('is settled by a rule, and may then write', async () => {
    const { w } = await twoProviders({ rules: { allow: ['provider(other)'] } })
    const { content, details } = await w.call('subagent', { prompt: 'Go.', agent: 'far' })
    const modes = []
    for await (const { type, data } of eventsOf(w.store, details.child))
      if (type === 'session/settings') modes.push(data.mode)
    expect([content, modes.at(-1)]).toEqual(['Far report.', 'auto'])
  })

  test('is one that Ollama passes on, whatever its name', async () => {
    const { model } = await scratch()
    const { host } = await localServer(model, (body) => ({
      '/api/show': body?.model === 'far' ? { remote_host: 'https://a.test' } : {},
    }))
    const w = await world({ mode: 'auto', model: 'ollama/near', env: { OLLAMA_HOST: host } })
    model.push(child({ model: 'ollama/far' }), { text: 'Done.' })
    await w.run('Go.', [])
    expect((await w.events('approval/asked'))[0].data.grants).toEqual(['provider(ollama:cloud)'])
  })
})
