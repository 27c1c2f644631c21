import type { IncomingMessage } from 'node:http'
import { pipeline, type Readable } from 'node:stream'
import { createBrotliDecompress, createUnzip } from 'node:zlib'
import { oneLine, ToolError } from '../../api.ts'

const TEXT_TYPE = /^text\/|^application\/(x-)?(json|ndjson|xml|javascript|ecmascript|yaml|toml|sh)$|\+(json|xml|yaml)$/

export interface Body {
  /** The media type, or nothing if the server gave none. */
  type: string
  charset: string | undefined
  body: Buffer
  /** There was more than the limit. */
  cut: boolean
}

/** Reads a textual response, decompressed, up to `maxBytes`. Any other type is refused unread. */
export async function readBody(response: IncomingMessage, maxBytes: number): Promise<Body> {
  const header = response.headers['content-type']?.toLowerCase() ?? ''
  const type = header.split(/[;,]/)[0]?.trim() ?? ''
  if (type && !TEXT_TYPE.test(type)) throw unsupported(`is ${oneLine(type, 80)}`)
  const chunks: Buffer[] = []
  let size = 0
  for await (const chunk of decompressed(response)) {
    chunks.push(chunk)
    size += chunk.length
    if (size > maxBytes) break
  }
  const body = Buffer.concat(chunks, Math.min(size, maxBytes))
  if (!type && body.subarray(0, 1024).includes(0)) throw unsupported('is binary')
  return { type, charset: /charset=["']?([\w-]+)/.exec(header)?.[1], body, cut: size > maxBytes }
}

function decompressed(response: IncomingMessage): Readable {
  const coding = response.headers['content-encoding']?.trim().toLowerCase() || 'identity'
  if (coding === 'identity') return response
  if (!['gzip', 'x-gzip', 'deflate', 'br'].includes(coding)) throw unsupported(`is packed as ${oneLine(coding, 80)}`)
  // An error on either side reaches whoever reads the result.
  return pipeline(response, coding === 'br' ? createBrotliDecompress() : createUnzip(), () => {})
}

function unsupported(fault: string): ToolError {
  const message = `The answer ${fault}, and only HTML, text and JSON can be read. Download it with a command instead.`
  return new ToolError(message, { code: 'FETCH_UNSUPPORTED' })
}
