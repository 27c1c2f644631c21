// Git's index, as gitformat-index(5) describes it, for SHA-1. No git command gives a part of one with its stat data.

/** An index, with the offset of each path's entry. */
export interface IndexFile {
  bytes: Buffer
  entries: Map<string, number>
  /** Where the entries end. */
  end: number
}

/** What git knew of a file when it last looked. */
export interface IndexEntry {
  mode: number
  size: number
  blob: string
}

const [HEADER_BYTES, ENTRY_BYTES, HASH_BYTES] = [12, 62, 20]
const [MODE, SIZE, BLOB, FLAGS] = [24, 36, 40, 60]
const [EXTENDED, NAME_LENGTH] = [0x4000, 0xfff]
const SUBMODULE = 0o160000

export function parseIndex(bytes: Buffer): IndexFile {
  const text = bytes.toString('latin1')
  if (!text.startsWith('DIRC') || ![2, 3, 4].includes(bytes.readUInt32BE(4)))
    throw new Error("git's index is of an unknown kind")
  const isCompressed = bytes[7] === 4
  const entries = new Map<string, number>()
  let [at, name] = [HEADER_BYTES, '']
  for (let left = bytes.readUInt32BE(8); left > 0; left--) {
    let start = at + ENTRY_BYTES + (bytes.readUInt16BE(at + FLAGS) & EXTENDED ? 2 : 0)
    let dropped = isCompressed ? -1 : name.length
    for (let byte = isCompressed ? 0x80 : 0; byte & 0x80; ) {
      byte = bytes.readUInt8(start++)
      dropped = ((dropped + 1) << 7) | (byte & 0x7f)
    }
    const end = text.indexOf('\0', start)
    if (end < 0) throw new Error("git's index is cut short")
    name = name.slice(0, name.length - dropped) + text.slice(start, end)
    entries.set(/[\x80-\xff]/.test(name) ? Buffer.from(name, 'latin1').toString() : name, at)
    at = isCompressed ? end + 1 : at + padded(end - at)
  }
  return { bytes, entries, end: at }
}

export function entryOf({ bytes, entries }: IndexFile, path: string): IndexEntry | undefined {
  const at = entries.get(path)
  if (at === undefined) return undefined
  const blob = bytes.toString('hex', at + BLOB, at + BLOB + HASH_BYTES)
  return { mode: bytes.readUInt32BE(at + MODE), size: bytes.readUInt32BE(at + SIZE), blob }
}

/** Whether git watches the entry at `at`: it is no submodule, is not in a merge, and has no flag. */
export function isWatched({ bytes }: IndexFile, at: number): boolean {
  return bytes.readUInt16BE(at + FLAGS) <= NAME_LENGTH && bytes.readUInt32BE(at + MODE) !== SUBMODULE
}

/** The second in which the file at `at` had last changed. */
export function changedIn({ bytes }: IndexFile, at: number): number {
  return bytes.readUInt32BE(at)
}

/** An index of some watched `entries` of another, under names of their own. Git does not check the hash at its end. */
export function partOf(index: IndexFile, entries: ReadonlyMap<string, number>, isRenamed: boolean): IndexFile {
  const { bytes: from, end } = index
  if (!isRenamed && entries.size === from.readUInt32BE(8))
    return { ...index, bytes: Buffer.concat([from.subarray(0, end)], end + HASH_BYTES) }
  let length = HEADER_BYTES
  for (const path of entries.keys()) length += padded(ENTRY_BYTES + Buffer.byteLength(path))
  const part: IndexFile = { bytes: Buffer.alloc(length + HASH_BYTES), entries: new Map(), end: HEADER_BYTES }
  part.bytes.write('DIRC\0\0\0\x02')
  part.bytes.writeUInt32BE(entries.size, 8)
  for (const [path, at] of entries) {
    from.copy(part.bytes, part.end, at, at + FLAGS)
    const written = part.bytes.write(path, part.end + ENTRY_BYTES)
    part.bytes.writeUInt16BE(Math.min(written, NAME_LENGTH), part.end + FLAGS)
    part.entries.set(path, part.end)
    part.end += padded(ENTRY_BYTES + written)
  }
  return part
}

function padded(length: number): number {
  return (length + 8) & ~7
}
