import { execSync } from 'node:child_process'
import fs from 'node:fs'
import { expect, test } from 'vitest'
import { redo, undo } from '../../src/history/checkpoints/undo.ts'
import { fork } from '../../src/history/fork.ts'
import { planPrune, prune } from '../../src/history/prune.ts'
import { Watcher } from '../../src/machine/snapshots/watcher.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { scratch, world } from '../support/world.ts'

const LARGE = 'yes row | head -c 11000000 >'
const COMMIT = 'git -c user.name=U -c user.email=u@example.org commit -q --allow-empty -m'
const TOOL = `git init -q tool; (cd tool; echo a > a; git add a; ${COMMIT} mine)`
const TREE = 'mkdir -p data/sub; (cd data; seq 10100 | xargs touch; echo a > sub/a; ln -s 1 link)'
const ODD = `"$(printf 'caf\\351')"`

/** A repository that ignores some things, in the default mode, with a person who rejects all. */
async function project(setUp: string, options = {}) {
  const asked: string[] = []
  const apply = (ctx) => ctx.on('approval/request', ({ reason }) => asked.push(reason) && { answer: 'reject' })
  const w = await world({ mode: 'auto', plugins: [{ name: 'person', apply }], ...options })
  const host = (command: string) => execSync(command, { cwd: w.cwd }).toString()
  w.write('.gitignore', 'data/\n*.db\ndist/\nnode_modules/\n')
  host(`git init -q; ${setUp}`)
  const files = () => host('find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum')
  const takeBack = async (more = {}, deed = undo) => {
    const session = await w.session()
    await session.close()
    return deed(w.store, session.id, { home: w.home, env: process.env, ...more })
  }
  return { ...w, asked, host, files, takeBack, sh: (command: string) => w.call('bash', { command }) }
}

