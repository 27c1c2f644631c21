import { createHash, type Hash } from 'node:crypto'
import { TextDecoder } from 'node:util'
import {
  type Agent,
  count,
  describeImage,
  encodingOf,
  type ImageFacts,
  type ImageRef,
  isBinary,
  looksLikeImage,
  MAX_IMAGE_BYTES,
  NOT_UTF8,
  type PluginContext,
  realName,
  sha256,
  storeImage,
  type Tool,
  type ToolContext,
  ToolError,
} from '../../api.ts'
import { numbered, Page } from './page.ts'
import { explained, MAX_FILE_BYTES, missingFile, regularFile, targetOf, twinNote } from './target.ts'

interface ReadArgs {
  file_path: string
  offset?: number
  limit?: number
}

interface ReadValue {
  path: string
  binary: boolean
  /** Set for text that is not UTF-8 and has no byte order mark. */
  unknownEncoding?: true
  bytes: number
  lines: string[]
  firstLine: number
  /** Absent when the file was too large to read to its end. */
  totalLines?: number
  sha256?: string
  image?: ImageFacts & ImageRef
  /** A line to add to the result. */
  note?: string
}

type Chunks = Iterable<Uint8Array> | AsyncIterable<Uint8Array>

/** Enough of a file's start to tell an image by. */
const SIGNATURE_BYTES = 64
const BLOB = /^blob:([0-9a-f]{64})$/

/** The `read` tool. */
export function readTool(ctx: PluginContext): Tool<ReadArgs, ReadValue> {
  return {
    name: 'read',
    description:
      'Read a text file, or view a PNG, JPEG, GIF or WebP. Line numbers and their tabs are not in the file. ' +
      'Up to 2000 lines or 50 kB.',
    parameters: {
      type: 'object',
      properties: {
        file_path: { type: 'string', minLength: 1 },
        offset: { type: 'integer', minimum: 0, description: 'First line, from 1' },
        limit: { type: 'integer', minimum: 1, description: 'Number of lines' },
      },
      required: ['file_path'],
    },
    output: {
      type: 'object',
      properties: {
        path: { type: 'string' },
        binary: { type: 'boolean' },
        unknownEncoding: { type: 'boolean' },
        bytes: { type: 'integer' },
        lines: { type: 'array', items: { type: 'string' } },
        firstLine: { type: 'integer' },
        totalLines: { type: 'integer' },
        sha256: { type: 'string' },
        image: { type: 'object' },
        note: { type: 'string' },
      },
      required: ['path', 'binary', 'bytes', 'lines', 'firstLine'],
    },
    idempotent: true,
    usesMachine: true,
    inCopy: (args, move) => ({ ...args, file_path: move(args.file_path) }),
    intents: async ({ file_path }, { agent }) =>
      BLOB.test(file_path) ? [] : [{ action: 'read', resource: await realName(ctx.machine.of(agent), file_path) }],
    async execute(args, context) {
      const hash = BLOB.exec(args.file_path)?.[1]
      if (hash) {
        const blob = await loadBlob(context.agent, hash)
        const value = await scan(args.file_path, [blob], blob.length, args)
        return value.binary ? withImage(value, Buffer.from(blob), args.file_path, context) : value
      }
      const target = targetOf(ctx, context)
      return explained('read', target, async () => {
        const stats = await regularFile(target)
        if (!stats) throw await missingFile(target)
        const { machine, path } = target
        const { size } = stats
        const value = await scan(path, machine.read(path, { size, signal: context.signal }), size, args)
        Object.assign(value, await twinNote(target, args.file_path))
        if (!value.binary || !looksLikeImage(await machine.readStart(path, stats, SIGNATURE_BYTES))) return value
        return withImage(value, await machine.readStart(path, stats, MAX_IMAGE_BYTES + 1), target.shown, context)
      })
    },
    render(value) {
      const { unknownEncoding, image, note = '' } = value
      if (unknownEncoding)
        return `${renderText(value)}\n[The file ${NOT_UTF8}: only its ASCII is shown rightly.]${note}`
      if (!image) return renderText(value) + note
      const { blob, mediaType } = image
      return { content: `[An image: ${describeImage(image, value.bytes)}.]${note}`, images: [{ blob, mediaType }] }
    },
    details: ({ path, sha256 }) => (sha256 ? { path, seen: sha256 } : undefined),
    present: ({ file_path, offset }, { value }) => ({
      kind: 'file',
      verb: 'Read',
      file: file_path,
      line: offset,
      summary: value && extentOf(value),
    }),
  }
}

