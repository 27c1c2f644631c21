// Every host is refused before it is looked up, so the only connections are to this test's own server.
import { once } from 'node:events'
import { type AddressInfo, connect, createServer } from 'node:net'
import { text } from 'node:stream/consumers'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { type Connections, Refusal } from '../../src/machine/network/connections.ts'
import { makeProxy } from '../../src/machine/network/proxy.ts'
import { Streams } from '../../src/machine/network/streams.ts'
import { fuzzRuns } from '../support/fuzz.ts'

const joined = (...parts: fc.Arbitrary<string>[]) => fc.tuple(...parts).map((all) => all.join(''))
const oneOf = (...texts: string[]) => fc.constantFrom(...texts)
const noise = fc
  .array(oneOf(...'a1.:-_@[]%/\\?# é\0', '::', '%2e', 'xn--', '0x'), { maxLength: 4 })
  .map((all) => all.join(''))
const host = fc.oneof(
  oneOf('a.test', 'A.TEST.', 'u:p@a.test', '192.0.2.1', '[2001:db8::1]', '192.0.2.256'),
  joined(noise, oneOf('a.test', ''), noise),
)
const place = joined(host, oneOf('', ':80', ':443', ':443', ':0', ':65536', ':x'))
const start = fc.oneof(
  joined(oneOf('CONNECT '), place),
  joined(oneOf('GET ', 'POST '), oneOf('http://', 'http://', 'WS://', 'https://', '/'), place, noise),
)
const header = oneOf(
  'Host: b.test',
  'Connection: Upgrade\r\nUpgrade: websocket',
  'Content-Length: 0',
  'Content-Length: -1',
  'Expect: x',
  ': x',
)
const headers = fc.array(header, { maxLength: 3 }).map((all) => all.map((each) => `${each}\r\n`).join(''))

test('any request is answered with a refusal, and a host is judged in one plain spelling', async () => {
  const asked: [string, number][] = []
  const from = {
    async admit(host: string, port: number) {
      asked.push([host, port])
      throw new Refusal('No.')
    },
    failed: (_host, _port, error) => error.message,
  } as unknown as Connections
  const streams = new Streams()
  onTestFinished(() => streams.close())
  const proxy = makeProxy({ env: {}, streams })
  const server = streams.serve(createServer(), (socket) => proxy.serve(socket, { from })).listen(0, '127.0.0.1')
  await once(server, 'listening')
  let judged = 0

  const property = fc.asyncProperty(start, headers, async (start, headers) => {
    const client = connect((server.address() as AddressInfo).port, '127.0.0.1')
    const answer = await text(client.end(`${start} HTTP/1.1\r\n${headers}\r\n`))
    expect(answer).toMatch(/^HTTP\/1.1 4(00|03|17) /)
    for (const [host, port] of asked.splice(0)) {
      judged++
      const spelt = host.includes(':') ? `[${host}]` : host
      expect([URL.parse(`http://${spelt}`)?.hostname, port > 0 && port < 65_536]).toEqual([spelt, true])
    }
  })
  await fc.assert(property, fuzzRuns(150))
  expect(judged).toBeGreaterThan(0)
})
