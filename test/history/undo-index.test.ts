import { execFileSync } from 'node:child_process'
import { expect, test } from 'vitest'
import { Journal } from '../../src/core/session/journal.ts'
import { redo, undo } from '../../src/history/checkpoints/undo.ts'
import { world } from '../support/world.ts'

const COMMIT = 'git -c user.name=Test -c user.email=test@example.test commit -qm One'
const INTENDED = "touch new 'n*' blank; chmod +x new; ln -s a link; git add blank; git add -N new ':(literal)n*' link"

async function repository(init = 'git init -q') {
  const w = await world()
  const sh = (command: string) => execFileSync('sh', ['-c', command], { cwd: w.cwd, stdio: 'pipe' }).toString()
  sh(`${init}; mkdir d; for f in a b d/c; do echo $f > $f; done; git add .; ${COMMIT}`)
  const session = await w.session()
  async function act(deed: typeof undo) {
    await session.close()
    return deed(w.store, session.id, { home: w.home, env: process.env })
  }
  /** Every entry with the flags that git holds for it, and how git sees the files. */
  const index = () =>
    sh('git ls-files --stage --debug | grep -Ev "time:|dev:|uid:" | sed "s/size: [0-9]*//"; git status --porcelain')
  return { ...w, id: session.id, sh, index, act }
}

test.each([
  ['true', 'echo x > new; git add -N new'],
  ['echo x > new', 'git add -N new'],
  ['true', 'git update-index --skip-worktree a d/c; git update-index --assume-unchanged a b'],
  [INTENDED, 'git add -A'],
  [INTENDED, 'git reset -q --hard'],
  ['echo x > d/gone; git add -N d/gone; rm d/gone; echo gone > .gitignore', 'git add -A'],
  ['touch new; git add -N new; git update-index --skip-worktree new', 'git update-index --force-remove new'],
  ['git update-index --skip-worktree a; echo mine > a', 'git update-index --no-skip-worktree a; git add a'],
  ['git update-index --assume-unchanged b d/c', 'git rm -q --cached b; git update-index --no-assume-unchanged d/c'],
  [
    'git sparse-checkout set --sparse-index e; echo x > new; git add -N new',
    'git add new; git update-index --force-remove d/c',
  ],
])('flags come back with their entries: after `%s`, the agent runs `%s`', async (prepare, command) => {
  const w = await repository()
  w.sh(prepare)
  const before = w.index()
  await w.call('bash', { command })
  const after = w.index()
  expect(after).not.toBe(before)
  await w.act(undo)
  expect(w.index()).toBe(before)
  await w.act(redo)
  expect(w.index()).toBe(after)
})

test.each(['git init -q ..', 'git init -q --object-format=sha256'])('flags come back after `%s`', async (init) => {
  const w = await repository(init)
  w.sh(`${INTENDED}; git update-index --skip-worktree d/c`)
  const before = w.index()
  await w.call('bash', { command: 'git add .; git update-index --no-skip-worktree d/c' })
  expect((await w.act(undo)).index.sort()).toEqual(['d/c', 'link', 'n*', 'new'])
  expect(w.index()).toBe(before)
})

test('a flag that the user has set since stays, with its entry', async () => {
  const w = await repository()
  await w.call('bash', { command: 'echo 2 >> a; git add a' })
  w.sh('git update-index --skip-worktree a')
  expect((await w.act(undo)).notes).toEqual(['a was staged again since, so its index entry stays.'])
  expect(w.sh('git ls-files -v a')).toBe('S a\n')
})

test('an intended entry that an older log names without its flag is taken back', async () => {
  const w = await repository()
  await w.call('bash', { command: 'echo x > new' })
  const [{ data }] = await w.events('plugin:checkpoints/changed')
  await (await w.session()).close()
  const entry = w.sh('git add -N new; git ls-files --stage new').split('\t')[0]
  const journal = await Journal.open(w.id, { store: w.store, folds: () => [], report() {} })
  journal.record('plugin:checkpoints/staged', { ...data, files: [{ path: 'new', before: [], after: [entry] }] })
  await journal.close()
  await w.act(undo)
  expect(w.sh('git status --porcelain')).toBe('')
})
