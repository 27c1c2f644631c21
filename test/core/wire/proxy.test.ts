import http from 'node:http'
import net from 'node:net'
import { text } from 'node:stream/consumers'
import { expect, test } from 'vitest'
import { proxyFor } from '../../../src/core/protocol/user-proxy.ts'
import { openaiChat } from '../../../src/core/wire/codecs.ts'
import { plainRequest } from '../../../src/core/wire/connection.ts'
import { streamResponse } from '../../../src/core/wire/transport.ts'
import { cliWorld } from '../../support/cli.ts'
import { describeWith } from '../../support/programs.ts'
import { listen, OPENSSL, proxyServer, tlsFront } from '../../support/proxy.ts'
import { world } from '../../support/world.ts'

async function failureOf(scheme: string, env: Record<string, string>, signal = new AbortController().signal) {
  const route = { url: `${scheme}://${(await listen(net.createServer())).host}/`, headers: {} }
  const stream = streamResponse({ route, body: [], signal, decoder: openaiChat.decoder(), provider: 'mock', env })
  return stream.next().catch((error) => error)
}

test.each([
  ['https:', { HTTPS_PROXY: 'a', https_proxy: 'b' }, 'https_proxy'],
  ['https:', { https_proxy: '', HTTPS_PROXY: 'a', ALL_PROXY: 'b' }, 'HTTPS_PROXY'],
  ['https:', { HTTP_PROXY: 'a' }, undefined],
  ['http:', { HTTPS_PROXY: 'a', all_proxy: 'b' }, 'all_proxy'],
  ['http:', { HTTP_PROXY: 'a', no_proxy: '127.0.0.1' }, undefined],
])('%s with %o takes %s', (scheme, env, variable) => {
  expect(proxyFor(new URL(`${scheme}//127.0.0.1`), env)?.variable).toBe(variable)
})

test.each([
  ['*', 'a.test', true],
  ['b.test, A.test', 'api.a.test', true],
  ['.a.test', 'a.test', true],
  ['a.test', 'data.test', false],
  ['a.test:443', 'a.test', true],
  ['a.test:443', 'a.test:8443', false],
  ['127.0.0.0/8', '127.0.0.1', true],
  ['0.1,127.0.0.0/99,localhost', '127.0.0.1', false],
  ['::1', '[::1]', true],
  ['[::1]:8443', '[::1]:8443', true],
])('NO_PROXY=%s exempts %s: %s', (NO_PROXY, host, exempt) => {
  expect(proxyFor(new URL(`https://${host}`), { ALL_PROXY: 'proxy.test', NO_PROXY }) === undefined).toBe(exempt)
})

test("a turn takes the proxy of the harness's environment, with its credentials", async () => {
  const proxy = await proxyServer()
  const w = await world({ env: { HTTP_PROXY: `http://ann:p%40ss@${proxy.host}` } })
  for (const prompt of ['One.', 'Two.']) expect((await w.run(prompt, [{ text: 'Hi.' }])).reason).toBe('completed')
  const request = { method: 'POST', target: `${w.model.url}/chat/completions`, credentials: 'ann:p@ss' }
  expect(proxy.seen).toEqual([request, request])
})

test('a plain request takes the proxy too', async () => {
  const [proxy, echo] = [await proxyServer(), await listen(http.createServer((request, reply) => request.pipe(reply)))]
  const options = { env: { all_proxy: proxy.host }, signal: new AbortController().signal, method: 'PUT', body: 'é' }
  expect(await text(await plainRequest(new URL(`http://${echo.host}/a`), options))).toBe('é')
  expect(proxy.seen).toHaveLength(1)
})

for (const scheme of ['http', 'https']) {
  test.each([407, 403])(`a proxy's %i to ${scheme} names the variable, and is not retried`, async (status) => {
    const error = await failureOf(scheme, { ALL_PROXY: `http://ann:hush@${(await proxyServer(status)).host}` })
    expect(error).toMatchObject({ code: 'TRANSPORT', retryable: false })
    expect(error.message).toMatch(new RegExp(`ALL_PROXY.*\\(${status}\\)`))
    expect(error.message).not.toContain('hush')
  })

  test(`a proxy for ${scheme} that is down is not taken for the provider`, async () => {
    const server = net.createServer()
    const { host } = await listen(server)
    const failure = failureOf(scheme, { ALL_PROXY: host })
    server.close()
    expect(await failure).toMatchObject({
      retryable: true,
      message: expect.stringMatching(/ALL_PROXY.*not be reached/),
    })
  })

  test(`an abort closes the connection to a silent proxy for ${scheme}`, async () => {
    const [proxy, stop] = [await proxyServer('silence'), new AbortController()]
    const failure = failureOf(scheme, { ALL_PROXY: proxy.host }, stop.signal)
    await expect.poll(() => proxy.seen).toHaveLength(1)
    stop.abort(new Error('enough'))
    expect((await failure).message).toBe('enough')
    await expect.poll(() => proxy.open.size).toBe(0)
  })
}

test.each([
  ['socks5://ann:hush@proxy.test', 'ALL_PROXY names a socks5:// proxy'],
  ['http://ann:1/hush@proxy.test', 'ALL_PROXY is not a URL'],
])('%s is refused without being shown', (ALL_PROXY, words) => {
  const choose = () => proxyFor(new URL('https://a.test'), { ALL_PROXY })
  expect(choose).toThrow(words)
  expect(choose).not.toThrow('hush')
})

describeWith(OPENSSL, 'a tunnel', () => {
  async function tunnelled(name?: string) {
    const [w, proxy] = [await cliWorld(), await proxyServer()]
    const front = await tlsFront(w.root, w.model.url, name)
    w.env.DEEPSEEK_BASE_URL = `https://${front.host}/v1`
    w.env.HTTPS_PROXY = `http://ann:hush@${proxy.host}`
    return { w, proxy, front }
  }

  test('carries every step of a run, once its authority is named', async () => {
    const { w, proxy, front } = await tunnelled()
    expect(await w.cli('run', 'Go.')).toMatchObject({ code: 1, stderr: expect.stringContaining('NODE_EXTRA_CA_CERTS') })
    expect(w.model.requests).toEqual([])
    w.env.NODE_EXTRA_CA_CERTS = front.certificate
    w.model.push({ calls: [{ name: 'read', arguments: { file_path: w.write('a', 'a') } }] }, { text: 'Done.' })
    expect(await w.cli('run', 'Go.')).toMatchObject({ code: 0, stdout: 'Done.\n' })
    const connect = { method: 'CONNECT', target: front.host, credentials: 'ann:hush' }
    expect(proxy.seen).toEqual([connect, connect])
    expect(w.model.requests[0].headers).not.toHaveProperty('proxy-authorization')
  })

  test("refuses another host's certificate", async () => {
    const { w, front } = await tunnelled('DNS:localhost')
    w.env.NODE_EXTRA_CA_CERTS = front.certificate
    expect(await w.cli('run', 'Go.')).toMatchObject({ code: 1, stderr: expect.stringContaining('is not trusted') })
    expect(w.model.requests).toEqual([])
  })
})
