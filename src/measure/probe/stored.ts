import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { brotliDecompressSync, constants, gunzipSync } from 'node:zlib'
import { Decompress } from 'fzstd'

/** Text counts as found where this many letters in a row are found. Shorter matches happen by chance. */
const WINDOW = 16

/** How much of a text was found, in letters and digits, and its longest stretch that was not. */
export interface Coverage {
  size: number
  found: number
  gap: string
}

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

/** The letters and digits of `text`, which are the same under any depth of JSON quoting, and any layout. */
function letters(text: string): string {
  return text
    .replace(/\\+u([0-9a-f]{4})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)))
    .replace(/\\+[nrtbf]|[^\p{L}\p{N}]/gu, '')
}

/** Looks for each of `texts` in `stored`, piece by piece: a store may split a text, or a request join several. */
export function coverage(texts: readonly string[], stored: readonly string[]): Map<string, Coverage> {
  const store = stored.map(letters).join('\n')
  const wanted = new Map(texts.map((text) => [text, letters(text)]))
  const missing = new Set<string>()
  for (const text of wanted.values()) {
    for (let at = 0; at + WINDOW <= text.length; at++) missing.add(text.slice(at, at + WINDOW))
  }
  for (let at = 0; at + WINDOW <= store.length && missing.size > 0; at++) missing.delete(store.slice(at, at + WINDOW))

  const cover = (text: string): Coverage => {
    const size = text.length
    if (size < WINDOW) return store.includes(text) ? { size, found: size, gap: '' } : { size, found: 0, gap: text }
    let [found, reached, gap] = [0, 0, '']
    const skipTo = (at: number): void => {
      if (at - reached > gap.length) gap = text.slice(reached, at)
    }
    for (let at = 0; at + WINDOW <= size; at++) {
      if (missing.has(text.slice(at, at + WINDOW))) continue
      skipTo(at)
      found += at + WINDOW - Math.max(at, reached)
      reached = at + WINDOW
    }
    skipTo(size)
    return { size, found, gap }
  }
  return new Map([...wanted].map(([text, reduced]) => [text, cover(reduced)]))
}
