import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import fc from 'fast-check'
import { expect, test, vi } from 'vitest'
import { Journal } from '../../src/core/session/journal.ts'
import { diff } from '../../src/history/checkpoints/diff.ts'
import { forkWorktree } from '../../src/history/checkpoints/restore.ts'
import { redo, undo } from '../../src/history/checkpoints/undo.ts'
import { fork } from '../../src/history/fork.ts'
import { scratch, world } from '../support/world.ts'

const bash = (command: string) => ({ calls: [{ name: 'bash', arguments: { command } }] })
const write = (file_path: string, content: string) => ({
  calls: [{ name: 'write', arguments: { file_path, content } }],
})
const DONE = { text: 'Done.' }
const GIT = 'git -c user.name=Test -c user.email=test@example.test'

async function place() {
  const w = await world()
  let session = await w.session()
  const { id } = session
  const site = { home: w.home, env: process.env }
  const closed =
    (act: typeof undo) =>
    async (options = {}, store = w.store) => {
      await session.close()
      return act(store, id, { ...site, ...options })
    }
  async function turn(...replies) {
    await session.close()
    session = await w.harness.resume(id)
    w.model.push(...replies, DONE)
    await session.run('Go.')
  }
  const sh = (command: string) => execFileSync('sh', ['-c', command], { cwd: w.cwd, stdio: 'pipe' }).toString()
  const tree = () =>
    Object.fromEntries(
      fs.readdirSync(w.cwd, { recursive: true, encoding: 'utf8' }).map((name) => {
        const stats = fs.lstatSync(w.path(name))
        const content = stats.isFile() ? w.read(name) : stats.isSymbolicLink() && fs.readlinkSync(w.path(name))
        return [name, `${stats.mode.toString(8)} ${content}`]
      }),
    )
  return { ...w, id, site, sh, tree, turn, undo: closed(undo), redo: closed(redo) }
}
type Place = Awaited<ReturnType<typeof place>>

/** A store that calls `hook` at each use of a blob once the operation is logged as begun, and at its end. */
function hooked({ store }: Place, hook: (stop: () => never) => void) {
  let [isBegun, isDead] = [false, false]
  const stop = (): never => {
    isDead = true
    throw new Error('killed')
  }
  const tick = () => (isDead ? stop() : isBegun && hook(stop))
  return Object.assign(Object.create(store), {
    async blobs(id) {
      const blobs = await store.blobs(id)
      async function get(hash) {
        tick()
        return blobs.get(hash)
      }
      return { ...blobs, get }
    },
    async open(id, visit) {
      const writer = await store.open(id, visit)
      const append = (event) => {
        if (event.type.startsWith('plugin:checkpoints/')) tick()
        if (event.type === 'plugin:checkpoints/begun') isBegun = true
        if (/(un|re)done$/.test(event.type)) isBegun = false
        writer.append(event)
      }
      return { append, sync: () => writer.sync(), close: () => writer.close() }
    },
  })
}

/** Runs an undo or a redo that dies at its `n`th step. The files are left as they were at that moment. */
async function killed(w: Place, deed: 'undo' | 'redo', n: number, options = {}): Promise<boolean> {
  const copy = path.join(w.home, 'at-death')
  let steps = 0
  const store = hooked(w, (stop) => {
    if (steps++ < n) return
    w.sh(`cp -a . '${copy}'`)
    stop()
  })
  const died = await w[deed](options, store).then(
    () => false,
    (error) => (/killed/.test(error.message) ? true : Promise.reject(error)),
  )
  if (died) w.sh(`rm -rf ./*; cp -a '${copy}'/. .; rm -rf '${copy}'`)
  return died
}