describeWith(BUBBLEWRAP, 'a command that runs unasked', () => {
  test.each([
    ['changes a small ignored file by a script', 'echo a > a.db; echo "echo b > a.db" > s', 'sh s'],
    ['removes a large ignored file by a script', `${LARGE} a.db; echo "rm a.db" > s`, 'sh s'],
    ['compresses a large file by a script', `${LARGE} log; echo "gzip log" > s`, 'sh s'],
    ['removes an ignored file beside tracked ones in build', 'mkdir build; touch build/a build/a.db', 'rm build/a.db'],
    ['renames an ignored log by a script', 'echo "*.log" >> .gitignore; echo a > a.log; echo "mv a.log b" > s', 'sh s'],
    ['empties a large file by a script', `${LARGE} a.db; echo ": > a.db" > s`, 'sh s'],
    ['removes a very large file', 'truncate -s 510M film', 'rm film'],
    ['replaces a very large file by a script', 'truncate -s 130M film; echo "rm film; echo x > film" > s', 'sh s'],
    ['removes a large ignored tree by a script', `${TREE}; echo "rm -r data" > s`, 'sh s'],
    ['changes part of such a tree by a script', `${TREE}; echo "rm data/7; sed -i s/a/b/ data/sub/a" > s`, 'sh s'],
    ['removes a name that is not UTF-8', `mkdir old; echo a > old/${ODD}`, 'rm -r old'],
    [
      'writes to such a name',
      `mkdir ${ODD}; echo a > ${ODD}/a; echo 'for f in c*/a; do echo b > $f; done' > s`,
      'sh s',
    ],
    [
      'moves a file out of such a tree, and a later one writes it',
      `${TREE}; echo "mv data/sub/a b" > s`,
      'sh s',
      'echo x > b',
    ],
    ['makes a name that is not UTF-8', ':', `mkdir new; echo a > new/${ODD}`],
    ['moves a file out of build output', 'mkdir dist; echo a > dist/report', 'mv dist/report report'],
    [
      'overwrites what git has come to track in build output',
      `${COMMIT} one; mkdir dist; echo a > dist/a; echo "echo b > dist/a" > s`,
      'git add -f dist/a',
      'sh s',
    ],
    [
      'overwrites files of an ignored tree in a loop',
      `mkdir data; cd data; seq 21 | xargs truncate -s 10M`,
      'for f in data/1*; do echo x > "$f"; done',
    ],
    ['overwrites a large file', `${LARGE} a.db`, 'echo x > a.db'],
    ['renames a large file', `${LARGE} a`, 'mv a b'],
    ['moves an ignored folder into view', 'mkdir -p data/sub; echo a > data/sub/a; sleep 0.1', 'mv data kept'],
    ['removes an ignored tree that no snapshot holds', TREE, 'rm -r data'],
    ['cleans such a tree', `git add .gitignore; ${TREE}`, 'git clean -fdx'],
    [
      "removes a nested repository's ignored file",
      'git init -q n; echo x > n/.gitignore; touch n/x; echo "rm n/x" > s',
      'sh s',
    ],
  ])('is taken back when it %s', async (_, setUp, ...commands) => {
    const w = await project(setUp)
    const before = w.files()
    for (const command of commands) await w.sh(command)
    const after = w.files()
    expect([w.asked, after === before]).toEqual([[], false])
    expect(await w.takeBack({ after: 0 })).toMatchObject({ applied: true, skipped: [] })
    expect(w.files()).toBe(before)
    await w.takeBack({}, redo)
    expect(w.files()).toBe(after)
    await w.takeBack({ after: 0 })
    expect(w.files()).toBe(before)
  })

  test.each([
    ['rm -rf tool', 'tool'],
    ['mv tool /tmp/tool', 'tool'],
    ['mv tool other', 'tool'],
    ['git clean -ffd', 'tool'],
    ['sh s', 'tool', `rm -rf tool/.git; cd tool; git init -q; ${COMMIT} new`],
    ['sh s', 'tool', 'rm -rf tool/.git/objects/*'],
    ['sh s', 'data/tool', 'rm -rf data'],
    ['rm -rf dist', 'dist/tool'],
    ['git worktree remove --force linked', 'linked'],
    ['sh s', '.', 'rm -rf .git'],
  ])('brings a repository back after `%s`, at %s (%s)', async (command, repository, script = '') => {
    const w = await project(
      `git add .gitignore; ${COMMIT} mine; ${TOOL}; mkdir data dist; cp -a tool data; cp -a tool dist; git worktree add -q linked; touch s`,
    )
    w.write('s', script)
    const state = () =>
      w.host(`find . -name .git -o -name other | sort; cd ${repository}; git log --format=%s; git status -s; git fsck`)
    const before = state()
    await w.sh(command)
    const after = w.host('find . -name .git | sort')
    expect(await w.takeBack()).toMatchObject({ applied: true, skipped: [] })
    expect([w.asked, state()]).toEqual([[], before])
    await w.takeBack({}, redo)
    expect(w.host('find . -name .git | sort')).toBe(after)
    await w.takeBack()
    expect(state()).toBe(before)
  })

  test('cannot write very many loose objects until they are linked, and so cannot destroy them', async () => {
    const w = await project(
      `seq 600 | split -l 1 -a 3; git add .; ${COMMIT} mine; echo "rm -rf .git x*" > s; sleep 1.1`,
    )
    // Git's own estimate of their number goes by this folder.
    for (let n = 0; n < 50; n++) w.write(`.git/objects/17/${`${n}`.padStart(38, '0')}`, '')
    const before = w.files()
    expect((await w.sh('sh s')).content).toContain('Read-only')
    await w.takeBack({ after: 0 })
    expect([w.files(), w.host('git log --format=%s')]).toEqual([before, 'mine\n'])
  })

  test("brings back a submodule's own commits", async () => {
    const w = await project(
      `${TOOL}; git -c protocol.file.allow=always submodule -q add ./tool sub; ${COMMIT} one; cd sub; ${COMMIT} unpushed`,
    )
    w.write('s', 'git submodule -q deinit -f sub; git rm -qf sub; rm -rf .git/modules/sub')
    const before = w.host('git status -s; git -C sub log --format=%s')
    await w.sh('sh s')
    await w.takeBack()
    expect(w.host('git status -s; git -C sub log --format=%s')).toBe(before)
  })

  test("brings back the user's stash entry and branch, and none that it had made itself", async () => {
    const stash = 'git -c user.name=U -c user.email=u@example.org stash -q'
    const w = await project(`touch a; git add a; ${COMMIT} one; git branch topic/x; echo mine > a; ${stash}`)
    for (const command of ['git stash pop', stash, 'git stash pop', 'git branch -D topic/x']) await w.sh(command)
    await w.takeBack({ after: 0 })
    expect([w.read('a'), w.host('git show stash:a; git stash list | wc -l; git branch -l topic/x')]).toEqual([
      '',
      'mine\n1\n  topic/x\n',
    ])
  })

  test('leaves a file that a script moved out of build output, and says so', async () => {
    const w = await project('mkdir dist; echo a > dist/a; echo "mv dist/a a" > s; sleep 0.1')
    await w.sh('sh s')
    expect([(await w.takeBack()).skipped, w.exists('a')]).toEqual([[expect.stringContaining('a was moved')], true])
  })

  test('keeps what it removed until the last fork of its session is pruned', async () => {
    const w = await project('truncate -s 510M film')
    await w.sh('rm film')
    const session = await w.session()
    await session.close()
    const forked = await fork(w.store, session.id, {})
    const pruned = async (id) => prune(w.store, await planPrune(w.store, { ids: [id] }), { home: w.home })
    await pruned(session.id)
    await undo(w.store, forked, { home: w.home, env: process.env })
    await pruned(forked)
    expect([w.exists('film'), fs.readdirSync(`${w.home}/checkpoints/removed`)]).toEqual([true, []])
  })

  test('leaves commits, and a repository that git has packed', async () => {
    const w = await project(`${COMMIT} one`)
    await w.sh(`touch a; ${COMMIT} two; git gc -q --prune=now`)
    await w.takeBack()
    expect([w.exists('a'), w.host('git log --format=%s')]).toEqual([false, 'two\none\n'])
  })

  test('replaces a repository in which the user has since committed only by force, and redo brings that back', async () => {
    const w = await project(`${COMMIT} old; echo "rm -rf .git; git init -q" > s`)
    await w.sh('sh s')
    w.host(`${COMMIT} new`)
    expect((await w.takeBack()).conflicts).toMatchObject([{ path: '.git' }])
    await w.takeBack({ force: true })
    expect(w.host('git log --format=%s')).toBe('old\n')
    await w.takeBack({}, redo)
    expect(w.host('git log --format=%s')).toBe('new\n')
  })

  test('does not bring back a hook that it wrote before it removed the repository', async () => {
    const w = await project(
      'echo mine > .git/hooks/pre-push; echo "echo planted > .git/hooks/pre-push; rm -rf .git" > s',
    )
    await w.sh('sh s')
    await w.takeBack()
    expect(w.read('.git/hooks/pre-push')).toBe('mine\n')
  })

  test('leaves in a large tree what the user removed before it, or wrote after it', async () => {
    const w = await project(`${TREE}; echo "rm data/2 data/3" > s`)
    await w.sh('touch first')
    w.host('rm data/1')
    await w.sh('sh s')
    w.host('sleep 0.05; echo mine > data/2')
    expect((await w.takeBack()).notes).toEqual([expect.stringContaining('data/2 was changed since')])
    expect([w.exists('data/1'), w.read('data/2'), w.exists('data/3')]).toEqual([false, 'mine\n', true])
  })

  test('is taken back in an added folder, as a file tool is', async () => {
    const added = await scratch()
    const w = await project(':', { addDirs: [added.cwd] })
    await w.sh(`rm ${added.write('a', 'a')}`)
    await w.call('write', { file_path: added.path('new/b'), content: 'b' })
    expect([w.asked, added.exists('a'), added.exists('new/b')]).toEqual([[], false, true])
    await w.takeBack({ after: 0 })
    expect([added.read('a'), added.exists('new')]).toEqual(['a', false])
  })

  test.each([
    ['was changed since', 'echo a > a.db', 'echo mine >> a.db'],
    ['is open', 'echo a > a.db', 'echo later > a.db-wal'],
    ['is very large and open', 'truncate -s 130M a.db', 'echo later > a.db-wal'],
  ])('is taken back but for an ignored database that %s', async (_, setUp, later) => {
    const w = await project(`${setUp}; echo "echo row >> a.db; touch made" > s`)
    await w.sh('sh s')
    w.host(later)
    const database = w.host('cksum a.db*')
    expect(JSON.stringify(await w.takeBack())).toContain('a.db')
    expect([w.exists('made'), w.host('cksum a.db*')]).toEqual([false, database])
  })

  test('clears dependencies and build output, which are not kept', async () => {
    const w = await project('mkdir dist; mkdir node_modules; touch dist/a.js node_modules/a.js')
    await w.sh("rm -rf dist node_modules; find . -name '*.pyc' -delete")
    expect([w.asked, w.exists('dist'), await w.events('plugin:checkpoints/changed')]).toEqual([[], false, []])
  })
})

