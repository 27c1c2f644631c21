import { execSync } from 'node:child_process'
import fs from 'node:fs'
import { expect, test } from 'vitest'
import { undo } from '../../src/history/checkpoints/undo.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { scratch, world } from '../support/world.ts'

const LARGE = 'yes row | head -c 11000000 >'

/** A repository that ignores some things, in the default mode, with a person who rejects all. */
async function project(setUp: string, options = {}) {
  const asked: string[] = []
  const apply = (ctx) => ctx.on('approval/request', ({ reason }) => asked.push(reason) && { answer: 'reject' })
  const w = await world({ mode: 'auto', plugins: [{ name: 'person', apply }], ...options })
  const host = (command: string) => execSync(command, { cwd: w.cwd }).toString()
  w.write('.gitignore', 'data/\n*.db\ndist/\nnode_modules/\n')
  host(`git init -q; ${setUp}`)
  const files = () => host('find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum')
  const takeBack = async () => {
    const session = await w.session()
    await session.close()
    return undo(w.store, session.id, { home: w.home, env: process.env })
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
    ['overwrites a large file', `${LARGE} a.db`, 'echo x > a.db'],
    ['renames a large file', `${LARGE} a`, 'mv a b'],
    ['moves an ignored folder into view', 'mkdir -p data/sub; echo a > data/sub/a; sleep 0.1', 'mv data kept'],
    ['removes an ignored tree that no snapshot holds', 'mkdir data; cd data; seq 1200 | xargs touch', 'rm -r data'],
    ['cleans such a tree', 'git add .gitignore; mkdir data; cd data; seq 1200 | xargs touch', 'git clean -fdx'],
    [
      "removes a nested repository's ignored file",
      'git init -q n; echo x > n/.gitignore; touch n/x; echo "rm n/x" > s',
      'sh s',
    ],
  ])('is taken back when it %s', async (_, setUp, command) => {
    const w = await project(setUp)
    const before = w.files()
    await w.sh(command)
    expect([w.asked, w.files() === before]).toEqual([[], false])
    expect(await w.takeBack()).toMatchObject({ applied: true, skipped: [] })
    expect(w.files()).toBe(before)
  })

  test.each([
    ['was changed since', 'echo a > a.db', 'echo mine >> a.db'],
    ['is open', 'echo a > a.db', 'echo later > a.db-wal'],
    ['is large', `${LARGE} a.db`, ':'],
  ])('is taken back but for an ignored database that %s', async (_, setUp, later) => {
    const w = await project(`${setUp}; echo "echo row >> a.db; touch made" > s`)
    await w.sh('sh s')
    w.host(later)
    const database = w.host('cksum a.db*')
    expect(JSON.stringify(await w.takeBack())).toContain('a.db')
    expect([w.exists('made'), w.host('cksum a.db*')]).toEqual([false, database])
  })

  test('clears dependencies and build output, which are not kept', async () => {
    const w = await project('mkdir dist; git init -q node_modules/lib; touch dist/a.js')
    await w.sh("rm -rf dist node_modules; find . -name '*.pyc' -delete")
    expect([w.asked, w.exists('dist'), await w.events('plugin:checkpoints/changed')]).toEqual([[], false, []])
  })
})

describeWith(BUBBLEWRAP, 'a command asks first', () => {
  test.each([
    ['git init -q tool', 'rm -rf tool', 'the repository tool'],
    ['git init -q vendor/tool', 'rm -rf vendor', 'the repository vendor/tool'],
    ['git init -q tool', 'mv tool /tmp/tool', 'the repository tool'],
    ['git init -q tool', 'git clean -ffd', 'the repository tool'],
    ['truncate -s 600M film', 'rm film', 'film, which is over 500 MB'],
    ['mkdir old; touch "old/$(printf \'\\351\')"', 'rm -r old', 'not UTF-8'],
  ])('after `%s`, about `%s`', async (setUp, command, named) => {
    const w = await project(setUp)
    await w.sh(command)
    expect(w.asked).toEqual([expect.stringContaining(named)])
  })

  test('before it removes a file of an added folder', async () => {
    const added = await scratch()
    const w = await project(':', { addDirs: [added.cwd] })
    await w.sh(`rm ${added.write('a', 'a')}`)
    expect([w.asked, added.exists('a')]).toEqual([[expect.stringContaining('outside the workspace')], true])
  })

  test('while no snapshot can be stored', async () => {
    const w = await project(':')
    fs.writeFileSync(`${w.home}/checkpoints`, '')
    await w.sh('touch a')
    fs.rmSync(`${w.home}/checkpoints`)
    await w.sh('touch b')
    expect([w.asked, w.exists('a'), w.exists('b')]).toEqual([[expect.stringContaining('not be undone')], false, true])
  })
})

test("files that git has stored come back as they were on disk, though the command destroys git's objects", async () => {
  const w = await project(':', { mode: 'full' })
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
})