async function loadBlob(agent: Agent, hash: string): Promise<Uint8Array> {
  try {
    return await agent.blobs.get(hash)
  } catch (error) {
    throw new ToolError(`This session holds no blob ${hash}.`, { code: 'FILE_NOT_FOUND', cause: error })
  }
}

/** Stores a binary that is an image. Only binaries get here, so a text read pays nothing for images. */
async function withImage(
  value: ReadValue,
  bytes: Buffer,
  shown: string,
  { agent, signal }: ToolContext,
): Promise<ReadValue> {
  if (!looksLikeImage(bytes)) return value
  const found = await storeImage(bytes, agent.blobs, signal)
  if ('fault' in found) {
    const wayOut = 'Make a smaller or repaired copy with a command, such as magick or sips, and read that.'
    throw new ToolError(`The image ${shown} cannot be shown: ${found.fault}. ${wayOut}`, { code: 'BAD_IMAGE' })
  }
  const { bytes: _stored, ...image } = found
  return { ...value, image }
}

/** Reads to the end, for the hash and the line count, unless the file is too large to be worth it. */
async function scan(path: string, chunks: Chunks, size: number, { offset, limit }: ReadArgs): Promise<ReadValue> {
  const page = new Page(offset, limit)
  const hash = new RunningHash()
  let decoder: TextDecoder | undefined
  let unknownEncoding = false
  let binary = false
  let bytes = 0
  let bytesOnPage = 0
  let complete = true
  for await (const chunk of chunks) {
    if (!decoder) {
      const encoding = encodingOf(chunk, chunk.length < size)
      binary = isBinary(chunk)
      unknownEncoding = !binary && !encoding
      decoder = new TextDecoder(encoding)
    }
    if (!binary) page.push(decoder.decode(chunk, { stream: true }))
    hash.update(chunk)
    bytes += chunk.length
    if (page.reached) bytesOnPage += chunk.length
    const answered = binary || page.overflowed || bytesOnPage > MAX_FILE_BYTES
    if (answered && bytes !== size && Math.max(size, bytes) > MAX_FILE_BYTES) {
      complete = false
      break
    }
  }
  if (complete && decoder && !binary) page.push(decoder.decode())
  page.end()
  const { lines, firstLine, lineCount } = page
  const value = {
    path,
    binary,
    bytes: Math.max(size, bytes),
    lines,
    firstLine,
    ...(unknownEncoding && { unknownEncoding }),
  }
  return complete ? Object.assign(value, { totalLines: lineCount, sha256: hash.digest() }) : value
}

function extentOf({ image, binary, bytes, lines, firstLine, totalLines }: ReadValue): string {
  if (image) return `an image: ${describeImage(image, bytes)}`
  if (binary) return `a binary file of ${count(bytes, 'byte')}`
  if (lines.length === 0) return totalLines === 0 ? 'the file is empty' : `there is no line ${firstLine}`
  const lastLine = firstLine + lines.length - 1
  if (lastLine === totalLines) return count(lines.length, 'line')
  return `lines ${firstLine}-${lastLine} of ${totalLines ?? `a file of ${count(bytes, 'byte')}`}`
}

function renderText({ binary, bytes, lines, firstLine, totalLines }: ReadValue): string {
  if (binary) return `[A binary file of ${count(bytes, 'byte')}. Inspect it with a command, such as file or xxd.]`
  if (totalLines === 0) return '[The file is empty.]'
  if (lines.length === 0) return `[There is no line ${firstLine}: the file has ${count(totalLines ?? 0, 'line')}.]`
  const text = numbered(lines, firstLine)
  const lastLine = firstLine + lines.length - 1
  if (lastLine === totalLines) return text
  const whole = totalLines ?? `a file of ${count(bytes, 'byte')}`
  return `${text}\n[Lines ${firstLine}-${lastLine} of ${whole}. Go on with offset ${lastLine + 1}.]`
}

/** The SHA-256 of bytes that come in chunks. Most come in one, which needs no `Hash` and takes a third of the time. */
export class RunningHash {
  #earlier: Hash | undefined
  #last: Uint8Array | undefined

  /** `chunk` must stay as it is until the next call. */
  update(chunk: Uint8Array): void {
    if (this.#last) this.#earlier = (this.#earlier ?? createHash('sha256')).update(this.#last)
    this.#last = chunk
  }

  digest(): string {
    const last = this.#last ?? ''
    return this.#earlier?.update(last).digest('hex') ?? sha256(last)
  }
}
