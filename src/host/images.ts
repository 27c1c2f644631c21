import { imageDimensionsFromData } from 'image-dimensions'

// The strictest provider's limits. An image that one refuses would fail every later request of the session.
export const MAX_IMAGE_BYTES = 3_750_000
const MAX_IMAGE_SIDE = 8000

/** An image that every provider takes. */
export interface ImageFacts {
  mediaType: string
  width: number
  height: number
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

/** Whether `bytes` start as a PNG, JPEG, GIF or WebP does. */
export function looksLikeImage(bytes: Buffer): boolean {
  return formatOf(bytes) !== undefined
}

/** What an image is, or why a provider would refuse it. It goes by the bytes: names and labels lie, and providers check. */
export function inspectImage(bytes: Buffer): ImageFacts | { fault: string } {
  if (bytes.length > MAX_IMAGE_BYTES) return { fault: `it is over ${MAX_IMAGE_BYTES / 1e6} MB` }
  const format = formatOf(bytes)
  if (!format) return { fault: 'it is not a PNG, JPEG, GIF or WebP' }
  const { width = 0, height = 0 } = imageDimensionsFromData(bytes) ?? {}
  if (Math.max(width, height) > MAX_IMAGE_SIDE) return { fault: `a side is over ${MAX_IMAGE_SIDE} pixels` }
  if (!width || !height || !format.isWhole(bytes)) return { fault: 'it is truncated or corrupt' }
  return { mediaType: `image/${format.type}`, width, height }
}

/** "image/png, 640x480 pixels, 5120 bytes". */
export function describeImage({ mediaType, width, height }: ImageFacts, bytes: number): string {
  return `${mediaType}, ${width}x${height} pixels, ${bytes} bytes`
}

function formatOf(bytes: Buffer): Format | undefined {
  const start = bytes.toString('latin1', 0, 12)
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
