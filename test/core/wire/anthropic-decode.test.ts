import fc from 'fast-check'
import { expect, test } from 'vitest'
import type { StreamEvent } from '../../../src/core/protocol/requests.ts'
import { anthropic } from '../../../src/core/wire/codecs.ts'
import { EventReader } from '../../../src/core/wire/event-reader.ts'
import { fuzzRuns } from '../../support/fuzz.ts'
import { blocksOf } from './chat-wire.ts'

const begin = (usage = {}) => ({ type: 'message_start', message: { usage } })
const start = (index: number, content_block: object) => ({ type: 'content_block_start', index, content_block })
const delta = (index: number, delta: object) => ({ type: 'content_block_delta', index, delta })
const block = (index: number, opening: object, ...deltas: object[]) => [
  start(index, opening),
  ...deltas.map((each) => delta(index, each)),
  { type: 'content_block_stop', index },
]
const say = (index: number, text: string) => block(index, { type: 'text', text: '' }, { type: 'text_delta', text })
const stop = (stop_reason: string, usage = {}) => ({ type: 'message_delta', delta: { stop_reason }, usage })
const END = { type: 'message_stop' }

function decode(...frames: (object | string)[]): StreamEvent[] {
  const decoder = anthropic.decoder()
  const data = frames.map((frame) => (typeof frame === 'string' ? frame : JSON.stringify(frame)))
  return [...data.flatMap((each) => decoder.push({ data: each })), ...decoder.end()]
}

const RICH = [
  begin({ input_tokens: 3, cache_creation_input_tokens: 20, cache_read_input_tokens: 100, output_tokens: 1 }),
  { type: 'ping' },
  ...block(0, { type: 'thinking', thinking: '' }, { thinking: 'Hm 🦊' }, { thinking: '' }, { signature: 'sig' }),
  ...block(1, { type: 'redacted_thinking', data: 'sealed' }),
  ...block(2, { type: 'server_tool_use', id: 's' }, { partial_json: '{}' }),
  { type: 'something_new' },
  ...say(3, 'Grüße'),
  ...block(
    4,
    { type: 'tool_use', id: 'a', name: 'read', input: {} },
    { partial_json: '{"x"' },
    { partial_json: ':1}' },
  ),
  ...block(5, { type: 'tool_use', id: 'b', name: 'list', input: {} }, { partial_json: '' }),
  ...block(6, { type: 'tool_use', id: 'c', name: 'read', input: { y: 2 } }),
  stop('tool_use', { input_tokens: 5, cache_read_input_tokens: null, output_tokens: 40 }),
  END,
]

test('reads each kind of block, passes over unknown ones, and takes usage as totals', () => {
  const events = decode(...RICH)
  expect(blocksOf(events)).toEqual([
    { kind: 'reasoning', text: 'Hm 🦊', replay: { signature: 'sig', length: 5 } },
    { kind: 'reasoning', text: '', replay: { redacted: 'sealed' } },
    { kind: 'text', text: 'Grüße' },
    { kind: 'call', id: 'a', name: 'read', text: '{"x":1}' },
    { kind: 'call', id: 'b', name: 'list', text: '' },
    { kind: 'call', id: 'c', name: 'read', text: '{"y":2}' },
  ])
  const usage = { input: 125, output: 40, cacheRead: 100, cacheWrite: 20 }
  expect(events.at(-1)).toEqual({ type: 'finish', stop: 'calls', usage })
})

test.each([
  ['end_turn', 'end'],
  ['stop_sequence', 'end'],
  ['tool_use', 'end'],
  ['a_new_reason', 'end'],
  ['max_tokens', 'length'],
  ['model_context_window_exceeded', 'length'],
  ['pause_turn', 'length'],
  ['refusal', 'refusal'],
])('text that stops with %s is complete as %s, even without message_stop', (reason, expected) => {
  expect(decode(begin(), ...say(0, 'Hi'), stop(reason)).at(-1)).toEqual({ type: 'finish', stop: expected })
})

test.each([
  ['an early end', [], 'TRANSPORT', true],
  ['message_stop with no reason', [END], 'TRANSPORT', true],
  ['a second message', [begin(), ...say(0, 'Again'), stop('end_turn'), END], 'TRANSPORT', true],
  ['a torn event', ['{"type":"content_bl', stop('end_turn'), END], 'TRANSPORT', true],
  ['a delta for no block', [delta(7, { text: 'x' }), stop('end_turn'), END], 'TRANSPORT', true],
  ['content after the reason', [stop('end_turn'), start(1, { type: 'text', text: 'x' })], 'TRANSPORT', true],
  ['a broken schema', [stop('schema_enforcement_failed'), END], 'SERVER', true],
  ['an overload', [{ type: 'error', error: { type: 'overloaded_error', message: 'Busy' } }], 'SERVER', true],
  ['a rate limit', [{ type: 'error', error: { type: 'rate_limit_error', message: 'Slow' } }], 'RATE_LIMIT', true],
  ['a refused key', [{ type: 'error', error: { type: 'authentication_error', message: 'No' } }], 'AUTH', false],
])('%s fails the reply', (_, frames, code, retryable) => {
  expect(() => decode(begin(), ...say(0, 'Hi'), ...frames)).toThrow(expect.objectContaining({ code, retryable }))
})

test('decoding does not depend on where packets split', () => {
  const whole = decode(...RICH)
  const splits = fc.array(fc.integer({ min: 1, max: 90 }), { minLength: 1 })
  const property = fc.property(splits, fc.constantFrom('\n', '\r\n'), (sizes, eol) => {
    const bytes = Buffer.from(RICH.map((e) => `event: ${e.type}${eol}data: ${JSON.stringify(e)}${eol}${eol}`).join(''))
    const reader = new EventReader(anthropic.decoder(), { provider: 'acme', route: { url: '', headers: {} } })
    const events: StreamEvent[] = []
    for (let at = 0, n = 0; at < bytes.length; n++) {
      const next = at + sizes[n % sizes.length]
      events.push(...reader.push(bytes.subarray(at, next)))
      at = next
    }
    events.push(...reader.end())
    expect([reader.failure, blocksOf(events), events.at(-1)]).toEqual([undefined, blocksOf(whole), whole.at(-1)])
  })
  fc.assert(property, { ...fuzzRuns(100), examples: [[[1], '\r\n']] })
})
