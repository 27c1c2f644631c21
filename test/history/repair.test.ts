import fs from 'node:fs'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { eventsOf, fork, memoryStore, rebuildRequest, repair, verify } from '../../src/index.ts'
import { recordedRun } from '../support/recorded-run.ts'

/** Repairs `damaged`, resumes the result, and gives the report and what the model then saw. */
async function repairAndResume(run, damaged) {
  const { store, id, harness, model, effects } = run
  fs.writeFileSync(run.file, damaged)
  effects.length = 0
  const report = await repair(store, id, run.cwd)
  expect(report.id).not.toBe(id)
  expect(fs.readFileSync(run.file).equals(damaged)).toBe(true)
  const session = await harness.resume(report.id)
  await session.run(undefined)
  await session.run('Still there?')
  await session.close()
  expect(effects).toEqual([])
  expect(model.violations).toEqual([])
  expect(await verify(store, report.id)).toMatchObject({ ok: true })
  return { report, seen: model.requests.at(-1).body.toString() }
}

const flipped = (log, at) => Buffer.from(log).fill(log[at] ^ 1, at, at + 1)

test('whichever line is damaged, a repair keeps both prompts and repeats no effect', async () => {
  const run = await recordedRun()
  for (const [index, end] of run.lineEnds.entries()) {
    const { type } = JSON.parse(run.log.subarray(run.lineEnds[index - 1] ?? 0, end).toString())
    const { report, seen } = await repairAndResume(run, flipped(run.log, end - 25))
    expect(report).toMatchObject({ lost: [{ from: index + 1, to: index + 1 }], lostEvents: 1 })
    expect(seen.match(/The \w+ prompt/g), type).toEqual(['The first prompt', 'The second prompt'])
    if (/chunk|step|turn|dispatched|approval|queued/.test(type)) expect(report.lostRequests, type).toBe(0)
  }
})

test('any stretches of a log may be zeroed or gone', async () => {
  const run = await recordedRun()
  const wound = fc.record({
    at: fc.noBias(fc.nat(run.log.length - 2500)),
    size: fc.noBias(fc.integer({ min: 1, max: 2000 })),
    cut: fc.boolean(),
  })
  await fc.assert(
    fc.asyncProperty(fc.array(wound, { minLength: 1, maxLength: 3 }), async (wounds) => {
      let log = Buffer.from(run.log)
      for (const { at, size, cut } of wounds.toSorted((a, b) => b.at - a.at)) {
        log = cut
          ? Buffer.concat([log.subarray(0, at), log.subarray(at + size)])
          : log.fill(0, at, Math.min(at + size, log.length - 1))
      }
      fc.pre(log.at(-1) === 10)
      await repairAndResume(run, log)
    }),
    { seed: 7, numRuns: 60 },
  )
})

test('a repair never brings back a mode that a lost event may have tightened', async () => {
  const run = await recordedRun()
  await (await run.harness.resume(run.id, { mode: 'plan' })).close()
  const log = fs.readFileSync(run.file)
  fs.writeFileSync(run.file, flipped(log, log.length - 25))
  const { id, lostSettings } = await repair(run.store, run.id, run.cwd)
  const modes = []
  for await (const { type, data } of eventsOf(run.store, id)) if (type === 'session/settings') modes.push(data.mode)
  expect([lostSettings, modes]).toEqual([true, ['full', 'ask']])
})

test('a fork at any event runs none of the calls that its cut leaves open, and leaves its parent alone', async () => {
  const run = await recordedRun()
  run.effects.length = 0
  for (const seq of run.lineEnds.keys()) {
    const session = await run.harness.resume(await fork(run.store, run.id, { seq }))
    await session.run(undefined)
    await session.close()
    expect(await verify(run.store, session.id)).toMatchObject({ ok: true })
  }
  expect([run.effects, run.model.violations, fs.readFileSync(run.file).equals(run.log)]).toEqual([[], [], true])
  const first = await run.harness.resume(await fork(run.store, run.id, { turn: 1 }))
  expect(first.state.lastTurn.answer).toBe('The first answer.')
  await expect(fork(run.store, run.id, { turn: 3 })).rejects.toThrow(/has 2 turns/)
})

test('a sound log needs no repair, and gives back every request', async () => {
  const run = await recordedRun()
  expect((await repair(run.store, run.id, run.cwd)).id).toBe(run.id)
  for (const [index, { body }] of run.model.requests.entries()) {
    expect(body.equals(await rebuildRequest(run.store, run.id, index + 1))).toBe(true)
  }
  await expect(rebuildRequest(run.store, run.id, 7)).rejects.toThrow(/has 6 requests/)
})

test.each([
  [
    'changed content',
    'REQUEST_MISMATCH',
    (event) => (event.type === 'tool/result' ? [{ ...event, data: { ...event.data, content: 'forged' } }] : [event]),
  ],
  [
    'a call dispatched twice',
    'PROTOCOL_VIOLATION',
    (event) => (event.type === 'tool/dispatched' ? [event, event] : [event]),
  ],
  ['a call with no result', 'PROTOCOL_VIOLATION', (event) => (event.type === 'tool/result' ? [] : [event])],
])('verify finds %s behind good checksums', async (_, code, forge) => {
  const run = await recordedRun()
  const store = memoryStore()
  const writer = await store.create(run.id, run.cwd)
  let seq = 0
  for await (const event of eventsOf(run.store, run.id))
    for (const forged of forge(event)) writer.append({ ...forged, seq: seq++ })
  await writer.close()
  expect(await verify(store, run.id)).toMatchObject({ ok: false, error: { code } })
})

test('a repair that fails leaves no half copy', async () => {
  const { store, id, file, log, cwd } = await recordedRun()
  fs.writeFileSync(file, flipped(log, log.length >> 1))
  const full = { ...store, copyBlobs: () => Promise.reject(new Error('the disk is full')) }
  await expect(repair(full, id, cwd)).rejects.toThrow('the disk is full')
  expect(await store.find('')).toEqual([id])
})
