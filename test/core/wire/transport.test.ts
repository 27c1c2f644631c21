import { getEventListeners, once } from 'node:events'
import { createServer, type RequestListener } from 'node:http'
import type { AddressInfo, Socket } from 'node:net'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { MAX_FRAME_LENGTH } from '../../../src/core/wire/event-reader.ts'
import type { Reply } from '../../../src/measure/testing/index.ts'
import { ask, blocksOf, chunk, collect, failureOf, KEY, sse, startModel } from './chat-wire.ts'

const HI = chunk({ content: 'Hi' })
const STOP = chunk({}, 'stop')

/** A server that answers as no model would, and tells of its connections. */
async function serve(answer: RequestListener): Promise<{ url: string; sockets: Socket[]; stop(): Promise<unknown> }> {
  const server = createServer((request, response) => request.resume().on('end', () => answer(request, response)))
  const sockets: Socket[] = []
  server.on('connection', (socket) => sockets.push(socket))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const stop = (): Promise<unknown> => new Promise((resolve) => server.close(resolve).closeAllConnections())
  onTestFinished(async () => void (await stop()))
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, sockets, stop }
}

const sends =
  (bytes: string, then?: 'end' | 'cut'): Reply =>
  (wire) => {
    wire.raw(bytes)
    if (then) wire[then]()
  }

describe('a reply', () => {
  test('is asked for with a length in bytes, and the deltas of one packet are merged', async () => {
    const model = await startModel([sends(sse(HI, HI, STOP, '[DONE]'), 'end')])
    const { signal } = new AbortController()
    expect(await collect(ask(model.url, { signal }))).toEqual([
      { type: 'connected' },
      { type: 'block-start', index: 0, kind: 'text' },
      { type: 'delta', index: 0, text: 'HiHi' },
      { type: 'block-end', index: 0 },
      { type: 'finish', stop: 'end' },
    ])
    expect(model.requests[0]?.headers['content-length']).toBe(String(model.requests[0]?.body.length))
    expect(model.requests[0]?.json.messages[0]?.content).toBe('Grüß dich')
    expect(getEventListeners(signal, 'abort')).toEqual([])
  })

  test.each([
    ['ends without [DONE]', sends(sse(HI, STOP), 'end')],
    ['breaks', sends(sse(HI, STOP), 'cut')],
    ['breaks inside the usage', sends(`${sse(HI, STOP)}data: {"usa`, 'cut')],
  ])('is whole if the stream %s after the finish reason', async (_name, reply) => {
    const model = await startModel([reply])
    expect((await collect(ask(model.url))).at(-1)).toEqual({ type: 'finish', stop: 'end' })
  })

  test('reaches a slow reader although the connection broke meanwhile', async () => {
    const model = await startModel([sends(sse(HI, STOP), 'cut')])
    const stream = ask(model.url)
    await stream.next()
    await vi.waitFor(() => expect(model.requests[0]?.closed).toBe(true))
    expect(blocksOf(await collect(stream))).toEqual([{ kind: 'text', text: 'Hi' }])
  })

  test.each([
    ['ends', sends(sse(HI), 'end'), /ended before/],
    ['breaks', sends(`${sse(HI)}data: {"cho`, 'cut'), /connection to http:\/\/127.0.0.1:\d+ broke/],
    ['holds only comments', sends(': ping\n\n', 'end'), /ended before/],
  ])('may be retried if the stream %s with no finish reason', async (_name, reply, message) => {
    const error = await failureOf(ask((await startModel([reply])).url))
    expect(error).toMatchObject({ code: 'TRANSPORT', retryable: true, message: expect.stringMatching(message) })
  })

  test('is read whatever its content type', async () => {
    const { url } = await serve((_, response) => response.setHeader('content-type', 'text/html').end(sse(HI, STOP)))
    expect(blocksOf(await collect(ask(url)))).toEqual([{ kind: 'text', text: 'Hi' }])
  })
})

describe('the connection', () => {
  test('serves request after request, also for a reader that leaves at the finish', async () => {
    const { url, sockets } = await serve((_, response) => response.end(sse(HI, STOP, '[DONE]')))
    for (let round = 0; round < 3; round++) {
      for await (const event of ask(url)) if (event.type === 'finish') break
    }
    expect(sockets).toHaveLength(1)
  })

  test('does not delay the finish when it stays open after [DONE], and is then closed', async () => {
    const model = await startModel([sends(sse(HI, STOP, '[DONE]'))])
    expect((await collect(ask(model.url))).at(-1)?.type).toBe('finish')
    expect(model.requests[0]?.closed).toBe(false)
    await vi.waitFor(() => expect(model.requests[0]?.closed).toBe(true), 4000)
  })

  test('closes when the reader leaves early', async () => {
    const model = await startModel([sends(sse(HI))])
    for await (const event of ask(model.url)) if (event.type === 'delta') break
    await vi.waitFor(() => expect(model.requests[0]?.closed).toBe(true))
  })

  test.each([
    ['the head', (): Promise<undefined> => new Promise(() => {})],
    ['content', (): Reply => sends(sse(HI))],
  ])('closes on an abort while %s is awaited, and the reason is thrown', async (_name, script) => {
    const model = await startModel(script)
    const [controller, reason] = [new AbortController(), new Error('Enough')]
    const failure = failureOf(ask(model.url, { signal: controller.signal }))
    await vi.waitFor(() => expect(model.requests).toHaveLength(1))
    controller.abort(reason)
    expect(await failure).toBe(reason)
    await vi.waitFor(() => expect(model.requests[0]?.closed).toBe(true))
  })

  test('is not made for a signal that has fired', async () => {
    const { url, sockets } = await serve((_, response) => response.end())
    expect(await failureOf(ask(url, { signal: AbortSignal.abort('early') }))).toBe('early')
    expect(sockets).toEqual([])
  })

  test('that is refused is named by its origin, without credentials', async () => {
    const { url, stop } = await serve(() => {})
    await stop()
    const { code, message } = await failureOf(ask(url.replace('//', '//ada:hunter2@')))
    expect(code).toBe('TRANSPORT')
    expect(message).toContain(`${url} refused the connection`)
    expect(message).not.toMatch(/ada|hunter2/)
  })

  test('over https to a plain server is not retried', async () => {
    const { url } = await serve(() => {})
    const error = await failureOf(ask(url.replace('http', 'https')))
    expect(error).toMatchObject({ retryable: false, message: expect.stringContaining('does not speak TLS') })
  })
})

