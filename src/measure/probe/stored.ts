import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { brotliDecompressSync, constants, gunzipSync } from 'node:zlib'
import { Decompress } from 'fzstd'

/** The text of each file at or under `path`, decompressed if need be. A database is read as its raw pages. */
export function storedTexts(path: string): string[] {
  if (!existsSync(path)) return []
  const entries = statSync(path).isDirectory() ? readdirSync(path, { recursive: true, withFileTypes: true }) : undefined
  const files = entries?.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name)) ?? [path]
  return files.map((file) => decompressed(file, readFileSync(file)).toString())
}

function decompressed(file: string, bytes: Buffer): Buffer {
  const magic = bytes.toString('hex', 0, 4)
  const parts: Uint8Array[] = []
  try {
    if (magic.startsWith('1f8b')) return gunzipSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH })
    if (file.endsWith('.br')) return brotliDecompressSync(bytes)
    if (magic === '28b52ffd') new Decompress((part) => void parts.push(part.slice())).push(bytes, true)
  } catch {
    // A torn last frame does not take away those before it.
  }
  return parts.length > 0 ? Buffer.concat(parts) : bytes
}
