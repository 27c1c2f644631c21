import { createHash } from 'node:crypto'
import fs from 'node:fs'
import { dirname, join } from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { fileStore } from '../../src/core/session/file-store.ts'
import { planPrune, prune } from '../../src/history/prune.ts'
import { ownFolders } from '../../src/machine/sandbox/own-folders.ts'
import { ObjectStore, storeFolder } from '../../src/machine/snapshots/object-store.ts'
import { setAside } from '../../src/machine/snapshots/pending.ts'
import { prompt, save, start } from '../core/session/store-samples.ts'
import { world } from '../support/world.ts'

const noise = (length: number) => createHash('shake256', { outputLength: length }).update('seed').digest()

function bytesIn(folder: string): number {
  const entries = fs.readdirSync(folder, { recursive: true }).map((name) => fs.statSync(join(folder, String(name))))
  return entries.reduce((sum, entry) => sum + (entry.isFile() ? entry.size : 0), 0)
}

function spliced(bytes: Buffer, at: number, cut: number, text: string): Buffer {
  return Buffer.concat([bytes.subarray(0, at), Buffer.from(text), bytes.subarray(at + cut)])
}

async function stored(...ids: string[]) {
  const { home, cwd } = await world()
  const store = fileStore(home)
  for (const id of ids) await save(store, [start(id, { cwd }), prompt(1, 'Hello')])
  return { home, cwd, store }
}

test.each([
  ['noise', noise(1e6)],
  ['rows', Buffer.from(Array.from({ length: 60_000 }, (_, row) => `${row},name,true\n`).join(''))],
  ['one line over and over', Buffer.from('a line of the log\n'.repeat(55_000))],
])('edits to %s take room by what changed, also when each is made by a new process', async (_, first) => {
  const { home, cwd, store } = await stored('a')
  let before: Buffer = first
  for (let edit = 0; edit < 20; edit++) {
    const after = spliced(before, edit % 2 ? before.length : edit * 40_001, 3, `edit ${edit}`)
    const [blobs, objects] = [await store.blobs('a'), new ObjectStore({ home, cwd, env: process.env })]
    const [, hash = ''] = await Promise.all([before, after].map((bytes) => blobs.put(bytes)))
    const [, id = ''] = [before, after].map((bytes) => objects.put(bytes))
    expect(after.equals(await blobs.get(hash))).toBe(true)
    expect((await objects.get([id])).get(id)?.equals(after)).toBe(true)
    before = after
  }
  // Whole copies in both stores would take 42 MB.
  expect(bytesIn(home)).toBeLessThan(5e6)
})

test('every version comes back from a copy, and by its path, once the original is gone', async () => {
  const edit = fc.tuple(fc.nat(200_000), fc.nat(60_000), fc.string())
  const property = fc.asyncProperty(fc.array(edit, { maxLength: 8 }), async (edits) => {
    const { store } = await stored('a', 'b')
    const blobs = await store.blobs('a')
    let bytes: Buffer = noise(200_000)
    const versions = new Map([[await blobs.put(bytes), bytes]])
    for (const change of edits) {
      bytes = spliced(bytes, ...change)
      versions.set(await blobs.put(bytes), bytes)
    }
    await store.copyBlobs('a', 'b')
    await store.remove('a')
    const copies = await store.blobs('b')
    for (const [hash, version] of versions) {
      expect(version.equals(await copies.get(hash))).toBe(true)
      expect(version.equals(fs.readFileSync(copies.locate(hash)))).toBe(true)
    }
    expect(await store.listBlobs('b')).toEqual([...versions.keys()].sort())
  })
  await fc.assert(property, { seed: 19, numRuns: 15 })
})

test('damage below a delta is reported, is not built on, and is mended by storing the blob again', async () => {
  const blobs = await (await stored('a')).store.blobs('a')
  const [first, second, third] = ['', 'b', 'c'].map((text) => spliced(noise(200_000), 9, 0, text)) as [
    Buffer,
    Buffer,
    Buffer,
  ]
  const [base, delta] = [await blobs.put(first), await blobs.put(second)]
  fs.writeFileSync(blobs.locate(base), Buffer.alloc(200_000))
  await expect(blobs.get(delta)).rejects.toMatchObject({ code: 'BLOB_DAMAGED' })
  expect(third.equals(await blobs.get(await blobs.put(third)))).toBe(true)
  expect(second.equals(await blobs.get(await blobs.put(second)))).toBe(true)
})

test("prune takes a session's /tmp with it, and a workspace's snapshots with its last session", async () => {
  const { home, cwd, store } = await stored('a', 'b')
  new ObjectStore({ home, cwd, env: process.env }).put(noise(1e5))
  const other = new ObjectStore({ home, cwd: dirname(cwd), env: process.env })
  setAside(home, 'b', { place: { callId: 'c', turn: 1, step: 1 }, cwd, overlay: [] })
  const temps = ['a', 'b'].map((id) => ownFolders(home, cwd, id).temp)
  for (const temp of temps) {
    fs.mkdirSync(join(temp, 'locked/in'), { recursive: true })
    fs.chmodSync(join(temp, 'locked'), 0o500)
  }
  const left = async (id: string) => {
    await prune(store, await planPrune(store, { ids: [id] }), { home })
    return [...temps, storeFolder(home, cwd), other.folder].map((folder) => fs.existsSync(folder))
  }
  expect(await left('a')).toEqual([false, true, true, true])
  expect(await left('b')).toEqual([false, false, false, true])
})
