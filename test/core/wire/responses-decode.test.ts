import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { Assembly } from '../../../src/core/wire/assembly.ts'
import { openaiResponses } from '../../../src/core/wire/codecs.ts'
import { EventReader } from '../../../src/core/wire/event-reader.ts'
import { fuzzRuns } from '../../support/fuzz.ts'
import { blocksOf, sse } from './chat-wire.ts'

const added = (output_index: number, item: object) => ({ type: 'response.output_item.added', output_index, item })
const done = (output_index: number, item: object) => ({ type: 'response.output_item.done', output_index, item })
const delta = (output_index: number, of: string, delta: string, more = {}) => ({
  type: `response.${of}.delta`,
  output_index,
  delta,
  ...more,
})
const completed = (response = {}) => ({ type: 'response.completed', response })
const incomplete = (reason: string) => ({ type: 'response.incomplete', response: { incomplete_details: { reason } } })
const message = (text: string, id = 'msg_1') => ({ type: 'message', id, content: [{ type: 'output_text', text }] })
const call = (args: string, n = 1) => ({
  type: 'function_call',
  id: `fc_${n}`,
  call_id: `c${n}`,
  name: 'read',
  arguments: args,
})
const summary = ['Één', 'Two 🙂'].map((text) => ({ type: 'summary_text', text }))

const REPLY = [
  { type: 'response.created', response: { error: null } },
  added(0, { type: 'reasoning', id: 'rs_1', summary: [], encrypted_content: 'early' }),
  delta(0, 'reasoning_summary_text', 'Één', { summary_index: 0 }),
  delta(0, 'reasoning_summary_text', '', { summary_index: 1 }),
  delta(0, 'reasoning_summary_text', 'Two 🙂', { summary_index: 1 }),
  done(0, { type: 'reasoning', id: 'rs_1', summary, encrypted_content: 'final' }),
  added(1, { ...message(''), phase: 'commentary' }),
  delta(1, 'output_text', '日本'),
  done(1, message('日本語')),
  added(2, call('')),
  added(3, call('', 2)),
  delta(3, 'function_call_arguments', '{"b"'),
  delta(2, 'function_call_arguments', '{"a":1}'),
  done(2, call('{ "a": 1 }')),
  done(3, call('{"b":2}', 2)),
  completed({
    usage: {
      input_tokens: 90,
      input_tokens_details: { cached_tokens: 64 },
      output_tokens: 30,
      output_tokens_details: { reasoning_tokens: 20 },
    },
  }),
]

function decode(...frames: (object | string)[]) {
  const decoder = openaiResponses.decoder()
  const data = frames.map((frame) => (typeof frame === 'string' ? frame : JSON.stringify(frame)))
  return [...data.flatMap((each) => decoder.push({ data: each })), ...decoder.end()]
}
const textsOf = (...frames: object[]) => blocksOf(decode(...frames)).map(({ text }) => text)

describe('items', () => {
  test('become blocks that keep what must go back, with the usage', () => {
    const events = decode(...REPLY)
    expect(blocksOf(events)).toEqual([
      {
        kind: 'reasoning',
        text: 'Één\n\nTwo 🙂',
        replay: { itemId: 'rs_1', reasoning: { summary, encrypted_content: 'final' } },
      },
      { kind: 'text', text: '日本語', replay: { itemId: 'msg_1', phase: 'commentary' } },
      { kind: 'call', text: '{"a":1}', id: 'c1', name: 'read', replay: { itemId: 'fc_1', callId: 'c1' } },
      { kind: 'call', text: '{"b":2}', id: 'c2', name: 'read', replay: { itemId: 'fc_2', callId: 'c2' } },
    ])
    expect(events.at(-1)).toEqual({
      type: 'finish',
      stop: 'calls',
      usage: { input: 90, output: 30, cacheRead: 64, reasoning: 20 },
    })
  })

  test('silent reasoning is open from its start to its end', () => {
    const decoder = openaiResponses.decoder()
    const item = { type: 'reasoning', id: 'rs_1', summary: [] }
    const push = (frame: object) => decoder.push({ data: JSON.stringify(frame) })
    expect(push(added(0, item))).toEqual([{ type: 'block-start', index: 0, kind: 'reasoning' }])
    expect(push({ type: 'response.reasoning_summary_part.done', output_index: 0 })).toEqual([])
    expect(push(done(0, item))).toEqual([{ type: 'block-end', index: 0, replay: { itemId: 'rs_1' } }])
  })

  test.each([
    ['no deltas', [added(0, message('')), done(0, message('Hi')), completed()]],
    ['only its end', [done(0, message('Hi')), completed({ output: [message('Hi')] })]],
    ['only deltas', [delta(0, 'output_text', 'H'), delta(0, 'output_text', 'i'), completed()]],
    ['no end', [added(0, message('')), delta(0, 'output_text', 'H'), completed({ output: [message('Hi')] })]],
    ['no event of its own', [completed({ output: [message('Hi')] })]],
    [
      'a new id each time',
      [added(0, message('', 'a')), done(0, message('Hi', 'b')), completed({ output: [message('Hi', 'c')] })],
    ],
  ])('one with %s is read once', (_, frames) => {
    expect(textsOf(...frames)).toEqual(['Hi'])
  })

  test('calls that share a place are kept apart', () => {
    expect(textsOf(done(0, call('{"a":1}')), done(0, call('{"b":2}', 2)), completed())).toEqual(['{"a":1}', '{"b":2}'])
  })

  test('an unknown one is skipped, and what follows it loses its place', () => {
    const search = { type: 'web_search_call', id: 'ws_1' }
    const events = decode(
      added(0, search),
      delta(0, 'novel', 'x'),
      done(0, search),
      done(1, message('Hi')),
      completed(),
    )
    expect(blocksOf(events)).toEqual([{ kind: 'text', text: 'Hi', replay: {} }])
  })
})

