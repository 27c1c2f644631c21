import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client'
import type { Blobs, ImageRef } from '../../api.ts'
import { fitImage, labelImage } from '../../machine/images.ts'

const MAX_IMAGES = 20

/** What the model reads of a result. */
export interface Rendered {
  content: string
  images?: ImageRef[]
}

/** A result's blocks as text, with its images stored in `blobs`. What cannot be shown is named in its place. */
export async function renderResult(result: CallToolResult, blobs: Blobs): Promise<Rendered> {
  const images: ImageRef[] = []
  async function attach(base64: string): Promise<string> {
    if (images.length === MAX_IMAGES) return `[An image was left out: a result may have ${MAX_IMAGES}.]`
    const found = await fitImage(Buffer.from(base64, 'base64'))
    if ('fault' in found) return `[An image was left out: ${found.fault}.]`
    return labelImage(found, images.push({ blob: await blobs.put(found.bytes), mediaType: found.mediaType }))
  }
  const blocks = result.content ?? []
  const parts: string[] = []
  for (const block of blocks) parts.push(await renderBlock(block, attach))
  if (result.structuredContent !== undefined && !blocks.some((block) => block.type === 'text' && block.text)) {
    parts.push(JSON.stringify(result.structuredContent))
  }
  return { content: parts.join('\n'), ...(images.length > 0 && { images }) }
}

async function renderBlock(block: ContentBlock, attach: (base64: string) => Promise<string>): Promise<string> {
  switch (block.type) {
    case 'text':
      return block.text
    case 'image':
      return attach(block.data)
    case 'audio':
      return `[Audio (${block.mimeType}) was left out.]`
    case 'resource_link':
      return `[Resource ${block.uri}] ${[block.name, block.description].filter(Boolean).join(': ')}`
    case 'resource': {
      const { resource } = block
      const label = `[Resource ${resource.uri}]`
      if ('text' in resource) return `${label}\n${resource.text}`
      const { blob, mimeType = 'binary data' } = resource
      if (mimeType.startsWith('image/')) return `${label} ${await attach(blob)}`
      const bytes = Buffer.from(blob, 'base64')
      if (mimeType.startsWith('text/')) return `${label}\n${bytes}`
      return `${label} ${bytes.length} bytes of ${mimeType}, not shown.`
    }
  }
}
