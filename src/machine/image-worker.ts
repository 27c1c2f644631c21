// The thread that scales one image. WebAssembly never gives memory back, so the thread's end is what frees it.
import { parentPort, workerData } from 'node:worker_threads'
import photon, { type PhotonImage } from '@silvia-odwyer/photon-node'
import { orientationOf, type Pixels, upright } from './image-orientation.ts'
import type { Scaled, ScalingJob } from './image-scaling.ts'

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

parentPort?.postMessage(scale(workerData))