describe('endings', () => {
  const refusal = { type: 'message', id: 'm', content: [{ type: 'refusal', refusal: 'No.' }] }

  test.each([
    ['end', [done(0, message('No.')), completed()]],
    ['refusal', [delta(0, 'refusal', 'No.'), completed()]],
    ['refusal', [done(0, refusal), completed()]],
    ['refusal', [delta(0, 'output_text', 'No.'), incomplete('content_filter')]],
    ['length', [delta(0, 'output_text', 'No.'), incomplete('max_output_tokens')]],
  ])('the stop is %s (%#)', (stop, frames) => {
    expect(textsOf(...frames)).toEqual(['No.'])
    expect(decode(...frames).at(-1)).toEqual({ type: 'finish', stop })
  })

  test.each([
    ['QUOTA', { type: 'error', error: { code: 'insufficient_quota', message: 'Pay.' } }],
    ['RATE_LIMIT', { type: 'error', code: 'rate_limit_exceeded', message: 'Wait.' }],
    ['CONTEXT_OVERFLOW', { type: 'response.failed', response: { error: { code: 'context_length_exceeded' } } }],
    ['SERVER', { type: 'response.failed' }],
    ['SERVER', incomplete('upstream_timeout')],
    ['TRANSPORT', '{"type":"response.comp'],
    ['TRANSPORT', '[DONE]'],
  ])('a failure is %s (%#)', (code, frame) => {
    expect(() => decode(delta(0, 'output_text', 'Hi'), frame, completed())).toThrow(expect.objectContaining({ code }))
  })

  test('a stream that stops anywhere before its last event can be retried', () => {
    for (const at of REPLY.keys()) {
      expect(() => decode(...REPLY.slice(0, at))).toThrow(
        expect.objectContaining({ code: 'TRANSPORT', retryable: true }),
      )
    }
  })

  test('arguments that lost a piece on the way fail the reply', () => {
    const frames = [added(0, call('')), delta(0, 'function_call_arguments', '{"a":"xz"}'), done(0, call('{"a":"xyz"}'))]
    expect(() => decode(...frames, completed())).toThrow(/arguments differ/)
  })
})

test('the reply does not depend on where packets split', () => {
  const read = (packets: Buffer[]) => {
    const reader = new EventReader(openaiResponses.decoder(), { provider: 'acme', route: { url: '', headers: {} } })
    const assembly = new Assembly()
    for (const event of [...packets.flatMap((packet) => reader.push(packet)), ...reader.end()]) assembly.push(event)
    return assembly.complete(() => false, 'call')
  }
  const text = sse(...REPLY)
  const expected = read([Buffer.from(text)])
  expect(expected.blocks).toHaveLength(4)
  const property = fc.property(
    fc.constantFrom('\n', '\r\n'),
    fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 }),
    (eol, sizes) => {
      const bytes = Buffer.from(text.replaceAll('\n', eol))
      const packets: Buffer[] = []
      for (let at = 0; at < bytes.length; ) {
        const end = at + (sizes[packets.length % sizes.length] ?? 1)
        packets.push(bytes.subarray(at, end))
        at = end
      }
      expect(read(packets)).toEqual(expected)
    },
  )
  fc.assert(property, fuzzRuns(100))
})
