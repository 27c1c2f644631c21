import { describe, expect, test } from 'vitest'
import type { Block, Message } from '../../../src/core/protocol/messages.ts'
import type { ModelSpec } from '../../../src/core/protocol/requests.ts'
import { openaiResponses as codec } from '../../../src/core/wire/codecs.ts'
import { responsesViolation } from '../../../src/measure/testing/responses.ts'

function encode(messages: Message[], changed: Partial<ModelSpec> = {}) {
  const spec = { provider: 'openai', model: 'gpt-5', protocol: codec.protocol, revision: 1, ...changed }
  const header = {
    spec,
    system: [{ id: 'a', source: 'user' as const, text: 'Be brief.' }],
    tools: [{ name: 'read', source: 'user' as const, description: 'Reads.', parameters: { type: 'object' } }],
  }
  const items = messages.flatMap((message) => codec.message(message, header, (blob) => `${blob}64`))
  return JSON.parse(`${codec.open(header).text}${items.join(',')}]}`)
}

const reply = (...blocks: Block[]): Message => ({
  role: 'assistant',
  seq: 1,
  provider: 'openai',
  model: 'gpt-5',
  blocks,
})
const result = (callId: string) => ({ seq: 2, callId, name: 'read', isError: false, content: 'ok' })
const sealed = { summary: [], encrypted_content: 'sealed' }
const thought: Block = { kind: 'reasoning', text: 'Hm.', replay: { itemId: 'rs', reasoning: sealed } }
const text: Block = { kind: 'text', text: 'Hi', replay: { itemId: 'msg', phase: 'commentary' } }
const call: Block = { kind: 'call', id: 'c', name: 'read', arguments: '{}', replay: { itemId: 'fc', callId: 'c' } }

describe('the fields of a request', () => {
  test('keep nothing on the server, and end with the input', () => {
    expect(JSON.stringify(encode([], { maxTokens: 1 }))).toBe(
      JSON.stringify({
        model: 'gpt-5',
        stream: true,
        store: false,
        include: ['reasoning.encrypted_content'],
        max_output_tokens: 16,
        reasoning: { summary: 'auto' },
        instructions: 'Be brief.',
        tools: [
          { type: 'function', name: 'read', description: 'Reads.', parameters: { type: 'object' }, strict: false },
        ],
        input: [],
      }),
    )
  })

  test.each([
    ['gpt-5.1', 'off', { effort: 'none' }],
    ['openai/o3', undefined, { summary: 'auto' }],
    ['local', 'high', { effort: 'high', summary: 'auto' }],
    ['local', undefined, undefined],
    ['gpt-4o', 'high', undefined],
    ['gpt-5-chat-latest', undefined, undefined],
  ])('ask %s at effort %s for the reasoning that it has', (model, effort, expected) => {
    expect(encode([], { model, effort }).reasoning).toEqual(expected)
  })

  test('can be added or removed by config, but not those that the log decides', () => {
    const body = encode([], { body: { service_tier: 'flex', include: null, instructions: 'x', input: 'x' } })
    expect(body).toMatchObject({ service_tier: 'flex', instructions: 'Be brief.', input: [] })
    expect(body).not.toHaveProperty('include')
  })
})

describe('an earlier reply', () => {
  test('goes back in order, with its reasoning and phase', () => {
    expect(encode([reply(thought, text, call)]).input).toMatchObject([
      { type: 'reasoning', id: 'rs', ...sealed },
      { type: 'message', id: 'msg', phase: 'commentary', content: [{ type: 'output_text', text: 'Hi' }] },
      { type: 'function_call', id: 'fc', call_id: 'c' },
    ])
  })

  test.each<[string, Block[], Partial<ModelSpec>, string[]]>([
    ['was cut while reasoning', [thought], {}, []],
    ['was cancelled in its text', [thought, { kind: 'text', text: 'H' }], {}, ['message']],
    ['has an empty text', [thought, { ...text, text: '' }], {}, []],
    ['has no ciphertext', [{ ...thought, replay: { itemId: 'rs' } }, text, call], {}, ['message', 'function_call']],
    ['had its call id replaced', [thought, { ...call, id: 'ours' }], {}, ['function_call']],
    ['is from another model', [thought, text], { model: 'o3' }, ['message']],
    ['is from another provider', [thought, call], { provider: 'azure' }, ['function_call']],
  ])('that %s goes back without reasoning or item ids', (_, blocks, spec, types) => {
    const { input } = encode([reply(...blocks)], spec)
    expect(input.map(({ type, id }: Record<string, unknown>) => [type, id])).toEqual(
      types.map((type) => [type, undefined]),
    )
  })

  test('with overlong call ids still pairs with its results', () => {
    const ids = ['a', 'b'].map((end) => 'x'.repeat(80) + end)
    const body = encode([
      reply(...ids.map((id) => ({ ...call, id }))),
      { role: 'results', seq: 2, results: ids.map(result) },
    ])
    expect(responsesViolation(body, new Map())).toBeUndefined()
  })
})

test('images go with their message or result, or are noted as left out', () => {
  const images = [{ blob: 'png', mediaType: 'image/png' }]
  const messages: Message[] = [
    { role: 'user', seq: 0, source: 'user', content: '', images },
    { role: 'results', seq: 2, results: [{ ...result('c'), images }] },
  ]
  const image = { type: 'input_image', image_url: 'data:image/png;base64,png64' }
  expect(encode(messages, { vision: true }).input).toMatchObject([
    { content: [image] },
    { output: [{ type: 'input_text', text: 'ok' }, image] },
  ])
  expect(encode(messages).input[1].output).toMatch(/^ok\n\n\[1 image left out/)
})