test('whatever an undo or a redo overwrites comes back, after any commands, edits and kills', async () => {
  const name = fc.constantFrom('a', 'b', 'd', 'd/e')
  const change = fc.oneof(
    { weight: 4, arbitrary: name.map((to) => `mkdir -p $(dirname ${to}); echo TEXT > ${to}`) },
    name.map((to) => `echo TEXT >> ${to}`),
    name.map((to) => `rm -rf ${to}`),
    name.map((to) => `chmod 700 ${to}`),
    name.map((to) => `ln -s ../nowhere/x ${to}`),
    fc.tuple(name, name).map(([from, to]) => `mv ${from} ${to}`),
  )
  const script = fc.array(change, { minLength: 1, maxLength: 3 }).map((all) => `(${all.join('; ')}) 2>/dev/null; true`)
  const move = fc.record({
    command: fc.option(script, { freq: 2 }),
    edit: fc.option(script, { freq: 3 }),
    deed: fc.constantFrom('undo' as const, 'redo' as const),
    force: fc.constantFrom(true, true, false),
    killAt: fc.option(fc.nat(2), { freq: 2 }),
  })
  const seen = { undo: 0, redo: 0, kills: 0, conflicts: 0 }
  const property = fc.asyncProperty(fc.array(move, { minLength: 5, maxLength: 8 }), async (moves) => {
    const w = await place()
    let version = 0
    const unique = (text: string) => text.replaceAll('TEXT', () => `version ${version++}`)
    // A folder that the user's file needs may be made again with the usual mode.
    const files = () => Object.entries(w.tree()).filter(([, entry]) => !entry.startsWith('40'))
    for (const { command, edit, deed, force, killAt } of moves) {
      if (command) await w.turn(bash(unique(command)))
      if (edit) w.sh(unique(edit))
      const before = files()
      const { span, conflicts } = await w[deed]({ force, dryRun: true })
      expect(files()).toEqual(before)
      const isCut = killAt !== null && (await killed(w, deed, killAt, { force }))
      if (isCut || killAt === null) await w[deed]({ force })
      seen.kills += Number(isCut)
      seen.conflicts += conflicts.length
      if (!span || conflicts.length > 0) {
        expect(files()).toEqual(before)
        continue
      }
      seen[deed]++
      // A change that the user had already made by hand is no part of the first, and is of the second.
      const [was, is] = [new Map(before), new Map(files())]
      const changed = [...was.keys(), ...is.keys()].filter((file) => was.get(file) !== is.get(file))
      const same = { turn: Number(span.split(' ')[1]), force: true }
      for (const [act, wanted] of [
        [deed === 'undo' ? 'redo' : 'undo', was],
        [deed, is],
      ] as const) {
        await w[act](same)
        const now = new Map(files())
        expect(changed.map((file) => now.get(file))).toEqual(changed.map((file) => wanted.get(file)))
      }
    }
  })
  await fc.assert(property, {
    seed: 19,
    numRuns: 15,
    endOnFailure: true,
  })
  expect(Object.values(seen)).not.toContain(0)
}, 120_000)

test('an undo that was cut off is finished around later edits, and redo finishes it first', async () => {
  const w = await place()
  w.sh('for f in a b c; do echo old > $f; done')
  await w.turn(bash('echo x > first'))
  await w.turn(bash('for f in a b c; do echo new > $f; done'))
  await killed(w, 'undo', 1)
  expect(w.sh('cat a b c')).toBe('old\nnew\nnew\n')
  await w.redo()
  expect(w.sh('cat a b c')).toBe('new\nnew\nnew\n')
  await killed(w, 'undo', 1)
  w.write('c', 'mine\n')
  w.write(`.reprise-${crypto.randomUUID()}.tmp`, 'ol')
  expect((await w.undo()).notes).toEqual([expect.stringContaining('cut off'), 'c was changed since, and stays.'])
  expect(w.sh('cat a b c; ls -A')).toBe('old\nold\nmine\na\nb\nc\nfirst\n')
})

test('a mode is taken back around a later edit', async () => {
  const w = await place()
  w.write('a', 'old', 0o644)
  await w.turn(bash('chmod 700 a'))
  w.write('a', 'mine')
  await w.undo()
  expect(w.tree()).toEqual({ a: '100644 mine' })
})

