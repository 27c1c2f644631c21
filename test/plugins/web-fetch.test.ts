import { createServer, type IncomingMessage, type RequestListener } from 'node:http'
import type { AddressInfo } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { brotliCompressSync, gzipSync } from 'node:zlib'
import { expect, onTestFinished, test, vi } from 'vitest'
import { BUILT_INS } from '../../src/app/built-ins.ts'
import type { HarnessOptions } from '../../src/index.ts'
import * as webFetch from '../../src/plugins/web-fetch/index.ts'
import { toMarkdown } from '../../src/plugins/web-fetch/markdown.ts'
import { world } from '../support/world.ts'

// No name reaches a real resolver: each one leads to this machine's loopback address.
const lookup = vi.hoisted(() => vi.fn(async (_: string) => [{ address: '127.0.0.1', family: 4 }]))
vi.mock('node:dns/promises', () => ({ lookup }))

const NAMED = ['fetch(a.test)', 'fetch(b.test)']

async function site(listener: RequestListener) {
  const seen: IncomingMessage[] = []
  const server = createServer(listener).on('request', (request) => seen.push(request))
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve))
  onTestFinished(() => void server.close().closeAllConnections())
  const { port } = server.address() as AddressInfo
  return { seen, at: (path = '/', host = 'a.test') => `http://${host}:${port}${path}` }
}

const serving = (type: string, body: string | Buffer, headers = {}) =>
  site((_, response) => response.writeHead(200, { 'content-type': type, ...headers }).end(body))

async function fetcher(options: HarnessOptions = {}, config = {}) {
  lookup.mockClear()
  const w = await world({
    plugins: BUILT_INS.includes(webFetch) ? [] : [webFetch],
    rules: { allow: NAMED },
    config: {
      plugins: [
        { id: 'web-fetch', config },
        { id: 'tool-retry', config: { baseDelayMs: 0 } },
      ],
    },
    ...options,
  })
  return { w, get: (url: string, more = {}) => w.call('web_fetch', { url, ...more }) }
}

test('HTML comes as Markdown, from the address that was checked', async () => {
  const html = '<script>x()</script><h1>A_b</h1><a href="/c">C</a><table><tr><th>k<th>v<tr><td>1<td>2</table>'
  const { at } = await serving('text/html', html)
  const { get } = await fetcher()
  expect((await get(at())).content).toBe(`# A_b\n\n[C](${at('/c')})\n\n| k | v |\n| --- | --- |\n| 1 | 2 |`)
  expect(lookup).toHaveBeenCalledTimes(1)
})

test.each([
  ['application/json', gzipSync('{"a":"<b>"}'), 'gzip', '{"a":"<b>"}'],
  ['text/plain; charset=windows-1252', brotliCompressSync(Buffer.of(0x80, 0xe9)), 'br', '€é'],
  ['text/html', Buffer.from('<meta charset="shift_jis">\x82\xa0', 'latin1'), 'identity', 'あ'],
  ['text/html; charset=nonsense', Buffer.from('<meta charset="gbk">\xba\xba', 'latin1'), 'identity', '汉'],
  ['text/plain; charset=gbk', Buffer.from('\ufeffé', 'utf16le'), 'identity', 'é'],
  ['image/png', Buffer.of(1), 'identity', expect.stringContaining('is image/png')],
  ['text/plain', Buffer.from('not packed'), 'gzip', expect.stringContaining('Could not fetch')],
])('%s is decoded or refused', async (type, body, coding, content) => {
  const { at } = await serving(type, body, { 'content-encoding': coding })
  expect(await (await fetcher()).get(at())).toMatchObject({ content })
})

test('a page is cut at the limit after decompression, and read in parts', async () => {
  const { at } = await serving('text/plain', gzipSync('x'.repeat(5e6)), { 'content-encoding': 'gzip' })
  const { get } = await fetcher({}, { maxBytes: 30_002 })
  expect((await get(at())).content).toMatch(/^x{30000}\n.*offset 30000/)
  expect((await get(at(), { offset: 30_000 })).content).toMatch(/^xx\n.*30002 bytes/)
})