describe('what is not a reply', () => {
  test('a status is classified, with its Retry-After', async () => {
    const model = await startModel([{ status: 429, headers: { 'retry-after': '20' } }])
    expect(await failureOf(ask(model.url))).toMatchObject({ code: 'RATE_LIMIT', status: 429, retryAfterMs: 20_000 })
  })

  const refused = JSON.stringify({ error: { code: 401, message: `Bad key ${KEY}` } })
  test.each<[string, Reply]>([
    ['a status', { status: 401, message: `Bad key ${KEY}` }],
    ['an error frame', sends(sse(HI, refused))],
    ['an error event', sends(`event: error\ndata: ${refused}\n\n`)],
    ['an error line', sends(`${sse(HI)}error: ${refused}\n\n`)],
    ['bare JSON in a stream', sends(sse(HI) + refused, 'end')],
    ['a JSON document', sends(JSON.stringify(JSON.parse(refused), null, 2), 'end')],
  ])('a refused key in %s says where it came from, and is not repeated', async (_name, reply) => {
    const error = await failureOf(ask((await startModel([reply])).url))
    expect(error).toMatchObject({ code: 'AUTH', retryable: false })
    expect(error.message).toMatch(/^acme .*Bad key \[redacted\]\. Check the key in ACME_API_KEY\.$/)
  })

  test.each([
    ['<!doctype html><title>Sign in</title>', 'end', /an HTML page, not an event stream: Sign in/],
    ['{"choices":[{"message":{"content":"Hi"}}]}', 'end', /JSON, not an event stream/],
    ['endless '.repeat(10_000), undefined, /other data, not an event stream/],
  ] as const)('document %# in a 200 is explained, and not retried', async (document, then, message) => {
    const error = await failureOf(ask((await startModel([sends(document, then)])).url))
    expect(error).toMatchObject({ code: 'INVALID_REQUEST', message: expect.stringMatching(message) })
  })

  test('a redirect is named, and not followed', async () => {
    const model = await startModel([{ status: 307, headers: { location: '/v2/chat/completions?token=1' } }])
    expect((await failureOf(ask(model.url))).message).toMatch(/redirected .*\/v2\/chat\/completions \(307\)/)
    expect(model.requests).toHaveLength(1)
  })

  test('an endless error body is cut off', async () => {
    const { url, sockets } = await serve((_, response) => response.writeHead(500).write('x'.repeat(100_000)))
    const { code, message } = await failureOf(ask(url))
    expect([code, message.length < 1000]).toEqual(['SERVER', true])
    await vi.waitFor(() => expect(sockets[0]?.destroyed).toBe(true))
  })

  test('an endless frame is cut off', async () => {
    const model = await startModel([sends(`data: ${'x'.repeat(MAX_FRAME_LENGTH)}`)])
    expect(await failureOf(ask(model.url))).toMatchObject({
      retryable: false,
      message: expect.stringMatching(/16 MB/),
    })
  })

  test('a key with a line break is not sent, nor shown', async () => {
    const { url, requests } = await startModel()
    const route = { url, headers: { authorization: `Bearer ${KEY}\nx-more: 1` } }
    const { retryable, message } = await failureOf(ask(url, { route }))
    expect([retryable, message.includes('ACME_API_KEY'), message.includes(KEY)]).toEqual([false, true, false])
    expect(requests).toEqual([])
  })

  test('a base URL that is none is said to be so', async () => {
    expect((await failureOf(ask('nonsense'))).message).toContain('not an http or https URL')
  })
})

test('a request that meets a closed idle connection is sent on a new one, and a new one that breaks is a failure', async () => {
  const breaks = [false, true, false, true, true]
  const { url, sockets } = await serve((request, response) =>
    breaks.shift() ? request.socket.destroy() : response.end(sse(HI, STOP, '[DONE]')),
  )
  for (const opened of [1, 2]) {
    expect([(await collect(ask(url))).at(-1).type, sockets.length]).toEqual(['finish', opened])
    await new Promise(setImmediate)
  }
  expect([(await failureOf(ask(url))).code, sockets.length]).toEqual(['TRANSPORT', 3])
})

test("Groq's usage and its early end are read from where it puts them", async () => {
  const usage = { x_groq: { usage: { prompt_tokens: 7, completion_tokens: 1 } } }
  const model = await startModel([
    sends(sse(HI, { ...STOP, ...usage }, '[DONE]'), 'end'),
    sends(sse(HI, { ...STOP, x_groq: { error: 'over_capacity' } }, '[DONE]'), 'end'),
  ])
  expect((await collect(ask(model.url))).at(-1)).toMatchObject({ usage: { input: 7, output: 1 } })
  expect(await failureOf(ask(model.url))).toMatchObject({
    code: 'SERVER',
    message: expect.stringContaining('over_capacity'),
  })
})