test("the user's file comes back after a forced redo of the removal of a folder of its name", async () => {
  const w = await place()
  w.write('d/e', 'old')
  await w.turn(bash('rm -r d'))
  await w.undo()
  w.sh('rm -r d; printf mine > d')
  await w.redo({ force: true })
  expect(w.exists('d')).toBe(false)
  await w.undo()
  expect(w.read('d')).toBe('mine')
})

test('an edit that is made while undo writes stops it, and survives', async () => {
  const w = await place()
  w.sh('echo old > a; echo old > b')
  await w.turn(bash('echo new > a; echo new > b'))
  const store = hooked(w, () => w.write('b', 'my edit\n'))
  await expect(w.undo({}, store)).rejects.toMatchObject({ code: 'UNDO_FAILED' })
  expect(w.sh('cat a b')).toBe('new\nmy edit\n')
  expect((await w.undo()).conflicts).toMatchObject([{ path: 'b' }])
})

test('a file that may be the only copy of what was not kept is a conflict', async () => {
  const w = await place()
  await w.turn(write('log.gz', 'packed'))
  await w.turn(bash('mv log.gz moved.gz'))
  await w.undo({ dryRun: true })
  const [{ data }] = await w.events('plugin:checkpoints/changed')
  const journal = await Journal.open(w.id, { store: w.store, folds: () => [], report() {} })
  journal.record('plugin:checkpoints/changed', { ...data, files: [], skipped: ['log (too large)'] })
  await journal.close()
  const { conflicts } = await w.undo({ after: 0 })
  expect(conflicts).toEqual([{ path: 'moved.gz', reason: expect.stringContaining('only copy') }])
  await w.undo({ after: 0, force: true })
  expect(w.tree()).toEqual({})
  await w.redo()
  expect(w.read('moved.gz')).toBe('packed')
})

test('a new file that is too large to keep stays, and holds up nothing else', async () => {
  const w = await place()
  await w.turn(bash('dd if=/dev/null of=download bs=1 seek=600000000; echo x > small'))
  expect(await w.undo()).toMatchObject({ applied: true, skipped: [expect.stringContaining('download')] })
  expect(['download', 'small'].map(w.exists)).toEqual([true, false])
})

test.each(['rm f', 'echo two > f'])(
  'a file whose making was undone does not come back with the undo of: %s',
  async (later) => {
    const w = await place()
    await w.turn(write('f', 'one\n'))
    await w.turn(bash(later))
    await w.undo({ turn: 1, force: true })
    expect(await w.undo({ after: 0 })).toMatchObject({ applied: true, files: [] })
    expect(w.exists('f')).toBe(false)
  },
)

test('undo keeps the files and folders that it is told to, and refuses a misspelt one', async () => {
  const w = await place()
  await w.turn(bash('mkdir d e; touch a b d/x d/y e/z e/zz'))
  await expect(w.undo({ keep: ['bb'] })).rejects.toMatchObject({ code: 'USAGE' })
  await w.undo({ keep: [w.path('b'), 'd/', './e/z'] })
  expect(Object.keys(w.tree()).sort()).toEqual(['b', 'd', 'd/x', 'd/y', 'e', 'e/z'])
  await w.redo()
  expect(Object.keys(w.tree())).toHaveLength(8)
})

test("another session's work during a command is left out, and what the command did not name is marked", async () => {
  const w = await place()
  w.write('shared', '1\n2\n3\n')
  const slow = bash('touch started; until [ -f g? ]; do sleep 0.05; done; sleep 2; echo 4 >> shared')
  // The second reply goes to the other session.
  const ours = w.turn(slow, bash("printf 'one\\n2\\n3\\n' > shared; touch the''irs"), DONE)
  await vi.waitUntil(() => w.exists('started'), 20_000)
  const other = await w.harness.start()
  await other.run('Go.')
  await other.close()
  w.write('go', 'mine')
  await ours
  await fork(w.store, w.id)
  expect((await diff(w.store, w.id)).files.map(({ path }) => path)).toEqual(['go', 'shared', 'started'])
  const { files, notes } = await w.undo({ dryRun: true })
  expect(files.filter(({ unnamed }) => unnamed).map(({ path }) => path)).toEqual(['go'])
  expect(notes).toEqual([`theirs was changed by session ${other.id}, and stays.`])
  await w.undo({ keep: ['go'] })
  expect(w.sh('ls; cat shared')).toBe('go\nshared\ntheirs\none\n2\n3\n')
  await undo(w.store, other.id, w.site)
  expect(w.sh('ls; cat shared')).toBe('go\nshared\n1\n2\n3\n')
}, 60_000)

