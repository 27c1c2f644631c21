// For a model whose chat template has no place for tools. The form is that of Hermes, which most open models know.
import type { Block, Message } from '../../protocol/messages.ts'
import type { RequestHeader } from '../../protocol/requests.ts'

/** A model that was not trained on results otherwise calls again, and never answers. */
const AFTER_RESULTS = 'If the task is done, tell me the result in words.'

/** `header` with its tools in the system prompt. */
export function toolsAsText(header: RequestHeader): RequestHeader {
  if (header.tools.length === 0) return header
  const listed = header.tools.map(({ name, description, parameters }) =>
    JSON.stringify({ type: 'function', function: { name, description, parameters } }),
  )
  const text = [
    'You have these tools:',
    `<tools>\n${listed.join('\n')}\n</tools>`,
    // Told of the tag for results, a small model writes its calls in that.
    'To use one, reply in exactly this format:',
    callAsText('TOOL', '{"ARGUMENT": "VALUE"}'),
  ].join('\n')
  return { ...header, system: [...header.system, { id: 'tools', source: 'plugin:core', text }], tools: [] }
}

/** `message` with its calls as the assistant's text, or its results as the user's. */
export function messageAsText(message: Message): Message {
  switch (message.role) {
    case 'user':
      return message
    case 'assistant': {
      const blocks = message.blocks.map(
        (block): Block =>
          block.kind === 'call' ? { kind: 'text', text: callAsText(block.name, block.arguments) } : block,
      )
      return { ...message, blocks }
    }
    case 'results': {
      // A result that held the closing tag could go on in the user's voice.
      const texts = message.results.map(({ content }) => content.replaceAll('</tool_response>', '<\\/tool_response>'))
      const content = [...texts.map((text) => `<tool_response>\n${text}\n</tool_response>`), AFTER_RESULTS].join('\n')
      const images = message.results.flatMap((result) => result.images ?? [])
      return { role: 'user', seq: message.seq, source: 'plugin:core', content, images }
    }
  }
}

function callAsText(name: string, args: string): string {
  return `<tool_call>\n{"name": ${JSON.stringify(name)}, "arguments": ${args}}\n</tool_call>`
}
