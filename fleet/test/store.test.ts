import { createHash, randomBytes } from 'node:crypto'
import { expect, test } from 'vitest'
import { storeContract } from '../../test/core/session/store-contract.ts'
import { collect, note, readAll, save, start } from '../../test/core/session/store-samples.ts'
import { postgresStore } from '../dist/index.js'
import { Database } from '../dist/postgres/database.js'
import { MIGRATIONS, migrate } from '../dist/postgres/migrations.js'
import { describeFleet, newStore, servers } from './world.ts'

const ignore = () => {}
const refused = { code: 'LOG_WRITE_FAILED' }

describeFleet('Postgres', suite, { withTemporal: false })

function suite() {
  storeContract('the store', () => newStore())

  test('versions of a large file take room by what changed, and build on one that an older schema holds whole', async () => {
    const url = await servers.database()
    const db = new Database(url)
    await migrate(db, MIGRATIONS.slice(0, 3))
    const versions = [randomBytes(1_000_000)]
    const hashOf = (bytes: Uint8Array) => createHash('sha256').update(bytes).digest('hex')
    await db.query(`INSERT INTO reprise.sessions (id, cwd, pid) VALUES ('a', '/w', 1)`)
    await db.query('INSERT INTO reprise.blobs VALUES (1, $1, $2)', [hashOf(versions[0]), versions[0]])
    await db.close()
    const store = await newStore(url)
    for (let edit = 1; edit <= 10; edit++) {
      const [last, at] = [versions[edit - 1], edit * 90_000]
      versions.push(Buffer.concat([last.subarray(0, at), Buffer.from(`edit ${edit}`), last.subarray(at)]))
      // As after a takeover, nothing is remembered.
      const blobs = await store.blobs('a')
      await Promise.all(versions.slice(-2).map((bytes) => blobs.put(bytes)))
    }
    expect((await store.inspect('a')).bytes).toBeLessThan(1_600_000)
    await save(store, [start('b')])
    await store.copyBlobs('a', 'b')
    await store.remove('a')
    const copy = await store.blobs('b')
    const hashes = versions.map(hashOf)
    expect(await store.listBlobs('b')).toEqual(hashes.toSorted())
    for (const hash of hashes) expect(hashOf(await copy.get(hash))).toBe(hash)
    await store.db.query(`DELETE FROM reprise.blobs WHERE hash LIKE '%.part'`)
    await expect(copy.get(hashes[1])).rejects.toMatchObject({ code: 'BLOB_DAMAGED' })
  })

  test("a claim shuts out an earlier owner's writers, those of its subagents too, and any new one", async () => {
    const url = await servers.database()
    const [paused, other] = [await newStore(url), await newStore(url)]
    const old = await paused.claim('task', 1)
    const writers = [await old.create('a', '/w'), await old.create('child', '/w')]
    for (const writer of writers) {
      writer.append(note(0, 'before'))
      await writer.sync()
    }
    const taker = await other.claim('task', 2)
    for (const writer of writers) {
      writer.append(note(1, 'stale'))
      await expect(writer.sync()).rejects.toMatchObject(refused)
      await writer.close()
    }
    for (const use of [old.open('a', ignore), old.create('b', '/w'), old.remove('child')].map((use) =>
      use.catch((error) => error),
    ))
      expect(await use).toMatchObject(refused)
    expect(await paused.claim('task', 1)).toBeUndefined()
    const writer = await taker.open('a', ignore)
    writer.append(note(1, 'fresh'))
    await writer.close()
    expect(await readAll(other, 'a')).toEqual([note(0, 'before'), note(1, 'fresh')])
  })

  test('an append that races a claim is either seen by the new owner or refused', async () => {
    const url = await servers.database()
    const [first, second] = [await newStore(url), await newStore(url)]
    for (let round = 0; round < 20; round++) {
      const id = `s${round}`
      const writer = await (await first.claim(id, 1)).create(id, '/w')
      let acknowledged = 0
      const writing = (async () => {
        for (;;) {
          writer.append(note(acknowledged, null))
          await writer.sync()
          acknowledged++
        }
      })().catch((error) => error)
      await second.claim(id, 2)
      const seen = (await readAll(second, id)).length
      expect(await writing).toMatchObject(refused)
      expect([acknowledged, (await readAll(second, id)).length]).toEqual([seen, seen])
    }
  })

  test("nobody else writes to an owner's sessions until it is released", async () => {
    const store = await newStore()
    await save(await store.claim('task', 1), [start('a')])
    await expect(store.open('a', ignore)).rejects.toMatchObject({ code: 'SESSION_LOCKED' })
    expect(await store.writing(['a'])).toEqual(['a'])
    await store.release('task')
    expect(await store.claim('task', 9)).toBeUndefined()
    await (await store.open('a', ignore)).close()
  })

  test('a writer outlasts a restart of the server, and one whose lock went with it is fenced', async () => {
    const url = await servers.database()
    const [first, second] = [await newStore(url), await newStore(url)]
    const [kept, lost] = [await first.create('kept', '/w'), await first.create('lost', '/w')]
    await expect(second.open('lost', ignore)).rejects.toMatchObject({ code: 'SESSION_LOCKED' })
    const restarted = servers.restartPostgres()
    for (let seq = 0; seq < 50; seq++) {
      kept.append(note(seq, seq))
      await kept.sync()
    }
    await restarted
    expect(await readAll(second, 'kept')).toHaveLength(50)
    await second.open('lost', ignore)
    lost.append(note(0, 'stale'))
    await expect(lost.sync()).rejects.toMatchObject(refused)
  })

  test('a row that is missing or changed is named, and can be salvaged around', async () => {
    const store = await newStore()
    await save(store, [start('a'), note(1, 1), note(2, 2), note(3, 3)])
    await store.db.query('DELETE FROM reprise.events WHERE seq = 1')
    await store.db.query(`UPDATE reprise.events SET event = '{' WHERE seq = 2`)
    await expect(readAll(store, 'a')).rejects.toThrow('line 2 of a')
    expect((await collect(store.salvage('a'))).map(({ event }) => event?.seq)).toEqual([0, undefined, undefined, 3])
  })

  test('an older schema is migrated with its data, by many processes at once, and a newer one is refused', async () => {
    const url = await servers.database()
    const db = new Database(url)
    await migrate(db, MIGRATIONS.slice(0, 1))
    await db.query(`INSERT INTO reprise.sessions (id, cwd, pid) VALUES ('old', '/w', 1)`)
    for (const store of await Promise.all([1, 2, 3, 4].map(() => newStore(url))))
      expect(await store.find('')).toEqual(['old'])
    await migrate(db, [...MIGRATIONS, 'CREATE TABLE reprise.later ();'])
    await db.close()
    await expect(postgresStore(url)).rejects.toMatchObject({ code: 'STORE_TOO_NEW' })
  })

  test('a failure names the server without its password', async () => {
    const url = (await servers.database()).replace('password-of', 'wrong-password-of')
    const { code, message } = await postgresStore(url).catch((error) => error)
    expect([code, message]).toEqual(['STORE_FAILED', expect.not.stringContaining('password-of')])
  })
}
