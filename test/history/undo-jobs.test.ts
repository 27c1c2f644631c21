import { readdirSync, readFileSync, rmSync, truncateSync } from 'node:fs'
import { expect, test } from 'vitest'
import { diff } from '../../src/history/checkpoints/diff.ts'
import { undo } from '../../src/history/checkpoints/undo.ts'
import { ChangedFiles } from '../../src/ui/view/changed-files.ts'
import { callTo } from '../support/plugins.ts'
import { until } from '../support/processes.ts'
import { world } from '../support/world.ts'

const DONE = { text: 'Done.' }
const writing = (file_path: string) => ({ name: 'write', arguments: { file_path, content: 'new' } })

/** A job that removes `a` once it is told to from outside the workspace, and then does `rest`. */
async function withJob(rest: string, duringWrite?: (w) => void) {
  const meanwhile: (() => unknown)[] = []
  const apply = (ctx) => {
    ctx.on(
      'tools/execute',
      (call, next) => {
        if (call.name === 'write') duringWrite?.(w)
        return next()
      },
      { after: ['checkpoints'] },
    )
    ctx.on('agent/request', async (choice, next) => {
      await meanwhile.shift()?.()
      return next(choice)
    })
  }
  const w = await world({ plugins: [{ name: 'thinking', apply }] })
  w.write('a', 'kept')
  w.write('job.sh', `until [ -e ../go ]; do sleep 0.02; done; rm a; ${rest}`)
  let session: Awaited<ReturnType<typeof w.session>>
  return {
    w,
    start: callTo('bash', { command: 'sh job.sh', run_in_background: true }),
    /** What happens before each of the next requests. */
    whileThinking: (...deeds) => meanwhile.push(...deeds),
    /** Waits for the watch between turns. */
    watched: () =>
      until(() => {
        const folder = `${w.home}/checkpoints/pending`
        return readdirSync(folder).some((name) => readFileSync(`${folder}/${name}`, 'utf8').includes('"aside":true'))
      }),
    async release() {
      w.write('../go', '')
      await until(() => !w.exists('a'))
    },
    async undone(options = {}) {
      session ??= await w.session()
      await session.close()
      return undo(w.store, session.id, { home: w.home, env: process.env, ...options })
    },
  }
}

test.each(['true', 'sleep 60'])("undo takes back what a job did after the turn's last call, then %s", async (rest) => {
  const { w, start, whileThinking, release, undone } = await withJob(rest)
  whileThinking(undefined, release)
  await w.run('Go.', [start, DONE, DONE])
  await undone({ force: true })
  expect(w.read('a')).toBe('kept')
})

test('what the user does beside a job, between calls or during a write, is neither undone nor in the diff', async () => {
  const { w, start, whileThinking, release, undone } = await withJob('sleep 60', (w) => w.write('during', 'mine'))
  w.write('.gitignore', 'data\n')
  w.write('data/big', '')
  truncateSync(w.path('data/big'), 250 << 20)
  whileThinking(undefined, () => {
    w.write('job.sh', `${w.read('job.sh')}\n# mine`)
    rmSync(w.path('data/big'))
    return release()
  })
  await w.run('Go.', [start, { calls: [writing('b')] }, DONE])
  const changed = new ChangedFiles()
  expect((await w.events()).flatMap((event) => changed.take(event)?.text ?? [])).toEqual([
    'Changed 1 file: b (new) · /diff 1',
  ])
  const { files, skipped } = await diff(w.store, (await w.session()).id)
  expect(files.map(({ path }) => path)).toEqual(['b'])
  expect(skipped).toContain('the author of job.sh, which changed while job 1 ran')
  const { applied, conflicts } = await undone()
  expect([applied, conflicts.map(({ path }) => path)]).toEqual([false, ['a', 'during', 'job.sh']])
  await undone({ keep: ['a', 'during', 'job.sh'] })
  expect(['a', 'b', 'during', 'data/big'].map(w.exists)).toEqual([false, false, true, false])
  expect(w.read('job.sh')).toContain('# mine')
})

test("a job is followed in later turns, and the user's edits between them are not its work", async () => {
  const { w, start, whileThinking, release, undone } = await withJob('sleep 60')
  await w.run('Go.', [start, DONE])
  w.write('mine', 'before')
  whileThinking(release)
  await w.run('More.', [{ calls: [writing('b'), writing('c')] }, DONE])
  w.write('mine', 'after')
  expect((await undone({ force: true })).files.map(({ path }) => path)).toEqual(['a', 'b', 'c'])
  expect([w.read('a'), w.read('mine'), w.exists('b')]).toEqual(['kept', 'after', false])
  const changes = (await w.events('plugin:checkpoints/changed')).map(({ data }) => data)
  expect(changes.find(({ aside }) => !aside)).toMatchObject({ turn: 2, step: 3, job: 1, files: [{ path: 'a' }] })
})

test('a job that ended between turns is not followed in the next', async () => {
  const { w, start, whileThinking, release, undone, watched } = await withJob('true')
  await w.run('Go.', [start, DONE])
  await watched()
  await release()
  await until(async () => (await w.events('plugin:bash/job-changed')).length > 0)
  whileThinking(() => w.write('mine', ''))
  await w.run('More.')
  expect((await undone()).conflicts.map(({ path }) => path)).toEqual(['a'])
  await undone({ force: true })
  expect([w.read('a'), w.exists('mine')]).toEqual(['kept', true])
})

test("what changes between turns beside a job does not hold up the turn's undo, and can be taken back after it", async () => {
  const { w, start, release, undone, watched } = await withJob('sleep 60')
  await w.run('Go.', [start, { calls: [writing('b')] }, DONE])
  await watched()
  await release()
  w.write('mine', '')
  const first = await undone()
  expect([first.applied, first.notes.join(), w.exists('b')]).toEqual([true, expect.stringContaining('a, mine'), false])
  expect((await undone()).conflicts.map(({ path }) => path)).toEqual(['a', 'mine'])
  await undone({ keep: ['mine'], force: true })
  expect([w.read('a'), w.exists('mine')]).toEqual(['kept', true])
})

test('in an open session, one file that a job removed between turns comes back alone, and the job is still watched', async () => {
  const { w, start, release, undone, watched } = await withJob('sleep 60')
  await w.run('Go.', [start, { calls: [writing('b')] }, DONE])
  await watched()
  await release()
  const { id, journal } = await w.session()
  await undo(w.store, id, { home: w.home, env: process.env, journal, only: ['a'], force: true })
  expect([w.read('a'), w.exists('b')]).toEqual(['kept', true])
  await watched()
  rmSync(w.path('job.sh'))
  expect((await undone()).notes.join()).toContain('stays: job.sh.')
})

test('while a job runs, a write is still recorded by its name', async () => {
  const { w, start, undone } = await withJob('true')
  w.write('.gitignore', 'node_modules\n')
  w.write('node_modules/x/index.js', '')
  await w.run('Go.', [start, { calls: [writing('node_modules/x/new.js')] }, { calls: [writing('../out')] }, DONE])
  expect((await undone()).skipped.join()).toContain('../out')
  expect(w.exists('node_modules/x/new.js')).toBe(false)
})
