import { describe, expect, test } from 'vitest'
import type { Block, Message } from '../../../src/core/protocol/messages.ts'
import type { ModelSpec, RequestHeader } from '../../../src/core/protocol/requests.ts'
import { openaiChat } from '../../../src/core/wire/codecs.ts'
import type { ChatBody } from '../../../src/measure/testing/index.ts'
import { blocksOf, chunk, decode } from './chat-wire.ts'

function bodyText(spec: Partial<ModelSpec>, messages: Message[] = [], rest: Partial<RequestHeader> = {}): string {
  const base = { provider: 'acme', model: 'm', protocol: 'openai-chat', revision: 1 }
  const header = { spec: { ...base, ...spec }, system: [], tools: [], ...rest }
  const { text, items } = openaiChat.open(header)
  const encoded = messages.flatMap((message) => openaiChat.message(message, header, (blob) => btoa(blob)))
  return `${text}${[...items, ...encoded].join(',')}]}`
}

const body = (...args: Parameters<typeof bodyText>): ChatBody => JSON.parse(bodyText(...args))
const said = (blocks: Block[], provider = 'acme'): Message => ({
  role: 'assistant',
  seq: 1,
  provider,
  model: 'm',
  blocks,
})
const CALL: Block = { kind: 'call', id: 'a', name: 'ls', arguments: '{}' }
const SENT_CALL = { id: 'a', type: 'function', function: { name: 'ls', arguments: '{}' } }
const THOUGHT: Block = { kind: 'reasoning', text: 'Hm' }

describe('the start of a body', () => {
  // Old logs verify only while these bytes stay. Other bytes need a new revision.
  test('revision 1 keeps its bytes', () => {
    const result = { seq: 2, callId: 'a', name: 'ls', isError: false, content: 'x' }
    const text = bodyText(
      { dialect: 'deepseek', effort: 'max', maxTokens: 9 },
      [
        { role: 'user', seq: 0, source: 'user', content: 'Go' },
        said([THOUGHT, CALL]),
        { role: 'results', seq: 2, results: [result] },
      ],
      {
        system: ['One', '', 'Two'].map((each) => ({ id: each, source: 'plugin:p', text: each })),
        tools: [{ name: 'ls', source: 'plugin:p', description: 'Lists.', parameters: { type: 'object' } }],
      },
    )
    expect(text).toBe(
      '{"model":"m","stream":true,"stream_options":{"include_usage":true},"max_tokens":9,' +
        '"thinking":{"type":"enabled"},"reasoning_effort":"max","tools":[{"type":"function","function":' +
        '{"name":"ls","description":"Lists.","parameters":{"type":"object"}}}],"messages":[' +
        '{"role":"system","content":"One\\n\\nTwo"},{"role":"user","content":"Go"},' +
        `{"role":"assistant","content":"","reasoning_content":"Hm","tool_calls":[${JSON.stringify(SENT_CALL)}]},` +
        '{"role":"tool","tool_call_id":"a","content":"x"}]}',
    )
  })

  test.each<[Partial<ModelSpec>, object]>([
    [{}, {}],
    [
      { maxTokens: 9, temperature: 0 },
      { max_tokens: 9, temperature: 0 },
    ],
    [
      { dialect: 'openai', maxTokens: 9, effort: 'off' },
      { max_completion_tokens: 9, reasoning_effort: 'none' },
    ],
    [{ dialect: 'deepseek', effort: 'off' }, { thinking: { type: 'disabled' } }],
    [{ body: { top_k: 2, stream_options: null } }, { top_k: 2, stream_options: undefined }],
    [{ body: { model: 'other', stream: false, messages: [1], tools: [1] } }, {}],
  ])('%j adds only %j', (spec, fields) => {
    const always = { model: 'm', stream: true, stream_options: { include_usage: true }, messages: [] }
    expect(body(spec)).toEqual({ ...always, ...fields })
  })

  test('there is no authorization without a key', () => {
    expect(openaiChat.headers(undefined)).not.toHaveProperty('authorization')
  })
})

