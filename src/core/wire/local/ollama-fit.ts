// Ollama drops the oldest messages of a prompt that is too long, says nothing, and has no way to count tokens.
// So it is asked to render the prompt without answering it, behind a marker that would be the first to go.
import { isRecord, type JsonObject } from '../../protocol/json.ts'
import type { Ask } from './kinds.ts'

/** The fields of a Chat Completions message that take up room. */
interface ChatMessage {
  role: string
  content: string | null | { text?: string; image_url?: { url: string } }[]
  reasoning?: string
  tool_calls?: { function: { name: string; arguments: string } }[]
}

const MARKER = 'reprise-5f1c9e07'

/** Whether Ollama would cut the Chat Completions request `body`. It loads the model. False if Ollama cannot say. */
export async function wouldBeCut(ask: Ask, body: string): Promise<boolean> {
  const { model, tools, messages } = JSON.parse(body) as {
    model: string
    tools?: JsonObject[]
    messages: ChatMessage[]
  }
  const marker = ['user', 'assistant'].map((role) => ({ role, content: role === 'user' ? MARKER : 'OK' }))
  const marked = messages.toSpliced(messages[0]?.role === 'system' ? 1 : 0, 0, ...marker)
  // A version from before `_debug_render_only` answers instead, with one token.
  const settings = { stream: false, _debug_render_only: true, options: { num_predict: 1 } }
  const answer = await ask('/api/chat', { model, tools, messages: marked.map(nativeMessage), ...settings })
  const rendered = isRecord(answer) && isRecord(answer._debug_info) && answer._debug_info.rendered_template
  return typeof rendered === 'string' && !rendered.includes(MARKER)
}

function nativeMessage({ role, content, reasoning, tool_calls }: ChatMessage): JsonObject {
  const parts = Array.isArray(content) ? content : [{ text: content ?? '' }]
  return {
    role,
    content: parts.map(({ text }) => text ?? '').join(''),
    images: parts.flatMap(({ image_url }) => image_url?.url.replace(/^data:[^,]*,/, '') ?? []),
    thinking: reasoning,
    tool_calls: tool_calls?.map(({ function: { name, arguments: args } }) => ({
      function: { name, arguments: JSON.parse(args) },
    })),
  }
}
