import { once } from 'node:events'
import { createServer } from 'node:http'
import { setTimeout as delay } from 'node:timers/promises'
import { expect, onTestFinished, test } from 'vitest'
import { Assembly } from '../../../src/core/wire/assembly.ts'
import { builtInCodec } from '../../../src/core/wire/codecs.ts'
import { world } from '../../support/world.ts'

function decode(protocol: string, frames: object[]) {
  const decoder = builtInCodec(protocol).decoder()
  return frames.flatMap((frame) => decoder.push({ data: JSON.stringify(frame) }))
}

const call = (args: string, more = {}) => ({
  type: 'function_call',
  call_id: 'c',
  name: 'bash',
  arguments: args,
  ...more,
})
const done = (item, output_index?) => ({ type: 'response.output_item.done', item, output_index })
const completed = (...output) => ({ type: 'response.completed', response: { output } })
const [A, B] = ['{"a":1}', '{"b":2}']

test.each([
  ['repeated with no id or place runs once', [done(call(A)), completed(call(A))], [A]],
  ['repeated at another place runs once', [done(call(A), 1), completed(call(A))], [A]],
  [
    'that shares its ids with another is kept',
    [done(call(A, { id: 'i' }), 0), done(call(B, { id: 'i' }), 1), completed()],
    [A, B],
  ],
  ['that is marked incomplete never runs', [done(call(A, { status: 'incomplete' }), 0), completed()], ['malformed']],
  [
    'whose arguments come only when they are done gets them',
    [
      { type: 'response.output_item.added', item: call('', { id: 'i' }), output_index: 0 },
      { type: 'response.function_call_arguments.done', item_id: 'i', output_index: 0, arguments: A },
      completed(call('', { id: 'i' })),
    ],
    [A],
  ],
])('a Responses call %s', (_, frames, expected) => {
  const assembly = new Assembly()
  for (const event of decode('openai-responses', frames)) assembly.push(event)
  const { blocks } = assembly.complete(() => false, 'call')
  expect(blocks.map((block) => (block.malformed ? 'malformed' : block.arguments))).toEqual(expected)
})

test.each([
  ['openai-chat', [{ choices: [{ delta: { reasoning_details: [{ type: 'reasoning.encrypted', data: 'x' }] } }] }]],
  ['openai-responses', [{ type: 'response.web_search_call.searching' }]],
  [
    'anthropic',
    [
      { type: 'content_block_start', index: 0, content_block: { type: 'server_tool_use' } },
      { type: 'content_block_delta', index: 0, delta: { partial_json: '{' } },
    ],
  ],
])('%s tells of content that it does not pass on', (protocol, frames) => {
  expect(decode(protocol, frames)).toEqual([{ type: 'working' }])
})

test('such content is progress to the guard', async () => {
  const w = await world({
    config: { plugins: [{ id: 'stream-guard', config: { thinkingMs: 700, retryStalls: false } }] },
  })
  const encrypted = async (wire) => {
    for (let n = 0; n < 25; n++)
      await delay(50, wire.delta({ reasoning_details: [{ type: 'reasoning.encrypted', data: 'x' }] }))
    wire.delta({ content: 'So.' })
    wire.finish('stop')
  }
  expect((await w.run('Go.', [encrypted])).answer).toBe('So.')
})

test('a refusal whose body never ends is still a refusal', async () => {
  const server = createServer((_, response) => response.writeHead(401).write('{'))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  const w = await world({
    config: { providers: { scripted: { baseUrl: `http://127.0.0.1:${server.address().port}` } } },
  })
  expect((await w.run('Go.', [])).code).toBe('AUTH')
})

test("another model's opaque data is dropped, and Gemini gets a stand-in for it", () => {
  const blocks = [{ kind: 'call', id: 'c', name: 'bash', arguments: '{}', replay: { extras: { secret: 1 } } }]
  const sent = (model, dialect?) =>
    builtInCodec('openai-chat').message(
      { role: 'assistant', provider: 'p', model: 'a', blocks },
      { spec: { provider: 'p', model, dialect } },
    )[0]
  expect(sent('a')).toContain('secret')
  expect(sent('b')).not.toContain('secret')
  expect(sent('b', 'gemini')).toContain('thought_signature')
})
