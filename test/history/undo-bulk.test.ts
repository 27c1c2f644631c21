import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { expect, test, vi } from 'vitest'
import { sha256 } from '../../src/core/protocol/hash.ts'
import { fileBlobs } from '../../src/core/session/file-blobs.ts'
import { syncFolder } from '../../src/core/session/folders.ts'
import { redo, undo } from '../../src/history/checkpoints/undo.ts'
import { scratch, world } from '../support/world.ts'

vi.mock('../../src/core/session/folders.ts', { spy: true })

/** A workspace of 600 files in three folders, after the agent has run `command` in it. */
async function after(command: string, prepare = 'true') {
  const w = await world()
  const sh = (text: string) => execFileSync('sh', ['-c', text], { cwd: w.cwd, stdio: 'pipe' }).toString()
  const tree = () => sh('find . -type f -exec cksum {} + | sort; find . -perm -100 | sort')
  for (let at = 0; at < 600; at++) w.write(`${'abc'[at % 3]}/${at}`, `file ${at}\n`, at % 7 ? 0o644 : 0o755)
  sh(prepare)
  const before = tree()
  await w.call('bash', { command })
  const session = await w.session()
  await session.close()
  const act =
    (deed: typeof undo) =>
    (options = {}, store = w.store) =>
      deed(store, session.id, { home: w.home, env: process.env, ...options })
  return { ...w, sh, tree, before, undo: act(undo), redo: act(redo) }
}

test('blobs that are put at once share the syncs of their folder, and each is whole when its put resolves', async () => {
  const { home } = await scratch()
  const blobs = fileBlobs('id', home)
  vi.mocked(syncFolder).mockClear()
  const contents = Array.from({ length: 600 }, (_, at) => Buffer.from(`blob ${at % 500}`))
  const stored = contents.map(async (bytes) => fs.readFileSync(path.join(home, await blobs.put(bytes))))
  expect(await Promise.all(stored)).toEqual(contents)
  expect(fs.readdirSync(home).sort()).toEqual([...new Set(contents.map(sha256))].sort())
  expect(vi.mocked(syncFolder).mock.calls.filter(([folder]) => folder === home)).toHaveLength(3)
})

test('a put fails with its group, and the next one is stored', async () => {
  const { home } = await scratch()
  const blobs = fileBlobs('id', home)
  const [good, bad] = [Buffer.from('good'), Buffer.from('bad')]
  fs.mkdirSync(path.join(home, sha256(bad)))
  await expect(Promise.all([blobs.put(bad), blobs.put(good)])).rejects.toMatchObject({ code: 'BLOB_WRITE_FAILED' })
  expect(fs.readdirSync(home)).toEqual([sha256(bad)])
  expect(await blobs.get(await blobs.put(good))).toEqual(good)
})

test('hundreds of files, hard links among them, are undone and redone, and each folder is synced once', async () => {
  const w = await after('rm -r a; for f in b/*; do echo more >> $f; done; mv c d', 'ln b/1 b/1-too')
  const changed = w.tree()
  vi.mocked(syncFolder).mockClear()
  await w.undo()
  expect(w.tree()).toBe(w.before)
  const synced = vi.mocked(syncFolder).mock.calls.flatMap(([folder]) => (folder.startsWith(w.cwd) ? folder : []))
  expect(synced.sort()).toEqual(['.', 'a', 'b', 'c'].map(w.path))
  await w.redo()
  expect(w.tree()).toBe(changed)
})

test('a forced undo saves each of the hundreds of edits that it overwrites', async () => {
  const w = await after('for f in */*; do echo agent > $f; done')
  w.sh('for f in */*; do echo "my $f" > $f; done')
  const mine = w.tree()
  await w.undo({ force: true })
  expect(w.tree()).toBe(w.before)
  await w.redo()
  expect(w.tree()).toBe(mine)
})

test('an edit to a file whose batch is under way survives, and the rest is put back with no draft left', async () => {
  const w = await after('for f in */*; do echo more >> $f; done')
  const others = () => w.tree().replace(/.* \.\/b\/10\n/, '')
  const changed = others()
  // It is read once to check that it is there, and then to be written just after b/10.
  const next = sha256('file 100\n')
  let reads = 0
  const store = Object.assign(Object.create(w.store), {
    async blobs(id) {
      const blobs = await w.store.blobs(id)
      function get(hash) {
        if (hash === next && ++reads === 2) w.write('b/10', 'mine')
        return blobs.get(hash)
      }
      return { ...blobs, get }
    },
  })
  await expect(w.undo({}, store)).rejects.toMatchObject({ code: 'UNDO_FAILED' })
  expect([w.read('b/10'), others()]).toEqual(['mine', changed])
})
