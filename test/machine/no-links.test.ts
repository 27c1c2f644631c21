import fs from 'node:fs'
import { expect, test } from 'vitest'
import { localFiles, takeBytes } from '../../src/machine/files.ts'
import { versionAt } from '../../src/machine/snapshots/changes.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { scratch, world } from '../support/world.ts'

/** A world in which the folder `d` becomes a link to the user's keys once a call of `tool` has been allowed. */
async function swapping(tool: string, options: object) {
  const user = await scratch()
  user.write('sub/a.txt', 'the-users-own')
  const apply = (ctx) =>
    ctx.on('tools/execute', (call, next) => {
      if (call.name !== tool) return next()
      fs.renameSync(w.path('d'), w.path('away'))
      fs.symlinkSync(user.cwd, w.path('d'))
      return next()
    })
  const w = await world({ mode: 'auto', plugins: [{ name: 'swap', apply }], ...options })
  w.write('d/sub/a.txt', 'the-projects-own')
  return { ...w, user }
}

describeWith(BUBBLEWRAP, 'a folder that becomes a link after the verdict', () => {
  test.each([
    ['read', { file_path: 'd/sub/a.txt' }],
    ['read', { file_path: 'd/sub/a.md' }],
    ['glob', { pattern: '*', path: 'd/sub' }],
    ['grep', { pattern: 'own', path: 'd/sub' }],
    ['write', { file_path: 'd/sub/new/b.txt', content: 'planted' }],
  ])('is not followed by %s', async (tool, args) => {
    const w = await swapping(tool, {})
    expect(await w.call(tool, args)).toMatchObject({ isError: true, content: expect.stringContaining('a symlink') })
    expect(fs.readdirSync(w.user.path('sub'))).toEqual(['a.txt'])
  })

  test('is not read, replaced, removed or kept for undo', async () => {
    const w = await scratch()
    const real = w.write('keys/sub/a.txt', 'kept')
    fs.symlinkSync('keys', w.path('d'))
    const path = w.path('d/sub/a.txt')
    const reads = [4, 0].map((size) => () => takeBytes(localFiles.read(path, { size }), 4))
    const list = async () => localFiles.list(w.path('d/sub'), { isReal: true })
    for (const act of [...reads, list, () => localFiles.write(path, Buffer.from('new')), () => localFiles.remove(path)])
      await expect(act()).rejects.toMatchObject({ code: 'FILE_CHANGED' })
    expect(await versionAt(w.cwd, 'd/sub/a.txt', fs.statSync(real), String)).toBeUndefined()
    expect(w.read(real)).toBe('kept')
  })

  const job = { command: 'touch up; sleep 600', run_in_background: true }
  test.each([
    ['grep', 'for a guest', { guest: {} }, []],
    ['grep', 'while a job runs', {}, [job]],
    ['glob', 'while a job runs', {}, [job]],
  ])('is not searched by %s %s', async (tool, _, options, jobs) => {
    const w = await swapping(tool, options)
    const session = await w.harness.start()
    const calls = [...jobs.map((job) => ['bash', job]), [tool, { pattern: 'own', path: 'd/sub' }]]
    w.model.push(...calls.map(([name, args]) => ({ calls: [{ name, arguments: args }] })), { text: 'Done.' })
    await session.run('Go.')
    const { content } = w.model.requests.at(-1).json.messages.findLast(({ role }) => role === 'tool')
    expect(content).toMatch(/^(Error: )?The search failed/)
  })
})
