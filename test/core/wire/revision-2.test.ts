import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { sha256 } from '../../../src/core/protocol/hash.ts'
import { historyOf } from '../../../src/core/protocol/state.ts'
import { BodyBuilder } from '../../../src/core/wire/body.ts'
import { builtInCodec } from '../../../src/core/wire/codecs.ts'
import { readUsage } from '../../../src/core/wire/decoding.ts'
import { ProviderDirectory } from '../../../src/core/wire/directory.ts'
import { fork, stats } from '../../../src/index.ts'
import { cliWorld } from '../../support/cli.ts'

const blobs = { get: async (hash: string) => Buffer.from(hash) }
const headerOf = (spec, more = {}) => ({
  spec: { provider: 'acme', model: 'm', protocol: 'openai-chat', revision: 2, ...spec },
  system: [{ id: 'role', source: 'plugin:a', text: 'Be brief.' }],
  tools: [],
  ...more,
})
const user = (content: string, more = {}) => ({ role: 'user', seq: 1, source: 'user', content, ...more })
const said = (blocks, model = 'm') => ({ role: 'assistant', seq: 2, provider: 'acme', model, blocks })
const step = (ids: string[], images?) => [
  said(ids.map((id) => ({ kind: 'call', id, name: 'read', arguments: '{}' }))),
  { role: 'results', seq: 3, results: ids.map((callId) => ({ seq: 3, callId, name: 'read', content: 'ok', images })) },
]
async function bodyOf(spec, messages = [user('Hi')], more = {}) {
  const { parts } = await new BodyBuilder(blobs, builtInCodec).build(headerOf(spec, more), historyOf(messages))
  return JSON.parse(Buffer.concat(parts).toString())
}

describe('roles', () => {
  test('alternate in any history, nothing is lost, and a body built in steps is the one built at once', async () => {
    const image = [{ blob: 'a', mediaType: 'image/png' }]
    const moves = {
      user: (n) => [user(`<u${n}>`)],
      picture: (n) => [user(`<u${n}>`, { images: image })],
      answer: (n) => [said([{ kind: 'text', text: 'Done.' }]), user(`<u${n}>`)],
      thought: (n) => [said([{ kind: 'reasoning', text: 'Hm.' }]), user(`<u${n}>`)],
      calls: (n) => step([`a${n}`, `b${n}`]),
      look: (n) => step([`a${n}`], image),
    }
    const histories = fc.array(fc.constantFrom(...Object.keys(moves)), { maxLength: 10 })
    const holds = fc.asyncProperty(histories, fc.constantFrom(undefined, false), async (names, toolCalls) => {
      const header = headerOf({ vision: true, toolCalls })
      const builder = new BodyBuilder(blobs, builtInCodec)
      let history = historyOf([user('<first>')])
      const inputs = ['<first>']
      for (const [n, name] of names.entries()) {
        const added = moves[name](n)
        inputs.push(...added.flatMap(({ content }) => content ?? []))
        history = historyOf(added, history)
        const body = await builder.build(header, history)
        const bytes = Buffer.concat(body.parts)
        expect([sha256(bytes), bytes.length]).toEqual([body.sha256, body.bytes])
        expect(body.sha256).toBe((await new BodyBuilder(blobs, builtInCodec).build(header, history)).sha256)
        const { messages } = JSON.parse(bytes.toString())
        const turns = messages.slice(1).filter(({ role, tool_calls }) => role !== 'tool' && !tool_calls)
        expect(turns.map(({ role }) => role)).toEqual(turns.map((_, at) => (at % 2 ? 'assistant' : 'user')))
        expect(messages.map(({ role }) => role).join()).not.toContain('tool,user')
        expect(bytes.toString().match(/<(first|u\d+)>/g)).toEqual(inputs)
      }
    })
    await fc.assert(holds, { seed: 17, numRuns: 150 })
  })

  test('stay as they are for an API that takes any order', async () => {
    expect((await bodyOf({ dialect: 'deepseek' }, [user('a'), user('b')])).messages).toHaveLength(3)
  })
})

