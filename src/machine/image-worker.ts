// The thread that scales one image. WebAssembly never gives memory back, so the thread's end is what frees it.

import { parentPort, workerData } from 'node:worker_threads'
import photon, { type PhotonImage } from '@silvia-odwyer/photon-node'
import type { Scaled, ScalingJob } from './image-scaling.ts'

/** Rows of pixels from the top, each as red, green, blue and alpha. */
interface Pixels {
  data: Uint8Array
  width: number
  height: number
}

const ORIENTATION_TAG = 0x0112
const EXIF_LABEL = 'Exif\0\0'

const JPEG_QUALITIES = [90, 75]
/** How much smaller to go when no encoding fits, as with noise. */
const SHRINK = 0.8
const [WHITE, GREY] = [255, 160]
/** A colour with no channel under this is lost on white. */
const PALE = 200

function scale({ bytes, mediaType, maxSide, maxBytes }: ScalingJob): Scaled {
  const orientation = orientationOf(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), mediaType)
  const isPhoto = mediaType === 'image/jpeg'
  const decoded = photon.PhotonImage.new_from_byteslice(bytes)
  const source = isPhoto ? decoded : imageOf(opaque(pixelsOf(decoded)))
  const [width, height] = [source.get_width(), source.get_height()]
  const original = orientation > 4 ? { width: height, height: width } : { width, height }
  for (let ratio = Math.min(1, maxSide / Math.max(width, height)); ; ratio *= SHRINK) {
    const scaled = (side: number): number => Math.max(1, Math.round(side * ratio))
    const resized = photon.resize(source, scaled(width), scaled(height), photon.SamplingFilter.Lanczos3)
    const image = imageOf(upright(pixelsOf(resized), orientation))
    for (const encoded of encodings(image, isPhoto)) {
      if (encoded.bytes.length > maxBytes) continue
      return { ...encoded, width: image.get_width(), height: image.get_height(), original }
    }
  }
}

/** The best first. PNG keeps text sharp, but only makes a photo larger. */
function* encodings(image: PhotonImage, isPhoto: boolean): Generator<Pick<Scaled, 'bytes' | 'mediaType'>> {
  if (!isPhoto) yield { bytes: image.get_bytes(), mediaType: 'image/png' }
  for (const quality of JPEG_QUALITIES) yield { bytes: image.get_bytes_jpeg(quality), mediaType: 'image/jpeg' }
}

/** Puts a background behind the pixels, in place. Scaling and JPEG would both bring out the black under transparency. */
function opaque(pixels: Pixels): Pixels {
  const { data } = pixels
  const background = hasPaleEdges(data) ? GREY : WHITE
  for (let at = 0; at < data.length; at += 4) {
    const alpha = (data[at + 3] ?? 0) / 255
    if (alpha === 1) continue
    for (let i = at; i < at + 3; i++) data[i] = Math.round((data[i] ?? 0) * alpha + background * (1 - alpha))
    data[at + 3] = 255
  }
  return pixels
}

/** Whether over a tenth of what borders on transparency is pale, as in a logo or a diagram for a dark page. */
function hasPaleEdges(data: Uint8Array): boolean {
  let edges = 0
  let pale = 0
  for (let at = 4; at < data.length; at += 4) {
    if (data[at - 1] !== 0 || data[at + 3] === 0) continue
    edges++
    if (data.subarray(at, at + 3).every((channel) => channel >= PALE)) pale++
  }
  return pale > edges / 10
}

/** Takes the pixels out of `image`, and frees it. */
function pixelsOf(image: PhotonImage): Pixels {
  const pixels = { data: image.get_raw_pixels(), width: image.get_width(), height: image.get_height() }
  image.free()
  return pixels
}

function imageOf({ data, width, height }: Pixels): PhotonImage {
  return new photon.PhotonImage(data, width, height)
}

/** The EXIF orientation, from 1 to 8. An image whose metadata is absent or damaged is taken as it is stored: 1. */
function orientationOf(bytes: Buffer, mediaType: string): number {
  try {
    const exif = exifOf(bytes, mediaType)
    if (!exif) return 1
    const tiff = exif.toString('latin1', 0, EXIF_LABEL.length) === EXIF_LABEL ? exif.subarray(EXIF_LABEL.length) : exif
    const view = new DataView(tiff.buffer, tiff.byteOffset, tiff.length)
    const isLittle = tiff.toString('latin1', 0, 2) === 'II'
    const table = view.getUint32(4, isLittle)
    for (let entry = 0; entry < view.getUint16(table, isLittle); entry++) {
      const at = table + 2 + entry * 12
      if (view.getUint16(at, isLittle) !== ORIENTATION_TAG) continue
      const value = view.getUint16(at + 8, isLittle)
      return value >= 1 && value <= 8 ? value : 1
    }
  } catch {
    // An offset led outside the data.
  }
  return 1
}

/** The pixels as a viewer shows them. */
function upright({ data, width, height }: Pixels, orientation: number): Pixels {
  const isSideways = orientation > 4
  const flipsX = [2, 3, 7, 8].includes(orientation)
  const flipsY = [3, 4, 6, 7].includes(orientation)
  const from = new Uint32Array(data.buffer, data.byteOffset, width * height)
  const to = new Uint32Array(from.length)
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const pixel = from[(flipsY ? height - 1 - y : y) * width + (flipsX ? width - 1 - x : x)] ?? 0
      to[isSideways ? x * height + y : y * width + x] = pixel
    }
  }
  return { data: new Uint8Array(to.buffer), ...(isSideways ? { width: height, height: width } : { width, height }) }
}

/** The bytes from the start of the EXIF data on. */
function exifOf(bytes: Buffer, mediaType: string): Buffer | undefined {
  const holds = (at: number, text: string): boolean => bytes.toString('latin1', at, at + text.length) === text
  if (mediaType === 'image/jpeg') {
    for (let at = 2; bytes[at] === 0xff && bytes[at + 1] !== 0xda; ) {
      if (bytes[at + 1] === 0xe1 && holds(at + 4, EXIF_LABEL)) return bytes.subarray(at + 4)
      at += bytes[at + 1] === 0xff ? 1 : 2 + bytes.readUInt16BE(at + 2)
    }
  } else if (mediaType === 'image/png') {
    for (let at = 8; at < bytes.length; at += 12 + bytes.readUInt32BE(at)) {
      if (holds(at + 4, 'eXIf')) return bytes.subarray(at + 8)
    }
  } else if (mediaType === 'image/webp') {
    for (let at = 12; at < bytes.length; at += 8 + 2 * Math.ceil(bytes.readUInt32LE(at + 4) / 2)) {
      if (holds(at, 'EXIF')) return bytes.subarray(at + 8)
    }
  }
  return undefined
}

parentPort?.postMessage(scale(workerData))