test('an answer that never ends times out', async () => {
  const { at } = await site((_, response) => response.write('a'))
  expect(await (await fetcher({}, { timeoutMs: 100 })).get(at())).toMatchObject({ code: 'FETCH_TIMEOUT' })
})

test("links start from the page's base, if it names one", () => {
  const html = '<html><head><base href="/v2/"></head><body><a href="intro">Intro</a></body></html>'
  expect(toMarkdown(html, new URL('http://a.test/deep/page'))).toBe('[Intro](http://a.test/v2/intro)')
})

test('a page too deep to convert comes as bare text', () => {
  const html = `<style>p{}</style>${'<div>'.repeat(200_000)}deep`
  expect(toMarkdown(html, new URL('http://a.test'), 100)).toMatch(/bare text\.]\ndeep$/)
})

test('a call that is not allowed looks nothing up and sends nothing', async () => {
  const { at, seen } = await serving('text/plain', 'hello')
  const { get } = await fetcher({ mode: 'auto', rules: { allow: ['fetch(b.test)'] } })
  for (const url of [at(), at('/', 'me:secret@b.test'), 'ftp://b.test/']) expect((await get(url)).isError).toBe(true)
  expect([lookup.mock.calls, seen]).toEqual([[], []])
})

test('neither full mode nor a wildcard reaches a loopback address', async () => {
  const { at, seen } = await serving('text/plain', 'hello')
  const { get } = await fetcher({ rules: { allow: ['fetch(*)'] } })
  expect(await get(at())).toMatchObject({ code: 'FETCH_PRIVATE' })
  expect((await get(at('/', '0x7f.0.0.1'))).content).toContain('fetch(127.0.0.1)')
  expect(seen).toEqual([])
})

test('a redirect to another host is judged again, and the wait for a person is not timed', async () => {
  const target = await serving('text/plain', 'there')
  const location = target.at('/?q=1', 'b.test')
  const { at } = await site((_, response) => response.writeHead(302, { location, 'set-cookie': 'a=1' }).end())
  const { w, get } = await fetcher({ rules: { allow: NAMED, ask: ['fetch(b.test)'] } }, { timeoutMs: 1500 })
  expect((await get(at())).isError).toBe(true)
  expect(target.seen).toEqual([])
  w.harness.on('approval/request', async ({ preview }) => {
    await sleep(1600)
    return { answer: preview?.text === location ? 'once' : 'reject' }
  })
  expect((await get(at())).content).toBe(`[Redirected to ${location}]\nthere`)
  expect(target.seen[0]?.headers).not.toHaveProperty('cookie')
})

test('redirects are counted across hosts', async () => {
  const { at, seen } = await site((_, response) => {
    response.writeHead(302, { location: at('/', seen.length % 4 < 2 ? 'a.test' : 'b.test') }).end()
  })
  expect(await (await fetcher()).get(at())).toMatchObject({ code: 'FETCH_REDIRECTS' })
  expect(seen).toHaveLength(11)
})

test('a 503 is tried again, and a 404 is not', async () => {
  const { at, seen } = await site((_, response) => response.writeHead(seen.length === 0 ? 503 : 404).end())
  expect((await (await fetcher()).get(at())).content).toContain('404')
  expect(seen).toHaveLength(2)
})

test('a proxy is given the request, even for a name that only it knows', async () => {
  const proxy = await serving('text/plain', 'proxied')
  const { get } = await fetcher({ env: { HTTP_PROXY: proxy.at('', '127.0.0.1'), NO_PROXY: '127.0.0.1' } })
  lookup.mockRejectedValueOnce(Object.assign(new Error('unknown'), { code: 'ENOTFOUND' }))
  expect((await get(proxy.at('/x', 'c.test'))).content).toBe('proxied')
  expect(proxy.seen[0]?.url).toBe(proxy.at('/x', 'c.test'))
})
