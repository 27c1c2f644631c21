import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { expect, test, vi } from 'vitest'
import { redo, undo } from '../../src/history/checkpoints/undo.ts'
import { fork } from '../../src/history/fork.ts'
import { world } from '../support/world.ts'

/** A session that changed a, b and c and staged a, and whose undo or redo was killed when it had written only a. */
async function cutOff(deed: typeof undo) {
  const w = await world()
  const sh = (command: string) => execFileSync('sh', ['-c', command], { cwd: w.cwd, stdio: 'pipe' }).toString()
  sh('git init -q; for f in a b c; do echo old > $f; done; git add .')
  await w.call('bash', { command: 'touch first' })
  await w.call('bash', { command: 'for f in a b c; do echo new > $f; done; git add a' })
  const session = await w.session()
  await session.close()
  const site = { home: w.home, env: process.env }
  if (deed === redo) await undo(w.store, session.id, site)
  sh('cp b c .git/index ..')
  await deed(w.store, session.id, site)
  sh('mv ../b ../c .; mv ../index .git')
  const log = await w.store.locate(session.id)
  const lines = fs.readFileSync(log, 'utf8').split(/(?<=\n)/)
  fs.writeFileSync(log, lines.slice(0, lines.findLastIndex((line) => line.includes('checkpoints/begun')) + 1).join(''))
  return { ...w, sh, site, id: session.id }
}

test.each([
  [undo, 'old', 'an undo'],
  [redo, 'new', 'a redo'],
])(
  'a resume finishes what was cut off around later edits, and tells the user and the model: %o',
  async (deed, text, name) => {
    const w = await cutOff(deed)
    w.write('c', 'mine\n')
    await w.reopen()
    expect(w.sh('cat a b c first; git show :a')).toBe(`${text}\n${text}\nmine\n${text}\n`)
    const notice = `This finishes ${name} that was cut off. c was changed since, and stays.`
    expect(w.warnings).toEqual([expect.stringContaining(notice)])
    await w.run('Go on.')
    expect(JSON.stringify(w.model.requests.at(-1))).toContain(notice)
    await w.reopen()
    expect([w.warnings.length, w.exists('first')]).toEqual([1, true])
  },
)

test('a resume with nothing to finish does not read the log again', async () => {
  const w = await cutOff(undo)
  await undo(w.store, w.id, w.site)
  const read = vi.spyOn(w.harness.store, 'read')
  await w.harness.resume(w.id)
  expect([read.mock.calls, w.warnings]).toEqual([[], []])
})

test("a fork does not finish its origin's undo", async () => {
  const w = await cutOff(undo)
  await w.harness.resume(await fork(w.store, w.id))
  expect([w.sh('cat a b c'), w.warnings]).toEqual(['old\nnew\nnew\n', []])
})

test('a session whose undo cannot be finished still opens, and says so', async () => {
  const w = await cutOff(undo)
  const [{ data }] = (await w.events('plugin:checkpoints/begun')).slice(-1)
  fs.rmSync((await w.store.blobs(w.id)).locate(data.files[1].after.blob))
  await w.reopen()
  expect(w.warnings).toEqual([expect.stringContaining('could not be finished')])
  expect(w.read('b')).toBe('new\n')
})
