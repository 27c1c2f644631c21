import { describe, expect, it } from 'vitest'
import { mergeLayers } from '../../../src/app/config/merge.ts'
import { ProviderDirectory } from '../../../src/core/wire/directory.ts'
import { PRESETS } from '../../../src/core/wire/presets.ts'
import type { DirectoryOptions } from '../../../src/core/wire/providers.ts'

const directory = (options: Partial<DirectoryOptions> = {}): ProviderDirectory =>
  new ProviderDirectory({ env: {}, configured: {}, where: () => undefined, ...options })

it.each([
  [{ protocol: 'openai' }, 'protocol must be one of openai-chat, anthropic, openai-responses'],
  [{ dialect: 'deepsek' }, 'dialect must be one of deepseek, gemini, mistral, openai, openrouter'],
])('a provider with %j is refused with its place', (fields, fault) => {
  const configured = { lab: { baseUrl: 'http://127.0.0.1:1/v1', ...fields } }
  const check = () => directory({ configured, where: () => 'config.yml:3' }).check()
  expect(check).toThrow(`config.yml:3: providers.lab.${fault}`)
})

describe('presets', () => {
  it('default to the first provider with a key, never a local one', () => {
    expect(directory({ env: { GEMINI_API_KEY: 'g', DEEPSEEK_API_KEY: 'd' } }).defaultModel()).toMatch(/^deepseek\//)
    expect(directory({ storedKeys: { anthropic: 'a' } }).defaultModel()).toMatch(/^anthropic\//)
    const local = directory({ env: { VLLM_API_KEY: 'v' }, configured: { ollama: { models: { a: {} } } } })
    expect(() => local.defaultModel()).toThrow(/reprise login.*DEEPSEEK_API_KEY.*local server/)
    expect(directory({ configured: { ollama: { defaultModel: 'a' } } }).defaultModel()).toBe('ollama/a')
  })

  it('take an alias in a model name and as a config key', () => {
    const config = { providers: { 'deepseek-account': { apiKey: 'k' } } }
    const { providers, where } = mergeLayers([{ config, folder: '/', where: (path) => path.join('.') }])
    const { spec, key } = directory({ configured: providers }).resolve({ model: 'deepseek-official/deepseek-flash' })
    expect([spec.provider, key]).toEqual(['deepseek', 'k'])
    expect(where(['providers', 'deepseek'])).toBe('providers.deepseek-account')
  })

  it.each([
    ['', 'http://127.0.0.1:11434/v1'],
    ['box', 'http://box:11434/v1'],
    ['box:80', 'http://box/v1'],
    [':9000', 'http://127.0.0.1:9000/v1'],
    ['[::1]', 'http://[::1]:11434/v1'],
    ['https://box/llm/v1/', 'https://box/llm/v1'],
  ])('read OLLAMA_HOST=%s', (OLLAMA_HOST, baseUrl) => {
    expect(directory({ env: { OLLAMA_HOST } }).access('ollama')).toMatchObject({ baseUrl, needsKey: false })
  })

  it('fail over an odd variable only when its provider is chosen', () => {
    const providers = directory({ env: { GEMINI_BASE_URL: 'nonsense', GEMINI_API_KEY: 'g' } })
    expect(providers.describe().gemini?.fault).toContain('GEMINI_BASE_URL')
    expect(() => providers.resolve({ model: 'gemini/x' })).toThrow('GEMINI_BASE_URL')
  })

  it('keep the traits of a model that the config does not override', () => {
    const vision = (deepseek: object): unknown =>
      directory({ configured: { deepseek: { apiKey: 'k', ...deepseek } } }).resolve({
        model: 'deepseek/deepseek-flash',
      }).spec.vision
    expect(vision({ models: { 'deepseek-flash': { maxTokens: 9 } } })).toBe(true)
    expect(vision({ vision: false })).toBe(false)
  })
})

describe('keys', () => {
  const storedKeys = { deepseek: 'sk-stored-0123456789' }

  it('come from the config, then the variable, then the store', () => {
    const env = { DEEPSEEK_API_KEY: 'variable' }
    const configured = { deepseek: { apiKey: 'config' } }
    expect(directory({ storedKeys, env, configured }).access('deepseek').key).toBe('config')
    expect(directory({ storedKeys, env }).access('deepseek').key).toBe('variable')
    const stored = directory({ storedKeys, env: { DEEPSEEK_API_KEY: ' ' } }).access('deepseek')
    expect(stored.headers().authorization).toBe(`Bearer ${storedKeys.deepseek}`)
    expect(stored.headers('other').authorization).toBe('Bearer other')
  })

  it('are shared within an account only', () => {
    const providers = directory({ storedKeys })
    expect(providers.resolve({ model: 'deepseek/x' }).key).toBe(storedKeys.deepseek)
    expect(providers.describe()['deepseek-anthropic']?.key).toBe('set')
    expect(() => providers.resolve({ model: 'gemini/x' })).toThrow(/GEMINI_API_KEY.*reprise login gemini/)
  })

  it('are secrets when stored', () => {
    const providers = directory({ storedKeys, env: { COPY: storedKeys.deepseek, GEMINI_API_KEY: 'g', KEPT: '1' } })
    expect(providers.redact(`a ${storedKeys.deepseek}`)).toBe('a [key]')
    expect(providers.childEnvironment()).toEqual({ KEPT: '1' })
  })
})

describe('the catalog', () => {
  const usage = { input: 1_000_000, output: 1_000_000, cacheRead: 500_000 }
  const noon = Date.parse('2026-12-01T12:00Z')

  it("knows each preset's default model", async () => {
    for (const [id, { defaultModel }] of Object.entries(PRESETS)) {
      if (!defaultModel) continue
      const { contextWindow, price } = await directory().facts(id, defaultModel)
      expect(contextWindow, id).toBeGreaterThan(100_000)
      expect(price?.output, id).toBeGreaterThan(0)
    }
  })

  it('prices by the hour and by the size of the prompt', async () => {
    const at = (time: number): Promise<unknown> => directory().cost('deepseek', 'deepseek-v4-pro', usage, time)
    expect(await at(noon)).toBeCloseTo(0.33 + 0.011 + 1.98)
    expect(await at(Date.parse('2026-12-01T02:00Z'))).toBeCloseTo(0.66 + 0.022 + 3.96)
    const rate = async (input: number): Promise<number> =>
      Number(await directory().cost('gemini', 'gemini-2.5-pro', { input, output: 0 }, noon)) / input
    expect((await rate(400_000)) / (await rate(1000))).toBeCloseTo(2)
  })

  it.each([
    ['deepseek', '2026-12-18T09:59Z', 0.3],
    ['deepseek', '2026-12-19T01:00Z', 0.15],
    ['deepseek-anthropic', '2026-12-20T09:59Z', 0.15],
    ['deepseek', '2026-12-21T01:00Z', 0.3],
    ['deepseek', '2026-08-22T02:00Z', 0.3],
  ])('has no peak hours at weekends, since DeepSeek ended them: %s at %s', async (provider, time, cost) => {
    const usage = { input: 1e6, output: 0 }
    expect(await directory().cost(provider, 'deepseek-flash', usage, Date.parse(time))).toBeCloseTo(cost)
  })

  it('prices any usage that a server may report, for every listed model', async () => {
    const providers = directory()
    for (const id of providers.ids()) {
      for (const model of await providers.models(id)) {
        const cost = await providers.cost(id, model, { input: 1, output: 2, cacheRead: 30, cacheWrite: 4 }, noon)
        expect(cost === undefined, model).toBe((await providers.facts(id, model)).price === undefined)
      }
    }
  })

  it('gives no price to an unknown model, or to a known name on another server', async () => {
    const providers = directory({ configured: { lab: { baseUrl: 'http://127.0.0.1:1' } } })
    expect(await providers.cost('openai', 'unheard-of', usage, noon)).toBeUndefined()
    for (const id of ['lab', 'ollama', 'gone']) expect(await providers.cost(id, 'gpt-5', usage, noon)).toBeUndefined()
  })

  it("yields to the config, and a provider's price to a model's", async () => {
    const models = { 'gpt-5': { price: { input: 2, output: 4, cacheRead: 1 } } }
    const providers = directory({
      configured: { openai: { contextWindow: 9, price: { input: 1, output: 1 }, models } },
    })
    expect(await providers.facts('openai', 'gpt-5')).toEqual({ contextWindow: 9, ...models['gpt-5'] })
    expect(await providers.cost('openai', 'gpt-5', usage, noon)).toBe(5.5)
    expect(await providers.cost('openai', 'o3', usage, noon)).toBe(2)
  })
})
