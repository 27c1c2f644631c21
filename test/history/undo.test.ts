import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Journal } from '../../src/core/session/journal.ts'
import { diff } from '../../src/history/checkpoints/diff.ts'
import { forkWorktree } from '../../src/history/checkpoints/restore.ts'
import { redo, undo } from '../../src/history/checkpoints/undo.ts'
import { setAside } from '../../src/machine/snapshots/pending.ts'
import { SnapshotTaker } from '../../src/machine/snapshots/snapshot.ts'
import { world } from '../support/world.ts'

const bash = (command: string) => ({ calls: [{ name: 'bash', arguments: { command } }] })
const write = (file_path: string, content: string) => ({
  calls: [{ name: 'write', arguments: { file_path, content } }],
})
const DONE = { text: 'Done.' }

function tree(root: string): Record<string, string> {
  const found = {}
  const walk = (folder: string) => {
    for (const name of fs.readdirSync(path.join(root, folder))) {
      const [key, file] = [path.join(folder, name), path.join(root, folder, name)]
      const stats = fs.lstatSync(file)
      const content = stats.isFile() ? fs.readFileSync(file, 'hex') : stats.isSymbolicLink() && fs.readlinkSync(file)
      found[key] = `${stats.mode.toString(8)} ${content}`
      if (stats.isDirectory()) walk(key)
    }
  }
  walk('')
  return found
}

async function place() {
  const w = await world()
  const session = await w.session()
  const { id } = session
  const site = { home: w.home, env: process.env }
  const closed =
    (act: typeof undo) =>
    async (options = {}) => {
      await session.close()
      return act(w.store, id, { ...site, ...options })
    }
  const sh = (command: string) => execFileSync('sh', ['-c', command], { cwd: w.cwd })
  return { ...w, id, site, sh, undo: closed(undo), redo: closed(redo) }
}

test('undo, then redo, restores every byte and mode', { timeout: 60_000 }, async () => {
  const name = fc.constantFrom('a', 'b c', 'd', 'd/e', 'd/f/g', 'é')
  const octal = fc.uint8Array({ maxLength: 12 }).map((bytes) => [...bytes].map((b) => `\\${b.toString(8)}`).join(''))
  const action = fc.oneof(
    fc.tuple(name, octal).map(([to, bytes]) => `mkdir -p "$(dirname '${to}')"; printf '${bytes}' >> '${to}'`),
    fc.tuple(name, fc.constantFrom('700', '755', '751')).map(([to, mode]) => `chmod ${mode} '${to}'`),
    fc.tuple(name, name).map(([from, to]) => `mv '${from}' '${to}'`),
    name.map((to) => `rm -rf '${to}'`),
    name.map((to) => `mkdir -p '${to}'`),
    name.map((to) => `ln -s nowhere '${to}'`),
  )
  const script = fc.array(action, { minLength: 3, maxLength: 8 }).map((all) => `(${all.join('; ')}) 2>/dev/null; true`)
  const property = fc.asyncProperty(script, script, script, async (mine, first, second) => {
    const w = await place()
    w.sh(mine)
    const before = tree(w.cwd)
    await w.run('Go.', [bash(first), bash(second), DONE])
    const after = tree(w.cwd)
    await w.undo()
    expect(tree(w.cwd)).toEqual(before)
    await w.redo()
    expect(tree(w.cwd)).toEqual(after)
  })
  await fc.assert(property, { seed: 7, numRuns: 15, endOnFailure: true })
})

test('a large tree with a nested repository and attributes comes back exactly, and no .git changes', async () => {
  const w = await place()
  for (let n = 0; n < 520; n++) w.write(`many/${n}`, `${n}\r\n`, 0o640)
  w.write('.gitattributes', '* text eol=lf\n')
  w.write('nested/file', 'one\r\n')
  w.sh('git init -q . && git init -q nested && mkdir empty')
  const before = tree(w.cwd)
  const copies = 'cp -r many more'
  await w.run('Go.', [
    bash('chmod 600 many/1; rm many/2; echo x > nested/file; rmdir empty'),
    bash(copies),
    bash('rm -r many'),
    DONE,
  ])
  const after = tree(w.cwd)
  await w.undo()
  expect(tree(w.cwd)).toEqual(before)
  await w.redo()
  expect(tree(w.cwd)).toEqual(after)
}, 60_000)

test("the user's later edit is merged around, and one that clashes stops everything until forced", async () => {
  const w = await place()
  w.write('a', '1\n2\n3\n4\n')
  await w.run('Go.', [bash("printf 'one\\n2\\n3\\n4\\n' > a"), write('new/b', 'b'), DONE])
  w.write('a', 'one\n2\n3\nfour\n')
  w.write('new/b', 'mine')
  const edited = tree(w.cwd)
  expect((await w.undo()).conflicts).toEqual([{ path: 'new/b', reason: 'was changed since' }])
  await w.undo({ force: true, dryRun: true })
  expect(tree(w.cwd)).toEqual(edited)
  await w.undo({ force: true })
  expect([w.read('a'), w.exists('new')]).toEqual(['1\n2\n3\nfour\n', false])
  await w.redo()
  expect(tree(w.cwd)).toEqual(edited)
})