test.each([{ dialect: 'mistral' }, { model: 'mistralai/Devstral-Small-2' }, { model: 'mixtral:8x7b' }])(
  '%j gets ids of nine characters, the same in calls and results',
  async (spec) => {
    const { messages } = await bodyOf(spec, [user('Go.'), ...step(['call_1', 'call_2', 'Abc123xyz'])])
    const ids = messages[2].tool_calls.map(({ id }) => id)
    expect(ids.join()).toMatch(/^([a-z\d]{9}),(?!\1)[a-z\d]{9},Abc123xyz$/)
    expect(messages.slice(3).map(({ tool_call_id }) => tool_call_id)).toEqual(ids)
  },
)

test.each([
  ['anthropic/claude-sonnet-5.5', 0, true],
  ['anthropic/claude-sonnet-5.5', 9, false],
  ['google/gemini-3.8-flash', 9, true],
])('%s, behind a prefix that dates from event %i, gets its signed reasoning: %s', async (model, prefixSince, kept) => {
  const replay = { field: 'reasoning', details: [{ type: 'reasoning.text', text: 'Hm.', signature: 'sig' }] }
  const blocks = [
    { kind: 'reasoning', text: 'Hm.', replay },
    { kind: 'text', text: 'Done.' },
  ]
  const body = await bodyOf({ model, dialect: 'openrouter' }, [user('a'), said(blocks, model), user('b')], {
    prefixSince,
  })
  expect(/Hm|sig/.test(JSON.stringify(body))).toBe(kept)
  expect(body.cache_control).toEqual(model.includes('claude') ? { type: 'ephemeral' } : undefined)
})

test.each([
  ['anthropic', 'claude-opus-5-5', { output_config: { effort: 'low' } }],
  ['anthropic', 'claude-fable-5', { output_config: { effort: 'low' } }],
  ['anthropic', 'claude-sonnet-5-5', { thinking: { type: 'between_tools' } }],
  ['anthropic', 'claude-haiku-5-5', { thinking: { type: 'disabled' } }],
  ['anthropic', 'claude-opus-4-6', { thinking: { type: 'disabled' } }],
  ['openai-responses', 'gpt-5', { reasoning: { effort: 'minimal', summary: 'auto' } }],
  ['openai-responses', 'o3', { reasoning: { effort: 'low', summary: 'auto' } }],
  ['openai-responses', 'gpt-5.1', { reasoning: { effort: 'none' } }],
  ['openai-chat', 'openai/gpt-oss-120b', { reasoning_effort: 'low' }],
  ['openai-chat', 'qwen3', { reasoning_effort: 'none' }],
])('with the effort off, %s asks %s for %j', async (protocol, model, fields) => {
  const { thinking, output_config, reasoning, reasoning_effort } = await bodyOf({ protocol, model, effort: 'off' })
  expect({ thinking, output_config, reasoning, reasoning_effort }).toEqual(fields)
})

test("a preset's own way to turn thinking off replaces the protocol's", async () => {
  const directory = new ProviderDirectory({ env: { ZAI_API_KEY: 'k' }, configured: {}, where: () => undefined })
  const body = await bodyOf(directory.resolve({ model: 'zai/glm-5.4', effort: 'off' }).spec)
  expect([body.thinking, body.reasoning_effort]).toEqual([{ type: 'disabled' }, undefined])
})

test.each([
  [{ effort: 'off' }, 65_536],
  [{ effort: 'max', protocol: 'anthropic' }, 131_072],
  [{ maxTokens: 100 }, 100],
  [{ model: 'deepseek-ai/DeepSeek-V4' }, undefined],
])('DeepSeek with %j may reply with %s tokens', async (spec, most) => {
  expect((await bodyOf({ dialect: 'deepseek', model: 'deepseek-flash', ...spec })).max_tokens).toBe(most)
})

test.each([
  ['openai/gpt-5', 'OPENAI', 'prompt_cache_key'],
  ['openrouter/anthropic/claude-sonnet-5.5', 'OPENROUTER', 'session_id'],
])('%s gets one cache key in a session and its fork, and another in the next', async (model, prefix, field) => {
  const w = await cliWorld()
  Object.assign(w.env, { [`${prefix}_API_KEY`]: 'made-up', [`${prefix}_BASE_URL`]: w.model.url })
  w.model.push(...Array(4).fill({ text: 'Done.' }))
  await w.cli('run', '-m', model, 'One.')
  await w.cli('run', '-c', 'Two.')
  const id = await fork(w.store, (await w.events())[0].data.id, {})
  await w.cli('run', '-r', id, 'Three.')
  expect([(await w.cli('verify', id)).code, (await w.cli('replay', id)).code]).toEqual([0, 0])
  await w.cli('run', '-m', model, 'Four.')
  const keys = w.model.requests.map(({ json }) => json[field])
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 0, 3])
})