test("the index entries that the agent changed are put back, and the user's stay", async () => {
  const w = await place()
  w.sh(`git init -q; for f in a b c d; do echo $f > $f; done; git add .; ${GIT} commit -qm One; echo 2 >> b; git add b`)
  await w.turn(bash('git mv a moved; echo 2 >> c; git add c'))
  w.sh('echo 2 >> d; git add d; git rm -q --cached c')
  w.sh('touch .git/index.lock')
  expect((await w.undo()).conflicts).toMatchObject([{ path: '.git/index.lock' }])
  w.sh('rm .git/index.lock')
  expect((await w.undo()).notes).toContain('c was staged again since, so its index entry stays.')
  expect(w.sh('git status --porcelain')).toBe('M  b\nD  c\nM  d\n?? c\n')
  await w.redo()
  expect(w.sh('git status --porcelain')).toContain('R  a -> moved\n')
})

test('a commit stays, and undo says so', async () => {
  const w = await place()
  w.sh('git init -q')
  await w.turn(bash(`echo a > a; git add a; ${GIT} commit -qm One`))
  const head = w.sh('git rev-parse HEAD')
  expect((await w.undo()).notes.at(-1)).toMatch(new RegExp(`Commits stay.*${head.slice(0, 10)}`))
  expect(w.sh('git rev-parse HEAD; git status --porcelain')).toBe(`${head}D  a\n`)
})

test('the stages of a merge come back, but no entry whose content git has dropped', async () => {
  const w = await place()
  const commit = (text: string) => `echo ${text} > a; git add a; ${GIT} commit -qm ${text}`
  w.sh(`git init -q; ${commit('base')}; git checkout -qb side; ${commit('side')}; git checkout -q -; ${commit('main')}`)
  w.sh(`${GIT} merge side; echo draft > b; git add b`)
  const stages = w.sh('git ls-files -s a')
  await w.turn(bash('echo both > a; echo final > b; git add a b'))
  w.sh('git prune --expire now')
  expect((await w.undo()).index).toEqual(['a'])
  expect(w.sh('git ls-files -s a; git show :b')).toBe(`${stages}final\n`)
})

test("a workspace below the repository's top has its index put back, and no filter of the repository runs", async () => {
  const w = await place()
  w.sh(`git init -q ..; echo a > a; echo b > b; git add .; ${GIT} commit -qm One`)
  await w.turn(bash('git mv a moved'))
  // Git reads a file that is as new as its index whenever it writes that.
  w.sh('touch -t 203701010000 b; git add b; echo "* filter=x" > ../.git/info/attributes')
  w.sh(`git config filter.x.clean 'touch ${w.root}/ran; cat'`)
  await w.undo()
  expect([w.exists('../ran'), w.sh('git ls-files')]).toEqual([false, 'a\nb\n'])
})

test('a session that the first release stored is undone and redone', async () => {
  const { home, root, store } = await scratch()
  fs.cpSync(new URL('../compat/logs/0.1.0', import.meta.url), home, { recursive: true })
  const site = { home, env: process.env }
  const { id, cwd } = await forkWorktree(store, 'anthropic', {}, { ...site, folder: path.join(root, 'fork') })
  const files = () => execFileSync('sh', ['-c', 'find . -type f -exec cksum {} + | sort'], { cwd }).toString()
  const stored = files()
  expect(await undo(store, id, { ...site, after: 0 })).toMatchObject({ applied: true })
  expect(files()).not.toBe(stored)
  await redo(store, id, site)
  expect(files()).toBe(stored)
})
