import { createServer } from 'node:http'
import { describe, expect, test } from 'vitest'
import { VERSION } from '../../../src/core/protocol/version.ts'
import { catalogCost, catalogFacts, catalogModels } from '../../../src/core/wire/catalog.ts'
import { ADDITIONS } from '../../../src/core/wire/catalog-additions.ts'
import { FURTHER } from '../../../src/core/wire/presets.ts'
import { presetBelow } from '../../../src/core/wire/providers.ts'
import { cliWorld } from '../../support/cli.ts'
import { listen } from '../../support/proxy.ts'

const KEY = 'made-up-key-0123456789'
const NOON = Date.parse('2026-12-01T12:00Z')

test.each(Object.entries(FURTHER).filter(([, { defaultModel }]) => defaultModel))(
  '%s works by its key alone, and the run has a cost',
  async (_, { apiKeyEnv, baseUrlEnv, defaultModel }) => {
    const w = await cliWorld()
    Object.assign(w.env, { DEEPSEEK_API_KEY: undefined, [apiKeyEnv]: KEY, [baseUrlEnv]: w.model.url })
    w.model.push({ text: 'Done.' })
    expect(await w.cli('run', 'Go.')).toMatchObject({ code: 0, stderr: expect.stringMatching(/\$0\.\d+/) })
    expect(w.model.requests).toMatchObject([
      { json: { model: defaultModel }, headers: { authorization: `Bearer ${KEY}` } },
    ])
  },
)

test.each([
  [undefined, `reprise/${VERSION}`],
  [{ 'User-Agent': 'mine/1' }, 'mine/1'],
])('with the headers %j, a key check and a request come from %s', async (headers, agent) => {
  const w = await cliWorld()
  const seen: string[] = []
  const server = createServer((request, response) => {
    seen.push(`${request.method} ${request.headersDistinct['user-agent']}`)
    response.writeHead(404).end()
  })
  w.env.DEEPSEEK_BASE_URL = `http://${(await listen(server)).host}`
  w.write(`${w.home}/config.yml`, JSON.stringify({ providers: { deepseek: { headers } } }))
  await w.start(['login', 'deepseek'], { input: `${KEY}\n` }).done
  await w.cli('run', 'Go.')
  expect(seen).toEqual([`GET ${agent}`, `POST ${agent}`, `POST ${agent}`])
})

describe("a config under a preset's name", () => {
  const env = { GROQ_API_KEY: KEY, MISTRAL_API_KEY: KEY }
  const below = (id: string, fields: object): object => presetBelow(id, FURTHER[id], fields, env)

  test('adds to the preset if it has no address', () => {
    expect(below('groq', { effort: 'low' })).toBe(FURTHER.groq)
  })

  test('gets no key, model or price for a server of its own', () => {
    expect(below('groq', { baseUrl: 'http://127.0.0.1:1/v1' })).toEqual({})
    expect(below('mistral', { baseUrl: 'http://127.0.0.1:1/v1' })).toEqual({ dialect: 'mistral' })
  })

  test("keeps Azure's Chat Completions, and gets its key if that is set", () => {
    const fields = { baseUrl: 'https://lab.example/openai/v1' }
    expect(below('azure', fields)).toEqual({ catalog: 'openai' })
    expect(presetBelow('azure', FURTHER.azure, fields, { AZURE_OPENAI_API_KEY: KEY })).toHaveProperty('apiKeyEnv')
  })

  test("gets the key at the vendor's host, unless its headers may hold one", () => {
    const baseUrl = 'https://api.groq.com/other/v1'
    expect(below('groq', { baseUrl })).toEqual({ catalog: 'groq', apiKeyEnv: 'GROQ_API_KEY' })
    expect(below('groq', { baseUrl, headers: { authorization: 'Bearer own' } })).toEqual({ catalog: 'groq' })
  })
})

describe('the catalog', () => {
  test.each(['gpt-6.1-sol', 'gpt-6.2-sol', 'gpt-6.2-sol-2026-11-01'])(
    'prices all of a request to %s higher above 272,000 tokens',
    (model) => {
      const cost = (input: number): unknown =>
        catalogCost('openai', model, { input, output: 1000, cacheRead: 200_000 }, NOON)
      expect(cost(272_000)).toBeCloseTo((72_000 * 2 + 200_000 * 0.1 + 1000 * 10) / 1e6, 8)
      expect(cost(272_001)).toBeCloseTo((72_001 * 4 + 200_000 * 0.2 + 1000 * 15) / 1e6, 8)
    },
  )

  test.each([
    ['openai', 'gpt-6.1-sol', 272_000],
    ['openai', 'gpt-6.2-sol', 272_000],
    ['openrouter', 'openai/gpt-6.2-sol', 272_000],
    ['google', 'gemini-3.1-pro-preview', 200_000],
    ['x-ai', 'grok-4.7', 199_999],
    ['anthropic', 'claude-haiku-5-5', undefined],
    ['anthropic', 'claude-sonnet-5-5', undefined],
  ])('finds %s/%s dearer above %s tokens', (catalog, model, step) => {
    expect(catalogFacts(catalog, model, NOON)).toMatchObject({
      contextWindow: expect.any(Number),
      price: expect.anything(),
    })
    expect(catalogFacts(catalog, model, NOON).dearerAbove).toBe(step)
  })

  test('lists each addition, and charges its rates', () => {
    for (const [catalog, models] of Object.entries(ADDITIONS)) {
      expect(catalogModels(catalog)).toEqual(expect.arrayContaining(Object.keys(models)))
      for (const [model, [, rates]] of Object.entries(models)) {
        const cost = rates && catalogCost(catalog, model, { input: 1000, output: 100 }, NOON)
        if (rates) expect(cost, model).toBeCloseTo((1000 * rates[0] + 100 * rates[1]) / 1e6, 8)
      }
    }
  })
})
