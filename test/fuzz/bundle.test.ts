import { createHash } from 'node:crypto'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { apply, EMPTY } from '../../src/core/session/fold.ts'
import { memoryStore } from '../../src/core/session/memory-store.ts'
import { owed } from '../../src/core/session/owed.ts'
import { verify } from '../../src/history/requests.ts'
import { exportSession } from '../../src/history/sharing/export.ts'
import { importSession } from '../../src/history/sharing/import.ts'
import { collect, readAll } from '../core/session/store-samples.ts'
import { fuzzRuns } from '../support/fuzz.ts'
import { world } from '../support/world.ts'
import { mutated, mutations } from './mutations.ts'

test('a changed and resealed bundle is refused whole, or gives sessions that verify and have no rights or work', async () => {
  const w = await world({ rules: { allow: ['bash(ls *)'] } })
  const calls = [
    { name: 'write', arguments: { file_path: 'a', content: 'x' } },
    { name: 'subagent', arguments: { prompt: 'Look.' } },
  ]
  await w.run('Go.', [{ reasoning: 'Hm.', calls }, { text: 'Seen.' }, { text: 'Done.' }])
  const lines = (await collect(exportSession(w.store, (await w.session()).id))).join('').trim().split('\n')
  const records = lines.slice(0, -1).map((line) => JSON.parse(line))
  let imports = 0

  const kept = fc.option(fc.noBias(fc.integer({ min: 3, max: records.length })), { freq: 2, nil: undefined })
  const property = fc.asyncProperty(kept, mutations, async (length, changes) => {
    const body = mutated(records.slice(0, length), changes)
      .map((record) => `${JSON.stringify(record)}\n`)
      .join('')
    const end = JSON.stringify({ end: true, sha256: createHash('sha256').update(body).digest('hex') })
    const store = memoryStore()
    const imported = await importSession(store, w.write('bundle.jsonl', `${body}${end}\n`), { cwd: '/here' }).catch(
      (error) => {
        if (error.code !== 'BUNDLE_INVALID') throw error
      },
    )
    const ids = imported ? [imported.id, ...imported.subagents] : []
    expect(await store.find('')).toEqual(ids.toSorted())
    for (const id of ids) {
      imports++
      expect((await verify(store, id)).error).toBeUndefined()
      const state = (await readAll(store, id)).reduce(apply, EMPTY)
      expect(state).toMatchObject({ inbox: [], settings: { cwd: '/here', addDirs: [], rules: { allow: [] } } })
      expect(state.settings.mode).not.toBe('full')
      expect(['nothing', 'end-turn', 'end-step', 'close-calls', 'drop-request']).toContain(owed(state).kind)
      expect((await collect(exportSession(store, id, { format: 'markdown' }))).join('')).not.toBe('')
    }
  })
  await fc.assert(property, fuzzRuns(60))
  expect(imports).toBeGreaterThan(0)
})
