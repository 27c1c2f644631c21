import { imageDimensionsFromData } from 'image-dimensions'
import type { Blobs } from '../core/protocol/agent.ts'

// What every provider takes: 4 MB in base64, and Anthropic's side for a request with more than 20 images.
const MAX_SHOWN_BYTES = 3_000_000
const MAX_SHOWN_SIDE = 2000
/** The largest image that is scaled to fit. */
export const MAX_IMAGE_BYTES = 50_000_000
/** A small file can hold enough pixels to fill the memory. This admits a 64-megapixel camera. */
const MAX_IMAGE_PIXELS = 65_000_000

/** How much of a file `looksLikeImage` needs. */
export const SIGNATURE_BYTES = 12

/** An image's type and size. */
export interface ImageFacts {
  mediaType: string
  width: number
  height: number
  /** Of an image that was made to fit, the size of its source. */
  original?: { width: number; height: number }
}

/** An image that every provider takes. */
export interface FittedImage extends ImageFacts {
  bytes: Buffer
}

/** A fitted image among a session's blobs. `bytes` is its size there. */
export interface StoredImage extends ImageFacts {
  blob: string
  bytes: number
}

interface Format {
  type: string
  /** Matches the first bytes, read as Latin-1. */
  signature: RegExp
  isWhole(bytes: Buffer): boolean
}

const FORMATS: readonly Format[] = [
  { type: 'png', signature: /^\x89PNG\r\n/, isWhole: isWholePng },
  { type: 'jpeg', signature: /^\xff\xd8\xff/, isWhole: isWholeJpeg },
  { type: 'gif', signature: /^GIF8[79]a/, isWhole: isWholeGif },
  { type: 'webp', signature: /^RIFF.{4}WEBP/s, isWhole: (bytes) => bytes.readUInt32LE(4) + 8 <= bytes.length },
]

/** Whether `bytes` start as a PNG, JPEG, GIF or WebP does. The first 12 are enough. */
export function looksLikeImage(bytes: Buffer): boolean {
  return formatOf(bytes) !== undefined
}

/** What an image is, or why it is unusable. It goes by the bytes: names and labels lie, and providers check. */
export function inspectImage(bytes: Buffer): ImageFacts | { fault: string } {
  if (bytes.length > MAX_IMAGE_BYTES) return { fault: `it is over ${MAX_IMAGE_BYTES / 1e6} MB` }
  const format = formatOf(bytes)
  if (!format) return { fault: 'it is not a PNG, JPEG, GIF or WebP' }
  const { width = 0, height = 0 } = imageDimensionsFromData(bytes) ?? {}
  if (width * height > MAX_IMAGE_PIXELS) {
    return { fault: `at ${width}x${height}, it is over ${MAX_IMAGE_PIXELS / 1e6} million pixels` }
  }
  if (!width || !height || !format.isWhole(bytes)) return { fault: 'it is truncated or corrupt' }
  return { mediaType: `image/${format.type}`, width, height }
}

/** The image as a model may be sent it: the same bytes if they are within the providers' limits, else a scaled copy. */
export async function fitImage(bytes: Buffer, signal?: AbortSignal): Promise<FittedImage | { fault: string }> {
  const facts = inspectImage(bytes)
  if ('fault' in facts) return facts
  const { mediaType, width, height } = facts
  if (bytes.length <= MAX_SHOWN_BYTES && Math.max(width, height) <= MAX_SHOWN_SIDE) return { ...facts, bytes }
  const { scaleImage } = await import('./image-scaling.ts')
  const scaled = await scaleImage({ bytes, mediaType, maxSide: MAX_SHOWN_SIDE, maxBytes: MAX_SHOWN_BYTES }, signal)
  return 'fault' in scaled ? scaled : { ...scaled, bytes: Buffer.from(scaled.bytes) }
}

/** Makes an image fit every provider, and stores it for a result or a message to show. A `fault` says why it cannot. */
export async function storeImage(
  source: Buffer,
  blobs: Pick<Blobs, 'put'>,
  signal?: AbortSignal,
): Promise<StoredImage | { fault: string }> {
  const image = await fitImage(source, signal)
  return 'fault' in image ? image : { ...image, bytes: image.bytes.length, blob: await blobs.put(image.bytes) }
}

/** "image/png, 640x480 pixels, 5120 bytes", or both sizes of an image that was made to fit. */
export function describeImage({ mediaType, width, height, original }: ImageFacts, bytes: number): string {
  if (original) return `${original.width}x${original.height} pixels, shown as ${mediaType} at ${width}x${height}`
  return `${mediaType}, ${width}x${height} pixels, ${bytes} bytes`
}

/** "[Image 2]" for the second of a message or a result, with both sizes if it was made to fit. */
export function labelImage(image: StoredImage, position?: number): string {
  const name = position ? `Image ${position}` : 'An attached image'
  return image.original ? `[${name}: ${describeImage(image, image.bytes)}]` : `[${name}]`
}

function formatOf(bytes: Buffer): Format | undefined {
  const start = bytes.toString('latin1', 0, SIGNATURE_BYTES)
  return FORMATS.find(({ signature }) => signature.test(start))
}

/** Each chunk is a length, a name, data and a checksum. They must lead through pixels to the end marker. */
function isWholePng(bytes: Buffer): boolean {
  let hasPixels = false
  for (let at = 8; at + 12 <= bytes.length; at += 12 + bytes.readUInt32BE(at)) {
    const chunk = bytes.toString('latin1', at + 4, at + 8)
    if (chunk === 'IEND') return hasPixels
    hasPixels ||= chunk === 'IDAT'
  }
  return false
}

/** Segments are skipped by length up to the first scan, since a thumbnail in one has an end marker of its own. */
function isWholeJpeg(bytes: Buffer): boolean {
  for (let at = 2; at + 4 <= bytes.length; ) {
    if (bytes[at] !== 0xff || bytes[at + 1] === 0xff) at++
    else if (bytes[at + 1] === 0xda) return bytes.includes('\xff\xd9', at, 'latin1')
    else at += 2 + bytes.readUInt16BE(at + 2)
  }
  return false
}

/** Frames (`,`) and extensions (`!`) each end in a run of sized blocks. They must lead to the trailer (`;`). */
function isWholeGif(bytes: Buffer): boolean {
  const paletteBytes = (flags = 0): number => (flags & 0x80 ? 6 << (flags & 7) : 0)
  let hasPixels = false
  for (let at = 13 + paletteBytes(bytes[10]); at < bytes.length; at++) {
    const block = bytes.toString('latin1', at, at + 1)
    if (block === ';') return hasPixels
    if (block !== ',' && block !== '!') return false
    hasPixels ||= block === ','
    at += block === ',' ? 11 + paletteBytes(bytes[at + 9]) : 2
    while (bytes[at]) at += 1 + bytes.readUInt8(at)
  }
  return false
}
