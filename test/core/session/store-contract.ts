import { createHash } from 'node:crypto'
import { describe, expect, it, vi } from 'vitest'
import type { SessionEvent } from '../../../src/core/protocol/events.ts'
import { MAX_LINE_BYTES } from '../../../src/core/session/line-format.ts'
import type { SessionStore } from '../../../src/core/session/store.ts'
import { follow } from '../../../src/history/follow.ts'
import { collect, note, prompt, readAll, save, start } from './store-samples.ts'

const failure = (code: string): unknown => expect.objectContaining({ code })
const ignore = (): void => {}
/** Longer than a tick of a file system's clock. */
const tick = (): Promise<void> => new Promise((resolve) => setTimeout(resolve, 25))

/** What every `SessionStore` must do. `makeStore` gives an empty store for each test. */
export function storeContract(name: string, makeStore: () => SessionStore | Promise<SessionStore>): void {
  const test = (title: string, body: (store: SessionStore) => Promise<void>): void =>
    it(title, async () => body(await makeStore()))

  describe(`${name}: events`, () => {
    test('come back as they went in, by every way of reading', async (store) => {
      const events = [
        start('a'),
        prompt(1, 'é 🙂 "\n\u2028\0\ud800'),
        note(2, { x: 1, crc: '0badf00d' }),
        note(3, null),
      ]
      await save(store, events)
      const visited: SessionEvent[] = []
      await (await store.open('a', (event) => visited.push(event))).close()
      expect(visited).toStrictEqual(events)
      expect(await readAll(store, 'a')).toStrictEqual(events)
      expect(await collect(store.salvage('a'))).toEqual(events.map((event) => ({ line: event.seq + 1, event })))
    })

    test('are kept as they were when appended', async (store) => {
      const data = { n: 1 }
      const writer = await store.create('a', '/w')
      writer.append(note(0, data))
      data.n = 2
      await writer.close()
      expect(await readAll(store, 'a')).toEqual([note(0, { n: 1 })])
    })

    test('can be read once synced, however syncs overlap, while the writer lives', async (store) => {
      const writer = await store.create('a', '/w')
      const checks = Array.from({ length: 20 }, async (_, seq) => {
        writer.append(note(seq, seq))
        await writer.sync()
        expect((await readAll(store, 'a'))[seq]).toEqual(note(seq, seq))
      })
      await Promise.all([...checks, writer.close()])
    })

    test('can be read from any point, counted from either end', async (store) => {
      const sizes = (seq: number) => (seq % 97 === 5 ? 70_000 : (seq * 37) % 400)
      const events = [
        start('a'),
        ...Array.from({ length: 999 }, (_, n) => note(n + 1, `\n{"seq":1,${'é'.repeat(sizes(n))}`)),
      ]
      await save(store, events)
      for (const from of [1, 6, 7, 103, 500, 998, 999, 1000, 5000, -1, -2, -500, -1000, -5000]) {
        const read = (await collect(store.read('a', from))).flat()
        expect(
          read.map(({ seq }) => seq),
          `from ${from}`,
        ).toEqual(events.slice(from).map(({ seq }) => seq))
      }
    })

    test('can be followed as they are written, across writers', async (store) => {
      await save(store, [start('a'), note(1, 1)])
      const stop = new AbortController()
      const seen: number[] = []
      const following = (async () => {
        for await (const batch of follow(store, 'a', 1, stop.signal)) seen.push(...batch.map(({ seq }) => seq))
      })()
      for (const seq of [2, 3]) {
        const writer = await store.open('a', ignore)
        expect(await store.writing(['a', 'b'])).toEqual(['a'])
        writer.append(note(seq, seq))
        await writer.close()
        await vi.waitFor(() => expect(seen.at(-1)).toBe(seq), 15_000)
      }
      stop.abort()
      await following
      expect(seen).toEqual([1, 2, 3])
      expect(await store.writing(['a'])).toEqual([])
    })

    test('follow on after a reopening', async (store) => {
      await save(store, [start('a')])
      const writer = await store.open('a', ignore)
      writer.append(prompt(1, 'more'))
      await writer.close()
      expect(await readAll(store, 'a')).toEqual([start('a'), prompt(1, 'more')])
    })

    test('are refused if out of sequence, not JSON or too large, and the writer goes on', async (store) => {
      const writer = await store.create('a', '/w')
      expect(() => writer.append(note(1, 'early'))).toThrow(failure('EVENT_INVALID'))
      expect(() => writer.append(note(0, 1n as never))).toThrow(failure('EVENT_INVALID'))
      expect(() => writer.append(note(0, '€'.repeat(MAX_LINE_BYTES / 3)))).toThrow(failure('EVENT_TOO_LARGE'))
      writer.append(start('a'))
      await writer.close()
      expect(await readAll(store, 'a')).toEqual([start('a')])
    })

    test('are refused after closing', async (store) => {
      const writer = await store.create('a', '/w')
      await writer.close()
      expect(() => writer.append(start('a'))).toThrow(failure('LOG_CLOSED'))
      expect(await readAll(store, 'a')).toEqual([])
    })
  })

  describe(`${name}: the lock`, () => {
    test('admits one writer at a time, and closing twice does not free the next', async (store) => {
      const first = await store.create('a', '/w')
      await expect(store.open('a', ignore)).rejects.toMatchObject({
        code: 'SESSION_LOCKED',
        message: `process ${process.pid} is writing to a. Wait, or run "reprise fork a". The workbench holds a session until you press Release.`,
      })
      await first.close()
      const second = await store.open('a', ignore)
      await first.close()
      await expect(store.open('a', ignore)).rejects.toEqual(failure('SESSION_LOCKED'))
      await second.close()
    })

    test('is given up when the visitor throws', async (store) => {
      await save(store, [start('a')])
      await expect(store.open('a', () => expect.fail('too new'))).rejects.toThrow('too new')
      await (await store.open('a', ignore)).close()
    })
  })

  describe(`${name}: ids`, () => {
    test('are gone once removed, which a writer prevents', async (store) => {
      const writer = await store.create('a', '/w')
      await expect(store.remove('a')).rejects.toEqual(failure('SESSION_LOCKED'))
      await writer.close()
      await store.remove('a')
      expect(await store.find('')).toEqual([])
    })

    test('that are unknown, partial or paths name no session', async (store) => {
      await save(store, [start('abc')])
      for (const id of ['nope', 'ab', '', '..', 'abc/../abc', 'abc\0']) {
        const uses = [
          () => store.open(id, ignore),
          () => readAll(store, id),
          () => collect(store.salvage(id)),
          () => store.locate(id),
          () => store.blobs(id),
          () => store.copyBlobs(id, 'abc'),
          () => store.copyBlobs('abc', id),
        ]
        for (const use of uses) await expect(use()).rejects.toEqual(failure('SESSION_NOT_FOUND'))
      }
    })

    test('must be plain, and new in every workspace', async (store) => {
      await save(store, [start('a')])
      await expect(store.create('../b', '/w')).rejects.toEqual(failure('USAGE'))
      await expect(store.create('a', '/w')).rejects.toEqual(failure('SESSION_EXISTS'))
      await expect(store.create('a', '/other')).rejects.toEqual(failure('SESSION_EXISTS'))
      expect(await readAll(store, 'a')).toEqual([start('a')])
    })

    test('are found by prefix across workspaces', async (store) => {
      for (const id of ['ab1', 'ab2', 'cab']) await save(store, [start(id, { cwd: `/${id}` })])
      expect((await store.find('ab')).sort()).toEqual(['ab1', 'ab2'])
      expect(await store.find('x')).toEqual([])
      expect(await store.locate('ab1')).toContain('ab1')
    })
  })

  describe(`${name}: the list`, () => {
    test("takes a title from the user's first prompt", async (store) => {
      const context = prompt(1, 'rules '.repeat(20_000), 'file:AGENTS.md')
      await save(store, [start('a'), context, prompt(2, ` Fix\n it ${'x'.repeat(100_000)}`), prompt(3, 'later')])
      expect(await store.list()).toEqual([
        { id: 'a', title: `Fix it ${'x'.repeat(72)}…`, cwd: '/w', created: 1000, updated: expect.any(Number) },
      ])
    })

    test('puts the last written first, and filters before it limits', async (store) => {
      const ids = async (filter?: Parameters<SessionStore['list']>[0]): Promise<string[]> =>
        (await store.list(filter)).map(({ id }) => id)
      for (const first of [start('a'), start('b'), start('c', { cwd: '/w-' }), start('d', { parent: 'a' })]) {
        await save(store, [first])
        await tick()
      }
      expect(await ids()).toEqual(['d', 'c', 'b', 'a'])
      expect(await ids({ cwd: '/w', topLevel: true, limit: 1 })).toEqual(['b'])
      expect((await store.list())[0]).toMatchObject({ parent: 'a', title: '' })
      const writer = await store.open('a', ignore)
      writer.append(prompt(1, 'again'))
      await writer.close()
      await (await store.open('b', ignore)).close()
      expect(await ids({ cwd: '/w' })).toEqual(['a', 'd', 'b'])
    })

    test('leaves out a session with no event', async (store) => {
      expect(await store.list()).toEqual([])
      await (await store.create('a', '/w')).close()
      expect(await store.list()).toEqual([])
    })
  })

  describe(`${name}: blobs`, () => {
    test('are named by their SHA-256, however many store them at once', async (store) => {
      await save(store, [start('a')])
      const blobs = await store.blobs('a')
      for (const bytes of [Buffer.from([0, 255, 10]), Buffer.alloc(0)]) {
        const hash = createHash('sha256').update(bytes).digest('hex')
        expect(await Promise.all([blobs.put(bytes), blobs.put(bytes)])).toEqual([hash, hash])
        expect([...(await (await store.blobs('a')).get(hash))]).toEqual([...bytes])
        expect(blobs.locate(hash)).toContain(hash)
      }
    })

    test('cannot be named by a path', async (store) => {
      await save(store, [start('a')])
      const blobs = await store.blobs('a')
      await expect(blobs.get('../log.jsonl')).rejects.toEqual(failure('BLOB_NOT_FOUND'))
      expect(() => blobs.locate('../log.jsonl')).toThrow(failure('BLOB_NOT_FOUND'))
    })

    test('belong to one session until they are copied', async (store) => {
      for (const id of ['a', 'b']) await save(store, [start(id)])
      await store.copyBlobs('a', 'b')
      const hash = await (await store.blobs('a')).put(Buffer.from('shared'))
      const target = await store.blobs('b')
      await expect(target.get(hash)).rejects.toEqual(failure('BLOB_NOT_FOUND'))
      await store.copyBlobs('a', 'b')
      await store.copyBlobs('a', 'b')
      expect(Buffer.from(await target.get(hash)).toString()).toBe('shared')
    })
  })

  describe(`${name}: taking stock`, () => {
    test('lists the blobs of a session, and counts them in its size', async (store) => {
      await save(store, [start('a')])
      const empty = await store.inspect('a')
      expect(await store.listBlobs('a')).toEqual([])
      const blobs = await store.blobs('a')
      const hashes = [await blobs.put(Buffer.from('one')), await blobs.put(Buffer.from('three'))]
      expect(await store.listBlobs('a')).toEqual(hashes.sort())
      expect((await store.inspect('a')).bytes).toBe(empty.bytes + 8)
      await expect(store.listBlobs('b')).rejects.toEqual(failure('SESSION_NOT_FOUND'))
    })

    test('tells whether a session has a writer, and leaves the lock as it was', async (store) => {
      await save(store, [start('a')])
      expect((await store.inspect('a')).locked).toBe(false)
      const writer = await store.open('a', ignore)
      expect((await store.inspect('a')).locked).toBe(true)
      await expect(store.remove('a')).rejects.toEqual(failure('SESSION_LOCKED'))
      await writer.close()
    })
  })
}
