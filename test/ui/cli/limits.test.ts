import { once } from 'node:events'
import fs from 'node:fs'
import { createServer, request } from 'node:http'
import type { AddressInfo } from 'node:net'
import path from 'node:path'
import { crc32 } from 'node:zlib'
import { describe, expect, onTestFinished, test } from 'vitest'
import { CLI, cliWorld } from '../../support/cli.ts'

const MIB = 1024 * 1024
const nested = (depth: number) => '['.repeat(depth) + ']'.repeat(depth)
const event = (delta: string) => `data: {"choices":[{"delta":${delta}}]}\n\n`
const call = (index: number, text: string) => ({ index, id: `c${index}`, function: { name: 'read', arguments: text } })

/** The built command, with a heap far too small to hold what it is about to be sent. */
async function capped() {
  const w = await cliWorld()
  w.env.NODE_OPTIONS = '--max-old-space-size=192'
  return w
}

/** A server on loopback. `answer` gives a content type and the parts of a body, which may never end. */
async function serving(answer: (body: string) => [type: string, parts: Iterable<string>]) {
  const bodies: string[] = []
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end()
    const body = Buffer.concat(await request.toArray()).toString()
    bodies.push(body)
    const [type, parts] = answer(body)
    response.writeHead(200, { 'content-type': type })
    const closed = once(response, 'close')
    for (const part of parts) {
      if (response.destroyed) return
      if (!response.write(part)) await Promise.race([once(response, 'drain'), closed])
    }
    response.end()
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, bodies }
}

function* endless(first: string, next: (n: number) => string) {
  yield first
  for (let n = 1; ; n++) yield next(n)
}

describe('a reply past a limit fails at once, and is not asked for again', () => {
  const text = 'x'.repeat(MIB / 4)
  const calls = (...list: object[]) => event(JSON.stringify({ tool_calls: list }))
  const detail = event(JSON.stringify({ reasoning_details: [{ type: 'reasoning.encrypted', data: text }] }))
  const more = calls({ index: 0, function: { arguments: text } })
  test.each<[string, () => Iterable<string>, string]>([
    ['an event that never ends', () => endless('data: ', () => text), 'more than 16 MB, which is the limit'],
    ['an event of endless short lines', () => endless('', () => 'data: a\n'.repeat(9000)), 'more than 250000 lines'],
    ['a wide event', () => [event(`{"content":[${'{},'.repeat(5e6)}{}]}`)], 'more than 250000 arrays and objects'],
    ['a deep event', () => [event(`{"content":${nested(7 * MIB)}}`)], 'more than 128 levels deep'],
    ['arguments that never end', () => endless(calls(call(0, '{"a":"')), () => more), 'limit of 16 MB'],
    ['calls that never end', () => endless('', (n) => calls(call(n, ''))), 'limit of 10000 calls'],
    ['text that never ends', () => endless('', () => event(`{"content":"${text}"}`)), 'limit of 64 MB'],
    ['opaque reasoning that never ends', () => endless('', () => detail), 'limit of 64 MB'],
  ])('%s', async (_, parts, limit) => {
    const w = await capped()
    const provider = await serving(() => ['text/event-stream', parts()])
    w.env.DEEPSEEK_BASE_URL = provider.url
    const { code, stderr } = await w.cli('run', 'Go.')
    expect(stderr.slice(-2000)).toContain(limit)
    expect(code).toBe(1)
    expect(provider.bodies).toHaveLength(1)
  })
})

test.each([
  ['deep', () => nested(4 * MIB), 'more than 100 levels deep'],
  ['wide', () => `[${'{},'.repeat(4e6)}{}]`, 'more than 250000 arrays and objects'],
])('%s arguments are refused unparsed, and the model is told the limit', async (_, json, limit) => {
  const w = await capped()
  const deep = { tool_calls: [call(0, `{"a":${json()}}`)] }
  const reply = (wire) => {
    wire.delta(deep)
    wire.finish('tool_calls')
  }
  w.model.push(reply, { text: 'Done.' })
  expect((await w.cli('run', 'Go.')).code).toBe(0)
  expect(w.model.requests[1].json.messages.at(-1).content).toContain(limit)
})

describe('a file past a limit is refused before anything is sent', () => {
  const schema = ['run', 'Go.', '--output-schema', 'file']
  const patch = ['run', 'Go.', '--patch', 'file']
  const bundle = ['import', 'file']
  const stacked = `- id: a\n  config:\n    a: &a ${nested(100)}\n    b: ${nested(100).replace('[]', '[*a]')}\n`
  test.each<[string, string[], string | number, string]>([
    ['a large patch', patch, MIB + 1, 'limit of 1 MB'],
    ['a patch of deep brackets', patch, nested(MIB / 2), 'file:1: a value nests more than 128 levels'],
    ['a patch of deep lists', patch, '- '.repeat(MIB / 2), 'more than 128 levels'],
    ['a patch made deep by an alias', patch, stacked, 'file:4: a value nests more than 128 levels'],
    ['a large schema', schema, 4096 * MIB, 'limit of 1 MB'],
    ['a deep schema', schema, `{"const":${nested(128)}}`, 'more than 128 levels'],
    ['a large bundle', bundle, 1024 * MIB + 1, 'limit of 1024 MB'],
    ['a deep bundle', bundle, `{"bundle":"reprise","version":1}\n${nested(8 * MIB)}\n`, 'more than 256 deep'],
  ])('%s', async (_, args, content, limit) => {
    const w = await capped()
    const file = w.write('file', typeof content === 'string' ? content : '')
    if (typeof content === 'number') fs.truncateSync(file, content)
    const { code, stderr } = await w.cli(...args)
    expect(stderr).toContain(limit)
    expect(code).toBe(args === bundle ? 1 : 2)
    expect(w.model.requests).toEqual([])
  })
})

