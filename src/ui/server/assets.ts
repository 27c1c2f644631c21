import { readFileSync } from 'node:fs'
import { extname } from 'node:path'
import { gzipSync } from 'node:zlib'
import type { Context } from 'hono'
import { RepriseError } from '../../core/protocol/errors.ts'

/** The build puts the client beside the folder of this code's chunk. */
const FOLDER = new URL('../web/', import.meta.url)
const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
}

/** Serves the client's files. They hold no secret, so a page without the token can still say what is missing. */
export function serveAsset(c: Context): Response {
  const name = c.req.path === '/' ? 'index.html' : c.req.path.slice(1)
  const type = TYPES[extname(name)]
  const bytes = type && /^[\w-]+\.\w+$/.test(name) ? read(name) : undefined
  if (!type || !bytes) throw new RepriseError('NOT_FOUND', 'there is no such page. The workbench is at /.')
  // All but the page itself is named for its content.
  if (name !== 'index.html') c.header('Cache-Control', 'max-age=31536000, immutable')
  const headers = { 'Content-Type': type, Vary: 'Accept-Encoding' }
  if (!/\bgzip\b/.test(c.req.header('accept-encoding') ?? '')) return c.body(bytes, 200, headers)
  return c.body(gzipSync(bytes), 200, { ...headers, 'Content-Encoding': 'gzip' })
}

function read(name: string): Uint8Array<ArrayBuffer> | undefined {
  try {
    return readFileSync(new URL(name, FOLDER))
  } catch {
    return undefined
  }
}
