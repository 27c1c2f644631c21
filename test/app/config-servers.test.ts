// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the config's own variables
import fs from 'node:fs'
import path from 'node:path'
import { expect, test } from 'vitest'
import { editConfig } from '../../src/app/config/edit.ts'
import { loadConfig } from '../../src/app/config/index.ts'
import { serversIn, withoutServer, withServer } from '../../src/app/config/mcp-json.ts'
import { projectTrust, recordTrust } from '../../src/app/trust.ts'
import { scratch } from '../support/world.ts'

const SERVERS =
  '{\n\t// ours\n\t"mcpServers": { "a": { "command": "x//y", "args": [1,], "autoApprove": [], }, /* , */ },\n}'

async function place(own?: string) {
  const w = await scratch()
  const file = path.join(w.home, 'config.yml')
  fs.mkdirSync(w.home, { recursive: true })
  if (own !== undefined) fs.writeFileSync(file, own)
  const loadAsItIs = (options = {}) => loadConfig({ cwd: w.cwd, home: w.home, env: {}, ...options })
  const load = async (options = {}) => {
    recordTrust(w.home, w.cwd, (await projectTrust(w.home, w.cwd)).fingerprint)
    return loadAsItIs(options)
  }
  return { ...w, file, load, loadAsItIs, own: () => fs.readFileSync(file, 'utf8') }
}

test('a later server replaces an earlier one whole, and hooks add up', async () => {
  const w = await place(
    'mcpServers: {a: {command: old, env: {A: b}}}\nhooks: {Stop: [{hooks: [{type: command, command: a}]}]}',
  )
  const group = { matcher: '*', hooks: [{ type: 'prompt', prompt: 'Done?', async: true }] }
  w.write('.reprise/config.yml', JSON.stringify({ hooks: { Stop: [group], PreCompact: [group] } }))
  w.write('.mcp.json', '{"mcpServers": {"a": {"command": "new"}}}')
  const { mcpServers, hooks } = await w.load()
  expect(mcpServers).toEqual({ a: { command: 'new' } })
  const projects = { ...group, origin: { folder: w.cwd } }
  expect(hooks).toEqual({ Stop: [{ hooks: [{ type: 'command', command: 'a' }] }, projects], PreCompact: [projects] })
})

test.each([
  ['hooks:\n  PreTooluse: []', /:2: .*did you mean "PreToolUse"/],
  ['hooks:\n  Stop:\n    - hooks: []\n      matcher: "(a"', /:4: .*matcher must be/],
  ['hooks:\n  Stop:\n    - hooks: []\n      matchers: a', /:4: .*did you mean "matcher"/],
  ['hooks:\n  Stop:\n    - hooks: [{type: command}]', /:3: .*needs a command/],
  ['mcpServers:\n  a: {args: []}', /:2: .*needs a command or a url/],
  ['mcpServers:\n  a:\n    command: a\n    url: http://127.0.0.1', /:4: .*cannot go with a command/],
])('%j is an error with its line', async (text, message) => {
  await expect((await place(text)).load()).rejects.toThrow(message)
})

test.each([
  ['comments and trailing commas', Buffer.from(SERVERS)],
  ['a BOM and CRLF', Buffer.from(`\ufeff${SERVERS.replaceAll('\n', '\r\n')}`)],
  ['UTF-16', Buffer.from(`\ufeff${SERVERS}`, 'utf16le')],
])('.mcp.json may have %s, and its parsed bytes are what is checked', async (_, bytes) => {
  const w = await place()
  w.write('.mcp.json', bytes)
  const untrusted = await w.loadAsItIs()
  expect(untrusted).not.toHaveProperty('mcpServers')
  expect(untrusted).toMatchObject({ untrustedServers: ['a'], notices: [expect.stringContaining('reprise trust')] })
  expect((await w.load()).mcpServers).toEqual({ a: { command: 'x//y', args: ['1'] } })
  w.write('.mcp.json', `${SERVERS} `)
  expect(await w.loadAsItIs()).not.toHaveProperty('mcpServers')
})

test('a fault in .mcp.json costs a notice, and only the servers that it touches', async () => {
  const w = await place()
  w.write('.mcp.json', ' \n')
  expect((await w.load()).notices).toEqual([])
  w.write('.mcp.json', '{"mcpServers": secret')
  expect((await w.load()).notices).toEqual([expect.stringMatching(/^(?!.*secret).*not valid JSON/)])
  w.write('.mcp.json', '{"mcpServers": {\n"a": {"command": "a"},\n"b": {"type": "ws"},\n"c": null}}')
  const { mcpServers, notices } = await w.load()
  expect(mcpServers).toEqual({ a: { command: 'a' } })
  expect(notices).toEqual([
    expect.stringContaining(':3: mcpServers.b.type'),
    expect.stringContaining(':4: mcpServers.c'),
  ])
})

