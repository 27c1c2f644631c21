import { expect, test } from 'vitest'
import type { Block, Message } from '../../../src/core/protocol/messages.ts'
import type { ModelSpec, RequestHeader } from '../../../src/core/protocol/requests.ts'
import { anthropic } from '../../../src/core/wire/codecs.ts'
import { messagesViolation } from '../../../src/measure/testing/messages.ts'
import { typeErrors } from '../../support/wire-types.ts'

function bytesOf(spec: Partial<ModelSpec>, messages: Message[], prefixSince?: number): string {
  const header: RequestHeader = {
    spec: { provider: 'acme', model: 'claude-opus-5-5', protocol: 'anthropic', revision: 1, ...spec },
    system: [{ id: 'a', source: 'user', text: 'Be brief.' }],
    tools: [{ name: 'read', source: 'user', description: 'Reads.', parameters: { properties: {} } }],
    prefixSince,
  }
  const items = messages.flatMap((message) => anthropic.message(message, header, () => 'AAAA'))
  return `${anthropic.open(header).text}${items.join(',')}]}`
}
const bodyOf = (...args: Parameters<typeof bytesOf>) => JSON.parse(bytesOf(...args))

const images = [{ blob: 'b', mediaType: 'image/png' }]
const user = (content: string, more = {}): Message => ({ role: 'user', seq: 1, source: 'user', content, ...more })
const reply = (...blocks: Block[]): Message => ({ role: 'assistant', seq: 2, provider: 'acme', model: 'm', blocks })
const call = (id: string, args = '{}'): Block => ({ kind: 'call', id, name: 'read', arguments: args })
const results = (...given: object[]): Message => ({
  role: 'results',
  seq: 3,
  results: given.map((each) => ({ seq: 3, callId: 'a', name: 'read', isError: false, content: 'ok', ...each })),
})
const signed: Block = { kind: 'reasoning', text: 'Hm', replay: { signature: 'sig', length: 2 } }
const redacted: Block = { kind: 'reasoning', text: '', replay: { redacted: 'sealed' } }
const HISTORY = [
  user('Look.', { images }),
  reply(signed, redacted, { kind: 'text', text: 'Reading.' }, call('a', '{"n":1}'), call('fn.b:1')),
  results({ images }, { callId: 'fn.b:1', isError: true, content: 'Gone.' }),
]

// Old logs verify only while these bytes stay. Other bytes need a new revision.
test('revision 1 keeps its bytes', () => {
  expect(bytesOf({ vision: true }, HISTORY)).toMatchInlineSnapshot(
    `"{"model":"claude-opus-5-5","stream":true,"max_tokens":64000,"thinking":{"type":"adaptive","display":"summarized"},"cache_control":{"type":"ephemeral"},"tools":[{"name":"read","description":"Reads.","input_schema":{"properties":{},"type":"object"},"eager_input_streaming":true}],"system":[{"type":"text","text":"Be brief.","cache_control":{"type":"ephemeral"}}],"messages":[{"role":"user","content":[{"type":"text","text":"Look."},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAAA"}}]},{"role":"assistant","content":[{"type":"thinking","thinking":"Hm","signature":"sig"},{"type":"redacted_thinking","data":"sealed"},{"type":"text","text":"Reading."},{"type":"tool_use","id":"a","name":"read","input":{"n":1}},{"type":"tool_use","id":"fn_b_1_910f2c7181a4280cbbc446b6","name":"read","input":{}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":[{"type":"text","text":"ok"},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAAA"}}]},{"type":"tool_result","tool_use_id":"fn_b_1_910f2c7181a4280cbbc446b6","content":[{"type":"text","text":"Gone."}],"is_error":true}]}]}"`,
  )
})

const adaptive = { type: 'adaptive', display: 'summarized' }
const budget = (budget_tokens: number) => ({ type: 'enabled', budget_tokens })

test.each([
  [{ effort: 'xhigh' }, [64_000, adaptive, 'xhigh', undefined]],
  [{ effort: 'off' }, [64_000, { type: 'disabled' }, undefined, undefined]],
  [{ model: 'claude-sonnet-4-6', effort: 'off' }, [64_000, { type: 'disabled' }, undefined, 0.5]],
  [{ model: 'claude-sonnet-4-5' }, [64_000, undefined, undefined, 0.5]],
  [{ model: 'claude-opus-4-20250514', effort: 'max' }, [32_000, budget(24_000), undefined, undefined]],
  [{ model: 'claude-haiku-4-5', effort: '2000' }, [64_000, budget(2000), undefined, undefined]],
  [{ model: 'claude-haiku-4-5', effort: 'high', maxTokens: 500 }, [500, undefined, undefined, 0.5]],
  [{ model: 'claude-3-5-haiku-latest' }, [8192, undefined, undefined, 0.5]],
  [{ model: 'deepseek-flash', dialect: 'deepseek', effort: 'max' }, [64_000, budget(1024), 'max', undefined]],
])('limit, thinking, effort and temperature suit %j', (spec, expected) => {
  const body = bodyOf({ temperature: 0.5, ...spec }, [])
  expect([body.max_tokens, body.thinking, body.output_config?.effort, body.temperature]).toEqual(expected)
})

