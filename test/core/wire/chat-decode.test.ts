import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { ModelError } from '../../../src/core/protocol/errors.ts'
import type { StreamEvent } from '../../../src/core/protocol/requests.ts'
import { openaiChat } from '../../../src/core/wire/codecs.ts'
import { EventReader } from '../../../src/core/wire/event-reader.ts'
import { fuzzRuns } from '../../support/fuzz.ts'
import { blocksOf, chunk, decode } from './chat-wire.ts'

const STOP = chunk({}, 'stop')
const part = (index: number | undefined, id: unknown, name: unknown, args: unknown): object => ({
  index,
  id,
  function: { name, arguments: args },
})
const none = undefined

describe('blocks', () => {
  test('reasoning ends when other content starts, and the rest at the finish reason', () => {
    const decoder = openaiChat.decoder()
    const push = (frame: object): StreamEvent[] => decoder.push({ data: JSON.stringify(frame) })
    expect(push(chunk({ role: 'assistant', content: '', reasoning_content: '' }))).toEqual([])
    push(chunk({ reasoning_content: 'Hm' }))
    expect(push(chunk({ content: 'So' })).map(({ type }) => type)).toEqual(['block-end', 'block-start', 'delta'])
    expect(push(chunk({ tool_calls: [part(0, 'a', 'ls', '')] }))).toEqual([
      { type: 'block-start', index: 2, kind: 'call', name: 'ls' },
    ])
    expect(push(STOP)).toEqual([
      { type: 'block-end', index: 1 },
      { type: 'block-end', index: 2, id: 'a', name: 'ls' },
    ])
    expect(push({ choices: [], usage: { prompt_tokens: 5, completion_tokens: 2 } })).toEqual([])
    expect(decoder.push({ data: '[DONE]' })).toEqual([
      { type: 'finish', stop: 'calls', usage: { input: 5, output: 2 } },
    ])
    expect([...push(chunk({ content: 'late' })), ...decoder.end()]).toEqual([])
  })

  test('a reply with nothing in it has one empty text block', () => {
    expect(blocksOf(decode(STOP, STOP, '[DONE]'))).toEqual([{ kind: 'text', text: '' }])
  })

  test('reasoning that comes in two fields is read once', () => {
    const frames = [chunk({ reasoning: 'Hm', reasoning_content: 'Hm' }), STOP]
    expect(blocksOf(decode(...frames))).toEqual([{ kind: 'reasoning', text: 'Hm' }])
  })

  test('a refusal is text, and the reason to stop', () => {
    const events = decode(chunk({ refusal: 'No.' }), STOP)
    expect(blocksOf(events)).toEqual([{ kind: 'text', text: 'No.' }])
    expect(events.at(-1)).toMatchObject({ stop: 'refusal' })
  })

  test('a server may finish each call separately', () => {
    const frames = ['a', 'b'].map((id, index) => chunk({ tool_calls: [part(index, id, 'ls', '{}')] }, 'tool_calls'))
    expect(blocksOf(decode(...frames)).map(({ id }) => id)).toEqual(['a', 'b'])
  })

  test('the old function_call is a call', () => {
    const frames = [chunk({ function_call: { name: 'ls' } }), chunk({ function_call: { arguments: '{}' } }), STOP]
    expect(blocksOf(decode(...frames))).toEqual([{ kind: 'call', name: 'ls', text: '{}' }])
  })
})

