// How each local server tells of its models. Any field may be missing: versions differ, and a port may be another program's.
import { isRecord, type JsonObject } from '../../protocol/json.ts'
import type { ModelTraits, ServerKind } from '../../protocol/requests.ts'
import { fieldsOf, tokenCount } from '../decoding.ts'

/** Gets the JSON at `path`, from the server's root, or posts `body` there. Nothing if there is no good answer. */
export type Ask = (path: string, body?: JsonObject) => Promise<unknown>

/** What a server says of one model. */
export interface Served extends Pick<ModelTraits, 'contextWindow' | 'vision' | 'toolCalls' | 'temperature' | 'body'> {
  /** The window that the model could be loaded with. */
  largestWindow?: number
  /** The server passes its requests on to a hosted service. */
  remote?: boolean
}

interface Kind {
  title: string
  /** How a user gives a model a larger window. */
  remedy: string
  models(ask: Ask): Promise<string[]>
  /** What holds for as long as the model exists. It is asked until it answers. */
  lasting?(ask: Ask, model: string): Promise<Served | undefined>
  /** What holds as the model is loaded now. `load` allows the server to load it. */
  current(ask: Ask, model: string, load: boolean): Promise<Served | undefined>
}

export const KINDS: Readonly<Record<ServerKind, Kind>> = {
  ollama: {
    title: 'Ollama',
    remedy: 'Restart Ollama with OLLAMA_CONTEXT_LENGTH=64000, or give the model a larger num_ctx in a Modelfile.',
    async models(ask) {
      const all = listAt(await ask('/api/tags'), 'models')
      const chat = all.filter(({ name, details }) => !/embed|bert/i.test(`${name} ${fieldsOf(details).family}`))
      return names(chat, 'name')
    },
    async lasting(ask, model) {
      const shown = await ask('/api/show', { model })
      if (!isRecord(shown)) return undefined
      const has = (name: string): boolean | undefined =>
        Array.isArray(shown.capabilities) ? shown.capabilities.includes(name) : undefined
      const info = fieldsOf(shown.model_info)
      const largestWindow = tokens(info[`${info['general.architecture']}.context_length`])
      const remote = Boolean(shown.remote_host) || /[:-]cloud$/.test(model)
      const contextWindow = remote ? largestWindow : undefined
      // Its /v1 samples at 1.0 unless it is told otherwise, whatever the model's makers have set.
      const [temperature, top_p] = ['temperature', 'top_p'].map((name) => {
        const value = new RegExp(`^${name} +([\\d.]+)$`, 'm').exec(String(shown.parameters))?.[1]
        return value === undefined ? undefined : Number(value)
      })
      const sampling = { temperature, body: top_p === undefined ? undefined : { top_p } }
      return { vision: has('vision'), toolCalls: has('tools'), largestWindow, remote, contextWindow, ...sampling }
    },
    async current(ask, model) {
      const running = await ask('/api/ps')
      if (!isRecord(running)) return undefined
      const spellings = [model, `${model}:latest`].map((name) => name.toLowerCase())
      const own = listAt(running, 'models').find(({ name }) => spellings.includes(String(name).toLowerCase()))
      return own ? { contextWindow: tokens(own.context_length) } : {}
    },
  },
  llamacpp: {
    title: 'llama.cpp',
    remedy: 'Restart llama-server with a larger --ctx-size.',
    models: async (ask) => names(listAt(await ask('/v1/models'), 'data'), 'id'),
    async current(ask, model, load) {
      // A server of one model ignores the query. A router answers for the model that it names.
      const props = await ask(`/props?${new URLSearchParams({ model, autoload: String(load) })}`)
      if (!isRecord(props)) return undefined
      return {
        contextWindow: tokens(fieldsOf(props.default_generation_settings).n_ctx),
        vision: flag(fieldsOf(props.modalities).vision),
        toolCalls: flag(fieldsOf(props.chat_template_caps).supports_tools),
      }
    },
  },
  lmstudio: {
    title: 'LM Studio',
    remedy: 'Load the model in LM Studio with a larger context length.',
    async models(ask) {
      const chat = listAt(await ask('/api/v0/models'), 'data').filter(({ type }) => type !== 'embeddings')
      return names(chat, 'id')
    },
    // It takes tools for every model, with a prompt of its own where the template has none.
    async current(ask, model) {
      const own = listAt(await ask('/api/v0/models'), 'data').find(({ id }) => id === model)
      if (!own) return undefined
      const [contextWindow, largestWindow] = [tokens(own.loaded_context_length), tokens(own.max_context_length)]
      return { contextWindow, largestWindow, vision: own.type === 'vlm' }
    },
  },
  vllm: {
    title: 'vLLM',
    remedy: 'Restart vLLM with a larger --max-model-len.',
    models: async (ask) => names(listAt(await ask('/v1/models'), 'data'), 'id'),
    async current(ask, model) {
      const own = listAt(await ask('/v1/models'), 'data').find(({ id }) => id === model)
      return own && { contextWindow: tokens(own.max_model_len) }
    },
  },
}

function listAt(holder: unknown, key: string): Record<string, unknown>[] {
  const list = fieldsOf(holder)[key]
  return Array.isArray(list) ? list.filter(isRecord) : []
}

/** A name is shown to the user, who may paste it into a command. */
function names(models: readonly Record<string, unknown>[], key: string): string[] {
  return models.flatMap(({ [key]: name }) => (typeof name === 'string' && /^[\w./:@+-]{1,200}$/.test(name) ? name : []))
}

function tokens(value: unknown): number | undefined {
  return tokenCount(value) || undefined
}

function flag(value: unknown): boolean | undefined {
  return typeof value === 'boolean' ? value : undefined
}