describe('assistant messages', () => {
  test("another provider's reasoning and replay data are dropped", () => {
    const foreign = [said([THOUGHT, { ...CALL, replay: { extras: { extra_content: 1 } } }], 'other')]
    expect(body({ dialect: 'deepseek' }, foreign).messages).toEqual([
      { role: 'assistant', content: '', reasoning_content: '', tool_calls: [SENT_CALL] },
    ])
    expect(body({}, foreign).messages).toEqual([{ role: 'assistant', content: null, tool_calls: [SENT_CALL] }])
  })

  test('reasoning alone goes only to DeepSeek, and an empty message to nobody', () => {
    const messages = [said([THOUGHT]), said([THOUGHT], 'other'), said([{ kind: 'text', text: '' }])]
    expect(body({ dialect: 'deepseek' }, messages).messages).toEqual([
      { role: 'assistant', content: '', reasoning_content: 'Hm' },
    ])
    expect(body({}, messages).messages).toEqual([])
  })

  const thinking = (text: string): object => ({ type: 'thinking', thinking: [{ type: 'text', text }] })
  const detail = (fields: object): object => ({ type: 'reasoning.text', index: 0, ...fields })
  const sealed = { type: 'reasoning.encrypted', index: 1, data: 'opaque' }
  const signed = { ...SENT_CALL, extra_content: { google: { thought_signature: 'sig' } } }

  test.each<[string, object[], object]>([
    ['reasoning', [{ reasoning: 'Hm' }, { content: 'Hi' }], { reasoning: 'Hm', content: 'Hi' }],
    [
      'thinking in a list of content',
      [{ content: [thinking('H')] }, { content: [thinking('m'), { type: 'text', text: 'Hi' }] }],
      { content: [thinking('Hm'), { type: 'text', text: 'Hi' }] },
    ],
    [
      'reasoning details, late ones too',
      [
        { reasoning: 'H', reasoning_details: [detail({ text: 'H', signature: null })] },
        { reasoning: 'm', reasoning_details: [detail({ text: 'm' })] },
        { content: 'Hi' },
        { reasoning_details: [detail({ signature: 'sig' }), sealed] },
      ],
      { content: 'Hi', reasoning: 'Hm', reasoning_details: [detail({ text: 'Hm', signature: 'sig' }), sealed] },
    ],
    [
      'nothing of signed details that the log would have to clean',
      [{ reasoning_details: [detail({ text: 'a\0b', signature: 'sig' }), sealed] }, { content: 'Hi' }],
      { content: 'Hi' },
    ],
    ['extras on a call', [{ tool_calls: [{ index: 0, ...signed }] }], { content: null, tool_calls: [signed] }],
  ])('a server gets back what it spelt: %s', (_name, deltas, expected) => {
    const seen = blocksOf(decode(...deltas.map((delta) => chunk(delta)), chunk({}, 'stop')))
    const blocks = seen.map((block) => (block.kind === 'call' ? { ...block, arguments: block.text } : block) as Block)
    expect(body({}, [said(blocks)]).messages).toEqual([{ role: 'assistant', ...expected }])
  })
})

describe('images', () => {
  const images = [{ blob: 'png', mediaType: 'image/png' }]
  const result = { seq: 2, name: 'read', isError: false, content: 'Read.' }
  const messages: Message[] = [
    { role: 'user', seq: 0, source: 'user', content: 'See', images },
    {
      role: 'results',
      seq: 2,
      results: [
        { ...result, callId: 'a', images },
        { ...result, callId: 'b' },
      ],
    },
  ]

  test("a result's images follow all the results, in a user message", () => {
    const image = { type: 'image_url', image_url: { url: 'data:image/png;base64,cG5n' } }
    expect(body({ vision: true }, messages).messages).toEqual([
      { role: 'user', content: [{ type: 'text', text: 'See' }, image] },
      { role: 'tool', tool_call_id: 'a', content: 'Read.' },
      { role: 'tool', tool_call_id: 'b', content: 'Read.' },
      { role: 'user', content: [{ type: 'text', text: 'From the result of read (a):' }, image] },
    ])
  })

  test('a model without vision is told what was left out', () => {
    const note = '\n\n[1 image left out: this model does not accept images.]'
    expect(body({}, messages).messages.map(({ content }) => content)).toEqual([`See${note}`, `Read.${note}`, 'Read.'])
  })
})