describe('calls', () => {
  const [A, B] = ['{"a":1}', '{"b":2}']
  const both = [`f ${A}`, `f ${B}`]
  // biome-ignore format: a table
  test.each<[string, object[], string[]]>([
    ['interleaved', [part(0, 'x', 'f', ''), part(1, 'y', 'f', '{"b"'), part(0, none, none, A), part(1, none, none, ':2}')], both],
    ['indexes from 1', [part(1, 'x', 'f', A), part(2, 'y', 'f', B)], both],
    ['no index', [part(none, 'x', 'f', '{"a"'), part(none, none, none, ':1}'), part(none, 'y', 'f', B)], both],
    ['no index, interleaved by id', [part(none, 'x', 'f', ''), part(none, 'y', 'f', B), part(none, 'x', none, A)], both],
    ['no id', [part(0, none, 'f', A), part(1, none, 'f', B)], both],
    ['neither', [part(none, none, 'f', A), part(none, none, 'f', '{"b"'), part(none, none, none, ':2}')], both],
    ['one index', [part(0, 'x', 'f', A), part(0, 'y', 'f', ''), part(0, none, none, B)], both],
    ['one id', [part(0, 'x', 'f', A), part(1, 'x', 'f', B)], both],
    ['one index and id', [part(0, 'x', 'f', A), part(0, 'x', 'f', ''), part(0, none, none, B)], both],
    ['one index and id, two tools', [part(0, 'x', 'f', ''), part(0, 'x', 'g', '')], ['f ', 'g ']],
    ['one index, the first cut off', [part(0, 'x', 'f', '{"a'), part(0, 'y', 'f', B)], ['f {"a', `f ${B}`]],
    ['later empty and null', [part(0, 'x', 'f', '{"a"'), part(0, '', '', ':1'), part(0, null, null, '}')], [`f ${A}`]],
    ['a name in every delta', [part(0, 'x', 'f', '{"a":'), part(0, 'x', 'f', '{}'), part(0, 'x', 'f', '}'), part(0, 'x', 'f', '')], ['f {"a":{}}']],
    ['a new id in every delta', [part(0, 'x', 'f', '{"a"'), part(0, 'y', none, ':1}')], [`f ${A}`]],
    ['the name last', [part(0, 'x', none, A), part(0, none, 'f', none)], [`f ${A}`]],
    ['an index only after the head', [part(none, 'x', 'f', ''), part(0, none, none, A)], [`f ${A}`]],
    ['the whole call restated', [part(0, 'x', 'f', '{"a"'), part(0, none, none, ':1}'), part(0, 'x', 'f', A)], [`f ${A}`]],
    ['the same call twice', [part(0, 'x', 'f', A), part(1, 'y', 'f', A)], [`f ${A}`, `f ${A}`]],
    ['arguments as an object', [part(0, 'x', 'f', { a: 1 })], [`f ${A}`]],
    ['a blank entry', [part(0, 'x', 'f', A), part(1, '', '', '')], [`f ${A}`]],
  ])('every call is kept: %s', (_name, parts, expected) => {
    const blocks = blocksOf(decode(...parts.map((each) => chunk({ tool_calls: [each] })), STOP))
    expect(blocks.map(({ name, text }) => `${name} ${text}`)).toEqual(expected)
  })
})

describe('endings', () => {
  const TEXT = chunk({ content: 'Hi' })

  test.each([
    ['stop', 'end'],
    ['tool_calls', 'end'],
    ['eos_token', 'end'],
    ['length', 'length'],
    ['content_filter', 'refusal'],
  ])('text that finishes with %s stops as %s', (reason, stop) => {
    expect(decode(TEXT, chunk({}, reason)).at(-1)).toEqual({ type: 'finish', stop })
  })

  test.each<[string, (object | string)[], string]>([
    ['no finish reason', [TEXT], 'TRANSPORT'],
    ['no finish reason before [DONE]', [TEXT, chunk({}, ''), '[DONE]'], 'TRANSPORT'],
    ['an unfinished call after the finish reason', [STOP, chunk({ tool_calls: [part(0, 'a', 'f', '')] })], 'TRANSPORT'],
    ['a torn frame', [TEXT, '{"choices":[', STOP], 'TRANSPORT'],
    ['a lack of resources', [TEXT, chunk({}, 'insufficient_system_resource')], 'SERVER'],
    ['an abort', [TEXT, chunk({}, 'aborted')], 'SERVER'],
    ['an error with a status', [TEXT, { error: { code: 429, message: 'Slow down' } }], 'RATE_LIMIT'],
    ['an error in words', [{ error: 'Upstream went away' }], 'SERVER'],
    ['an error in a choice', [{ choices: [{ error: { code: 402 }, finish_reason: 'error' }] }], 'QUOTA'],
  ])('%s is a failure', (_name, frames, code) => {
    expect(() => decode(...frames)).toThrow(expect.objectContaining({ code }))
  })

  test('a torn frame after the finish reason costs only the usage', () => {
    expect(decode(TEXT, STOP, '{"usage":{"prom').at(-1)).toEqual({ type: 'finish', stop: 'end' })
  })

  test.each([
    [
      { completion_tokens: 4, prompt_cache_hit_tokens: 6 },
      { output: 4, cacheRead: 6 },
    ],
    [
      { completion_tokens: 4, prompt_tokens_details: { cached_tokens: 6 } },
      { output: 4, cacheRead: 6 },
    ],
    [
      { completion_tokens: 4, total_tokens: 34, completion_tokens_details: { reasoning_tokens: 20 } },
      { output: 24, reasoning: 20 },
    ],
  ])('usage is read from %j', (usage, expected) => {
    const finish = decode(TEXT, STOP, { usage: { prompt_tokens: 10, ...usage } }, { usage: null }).at(-1)
    expect(finish).toEqual({ type: 'finish', stop: 'end', usage: { input: 10, ...expected } })
  })
})

