import fs from 'node:fs'
import { expect, test } from 'vitest'
import { cliWorld } from '../../support/cli.ts'
import { PNG } from '../../support/images.ts'
import { awkward, everythingOverHttp } from '../../support/mcp.ts'
import { isAlive, sleepers, until } from '../../support/processes.ts'
import { call, DONE, editor } from './editor.ts'

const FULL = { args: ['--mode', 'full'] }
const server = () => ({ name: 'mine', ...awkward(), env: [] })

test('a loaded session looks as it did live, with its prompts, and goes on', async () => {
  const live = await editor(FULL)
  const { sessionId, prompt } = await live.open()
  const image = { type: 'image', mimeType: 'image/png', data: PNG.toString('base64') } as const
  await prompt(
    [{ type: 'text', text: 'Make it.' }, image],
    { reasoning: 'Hm.', text: 'Writing.', ...call('write', { file_path: 'a.txt', content: 'a\n' }) },
    call('todo', { todos: [{ content: 'Write', status: 'completed' }] }),
    call('bash', { command: 'cat a.txt' }),
    DONE,
  )
  expect(await live.quit()).toBe(0)

  const e = await editor({ world: live.world })
  const session = await e.load(sessionId)
  expect(session.modes.currentModeId).toBe('full')
  expect(e.updates.slice(0, 2).map(({ content }) => content)).toEqual([{ type: 'text', text: 'Make it.' }, image])
  const shown = (each: typeof e) => [each.cards(), each.said(), each.said('agent_thought_chunk'), each.of('plan')]
  expect(shown(e)).toEqual(shown(live))
  expect(live.of('user_message_chunk')).toEqual([])
  expect(await until(() => e.of('usage_update')[0])).toEqual(live.of('usage_update').at(-1))
  await session.prompt('More.', DONE)
  expect(e.sent()).toContain('Make it.')
})

test('a loaded session still has its check', async () => {
  const first = await editor({ args: [...FULL.args, '--until', 'echo >> checked'] })
  const { sessionId, prompt } = await first.open()
  await prompt('Go.', DONE)
  await first.quit()
  const session = await (await editor({ world: first.world })).load(sessionId)
  await session.prompt('More.', DONE)
  expect(first.world.read('checked')).toBe('\n\n')
})

test('a call that a crash cut off does not load as running', async () => {
  const crashed = await editor(FULL)
  const sleeper = sleepers()
  const { sessionId, prompt } = await crashed.open()
  prompt('Go.', call('bash', { command: sleeper.command })).catch(() => {})
  await sleeper.started(1)
  crashed.child.kill('SIGKILL')
  await crashed.exited
  const e = await editor({ world: crashed.world })
  const session = await e.load(sessionId)
  expect(e.cards()).toMatchObject([{ status: 'failed' }])
  expect(await session.prompt('Well?', DONE)).toBe('end_turn')
  expect(e.cards()).toMatchObject([{ rawOutput: { code: 'OUTCOME_UNKNOWN' } }])
})

test("the terminal's sessions are listed and resumed, and one without a prompt is not kept", async () => {
  const world = await cliWorld()
  world.model.push(DONE)
  await world.cli('run', 'From the terminal')
  const e = await editor({ world })
  await e.open()
  const { sessions } = await e.agent.request('session/list', { cwd: e.cwd })
  expect(sessions).toMatchObject([{ title: 'From the terminal', cwd: e.cwd }])
  expect((await e.agent.request('session/list', { cwd: e.home })).sessions).toEqual([])
  await e.load(sessions[0].sessionId, 'session/resume')
  expect(e.said()).toBe('')
  await e.load(sessions[0].sessionId)
  expect(e.said()).toBe('Done.')
  await e.quit()
  expect(await e.store.list()).toHaveLength(1)
})

