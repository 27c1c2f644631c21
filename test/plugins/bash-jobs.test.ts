import { symlinkSync } from 'node:fs'
import { expect, test } from 'vitest'
import { Capture } from '../../src/machine/process/capture.ts'
import { findProgram } from '../../src/machine/process/find-program.ts'
import { MAX_RUNNING } from '../../src/plugins/bash/jobs.ts'
import { sleepers, until } from '../support/processes.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { scratch, world } from '../support/world.ts'

type World = Awaited<ReturnType<typeof world>>

const start = (w: World, command: string) => w.call('bash', { command, run_in_background: true })
const finish = (w: World, id: number) => w.call('job', { action: 'output', id, wait_ms: 30_000 })
const awaiting = (file: string): string => `until [ -e ${file} ]; do sleep 0.02; done`

async function notices(w: World): Promise<string[]> {
  await w.run('Go on.', [{ text: 'Done.' }])
  const texts = (await w.events()).flatMap((event) => (event.type === 'user/message' ? [event.data.content] : []))
  return texts.filter((text) => text.startsWith('Background job'))
}

test('each look gives only new output, and an end that was seen is not announced', async () => {
  // The job ends only once the long look is on its way.
  const apply = (ctx) =>
    ctx.on('tools/execute', (call, next) => {
      if (call.arguments.wait_ms > 50) w.write('go', '')
      return next()
    })
  const w = await world({ plugins: [{ name: 'release', apply }] })
  expect((await start(w, `echo one; touch up; ${awaiting('go')}; echo two; exit 3`)).content).toMatch(/^Started job 1/)
  await until(() => w.exists('up'))
  expect((await w.call('job', { action: 'output', id: 1, wait_ms: 50 })).content).toBe('one\n[Job 1 is running]')
  expect((await finish(w, 1)).content).toBe('two\n[Job 1 exited with code 3]')
  expect(await notices(w)).toEqual([])
})

test('an end that was not seen is announced once, and its output waits', async () => {
  const w = await world()
  await start(w, `${awaiting('go')}; echo done`)
  w.write('go', '')
  await until(async () => (await w.events()).some(({ type }) => type === 'plugin:bash/job-changed'))
  await notices(w)
  expect(await notices(w)).toEqual([expect.stringMatching(/job 1 .*echo done\) exited with code 0/)])
  expect((await finish(w, 1)).content).toMatch(/^done\n/)
})

test('kill ends the whole tree', async () => {
  const [w, s] = [await world(), sleepers()]
  await start(w, `${s.command} & ${s.command}`)
  await s.started(2)
  expect((await w.call('job', { action: 'kill', id: 1 })).content).toMatch(/Job 1 (was ended|exited)/)
  expect(s.alive()).toEqual([])
})

test('jobs end with the session, which on resume says so and counts on', async () => {
  const [w, s] = [await world(), sleepers()]
  await start(w, s.command)
  await s.started(1)
  await w.reopen()
  expect(s.alive()).toEqual([])
  expect(await notices(w)).toEqual([expect.stringMatching(/job 1 .* is gone/)])
  expect((await start(w, s.command)).details).toMatchObject({ job: 2 })
})

test('a missing id, an unknown id and one job too many are refused', async () => {
  const w = await world()
  expect((await w.call('job', { action: 'kill' })).code).toBe('INVALID_ARGUMENTS')
  expect((await finish(w, 1)).code).toBe('UNKNOWN_JOB')
  for (let count = 0; count < MAX_RUNNING; count++) await start(w, 'sleep 60')
  expect((await start(w, 'true')).code).toBe('TOO_MANY_JOBS')
  expect((await w.call('job', { action: 'list' })).content.match(/is running/g)).toHaveLength(MAX_RUNNING)
})

test.each([0, 1, 2, 3, 4])('a character of which %i bytes have come is not split between looks', (count) => {
  const capture = new Capture()
  capture.write(Buffer.from('a😀').subarray(0, 1 + count))
  expect(capture.take(false).kept().head.toString()).toBe(count === 4 ? 'a😀' : 'a')
  expect(capture.total).toBe(count % 4)
  capture.write(Buffer.from('😀').subarray(count))
  expect(capture.take(true).kept().head.toString()).toBe(count === 4 ? '' : '😀')
})

describeWith(BUBBLEWRAP, 'jobs in the sandbox', () => {
  test("a job's server is reached from its own session only", async () => {
    const [w, other] = [await world({ sandbox: 'on' }), await world({ sandbox: 'on' })]
    const ready = `() => fs.writeFileSync("up", "")`
    await start(
      w,
      `'${process.execPath}' -e 'net.createServer((c) => c.end("hello")).listen(8123, "127.0.0.1", ${ready})'`,
    )
    await until(() => w.exists('up'))
    const command = 'cat </dev/tcp/127.0.0.1/8123'
    expect((await w.call('bash', { command })).content).toBe('hello')
    expect((await other.call('bash', { command })).content).toMatch(/refused/)
  })

  test('without nsenter a job still starts, and its result says what is lacking', async () => {
    const PATH = (await scratch()).cwd
    symlinkSync(findProgram('bwrap', process.env.PATH), `${PATH}/bwrap`)
    const w = await world({ sandbox: 'on', env: { PATH } })
    expect((await start(w, '/bin/sleep 60')).content).toMatch(/^Started job 1.*cannot reach.*nsenter/s)
  })
})