test('body sets both breakpoints and removes fields, but cannot replace what the log says', () => {
  const cache_control = { type: 'ephemeral', ttl: '1h' }
  const body = bodyOf({ body: { cache_control, thinking: null, system: 'Other.', model: 'other' } }, [])
  expect(body).toMatchObject({
    model: 'claude-opus-5-5',
    cache_control,
    system: [{ text: 'Be brief.', cache_control }],
  })
  expect(body).not.toHaveProperty('thinking')
  expect(bytesOf({ body: { cache_control: null } }, [])).not.toContain('cache_control')
})

test.each([
  ['it is from another provider', { provider: 'other' }, [signed], 0],
  ['the prefix has changed', {}, [signed, redacted], 3],
  ['part of it is unsigned', {}, [signed, { kind: 'reasoning', text: 'So' }], 0],
  ['the log changed its text', {}, [{ ...signed, text: '[key]' }], 0],
  ['DeepSeek would not take it', { dialect: 'deepseek' }, [redacted], 0],
])('thinking is dropped whole when %s', (_, spec, thinking, since) => {
  const [{ content }] = bodyOf(spec, [reply(...thinking, call('a'))], since).messages
  expect(content.map(({ type }) => type)).toEqual(['tool_use'])
})

test('an awkward history becomes one that the API takes', () => {
  const ids = ['a.b', 'a:b', 'a_b', 'x'.repeat(99)]
  const history = [
    user(' '),
    reply(signed),
    user('Go.', { images: [{ blob: 'b', mediaType: 'image/bmp' }] }),
    reply({ kind: 'text', text: 'So.' }, signed),
    user('On.'),
    reply({ kind: 'text', text: '\n' }, ...ids.map((id) => call(id, '{"\\ud800":["\\udc00"]}'))),
    results(...ids.map((callId, at) => ({ callId, content: '', isError: at === 0 }))),
  ]
  const body = bodyOf({ vision: true }, history)
  expect(messagesViolation(body, () => true)).toBeUndefined()
  expect(body.messages.at(-2).content[0].input).toEqual({ '\ufffd': ['\ufffd'] })
  expect(JSON.stringify(body)).toContain('does not accept image/bmp')
})

test('DeepSeek is told of a failure in words, and a model without vision of its missing images', () => {
  const [first, second] = bodyOf({ dialect: 'deepseek' }, HISTORY).messages[2].content
  expect(first.content[1].text).toMatch(/1 image left out/)
  expect(second.content[0].text).toBe('The call failed.\nGone.')
})

test.each([
  [{ max_tokens: undefined }, /max_tokens/],
  [{ temperature: 0 }, /temperature/],
  [{ thinking: budget(64_000) }, /budget_tokens/],
  [{ system: [{ type: 'text', text: ' ' }] }, /empty/],
  [{ messages: bodyOf({}, [user('A'), reply(call('a')), user('B'), results({})]).messages }, /no result/],
  [{ messages: bodyOf({}, [results({})]).messages }, /no open call/],
])('the scripted endpoint refuses %j', (change, why) => {
  expect(messagesViolation({ ...bodyOf({}, HISTORY), ...change }, () => true)).toMatch(why)
})

test("bodies fit the SDK's types, and a wrong one does not", () => {
  const specs = [
    { vision: true, effort: 'max' },
    { effort: 'off' },
    { model: 'claude-sonnet-4-5', effort: 'high' },
    { model: 'deepseek-flash', dialect: 'deepseek', effort: 'low' },
  ]
  const bodies = specs.map((spec) => bodyOf(spec, HISTORY))
  const wrong = JSON.parse(bytesOf({}, HISTORY).replace('"is_error"', '"isError"'))
  const type = 'Anthropic.MessageCreateParamsStreaming'
  const errors = typeErrors("import type Anthropic from '@anthropic-ai/sdk'", type, [...bodies, wrong])
  expect(errors).toEqual([expect.stringMatching(/^body 4: .*isError/s)])
})
