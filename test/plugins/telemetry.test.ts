import { once } from 'node:events'
import fs from 'node:fs'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { ofReply } from '../../src/plugins/telemetry/attributes.ts'
import { cliWorld } from '../support/cli.ts'
import { callTo } from '../support/plugins.ts'

const TOKEN = 'collector-token-4711'
const spansOf = (body: string) => JSON.parse(body).resourceSpans.flatMap((group) => group.scopeSpans[0].spans)
const sorted = (spans) => spans.toSorted((a, b) => a.spanId.localeCompare(b.spanId))
const attribute = (span, name: string) => Object.values(span.attributes.find(({ key }) => key === name)?.value ?? {})[0]

/** Answers every request with `status`, or with 0 never. */
async function collector(status = 200) {
  const requests = []
  const server = createServer(async (request, response) => {
    requests.push({ path: request.url, headers: request.headers, body: await text(request) })
    if (status) response.writeHead(status).end(JSON.stringify(request.headers))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  const spans = () => sorted(requests.flatMap(({ body }) => spansOf(body)))
  return { url: `http://127.0.0.1:${server.address().port}`, requests, spans }
}

async function traced(replies, endpoint?: string) {
  const w = await cliWorld()
  const config = { endpoint, headers: { authorization: TOKEN } }
  fs.mkdirSync(w.home, { recursive: true })
  fs.writeFileSync(`${w.home}/config.yml`, JSON.stringify({ plugins: [{ id: 'telemetry', config }] }))
  w.model.push(...replies)
  return w
}

test('live and afterwards give the same tree of spans, with content only when asked', async () => {
  const sink = await collector()
  const w = await traced(
    [
      { status: 500 },
      callTo('subagent', { prompt: 'kumquat task' }),
      callTo('read', { file_path: 'kumquat.txt' }),
      { text: 'kumquat report' },
      callTo('subagent', { prompt: 'kumquat again', fork: true }),
      { text: 'kumquat forked' },
      { text: 'kumquat answer' },
      { text: 'kumquat later' },
    ],
    sink.url,
  )
  w.env.OTEL_EXPORTER_OTLP_HEADERS = 'x-ambient=other'
  expect((await w.cli('run', '--mode', 'full', 'kumquat prompt')).code).toBe(0)
  expect((await w.cli('run', '-c', 'kumquat more')).code).toBe(0)
  const live = sink.spans()
  expect(sorted(spansOf((await w.cli('trace', 'last', '--json')).stdout))).toEqual(live)

  const pathOf = (span): string => {
    const parent = live.find(({ spanId, traceId }) => spanId === span.parentSpanId && traceId === span.traceId)
    return `${parent ? `${pathOf(parent)} > ` : ''}${span.name.replace(/^(chat).*|^\w+ /, '$1')}`
  }
  expect(live.map(pathOf).sort()).toEqual([
    ...Array(2).fill('reprise'),
    ...Array(5).fill('reprise > chat'),
    ...Array(2).fill('reprise > subagent'),
    ...Array(2).fill('reprise > subagent > reprise'),
    ...Array(3).fill('reprise > subagent > reprise > chat'),
    'reprise > subagent > reprise > read',
  ])
  expect(live.map((span) => attribute(span, 'error.type'))).toContain('SERVER')
  expect(sink.requests[0]).toMatchObject({ path: '/v1/traces', headers: { authorization: TOKEN } })
  expect(JSON.stringify(sink.requests)).not.toMatch(/kumquat|x-ambient/)
  const { stdout } = await w.cli('trace', 'last', '--json', '--content')
  for (const said of ['kumquat prompt', 'kumquat.txt', 'kumquat answer']) expect(stdout).toContain(said)
  expect(sink.spans()).toEqual(live)

  const other = await collector()
  expect((await w.cli('trace', 'last', '--endpoint', other.url)).stdout).toContain('Sent 15 spans')
  expect([other.spans(), other.requests[0].headers.authorization]).toEqual([live, undefined])
}, 60_000)

test('an ambient endpoint turns nothing on, and header values are never shown', async () => {
  const sink = await collector()
  const w = await traced([{ text: 'Done.' }])
  w.env.OTEL_EXPORTER_OTLP_ENDPOINT = sink.url
  expect((await w.cli('run', 'Go.')).code).toBe(0)
  expect((await w.cli('trace', 'last')).stderr).toContain('No endpoint is set')
  expect(sink.requests).toEqual([])
  for (const command of [['config'], ['log', 'last'], ['plugin', 'list', '--json']]) {
    const { code, stdout } = await w.cli(...command)
    expect([command, code, stdout.includes(TOKEN)]).toEqual([command, 0, false])
  }
}, 60_000)

test.for([
  ['refuses', 401],
  ['never answers', 0],
])('a collector that %s costs one warning, and not the run', { timeout: 60_000 }, async ([, status]) => {
  const w = await traced([{ text: 'Done.' }], (await collector(status)).url)
  const { code, stdout, stderr } = await w.cli('run', 'Go.')
  expect([code, stdout, stderr.match(/Spans did not reach/g)?.length]).toEqual([0, 'Done.\n', 1])
  expect(stderr).not.toContain(TOKEN)
})

test('writes to the cache go by both of their names', () => {
  expect(ofReply({ model: 'm', stop: 'end', usage: { input: 9, output: 1, cacheWrite: 7 } })).toMatchObject({
    'gen_ai.usage.cache_write.input_tokens': 7,
    'gen_ai.usage.cache_creation.input_tokens': 7,
  })
})