test('a prompt past the limit is refused before anything is sent', async () => {
  const w = await capped()
  const file = w.write('prompt', '')
  fs.truncateSync(file, 1024 * MIB)
  const command = ['sh', '-c', 'exec "$@" < prompt', 'sh', process.execPath, CLI]
  const run = await w.start(['run'], { command }).done
  expect(run).toMatchObject({ code: 2, stderr: expect.stringContaining('limit of 16 MB') })
  expect(w.model.requests).toEqual([])
})

test('a deep .mcp.json and a deep skill are left out, and the run goes on', async () => {
  const w = await capped()
  w.write('.mcp.json', `{"mcpServers":{"a":{"args":${nested(400_000)}}}}`)
  w.write('.agents/skills/a/SKILL.md', `---\ndescription: ${nested(100_000)}\n---\nBody`)
  w.model.push({ text: 'Done.' })
  const { code, stderr } = await w.cli('run', 'Go.')
  expect(stderr).toContain('.mcp.json:1 nests more than 128 levels')
  expect(stderr).toContain('SKILL.md was skipped: its front matter nests more than 128 levels')
  expect(code).toBe(0)
})

test('a log line past a limit is named, with the limit', async () => {
  const w = await capped()
  w.model.push({ text: 'Done.' })
  await w.cli('run', 'Go.')
  const file = (await w.cli('log', 'last', '--path')).stdout.trim()
  const sound = fs.readFileSync(file, 'utf8')
  const { seq, crc } = JSON.parse(sound.trimEnd().split('\n').at(-1))
  const body = `{"seq":${seq + 1},"time":0,"type":"a/b","data":${nested(8 * MIB)},"ignorable":true`
  const seal = crc32(body, Number.parseInt(crc, 16)).toString(16).padStart(8, '0')
  const faultOfLog = async () => {
    const { code, stdout, stderr } = await w.cli('verify', 'last')
    expect(code).toBe(1)
    return stdout + stderr
  }

  fs.appendFileSync(file, `${body},"crc":"${seal}"}\n`)
  expect(await faultOfLog()).toContain(`line ${seq + 2} of ${file} nests more than 256 levels`)
  fs.writeFileSync(file, sound)
  fs.truncateSync(file, 257 * MIB)
  expect(await faultOfLog()).toContain(`line ${seq + 2} of ${file} is over the limit of 256 MB`)
})

test('the workbench refuses a large body and a deep one, and goes on serving', async () => {
  const w = await capped()
  const { child } = w.start(['web', '--no-open'])
  const url = new URL(String((await once(child.stdout, 'data'))[0]).trim())
  const headers = { authorization: `Bearer ${url.searchParams.get('token')}`, connection: 'close' }
  const post = (body: string) => fetch(new URL('/api/sessions', url), { method: 'POST', headers, body })
  const deep = await post(nested(3 * MIB))
  expect([deep.status, await deep.text()]).toEqual([400, expect.stringContaining('more than 128 levels')])
  // The head alone is sent: the refusal must not wait for the body.
  const large = request(new URL('/api/sessions', url), {
    method: 'POST',
    headers: { ...headers, 'content-length': 8 * MIB + 1 },
  })
  large.on('error', () => {}).flushHeaders()
  const [refusal] = await once(large, 'response')
  expect([refusal.statusCode, (await refusal.toArray()).join('')]).toEqual([413, expect.stringContaining('8 MB')])
  expect((await post('{}')).ok).toBe(true)
})

describe('an MCP result past a limit fails its call, which is not repeated', () => {
  const spaces = ' '.repeat(MIB)
  const deep = (id: number, levels: number) =>
    `{"jsonrpc":"2.0","id":${id},"result":{"content":[],"structuredContent":{"a":${nested(levels)}}}}`
  test.each<[string, (id: number) => [string, Iterable<string>], string]>([
    ['a body that never ends', () => ['application/json', endless('{', () => spaces)], 'more than 32 MB'],
    [
      'an event that never ends',
      () => ['text/event-stream', endless('', () => `data: ${spaces}\n`)],
      'more than 32 MB',
    ],
    ['a deep result', (id) => ['application/json', [deep(id, 200)]], 'more than 128 levels'],
    ['a deep message', (id) => ['application/json', [deep(id, 5_000_000)]], 'more than 256 levels'],
  ])('%s', async (_, answer, limit) => {
    const w = await capped()
    const server = await serving((body) => {
      const { id, method, params } = JSON.parse(body)
      if (method === 'tools/call') return answer(id)
      const hello = { ...params, capabilities: { tools: {} }, serverInfo: { name: 'a', version: '0' } }
      const result = method === 'initialize' ? hello : { tools: [{ name: 'get', inputSchema: { type: 'object' } }] }
      return ['application/json', [JSON.stringify({ jsonrpc: '2.0', id: id ?? -1, result })]]
    })
    w.write(path.join(w.home, 'config.yml'), `mcpServers: { a: { url: "${server.url}" } }`)
    w.model.push({ calls: [{ name: 'mcp__a__get' }] }, { text: 'Done.' })
    expect((await w.cli('run', 'Go.', '--mode', 'full')).code).toBe(0)
    expect(w.model.requests[1].json.messages.at(-1).content).toContain(limit)
    expect(server.bodies.filter((body) => body.includes('tools/call'))).toHaveLength(1)
  })
})
