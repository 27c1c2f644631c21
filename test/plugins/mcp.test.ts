import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { homedir } from 'node:os'
import { expect, onTestFinished, test } from 'vitest'
import { type Framing, MessageMeter } from '../../src/plugins/mcp/message-limit.ts'
import { cliWorld } from '../support/cli.ts'
import { drawn, GIF } from '../support/images.ts'
import { awkward, mcpWorld } from '../support/mcp.ts'
import { isAlive, sleepers, until } from '../support/processes.ts'

const TOKEN = 'tangerine-4417'
const text = (text: string) => ({ type: 'text', text })

test('all pages are listed once, and neither a repeated cursor nor endless ones loop', async () => {
  const w = await mcpWorld({ a: awkward({ extra: [{ name: 'last' }] }), b: awkward({ endless: true }) })
  expect((await w.call('mcp__a__last', {})).content).toBe('ran last')
  await w.harness.start()
  expect(w.status().map(({ tools }) => tools.length)).toEqual([6, 5])
  expect(w.warnings).toEqual([expect.stringMatching(/"b" has more than 100 pages/)])
  expect(w.read('journal')).toBe('start\nstart\nlast\n')
})

test('a hopeless tool is skipped, and one with unportable keys is deferred', async () => {
  const odd = { name: 'odd', inputSchema: { properties: { $filter: { type: 'string' } } } }
  const w = await mcpWorld({ a: awkward({ extra: [{ name: 'bad', inputSchema: { type: 'string' } }, null, odd] }) })
  expect((await w.call('mcp__a__pid', {})).isError).toBe(false)
  expect(w.warnings.join()).toMatch(/without a name.*"bad" that is left out: its input is not an object/)
  expect(w.status()[0].tools).toContain('mcp__a__odd')
  expect(JSON.stringify(w.model.requests[0])).not.toContain('$filter')
})

test('a tool asks even if its server calls it read-only', async () => {
  const w = await mcpWorld({ a: awkward() }, { mode: 'auto' })
  expect((await w.call('mcp__a__pid', {})).isError).toBe(true)
  expect(w.read('journal')).toBe('start\n')
})

test('servers are deferred by their schemas in all, unless they say otherwise', async () => {
  const big = awkward({ extra: [{ name: 'big', description: 'x'.repeat(4000) }] })
  const [one, two] = [await mcpWorld({ a: big }), await mcpWorld({ a: big, b: { ...big, deferred: false } })]
  await Promise.all([one.session(), two.session()])
  expect([...one.status(), ...two.status()].map(({ deferred }) => deferred)).toEqual([false, true, false])
})

test('a broken server costs one warning with its cause, and a disabled one is not started', async () => {
  const w = await mcpWorld({
    dies: { command: 'sh', args: ['-c', 'echo "no luck with $TOKEN" >&2; exit 7'], env: { TOKEN } },
    missing: { command: './no-such-server' },
    off: { ...awkward(), disabled: true },
  })
  await w.run('Go.')
  expect(w.warnings.toSorted()).toEqual([
    expect.stringContaining('exited with code 7 (stderr: no luck with [value of TOKEN])'),
    expect.stringContaining('its command "./no-such-server" was not found.'),
  ])
  expect(w.status().map(({ state }) => state)).toEqual(['failed', 'failed', 'disabled'])
  expect(w.exists('journal')).toBe(false)
})

test('a late server joins at a later step, as does a changed list', async () => {
  const w = await mcpWorld({ a: { ...awkward({ gate: 'open' }), startupMs: 1500 } })
  await w.run('Go.')
  expect(w.status()).toMatchObject([{ state: 'connecting', tools: [] }])
  w.write('open', '')
  await until(() => w.status()[0].state === 'connected')
  await w.call('mcp__a__grow', {})
  expect((await w.call('mcp__a__grown', {})).content).toBe('ran grown')
  expect(w.warnings).toEqual([expect.stringContaining('not ready after 1.5 s')])
})

test('a death fails that call once, the next restarts the server, and no secret is logged', async () => {
  const w = await mcpWorld({ a: { ...awkward(), env: { TOKEN } } })
  const crash = await w.call('mcp__a__crash', {})
  expect(crash).toMatchObject({ code: 'MCP_DISCONNECTED', content: expect.stringMatching(/code 3.*bad token/) })
  expect((await w.call('mcp__a__pid', {})).isError).toBe(false)
  expect(w.read('journal')).toBe('start\ncrash\nstart\npid\n')
  expect(JSON.stringify(await w.events())).not.toContain(TOKEN)
})

test('a timeout cancels the call and keeps the server', async () => {
  const w = await mcpWorld({ a: { ...awkward(), timeoutMs: 500 } })
  expect((await w.call('mcp__a__hang', {})).code).toBe('TOOL_TIMEOUT')
  await until(() => w.read('journal') === 'start\nhang\ncancelled\n')
  expect(w.status()[0].state).toBe('connected')
})

