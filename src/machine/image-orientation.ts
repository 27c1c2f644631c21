/** Rows of pixels from the top, each as red, green, blue and alpha. */
export interface Pixels {
  data: Uint8Array
  width: number
  height: number
}

const ORIENTATION_TAG = 0x0112
const EXIF_LABEL = 'Exif\0\0'

/** The EXIF orientation, from 1 to 8. An image whose metadata is absent or damaged is taken as it is stored: 1. */
export function orientationOf(bytes: Buffer, mediaType: string): number {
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
export function upright({ data, width, height }: Pixels, orientation: number): Pixels {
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
