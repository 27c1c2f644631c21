import fs from 'node:fs'
import { expect, test } from 'vitest'
import { undo } from '../../src/history/checkpoints/undo.ts'
import { expireStores } from '../../src/machine/snapshots/expiry.ts'
import { ObjectStore, storesIn } from '../../src/machine/snapshots/object-store.ts'
import { setAside } from '../../src/machine/snapshots/pending.ts'
import { SnapshotTaker } from '../../src/machine/snapshots/snapshot.ts'
import { scratch, world } from '../support/world.ts'

const DAY_MS = 24 * 3600 * 1000

function storeAged(home: string, cwd: string, madeDays: number, usedDays: number): string {
  const { folder } = new ObjectStore({ home, cwd, env: {} })
  for (const [name, days] of Object.entries({ refs: madeDays, HEAD: usedDays })) {
    const then = new Date(Date.now() - days * DAY_MS)
    fs.utimesSync(`${folder}/${name}`, then, then)
  }
  return folder
}

test('a command removes the stores that are a month old, unless they are in use', async () => {
  const w = await world()
  const [old, young, busy, awaited] = [
    storeAged(w.home, w.path('old'), 31, 1),
    storeAged(w.home, w.path('young'), 29, 29),
    storeAged(w.home, w.path('busy'), 31, 0),
    storeAged(w.home, w.path('awaited'), 31, 1),
  ]
  setAside(w.home, 'other', { place: { callId: 'c', turn: 1, step: 1 }, cwd: w.path('awaited'), overlay: [] })
  await w.call('bash', { command: 'touch a' })
  expect([old, young, busy, awaited].map(fs.existsSync)).toEqual([false, true, true, true])
  await expireStores(w.home, Date.now() + 31 * DAY_MS)
  expect(fs.readdirSync(storesIn(w.home))).toEqual([])
})

test('a session whose store expired between two commands can undo both', async () => {
  const w = await world()
  for (const file of ['a', 'b']) w.write(file, 'old')
  await w.call('bash', { command: 'sed -i.bak s/old/new/ a' })
  expect(fs.readdirSync(storesIn(w.home))).toHaveLength(1)
  await expireStores(w.home, Date.now() + 31 * DAY_MS)
  await w.call('bash', { command: 'sed -i.bak s/old/new/ b' })
  const session = await w.session()
  await session.close()
  for (const _ of ['a', 'b']) await undo(w.store, session.id, { home: w.home, env: process.env })
  expect([w.read('a'), w.read('b'), w.live.filter(({ type }) => type === 'notice')]).toEqual(['old', 'old', []])
})

test('a store that was made again is not taken for the one that was opened', async () => {
  const { home, cwd } = await scratch()
  storeAged(home, cwd, 31, 31)
  const { store } = new SnapshotTaker({ home, cwd, env: {} })
  expect(store.renew()).toBe(true)
  await expireStores(home, Date.now() + DAY_MS)
  expect([new ObjectStore({ home, cwd, env: {} }).renew(), store.renew()]).toEqual([true, false])
})