test('a session is locked until it is closed, and bad names are refused with their codes', async () => {
  const e = await editor()
  const { sessionId, prompt } = await e.open()
  await prompt('Go.', DONE)
  const other = await editor({ world: e.world })
  await expect(other.load(sessionId)).rejects.toMatchObject({ data: { code: 'SESSION_LOCKED' } })
  await e.agent.request('session/close', { sessionId })
  expect((await other.load(sessionId)).modes.currentModeId).toBe('auto')
  const notFound = { code: -32002, data: { code: 'SESSION_NOT_FOUND' } }
  await expect(prompt('Go.')).rejects.toMatchObject(notFound)
  for (const name of ['last', '', '../x']) await expect(e.load(name)).rejects.toMatchObject(notFound)
  await expect(e.open({ cwd: 'workspace' })).rejects.toThrow(/^USAGE: .*relative path/)
})

test('the model picker changes the next request, and a bad pick changes nothing', async () => {
  const e = await editor()
  const { sessionId, configOptions, prompt } = await e.open()
  expect(configOptions).toMatchObject([{ id: 'mode' }, { id: 'model', currentValue: 'deepseek/deepseek-flash' }])
  const set = (configId: string, value: string) =>
    e.agent.request('session/set_config_option', { sessionId, configId, value })
  expect((await set('model', 'deepseek/other')).configOptions[1].currentValue).toBe('deepseek/other')
  await expect(set('model', 'nobody/x')).rejects.toThrow(/^UNKNOWN_MODEL: /)
  await expect(set('mode', 'wild')).rejects.toThrow(/is no mode/)
  await prompt('Go.', DONE)
  expect(e.model.requests[0].json.model).toBe('other')
})

test('a missing key is an authentication error, which logging in ends without a restart', async () => {
  const world = await cliWorld()
  world.env.DEEPSEEK_API_KEY = undefined
  const e = await editor({ world })
  const missing = {
    code: -32000,
    message: expect.stringMatching(/^MISSING_KEY: (?=.*DEEPSEEK_API_KEY).*reprise login/),
  }
  const authenticate = () => e.agent.request('authenticate', { methodId: e.hello.authMethods[0].id })
  await expect(e.open()).rejects.toMatchObject(missing)
  await expect(authenticate()).rejects.toMatchObject(missing)
  await e.start(['login', 'deepseek', '--no-check'], { input: 'sk-test-0123456789abcdef' }).done
  await authenticate()
  expect(await (await e.open()).prompt('Go.', DONE)).toBe('end_turn')
})

test('an editor with a terminal is offered arguments that lead to the login', async () => {
  const e = await editor({ capabilities: { auth: { terminal: true } } })
  const [method] = e.hello.authMethods as { args: string[] }[]
  expect((await e.cli('acp', ...method.args)).stderr).toContain('name the provider')
})

test("the editor's stdio and HTTP servers belong to one session, and end with it", async () => {
  const e = await editor(FULL)
  const { url } = (await everythingOverHttp()).config
  const session = await e.open({ mcpServers: [server(), { type: 'http', name: 'web', url, headers: [] }] })
  const echo = { name: 'mcp__web__echo', arguments: { message: 'hi' } }
  await session.prompt('Go.', call('mcp__mine__pid', {}), call(echo.name, echo.arguments), DONE)
  const [pid, echoed] = e.cards().map(({ content }) => content[0].content.text)
  expect(echoed).toContain('Echo: hi')
  await (await e.open()).prompt('Go.', DONE)
  expect(e.model.requests.at(-1).body.toString()).not.toContain('mcp__')
  const running = () => isAlive(Number(/\d+/.exec(pid)[0]))
  expect(running()).toBe(true)
  await e.agent.request('session/close', { sessionId: session.sessionId })
  expect(running()).toBe(false)
})