describeWith(BUBBLEWRAP, 'a command asks first', () => {
  test.each(['echo > film', 'truncate -s 0 film', 'cp .gitignore film'])(
    'before `%s`, if that is too large to copy',
    async (command) => {
      const w = await project('truncate -s 600M film')
      await w.sh(command)
      expect(w.asked).toEqual([expect.stringContaining('film, which is too large')])
    },
  )

  test('while no snapshot can be stored', async () => {
    const w = await project(':')
    fs.writeFileSync(`${w.home}/checkpoints`, '')
    await w.sh('touch a')
    fs.rmSync(`${w.home}/checkpoints`)
    await w.sh('touch b')
    expect([w.asked, w.exists('a'), w.exists('b')]).toEqual([[expect.stringContaining('not be undone')], false, true])
  })
})

test.each([2, 4])(
  "files in git's index, of version %i, come back as they were on disk, though its objects go too",
  async (version) => {
    const w = await project(`git config index.version ${version}`, { mode: 'full' })
    for (let n = 0; n < 520; n++) w.write(`many/${n}`, `${n}\n`, n === 1 ? 0o600 : 0o644)
    w.write('.gitattributes', 'crlf text\nturned filter=turn\n')
    for (const file of ['crlf', 'once', 'turned', 'assumed', 'edited']) w.write(file, 'abc\r\n')
    w.host(
      'git config filter.turn.clean "tr a-c x-z"; sleep 1.1; git -c core.autocrlf=true add once 2>&1; git add -A 2>&1; git update-index --assume-unchanged assumed',
    )
    w.host('echo mine | tee assumed edited; sleep 1.1')
    const object = w.host("git rev-parse :many/0 | sed 's|^..|.git/objects/&/|'").trim()
    await w.sh('touch first')
    const before = w.files()
    expect(fs.statSync(w.path(object)).nlink).toBe(2)
    w.write('dist/s', 'rm -rf .git many crlf once turned assumed edited')
    await w.sh('sh dist/s; rm -r dist')
    await w.takeBack()
    expect([w.files(), fs.statSync(w.path('many/1')).mode & 0o777]).toEqual([before, 0o600])
  },
)

test("a tracked file that the user had renamed is kept under its new name, in a workspace below the repository's top", async () => {
  const w = await project(`mkdir -p part/a; echo mine > part/a/old; git add .; sleep 1.1; mv part/a/old part/a/new`)
  const watcher = new Watcher({ cwd: w.path('part'), home: w.home, env: process.env })
  const before = await watcher.before({ session: 's', running: () => [] })
  w.host('rm part/a/new')
  const blobs = await w.store.blobs((await w.session()).id)
  const { files } = await watcher.after(before, blobs, w.path('part'))
  expect([before.base, files]).toMatchObject([expect.any(String), [{ path: 'a/new', after: null }]])
})
