import fs from 'node:fs'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { eventsOf, fileStore, memoryStore, RepriseError, verify } from '../../../src/index.ts'
import { callTo, plugin, toolPlugin } from '../../support/plugins.ts'
import { recordedRun } from '../../support/recorded-run.ts'
import { world } from '../../support/world.ts'

async function readAll(store, id) {
  const events = []
  for await (const event of eventsOf(store, id)) events.push(event)
  return events
}
const dataOf = (events, type) => events.filter((event) => event.type === type).map(({ data }) => data)

/** Resumes the first `length` bytes of `log`, checks all that must hold, and gives the log as it is afterwards. */
async function resumeCut(run, log, length, prompt) {
  const { harness, store, id, model, effects } = run
  fs.writeFileSync(run.file, log.subarray(0, length))
  effects.length = 0
  const before = await readAll(store, id)
  const session = await harness.resume(id)
  await session.run(prompt)
  await session.close()
  const after = await readAll(store, id)

  expect(model.violations).toEqual([])
  expect(after.slice(0, before.length)).toEqual(before)
  expect(await verify(store, id)).toMatchObject({ ok: true })
  expect(session.state.turn).toBeUndefined()

  const dispatched = dataOf(before, 'tool/dispatched').map(({ callId }) => callId)
  const rejected = dataOf(before, 'approval/decided').flatMap(({ callId, answer }) =>
    answer === 'reject' ? callId : [],
  )
  expect(effects.filter((callId) => dispatched.includes(callId) || rejected.includes(callId))).toEqual([])
  expect(new Set(effects).size).toBe(effects.length)

  const settled = dataOf(before, 'tool/result').map(({ callId }) => callId)
  const stopped = before.findLast(({ type }) => /^turn\//.test(type))?.type === 'turn/stop'
  for (const call of dataOf(before, 'assistant/message').flatMap(({ blocks }) =>
    blocks.filter(({ kind }) => kind === 'call'),
  )) {
    if (settled.includes(call.id)) continue
    const undispatched = prompt || stopped ? 'ABORTED' : JSON.parse(call.arguments).n === 5 ? 'DENIED' : undefined
    const { code } = dataOf(after, 'tool/result').find(({ callId }) => callId === call.id)
    expect(code).toBe(dispatched.includes(call.id) ? 'OUTCOME_UNKNOWN' : undispatched)
    expect(effects.includes(call.id)).toBe(code === undefined)
  }

  // No input is lost but to a newer prompt, and none is said twice.
  const replaced = dataOf(after, 'inbox/removed').flatMap(({ ids, reason }) => (reason === 'superseded' ? ids : []))
  // Context wakes nobody, so it may still wait for a step.
  const waiting = session.state.inbox.flatMap(({ id, kind }) => (kind === 'context' ? id : []))
  const said = [...dataOf(after, 'user/message').map(({ input }) => input), ...replaced, ...waiting]
  expect(said.toSorted((a, b) => a - b)).toEqual(dataOf(after, 'inbox/queued').map((item) => item.id))
  return fs.readFileSync(run.file)
}

test.each([undefined, 'A new prompt.'])(
  'a log cut at every event resumes whole, with no effect repeated (prompt: %s)',
  async (prompt) => {
    const run = await recordedRun()
    expect(run.effects).toHaveLength(5)
    for (const end of run.lineEnds) await resumeCut(run, run.log, end, prompt)
  },
)

test('a log cut at any byte resumes, and so does a log cut again while it recovers', async () => {
  const run = await recordedRun()
  const prompt = fc.constantFrom(undefined, 'A new prompt.')
  const cut = fc.noBias(fc.integer({ min: run.lineEnds[0], max: run.log.length }))
  await fc.assert(
    fc.asyncProperty(cut, prompt, fc.noBias(fc.nat(1500)), prompt, async (first, firstPrompt, more, secondPrompt) => {
      const recovered = await resumeCut(run, run.log, first, firstPrompt)
      await resumeCut(run, recovered, first + more, secondPrompt)
    }),
    { seed: 20261225, numRuns: 60 },
  )
})

/** A store that tells what has been synced, and whose syncs can be made to fail. */
function watchedStore(failAt?: string) {
  const store = memoryStore()
  const watched = { synced: [], store: undefined }
  watched.store = {
    ...store,
    async create(id, cwd) {
      const writer = await store.create(id, cwd)
      const appended = []
      let full = false
      const check = () => {
        if (full) throw new RepriseError('LOG_WRITE_FAILED', 'the disk is full.')
      }
      return {
        append(event) {
          check()
          appended.push(event.type)
          writer.append(event)
        },
        async sync() {
          full ||= appended.at(-1) === failAt
          check()
          watched.synced.push(appended.at(-1))
        },
        close: () => writer.close(),
      }
    },
  }
  return watched
}

test('the log is synced before a request, before an effect and at the end, and not for a read', async () => {
  const { store, synced } = watchedStore()
  const w = await world({ store })
  await w.run('Go.', [
    callTo('write', { file_path: 'a', content: 'x' }),
    callTo('read', { file_path: 'a' }),
    { text: 'Done.' },
  ])
  expect(synced).toEqual(['request/sent', 'tool/dispatched', 'request/sent', 'request/sent', 'turn/end'])
})

test.each([
  ['request/sent', 0],
  ['tool/dispatched', 1],
])('if %s cannot be synced, the action does not happen', async (type, requests) => {
  const w = await world({ store: watchedStore(type).store })
  await expect(w.run('Go.', [callTo('write', { file_path: 'a', content: 'x' })])).rejects.toMatchObject({
    code: 'LOG_WRITE_FAILED',
  })
  expect([w.model.requests.length, w.exists('a')]).toEqual([requests, false])
})

test('a call that was waiting does not run once the plugin that guarded it is gone', async () => {
  const ran = []
  const tool = toolPlugin('ping', { execute: () => ran.push(1) })
  const w = await world({ plugins: [tool, plugin('keeper', (ctx) => ctx.tools.guard(() => 'no'))] })
  await w.call('ping', {})
  const { id } = await w.session()
  await w.harness.close()
  const file = await fileStore(w.home).locate(id)
  const log = fs.readFileSync(file, 'utf8')
  fs.writeFileSync(file, log.slice(0, log.lastIndexOf('\n', log.indexOf('"tool/result"')) + 1))

  await w.reopen({ plugins: [tool] })
  await w.run(undefined)
  expect(w.warnings.join()).toMatch(/keeper/)
  expect([ran, (await w.events('tool/result'))[0].data.code]).toEqual([[], 'ABORTED'])
})

test("a newer version's event blocks a resume, and can still be read", async () => {
  const w = await world()
  await w.run('Go.')
  const { id, state } = await w.session()
  await (await w.session()).close()
  const writer = await w.store.open(id, () => {})
  writer.append({ seq: state.seq, time: 0, type: 'time/travel', data: {} })
  await writer.close()
  await expect(w.harness.resume(id)).rejects.toMatchObject({ code: 'LOG_TOO_NEW' })
  expect((await readAll(w.store, id)).at(-1).type).toBe('time/travel')
})