describe('a reported cost', () => {
  const cost_details = { upstream_inference_cost: 2 }
  test.each([
    [{ cost: 0.5, cost_details }, 0.5],
    [{ cost: 0.5, cost_details, is_byok: true }, 2.5],
    [{ cost: 0 }, 0],
    [{ cost: -1 }, undefined],
    [{ cost: { total_cost: 1 } }, undefined],
  ])('%j is %s', (usage, cost) => expect(readUsage({ prompt_tokens: 1, ...usage }).cost).toBe(cost))

  test('counts toward the limit, with that of a subagent, for a model that has no price', async () => {
    const w = await cliWorld()
    Object.assign(w.env, { OPENROUTER_API_KEY: 'made-up', OPENROUTER_BASE_URL: w.model.url })
    const charged = (delta, cost: number) => (wire) => {
      wire.data({
        choices: [{ delta, finish_reason: 'stop' }],
        usage: { prompt_tokens: 9, completion_tokens: 1, cost },
      })
      wire.end()
    }
    const tool_calls = [{ index: 0, id: 'a', function: { name: 'subagent', arguments: '{"prompt":"Look."}' } }]
    w.model.push(charged({ tool_calls }, 0.25), charged({ content: 'Seen.' }, 1))
    const { code, stderr } = await w.cli('run', '-m', 'openrouter/openrouter/auto', '--max-cost', '1', 'Go.')
    expect([code, stderr]).toEqual([3, expect.stringContaining('has cost $1.25')])
    const price = async (_provider, _model, usage) => usage.cost
    expect((await stats(w.store, (await w.events())[0].data.id, price)).total.cost).toBe(1.25)
  })
})

describe('the directory', () => {
  const directory = (env, configured = {}) => new ProviderDirectory({ env, configured, where: () => undefined })
  const TOKEN = 'made-up-token-0123456789'

  test('sends ANTHROPIC_AUTH_TOKEN as a bearer token, and keeps it secret', () => {
    const providers = directory({ ANTHROPIC_AUTH_TOKEN: TOKEN, ANTHROPIC_API_KEY: '' })
    const { headers } = providers.resolve({ model: providers.defaultModel() }).route
    expect([headers.authorization, headers['x-api-key']]).toEqual([`Bearer ${TOKEN}`, undefined])
    expect([providers.redact(TOKEN), providers.childEnvironment()]).toEqual(['[key]', {}])
  })

  test.each(['GROQ_API_KEY', 'ANTHROPIC_AUTH_TOKEN'])('leaves a configured server the default beside %s', (name) => {
    const configured = { lmstudio: { baseUrl: 'http://box:1234/v1', models: { coder: {} } } }
    expect(directory({ [name]: TOKEN }, configured).defaultModel()).toBe('lmstudio/coder')
  })

  test("gives a vendor's key to no other server that has its name", () => {
    const providers = directory({ GROQ_API_KEY: TOKEN }, { groq: { baseUrl: 'http://box:7000/v1' } })
    expect(providers.resolve({ model: 'groq/a' }).route.headers.authorization).toBeUndefined()
  })

  test("asks for Azure's address", () => {
    const resolve = () => directory({ AZURE_OPENAI_API_KEY: TOKEN }).resolve({ model: 'azure/mine' })
    expect(resolve).toThrow(/AZURE_OPENAI_BASE_URL.*RESOURCE\.openai\.azure\.com/)
  })

  test('holds a prompt below the size that doubles its price, unless the config gives the window', async () => {
    expect(await directory({}).promptLimit('openai', 'gpt-6.1-sol')).toBeCloseTo(272_000, -1)
    expect(await directory({}, { openai: { contextWindow: 900_000 } }).promptLimit('openai', 'gpt-6.1-sol')).toBe(
      900_000,
    )
  })
})