test('a server that does not start is a notice, sent after the session is named', async () => {
  const e = await editor({ capabilities: { session: { notices: {} } } })
  await e.open({ mcpServers: [{ name: 'broken', command: e.path('absent'), args: [], env: [] }] })
  expect(await until(() => e.of('notice')[0])).toMatchObject({
    severity: 'warning',
    title: expect.stringContaining('broken'),
  })
  expect(e.output.stdout.indexOf('availableModes')).toBeLessThan(e.output.stdout.indexOf('session/update'))
})

test('stdout holds only the protocol, whatever a plugin prints and the editor sends', async () => {
  const world = await cliWorld()
  const source =
    "console.log('loaded'); export const name = 'loud'; export function apply() { process.stdout.write('applied') }"
  const e = await editor({ world, args: ['--plugin', world.write('loud.mjs', source)] })
  e.child.stdin.write('not json\n')
  expect(await (await e.open()).prompt('Go.', DONE)).toBe('end_turn')
  await e.quit()
  expect(e.output.stderr).toContain('loaded\napplied')
  for (const line of e.output.stdout.trimEnd().split('\n')) expect(JSON.parse(line).jsonrpc).toBe('2.0')
})

test.each([
  ['closed stdin', 0],
  ['SIGTERM', 143],
  ['SIGINT', 130],
] as const)('%s closes the turn in the log and leaves no process', async (how, status) => {
  const e = await editor(FULL)
  const sleeper = sleepers()
  const session = await e.open({ mcpServers: [server()] })
  const turn = session
    .prompt('Go.', call('mcp__mine__pid', {}), call('bash', { command: sleeper.command }))
    .catch(() => 'lost')
  await sleeper.started(1)
  if (how === 'closed stdin') e.child.stdin.end()
  else e.child.kill(how)
  expect(await e.exited).toBe(status)
  expect(await turn).toBe(status === 0 ? 'lost' : 'cancelled')
  const events = await e.events()
  expect(events.at(-1)).toMatchObject({ type: 'turn/end', data: { reason: 'cancelled' } })
  const pid = Number(events.find(({ type }) => type === 'tool/result').data.content)
  expect([sleeper.alive(), isAlive(pid), e.output.stderr]).toEqual([[], false, ''])
})

test('a message over the limit ends the command with its cause', async () => {
  const e = await editor()
  e.child.stdin.on('error', () => {}).write('x'.repeat(33 << 20))
  expect(await e.exited).toBe(1)
  expect(e.output.stderr).toMatch(/^MESSAGE_TOO_LARGE: .*32 MB/)
})

test.each(['\n', ''])(
  'a message may nest 128 levels, and a deeper one that ends in %j ends the command',
  async (end) => {
    const e = await editor()
    const nested = (levels: number) => `${'['.repeat(levels)}${']'.repeat(levels)}`
    // The message, its params and _meta are three levels. Brackets in a string are none.
    const _meta = { deep: JSON.parse(nested(125)), text: nested(100_000) }
    expect(await e.agent.request('session/list', { _meta })).toMatchObject({ sessions: [] })
    e.child.stdin.end(
      `{"jsonrpc":"2.0","id":99,"method":"session/list","params":{"_meta":{"deep":${nested(126)}}}}${end}`,
    )
    expect(await e.exited).toBe(1)
    expect(e.output.stderr).toMatch(/^MESSAGE_TOO_LARGE: .*more than 128 levels/)
    expect(e.output.stdout).not.toContain('"id":99')
  },
)

test("the docs' settings for Zed start the command", async () => {
  const page = fs.readFileSync(new URL('../../../docs/reference/editors.md', import.meta.url), 'utf8')
  const { args } = JSON.parse(/```json\n(.*?)```/s.exec(page)[1]).agent_servers.Reprise
  const request = { jsonrpc: '2.0', id: 1, method: 'initialize', params: { protocolVersion: 1 } }
  const { stdout } = await (await cliWorld()).start(args, { input: `${JSON.stringify(request)}\n` }).done
  expect(JSON.parse(stdout).result.agentInfo.name).toBe('reprise')
})