test('undo goes back by turn or step, and the model is told', async () => {
  const w = await place()
  await w.run('One.', [write('a', 'a\n'), write('b', 'b\n'), DONE])
  await w.run('Two.', [write('c', 'c\n'), DONE])
  await w.undo({ step: 1 })
  await w.undo()
  expect(fs.readdirSync(w.cwd)).toEqual(['b'])
  expect((await diff(w.store, w.id)).files.map(({ patch }) => patch)).toEqual([
    expect.stringContaining('--- /dev/null\n+++ b/b\n@@ -0,0 +1,1 @@\n+b\n'),
  ])
  await w.reopen()
  await w.run('Three.')
  const told = (await w.events('user/message')).filter(({ data }) => data.source === 'plugin:checkpoints')
  expect(told.map(({ data }) => /(step|turn) \d/.exec(data.content)[0])).toEqual(['step 1', 'turn 2'])
})

test('what only comes into view is left alone, and so is a large new file', async () => {
  const w = await place()
  w.write('.gitignore', 'build/\n')
  w.write('build/notes', 'mine')
  await w.run('Go.', [bash('rm .gitignore; head -c 140000000 /dev/zero > big'), DONE])
  expect((await w.undo({ force: true })).skipped).toEqual([expect.stringContaining('big')])
  expect(['.gitignore', 'build/notes', 'big'].map(w.exists)).toEqual([true, true, true])
})

test("a subagent's changes are undone with its parent's turn", async () => {
  const w = await place()
  await w.run('Go.', [{ calls: [{ name: 'subagent', arguments: { prompt: 'Write.' } }] }, write('a', 'a'), DONE, DONE])
  expect(w.exists('a')).toBe(true)
  await w.undo()
  expect(w.exists('a')).toBe(false)
})

test('a read-only step takes no snapshot', async () => {
  const w = await place()
  await w.run('Go.', [bash('ls'), DONE])
  expect(fs.existsSync(path.join(w.home, 'checkpoints'))).toBe(false)
})

test('what a crash cut off can be undone, but only by force', async () => {
  const w = await place()
  w.write('a', 'old')
  const { overlay } = await new SnapshotTaker({ ...w.site, cwd: w.cwd }).take()
  setAside(w.home, w.id, { place: { callId: 'cut', turn: 1, step: 1 }, overlay: [...overlay] })
  w.write('a', 'new')
  expect((await w.undo()).conflicts).toMatchObject([{ path: 'a' }])
  await w.undo({ force: true })
  expect(w.read('a')).toBe('old')
})

test.each(['../outside', '.git/config', 'link/outside'])('a logged path %s is refused', async (file) => {
  const w = await place()
  w.sh('ln -s .. link')
  await w.undo()
  const journal = await Journal.open(w.id, { store: w.store, folds: () => [], report() {} })
  const before = { kind: 'file', mode: 0o644, blob: await journal.blobs.put(Buffer.from('x')) }
  const files = [{ path: file, before, after: null }]
  journal.record('plugin:checkpoints/changed', { callId: 'c', turn: 1, step: 1, files, skipped: [] })
  await journal.close()
  const outcome = await w.undo({ force: true }).then(({ conflicts }) => conflicts[0].path, String)
  expect(outcome).toContain(file)
  expect(w.exists(file)).toBe(false)
})

test('a fork with a worktree has the files as they were, and works there', async () => {
  const w = await place()
  w.write('kept', 'kept')
  w.write('lost', 'lost')
  await w.run('One.', [write('a', 'one'), DONE])
  const then = tree(w.cwd)
  await w.run('Two.', [bash('echo two > a; rm lost; mkdir d; touch d/e'), DONE])
  const { id, cwd } = await forkWorktree(w.store, w.id, { step: 1 }, w.site)
  expect(tree(cwd)).toEqual(then)
  w.model.push(write('b', 'b'), DONE)
  await (await w.harness.resume(id)).run('Go on.')
  expect([fs.existsSync(path.join(cwd, 'b')), w.exists('b')]).toEqual([true, false])
})

test('the redo of one step of a turn is named for that step', async () => {
  const w = await place()
  await w.run('One.', [write('a', 'a\n'), write('b', 'b\n'), DONE])
  expect([(await w.undo({ step: 2 })).span, (await w.redo()).span]).toEqual(['step 2', 'step 2'])
  expect((await w.undo()).span).toBe('turn 1')
})

test('the patch of a file that became a symlink applies', async () => {
  const w = await place()
  w.write('a', 'a\n')
  await w.run('Link it.', [bash('ln -sf elsewhere a'), DONE])
  await w.undo()
  const { files } = await diff(w.store, w.id, { turn: 1 })
  execFileSync('git', ['apply'], { cwd: w.cwd, input: files.map(({ patch }) => patch).join(''), stdio: 'pipe' })
  expect(fs.readlinkSync(w.path('a'))).toBe('elsewhere')
})
