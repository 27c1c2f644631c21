import type { ObjectSchema } from '../../protocol/json.ts'
import type { ModelTraits, Price, ProviderConfig } from '../../protocol/requests.ts'
import { MODES } from '../../protocol/settings.ts'
import type { Config, ConfigRow, SandboxConfig } from './types.ts'

const text = { type: 'string', minLength: 1 }
const texts = { type: 'array', items: text }
const tokens = { type: 'integer', minimum: 1 }
const dollars = { type: 'number', minimum: 0 }

function closed<T>(properties: NonNullable<ObjectSchema<T>['properties']>): ObjectSchema<T> {
  return { type: 'object', properties, additionalProperties: false }
}

const price = closed<Price>({ input: dollars, output: dollars, cacheRead: dollars, cacheWrite: dollars })

const traits = {
  contextWindow: tokens,
  price: { ...price, required: ['input', 'output'] },
  maxTokens: tokens,
  effort: text,
  temperature: { type: 'number', minimum: 0 },
  vision: { type: 'boolean' },
  body: { type: 'object' },
}

const provider = closed<ProviderConfig>({
  protocol: text,
  baseUrl: text,
  baseUrlEnv: text,
  apiKey: text,
  apiKeyEnv: text,
  dialect: text,
  headers: { type: 'object', additionalProperties: { type: 'string' } },
  catalog: text,
  defaultModel: text,
  models: { type: 'object', additionalProperties: closed<ModelTraits>(traits) },
  ...traits,
})

const row = closed<ConfigRow>({ id: text, path: text, config: { type: 'object' }, disabled: { type: 'boolean' } })

/** What a patch or a profile may hold. */
export const rowsSchema = { type: 'array', items: { ...row, required: ['id'] } }

/** What a config file may hold. */
export const configSchema = closed<Config>({
  model: text,
  effort: text,
  providers: { type: 'object', additionalProperties: provider },
  permissions: closed<NonNullable<Config['permissions']>>({
    mode: { enum: MODES },
    allow: texts,
    ask: texts,
    deny: texts,
  }),
  sandbox: closed<SandboxConfig>({ network: { type: 'boolean' }, writable: texts, hidden: texts, readable: texts }),
  plugins: rowsSchema,
})
