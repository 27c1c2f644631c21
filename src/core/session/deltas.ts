// A large content that is much like one in the same folder is kept as `NAME.delta`: a list of stretches of other files.
// What is new in it goes to `HASH.part`. Every file that a list names is named by its content, so no list goes stale.
// A list is JSON, `[[file, offset, length], ...]`, and names only whole blobs and parts, so deltas form no chains.
import { closeSync, existsSync, openSync, readFileSync, readSync } from 'node:fs'
import { join } from 'node:path'
import { crc32 } from 'node:zlib'
import { attempt } from '../protocol/attempt.ts'
import { sha256 } from '../protocol/hash.ts'

export const DELTA = '.delta'
/** Below this, two files in place of one save nothing. */
export const MIN_DELTA_BYTES = 16 * 1024

const MIN_CHUNK = 4096
const MAX_CHUNK = 32 * 1024
/** One place in 4,096 ends a chunk. The high bits of the rolling hash depend on the last 32 bytes. */
const BOUNDARY = 0xfff << 20
/** About 2 GB of content. */
const MAX_KNOWN_CHUNKS = 250_000
const SOURCE = /^[\da-f]+(?:\.part)?$/
/** Stands for the part that is being made. */
const NEW = ''

export type Stretch = [file: string, offset: number, length: number]

/** The files that hold a content, to be written in order. `written` lets later contents build on them. */
export interface Encoding {
  files: [name: string, bytes: Uint8Array][]
  written(): void
}

interface Chunk {
  key: number
  start: number
  end: number
}

/** Finds what a content shares with those that it has been given, so it needs no stored index. */
export class Likeness {
  readonly #chunks = new Map<number, Stretch>()
  readonly #learnt = new Set<string>()

  /** Takes note of a content that is there already, whole or as `list`, so that its next version can build on it. */
  learn(name: string, bytes: Uint8Array, list: readonly Stretch[] = [[name, 0, bytes.length]]): void {
    if (!this.#learnt.has(name)) this.#note(name, chunksOf(bytes), list)
  }

  /**
   * The ways to keep a new content: `whole`, and as a `delta` if that saves half. A key is only a checksum, and a file
   * may have been damaged since, so a delta must be tried before it is kept.
   */
  encodings(name: string, bytes: Uint8Array): { whole: Encoding; delta?: Encoding & { list: Stretch[] } } {
    const chunks = chunksOf(bytes)
    const added = new Map<number, Stretch>()
    const fresh: Uint8Array[] = []
    const list: Stretch[] = []
    let size = 0
    for (const { key, start, end } of chunks) {
      let stretch = this.#chunks.get(key) ?? added.get(key)
      if (!stretch) {
        stretch = [NEW, size, end - start]
        added.set(key, stretch)
        fresh.push(bytes.subarray(start, end))
        size += end - start
      }
      const last = list.at(-1)
      if (last?.[0] === stretch[0] && last[1] + last[2] === stretch[1]) last[2] += stretch[2]
      else list.push([...stretch])
    }
    const whole: Encoding = {
      files: [[name, bytes]],
      written: () => this.#note(name, chunks, [[name, 0, bytes.length]]),
    }
    if (size > bytes.length / 2) return { whole }
    const part = Buffer.concat(fresh)
    const partName = `${sha256(part)}.part`
    for (const stretch of list) stretch[0] ||= partName
    const files: Encoding['files'] = size > 0 ? [[partName, part]] : []
    files.push([name + DELTA, Buffer.from(JSON.stringify(list))])
    return { whole, delta: { files, list, written: () => this.#note(name, chunks, list) } }
  }

  #note(name: string, chunks: readonly Chunk[], list: readonly Stretch[]): void {
    if (this.#chunks.size > MAX_KNOWN_CHUNKS) for (const known of [this.#chunks, this.#learnt]) known.clear()
    this.#learnt.add(name)
    let [at, from] = [0, 0]
    for (const [file, offset, length] of list) {
      for (let chunk = chunks[at]; chunk && chunk.end <= from + length; chunk = chunks[++at])
        this.#chunks.set(chunk.key, [file, offset + chunk.start - from, chunk.end - chunk.start])
      from += length
    }
  }
}

/** The contents of one folder. */
export class Deltas {
  readonly #folder: string
  readonly #likeness = new Likeness()

  constructor(folder: string) {
    this.#folder = folder
  }

  /** The content `name`, unchecked, if it is kept as a delta. It throws if a part of it is lost. */
  read(name: string): Buffer | undefined {
    const list = this.#listOf(name)
    return list && this.#join(list)
  }

  /** Takes note of a content that is there already, so that its next version can build on it. */
  learn(name: string, bytes: Uint8Array): void {
    if (bytes.length < MIN_DELTA_BYTES) return
    this.#likeness.learn(name, bytes, existsSync(join(this.#folder, name)) ? undefined : this.#listOf(name))
  }

  /** How to keep a new content: as a delta if that saves half, or else whole, under `name`. */
  encode(name: string, bytes: Uint8Array): Encoding {
    if (bytes.length < MIN_DELTA_BYTES) return { files: [[name, bytes]], written() {} }
    const { whole, delta } = this.#likeness.encodings(name, bytes)
    return delta && attempt(() => this.#join(delta.list, new Map(delta.files)).equals(bytes)) ? delta : whole
  }

  #listOf(name: string): Stretch[] | undefined {
    const file = join(this.#folder, name + DELTA)
    return existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : undefined
  }

  #join(list: readonly Stretch[], unwritten?: ReadonlyMap<string, Uint8Array>): Buffer {
    const bytes = Buffer.allocUnsafe(list.reduce((sum, [, , length]) => sum + length, 0))
    let at = 0
    for (const [file, offset, length] of list) {
      const into = bytes.subarray(at, at + length)
      at += length
      const part = unwritten?.get(file)
      if (part) into.set(part.subarray(offset, offset + length))
      else if (SOURCE.test(file)) fill(into, join(this.#folder, file), offset)
      else throw new Error('its list of parts is damaged')
    }
    return bytes
  }
}

function fill(into: Buffer, file: string, offset: number): void {
  const fd = openSync(file, 'r')
  try {
    for (let filled = 0; filled < into.length; ) {
      const count = readSync(fd, into, filled, into.length - filled, offset + filled)
      if (count === 0) throw new Error(`${file} is cut short`)
      filled += count
    }
  } finally {
    closeSync(fd)
  }
}

/** Cuts where the content says, so that an edit moves no cut but those beside it. */
function chunksOf(bytes: Uint8Array): Chunk[] {
  const chunks: Chunk[] = []
  for (let start = 0; start < bytes.length; ) {
    const end = cutAfter(bytes, start)
    chunks.push({ key: crc32(bytes.subarray(start, end)) * 2 * MAX_CHUNK + end - start, start, end })
    start = end
  }
  return chunks
}

/** A number for each byte, made on first use, since few runs store a large file. */
let gear: Int32Array | undefined

function cutAfter(bytes: Uint8Array, start: number): number {
  gear ??= Int32Array.from({ length: 256 }, (_, byte) => Math.imul(crc32(Uint8Array.of(byte)), 0x9e3779b1))
  const limit = Math.min(start + MAX_CHUNK, bytes.length)
  let hash = 0
  for (let at = start + MIN_CHUNK - 32; at < limit; at++) {
    hash = ((hash << 1) + (gear[bytes[at] as number] as number)) | 0
    if ((hash & BOUNDARY) === 0 && at >= start + MIN_CHUNK) return at + 1
  }
  return limit
}