test('errors, malformed results and images that providers refuse cost only themselves', async () => {
  const typed = { name: 'typed', outputSchema: { type: 'object' } }
  const w = await mcpWorld({ a: awkward({ extra: [typed] }) })
  const image = (bytes: string) => ({ type: 'image', mimeType: 'image/png', data: btoa(bytes) })
  const wide = drawn(4000, 10).toString('latin1')
  const [failed, malformed, images, bare, untyped] = await w.calls(
    ['mcp__a__mirror', { isError: true, content: [text('no')] }],
    ['mcp__a__mirror', { content: 5 }],
    ['mcp__a__mirror', { content: ['<svg/>', 'GIF89a\x7f\x7f\x7f\x7f...', GIF.toString('latin1'), wide].map(image) }],
    ['mcp__a__mirror', { content: [], structuredContent: { n: 1 } }],
    ['mcp__a__typed', {}],
  )
  expect(failed).toMatchObject({ isError: true, content: 'no' })
  expect(malformed.code).toBe('TOOL_FAILED')
  expect(images.content).toMatch(/not a PNG.*\n.*million pixels.*\n\[Image 1\]\n\[Image 2: 4000x10 .* 2000x5\]/)
  expect(images.images).toMatchObject([{ mediaType: 'image/gif' }, { mediaType: 'image/png' }])
  expect(bare.content).toBe('{"n":1}')
  expect(untyped).toMatchObject({ code: 'INVALID_OUTPUT', content: expect.stringContaining('ran typed') })
  expect(w.read('journal').match(/start/g)).toHaveLength(1)
})

test('headers go out through the proxy, and are masked in a refusal', async () => {
  const seen: unknown[] = []
  const proxy = createServer(({ url, headers }, response) => {
    seen.push([url, headers.authorization])
    response.writeHead(401).end(`unknown token ${TOKEN}`)
  }).listen(0, '127.0.0.1')
  onTestFinished(() => void proxy.close().closeAllConnections())
  await once(proxy, 'listening')
  const env = { HTTP_PROXY: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}` }
  // Only a request by way of a proxy carries the whole URL.
  const url = `${env.HTTP_PROXY}/mcp`
  const w = await mcpWorld({ a: { url, headers: { Authorization: `Bearer ${TOKEN}` } } }, { env })
  await w.session()
  expect(seen).toEqual([[url, `Bearer ${TOKEN}`]])
  expect(w.warnings).toEqual([
    expect.stringMatching(/HTTP 401 \(it wants a valid token.*\): unknown token \[value of Authorization\]/),
  ])
})

test('a stubborn server and its child end with the harness', async () => {
  const children = sleepers()
  const w = await mcpWorld({ a: awkward({ child: children.command }) })
  const pids = [Number((await w.call('mcp__a__pid', {})).content), ...(await children.started(1))]
  expect(pids.filter(isAlive)).toHaveLength(2)
  await w.harness.close()
  expect(pids.filter(isAlive)).toEqual([])
})

test('a server and its child end when the harness is killed', async () => {
  const [children, { home, start, write }] = [sleepers(), await cliWorld()]
  const mcpServers = { a: { command: 'sh', args: ['-c', `${children.command} & exec ${children.command}`] } }
  write(`${home}/config.yml`, JSON.stringify({ mcpServers }))
  const { child: harness } = start(['run', 'Go.'])
  await children.started(2)
  harness.kill('SIGKILL')
  await expect.poll(children.alive, { timeout: 20_000 }).toEqual([])
})

test.each([
  [{ command: 'node server.js' }, 'no executable on PATH (command is the program alone, and the rest goes in args)'],
  [{ command: 'sh', args: ['-c', '(echo Broken; yes "  at f (a.js:1)" | head -99) >&2'] }, '(stderr: Broken)'],
  [{ command: 'sh', cwd: 'nowhere' }, 'nowhere, is no folder that can be entered'],
  [{ command: '~/no-such-server' }, `"${homedir()}/no-such-server" was not found`],
])('the entry %j is told what is wrong with it', async (server, cause) => {
  const w = await mcpWorld({ a: server })
  await w.session()
  expect(w.warnings).toEqual([expect.stringContaining(cause)])
})

test('a message that nests too deep fails its call unparsed, and the next call works', async () => {
  const w = await mcpWorld({ a: awkward() })
  const deep = await w.call('mcp__a__mirror', { padding: 300 })
  expect(deep).toMatchObject({ code: 'MCP_DISCONNECTED', content: expect.stringContaining('more than 256 levels') })
  expect((await w.call('mcp__a__pid', {})).isError).toBe(false)
})

test.each<[string, Framing, string, boolean]>([
  ['the limit itself', 'body', '['.repeat(256), false],
  ['one level more, over several lines', 'body', '[\n\n'.repeat(257), true],
  ['brackets in a string', 'line', JSON.stringify(`"\\${'['.repeat(300)}`), false],
  ['brackets after a string', 'line', `${JSON.stringify('\\')}${'['.repeat(300)}`, true],
  ['log lines', 'line', `${'[ "\n'.repeat(300)}${'\x1b[0m'.repeat(300)}`, false],
  ['many events', 'event', 'data: [\r\n\r\n'.repeat(300), false],
  ['one event', 'event', `: "\r\n${'data: [\r\n'.repeat(300)}`, true],
])('depth is measured across chunks: %s', (_, framing, text, isTooDeep) => {
  const meter = new MessageMeter(framing)
  for (const byte of Buffer.from(text)) meter.feed(Uint8Array.of(byte))
  expect(meter.fault !== undefined).toBe(isTooDeep)
})
