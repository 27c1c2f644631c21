import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { crc32 } from 'node:zlib'
import { describe, expect, it } from 'vitest'
import { fileStore } from '../../../src/core/session/file-store.ts'
import { collect, note, readAll, SAMPLE, save, savedLog, scratch, start } from './store-samples.ts'

describe('the files of a session', () => {
  it('are lines of JSON, each sealed with a checksum chained to the one before', async () => {
    const { lines } = await savedLog()
    let crc = 0
    const expected = SAMPLE.map((event) => {
      const body = JSON.stringify(event).slice(0, -1)
      crc = crc32(body, crc)
      return `${body},"crc":"${crc.toString(16).padStart(8, '0')}"}\n`
    })
    expect(lines).toEqual(expected)
  })

  it('are private, in a folder named for the workspace', async () => {
    const { home, store, path } = await savedLog([start('a', { cwd: '/home/me/my app' })])
    expect(relative(home, path)).toMatch(/^sessions\/home-me-my-app-[0-9a-f]{12}\/a\/log\.jsonl$/)
    const writer = await store.open('a', () => {})
    await (await store.blobs('a')).put(Buffer.from('x'))
    for (const name of ['', ...readdirSync(home, { recursive: true, encoding: 'utf8' })]) {
      const stats = statSync(join(home, name))
      expect(stats.mode & 0o777, name).toBe(stats.isFile() ? 0o600 : 0o700)
    }
    await writer.close()
    expect(readdirSync(dirname(path)).sort()).toEqual(['blobs', 'log.jsonl'])
  })

  it('get appended events at the next turn of the event loop, without a sync', async () => {
    const store = fileStore(scratch())
    const writer = await store.create('a', '/w')
    const path = await store.locate('a')
    writer.append(start('a'))
    expect(statSync(path).size).toBe(0)
    await nextTurn()
    expect(JSON.parse(readFileSync(path, 'utf8'))).toMatchObject(start('a'))
    await writer.close()
  })

  it('are read in batches, whatever the length of a line', async () => {
    const sizes = [...Array<number>(400).fill(3000), 3_000_000, 1, 300_000]
    const events = [start('a'), ...sizes.map((size, i) => note(i + 1, 'é'.repeat(size)))]
    const { store } = await savedLog(events)
    const batches = await collect(store.read('a'))
    expect(Math.max(...batches.map((batch) => batch.length))).toBeLessThan(100)
    expect(batches.flat()).toEqual(events)
  })

  it('cannot be made in an unusable home, and the error names the setting', async () => {
    const file = join(scratch(), 'file')
    writeFileSync(file, '')
    await expect(fileStore(join(file, 'home')).create('a', '/w')).rejects.toMatchObject({
      code: 'HOME_UNUSABLE',
      message: expect.stringMatching(/ENOTDIR.*REPRISE_HOME/),
    })
  })

  it('are not made by looking', async () => {
    const home = join(scratch(), 'home')
    expect([await fileStore(home).list(), await fileStore(home).find('')]).toEqual([[], []])
    expect(existsSync(home)).toBe(false)
  })
})

describe('the list of files', () => {
  it('ignores strays, and a log whose first line is torn', async () => {
    const { store, path, lines } = await savedLog()
    const workspace = join(path, '../..')
    writeFileSync(join(workspace, '../.DS_Store'), '')
    writeFileSync(join(workspace, 'notes.txt'), '')
    mkdirSync(join(workspace, 'empty'))
    mkdirSync(join(workspace, 'odd/log.jsonl'), { recursive: true })
    writeFileSync(path, lines[0]?.slice(0, -1) ?? '')
    expect(await store.list()).toMatchObject([{ id: 'a' }])
    expect(await store.find('')).toEqual(['a'])
    writeFileSync(path, lines[0]?.slice(0, -2) ?? '')
    expect(await store.list()).toEqual([])
  })

  it('keeps a log whose first line is noise', async () => {
    const { store, path, lines } = await savedLog()
    writeFileSync(path, `noise\n${lines[1]}`)
    expect(await store.list({ cwd: '/w', topLevel: true })).toMatchObject([
      { id: 'a', cwd: '/w', title: 'Fix the café 🙂' },
    ])
  })

  it('breaks a tie by creation, even under a limit', async () => {
    const store = fileStore(scratch())
    for (const [id, time] of Object.entries({ a: 1, b: 3, c: 2 })) {
      await save(store, [{ ...start(id), time }])
      utimesSync(await store.locate(id), 5, 5)
    }
    expect((await store.list()).map(({ id }) => id)).toEqual(['b', 'c', 'a'])
    expect(await store.list({ limit: 1 })).toMatchObject([{ id: 'b', created: 3, updated: 5000 }])
  })
})

describe('a blob on the disk', () => {
  it('is refused once changed, and mended by storing it again', async () => {
    const blobs = await (await savedLog()).store.blobs('a')
    const hash = await blobs.put(Buffer.from('true'))
    writeFileSync(blobs.locate(hash), 'fake')
    await expect(blobs.get(hash)).rejects.toMatchObject({ code: 'BLOB_DAMAGED' })
    await blobs.put(Buffer.from('true'))
    expect(await blobs.get(hash)).toEqual(Buffer.from('true'))
  })

  it('is copied as a link, which outlives its source', async () => {
    const { store, path } = await savedLog()
    await save(store, [start('b')])
    const hash = await (await store.blobs('a')).put(Buffer.from('kept'))
    await store.copyBlobs('a', 'b')
    const copies = await store.blobs('b')
    expect(statSync(copies.locate(hash)).nlink).toBe(2)
    rmSync(dirname(path), { recursive: true })
    expect(await copies.get(hash)).toEqual(Buffer.from('kept'))
    await expect(readAll(store, 'a')).rejects.toMatchObject({ code: 'SESSION_NOT_FOUND' })
  })
})