describe('properties', () => {
  const text = fc.string({ unit: 'grapheme', maxLength: 4 })
  const odd = fc.oneof(text, fc.jsonValue({ maxDepth: 2 }))
  const call = fc.record(
    {
      index: fc.nat(2),
      id: fc.constantFrom('', 'a', 'b', null),
      function: fc.record({ name: fc.constantFrom('', 'f', 'g', null), arguments: fc.oneof(odd, fc.constant('{}')) }),
    },
    { requiredKeys: [] },
  )
  const delta = fc.record(
    { content: odd, reasoning: odd, reasoning_details: odd, tool_calls: fc.array(call, { maxLength: 2 }) },
    { requiredKeys: [] },
  )
  const frames = fc.array(
    fc.tuple(delta, fc.constantFrom(null, null, null, 'stop')).map(([each, reason]) => chunk(each, reason)),
  )

  test('any deltas give well-ordered blocks and one finish, last', () => {
    const property = fc.property(frames, (chunks) => {
      const events = decode(...chunks, STOP, '[DONE]')
      expect(blocksOf(events).length).toBeGreaterThan(0)
      expect(events.findIndex(({ type }) => type === 'finish')).toBe(events.length - 1)
    })
    fc.assert(property, fuzzRuns(200))
  })

  function read(packets: readonly Buffer[]): object {
    const reader = new EventReader(openaiChat.decoder(), { provider: 'acme', route: { url: '', headers: {} } })
    const events = packets.flatMap((packet) => (reader.failure ? [] : reader.push(packet)))
    if (!reader.failure) events.push(...reader.end())
    const letters = events.flatMap((event): unknown[] =>
      event.type === 'delta' ? event.text.split('').map((unit) => event.index + unit) : [event],
    )
    return { letters, failure: reader.failure instanceof ModelError ? reader.failure.message : reader.failure }
  }

  test('decoding depends neither on the framing nor on where packets split', () => {
    const framing = fc.record({
      bom: fc.constantFrom('', '\uFEFF'),
      eol: fc.constantFrom('\n', '\r\n', '\r'),
      space: fc.constantFrom('', ' '),
      comment: fc.boolean(),
      lastBlankLine: fc.boolean(),
    })
    const ending = fc.constantFrom<(object | string)[]>([STOP, '[DONE]'], [STOP], [], [{ error: { message: 'Größe' } }])
    const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 })
    const property = fc.property(frames, ending, framing, sizes, (chunks, last, style, steps) => {
      const data = [...chunks, ...last].map((each) => (typeof each === 'string' ? each : JSON.stringify(each)))
      const comment = style.comment ? `: ping${style.eol}` : ''
      const body = data.map((each) => `${comment}data:${style.space}${each}`).join(style.eol.repeat(2))
      const bytes = Buffer.from(style.bom + body + (style.lastBlankLine ? style.eol.repeat(2) : ''))
      const packets: Buffer[] = []
      for (let at = 0; at < bytes.length; at += packets.at(-1)?.length ?? 1) {
        packets.push(bytes.subarray(at, at + (steps[packets.length % steps.length] ?? 1)))
      }
      expect(read(packets)).toEqual(read([Buffer.from(data.map((each) => `data: ${each}\n\n`).join(''))]))
    })
    fc.assert(property, fuzzRuns(200))
  })
})
