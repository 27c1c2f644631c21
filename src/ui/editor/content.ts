import { randomUUID } from 'node:crypto'
import type { ContentBlock, SessionUpdate, ToolCallContent } from '@agentclientprotocol/sdk'
import type { Blobs } from '../../core/protocol/agent.ts'
import type { ImageRef } from '../../core/protocol/messages.ts'
import type { Reply } from '../view/exchange.ts'
import { visibleLines } from '../view/visible.ts'
import { fenced, tableLines } from '../view/wording.ts'

/** What a command gave, as a message in the chat. */
export function repliesOf(replies: readonly Reply[]): SessionUpdate[] {
  const text = replies.flatMap(markdownOf).join('\n\n')
  return text ? [message(text)] : []
}

/** Markdown, as a message of its own in the chat. */
export function message(text: string, messageId: string = randomUUID()): SessionUpdate {
  return { sessionUpdate: 'agent_message_chunk', messageId, content: textBlock(`\n\n${text}\n\n`) }
}

function markdownOf(reply: Reply): string[] {
  switch (reply.kind) {
    case 'text':
    case 'draft':
      return [block([reply.text])]
    case 'table': {
      const { title, headings, rows, notes = [] } = reply
      return [block([...(title ? [title] : []), ...tableLines(headings ? [headings, ...rows] : rows), ...notes])]
    }
    case 'menu':
      return [block([reply.title, ...tableLines(reply.choices.map(({ command, label }) => [command, label]))])]
    case 'diff':
      return reply.files.map(({ path, status, patch }) => block([`${status} ${path}`, patch], 'diff'))
    case 'key':
    case 'keys':
    case 'quit':
      return []
  }
}

function block(lines: readonly string[], language?: string): string {
  return fenced(lines.flatMap((line) => visibleLines(line)).join('\n'), language)
}

export function textBlock(text: string): ContentBlock {
  return { type: 'text', text }
}

/** Markdown, as part of a tool call. */
export function prose(text: string): ToolCallContent {
  return { type: 'content', content: textBlock(text) }
}

/** Logged images as content. One whose blob is gone, as after an import, is named instead. */
export function imageBlocks(images: readonly ImageRef[] | undefined, blobs: Blobs): Promise<ContentBlock[]> {
  const load = ({ blob, mediaType }: ImageRef): Promise<ContentBlock> =>
    blobs.get(blob).then(
      (bytes) => ({ type: 'image', mimeType: mediaType, data: Buffer.from(bytes).toString('base64') }),
      () => textBlock('[An image that is no longer stored]'),
    )
  return Promise.all(images?.map(load) ?? [])
}

/** Words of the harness's own, set apart from the model's. */
export function remark(text: string, messageId?: string): SessionUpdate {
  return message(text.replace(/^/gm, '> '), messageId)
}
