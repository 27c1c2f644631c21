import type { ContentBlock, ToolCallContent } from '@agentclientprotocol/sdk'
import type { Blobs } from '../../core/protocol/agent.ts'
import type { ImageRef } from '../../core/protocol/messages.ts'

export function textBlock(text: string): ContentBlock {
  return { type: 'text', text }
}

/** Markdown, as part of a tool call. */
export function prose(text: string): ToolCallContent {
  return { type: 'content', content: textBlock(text) }
}

/** Editors read text as Markdown. This fence is longer than any in `text`, so nothing in it can pass for ours. */
export function fenced(text: string, language = ''): string {
  const longest = (text.match(/`{3,}/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2)
  const fence = '`'.repeat(longest + 1)
  return `${fence}${language}\n${text.replace(/\n$/, '')}\n${fence}`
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
