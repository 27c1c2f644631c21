// The rows are named as the file store names its files: `HASH`, or `HASH.delta` and the `HASH.part` that it lists.
import { type Blobs, RepriseError } from 'reprise-harness'
import { blobNotFound, DELTA, isBlobHash, Likeness, MIN_DELTA_BYTES, type Stretch, sha256 } from 'reprise-harness/kit'
import type { Database } from './database.ts'
import type { SessionRow } from './reading.ts'

type Row = [name: string, content: Uint8Array]

export function blobsOf(db: Database, { id, key }: SessionRow): Blobs {
  const likeness = new Likeness()
  let turn: Promise<unknown> = Promise.resolve()

  async function insert(rows: readonly Row[]): Promise<void> {
    for (const row of rows)
      await db.query('INSERT INTO reprise.blobs VALUES ($1, $2, $3) ON CONFLICT DO NOTHING', [key, ...row])
  }

  async function select(names: readonly string[]): Promise<Map<string, Buffer>> {
    const text = 'SELECT hash, content FROM reprise.blobs WHERE session = $1 AND hash = ANY($2)'
    const rows = await db.query<{ hash: string; content: Buffer }>(text, [key, names])
    return new Map(rows.map(({ hash, content }) => [hash, content]))
  }

  /** It leaves out what is lost, so the result must be checked. */
  async function join(list: readonly Stretch[], unwritten: readonly Row[] = []): Promise<Buffer> {
    const rows = new Map([...(await select(list.map(([name]) => name))), ...unwritten])
    return Buffer.concat(list.flatMap(([name, from, length]) => rows.get(name)?.subarray(from, from + length) ?? []))
  }

  async function addLarge(hash: string, bytes: Uint8Array): Promise<void> {
    const [present] = await db.query<{ list: Buffer | null }>(
      'SELECT CASE hash WHEN $3 THEN content END AS list FROM reprise.blobs WHERE session = $1 AND hash IN ($2, $3)',
      [key, hash, hash + DELTA],
    )
    if (present) return likeness.learn(hash, bytes, present.list ? JSON.parse(`${present.list}`) : undefined)
    const { whole, delta } = likeness.encodings(hash, bytes)
    const { files, written } = delta && (await join(delta.list, delta.files)).equals(bytes) ? delta : whole
    await insert(files)
    written()
  }

  return {
    async put(bytes) {
      const hash = sha256(bytes)
      if (bytes.length < MIN_DELTA_BYTES) await insert([[hash, bytes]])
      else {
        // In turn, so that each can build on the one before.
        const added = turn.then(() => addLarge(hash, bytes))
        turn = added.catch(() => {})
        await added
      }
      return hash
    },
    async get(hash) {
      const rows = isBlobHash(hash) ? await select([hash, hash + DELTA]) : undefined
      const [whole, list] = [rows?.get(hash), rows?.get(hash + DELTA)]
      if (whole) return whole
      if (!list) throw blobNotFound(id, hash)
      const bytes = await join(JSON.parse(`${list}`))
      if (sha256(bytes) === hash) return bytes
      throw new RepriseError('BLOB_DAMAGED', `a part of blob ${hash} of ${id} is lost. Restore it from a backup.`)
    },
    locate(hash) {
      if (!isBlobHash(hash)) throw blobNotFound(id, hash)
      return `blob:${hash}`
    },
  }
}
