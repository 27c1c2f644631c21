import photon from '@silvia-odwyer/photon-node'

const decoded = (base64: string) => Buffer.from(base64, 'base64')

/** Images of one pixel. */
export const GIF = decoded('R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7')
export const PNG = decoded(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==',
)
export const WEBP = decoded('UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==')
export const JPEG = Buffer.from(
  [
    'ffd8',
    `ffdb004300${'01'.repeat(64)}`,
    'ffc0000b080001000101011100',
    `ffc400140001${'00'.repeat(16)}`,
    `ffc400141001${'00'.repeat(16)}`,
    'ffda0008010100003f003f',
    'ffd9',
  ].join(''),
  'hex',
)

/** A PNG or a JPEG, from each pixel's red, green, blue and alpha. */
export function drawn(
  width: number,
  height: number,
  colour = (_x: number, _y: number) => [0, 0, 255, 255],
  type = 'png',
) {
  const data = new Uint8Array(width * height * 4)
  for (let at = 0; at < width * height; at++) data.set(colour(at % width, Math.floor(at / width)), at * 4)
  const image = new photon.PhotonImage(data, width, height)
  return Buffer.from(type === 'png' ? image.get_bytes() : image.get_bytes_jpeg(95))
}

/** The colour of one pixel of an image. */
export function colourAt(bytes: Buffer, x: number, y: number) {
  const image = photon.PhotonImage.new_from_byteslice(bytes)
  const at = (y * image.get_width() + x) * 4
  return [...image.get_raw_pixels().subarray(at, at + 4)]
}