test.each(['{"servers": {"a": {"command": "a"}}}', '{"a": {"command": "a"}}'])(
  '%s is told where servers go',
  async (text) => {
    const w = await place()
    w.write('.mcp.json', text)
    expect((await w.load()).notices).toEqual([expect.stringContaining('wrong shape. Write { "mcpServers"')])
  },
)

test("variables expand once, an unset one disables its server, and a project gets no provider's key", async () => {
  const w = await place('mcpServers: {own: {command: "${A}", args: ["${B:-b}", "$A"], env: {K: "${OPENAI_API_KEY}"}}}')
  const asks = (name) => ({ url: 'http://127.0.0.1', headers: { k: `\${${name}}` } })
  const mcpServers = { unset: asks('B'), key: asks('OPENAI_API_KEY'), copy: asks('COPY'), fine: asks('A') }
  w.write('.mcp.json', JSON.stringify({ mcpServers }))
  const key = 'sk-0123456789abcdef'
  const config = await w.load({ env: { A: '${COPY}', OPENAI_API_KEY: key, COPY: key } })
  const { own, fine, ...others } = config.mcpServers
  expect(own).toEqual({ command: '${COPY}', args: ['b', '$A'], env: { K: key } })
  expect(fine.headers).toEqual({ k: '${COPY}' })
  expect(Object.values(others).map(({ disabled }) => disabled)).toEqual([true, true, true])
  expect(config.notices.join('\n')).toMatch(/B is not set.*\n.*OPENAI_API_KEY is a provider's key.*\n.*COPY is a/)
  expect(JSON.stringify([others, config.notices])).not.toContain(key)
})

test.each(['', '// note', '{}', '{"mcpServers": null}', '{"x": 1 // note\n}', SERVERS])(
  'servers are added to and removed from %j, and its comments stay',
  (text) => {
    const before = serversIn('f', text)
    const added = withServer(withServer(text, 'b', { command: 'b' }), 'c', { command: 'c' })
    expect(serversIn('f', withoutServer(added, 'b'))).toEqual({ ...before, c: { command: 'c' } })
    const removed = withoutServer(withoutServer(added, 'c'), 'b')
    expect(serversIn('f', removed)).toEqual(before)
    expect(removed.match(/\/\/ \w+/g)).toEqual(text.match(/\/\/ \w+/g))
  },
)

test.each(['# note\n', '---\n# note\n', 'mcpServers: # note\nplugins:\n', '\ufeffmodel: a/b # note\r\n'])(
  'an edit of %j keeps its comment, its symlink and its mode',
  async (text) => {
    const w = await place()
    fs.symlinkSync(w.write('dotfile.yml', text, 0o640), w.file)
    await editConfig(w.file, (document) => document.setIn(['mcpServers', 'a', 'command'], 'x'))
    expect((await w.load()).mcpServers).toEqual({ a: { command: 'x' } })
    expect(w.read('dotfile.yml')).toContain(text.includes('\r') ? '# note\r\n' : '# note\n')
    expect([fs.lstatSync(w.file).isSymbolicLink(), fs.statSync(w.file).mode & 0o777]).toEqual([true, 0o640])
  },
)

test('a new config is private, and an edit of or to an invalid one changes nothing', async () => {
  const w = await place()
  await expect(editConfig(w.file, (document) => document.set('modle', 'a'))).rejects.toThrow('was not changed')
  expect(fs.existsSync(w.file)).toBe(false)
  await editConfig(w.file, (document) => document.set('model', 'a/b'))
  expect([w.own(), fs.statSync(w.file).mode & 0o777]).toEqual(['model: a/b\n', 0o600])
  fs.writeFileSync(w.file, 'model: [')
  await expect(editConfig(w.file, (document) => document.set('model', 'a/b'))).rejects.toThrow('not valid YAML')
  expect(w.own()).toBe('model: [')
})

test('of many faulty servers, ten are named and the rest are counted', async () => {
  const w = await place()
  const servers = Object.fromEntries(Array.from({ length: 2000 }, (_, n) => [`s${n}`, { command: n ? 3 : 'fine' }]))
  w.write('.mcp.json', JSON.stringify({ mcpServers: servers }, null, 1))
  const { mcpServers, notices } = await w.load()
  expect([Object.keys(mcpServers), notices.length]).toEqual([['s0'], 11])
  expect(notices[0]).toContain('.mcp.json:7: mcpServers.s1.command does not fit')
  expect(notices[10]).toContain('1989 more servers')
})
