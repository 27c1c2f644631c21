import { execFileSync } from 'node:child_process'
import { expect, test } from 'vitest'
import { git } from '../../src/machine/git.ts'
import { scratch } from '../support/world.ts'

/** A repository with a file that git must read again, after `setUp`. `$MARK` is a command that shows that it ran. */
async function repository(setUp: string) {
  const w = await scratch()
  const env = { PATH: process.env.PATH, HOME: w.root, MARK: `touch ${w.root}/ran; cat` }
  const sh = (command: string) => execFileSync('/bin/sh', ['-ec', command], { cwd: w.cwd, env, stdio: 'pipe' })
  sh(`git init -q; echo a > a; git add a; git -c user.name=A -c user.email=a@example.org commit -qm a; ${setUp}`)
  sh('touch -t 200001010000 a')
  const status = (PATH = env.PATH) =>
    git(['status', '--short', '-uno'], { cwd: w.cwd, env: { ...env, PATH }, timeoutMs: 20_000 })
  return { ...w, sh, status, ran: () => w.exists('../ran') }
}

const USE = `echo '* filter=x' > .gitattributes`

test.each([
  ['an fsmonitor', 'git config core.fsmonitor "$MARK /dev/null #"'],
  ['a required clean filter', `${USE}; git config filter.x.clean "$MARK"; git config filter.x.required true`],
  ['a process filter', `${USE}; git config filter.x.process "touch $HOME/ran"`],
  ['a filter with an odd name', `echo '* filter=A.b' > .git/info/attributes; git config filter.A.b.clean "$MARK"`],
  ['an included filter', `${USE}; git config -f more filter.x.clean "$MARK"; git config include.path ../more`],
  [
    "a work tree's filter",
    `${USE}; git config extensions.worktreeConfig true; git config --worktree filter.x.clean "$MARK"`,
  ],
  [
    'a filter behind commondir',
    `${USE}; cp -R .git ../other; git config -f ../other/config filter.x.clean "$MARK"; echo ../../other > .git/commondir`,
  ],
])('git status does not run %s', async (_, setUp) => {
  const { status, ran, sh } = await repository(setUp)
  expect([await status(), ran()]).toEqual(['', false])
  sh('git status || true')
  expect(ran()).toBe(true)
})

test('a filter that cannot be turned off costs the status', async () => {
  const { status, ran } = await repository(`echo '* filter=a=b' > .gitattributes; git config filter.a=b.clean "$MARK"`)
  expect([await status(), ran()]).toEqual([undefined, false])
})

test("the user's own filters still run", async () => {
  const { status, ran } = await repository(
    `${USE}; git config --global filter.x.clean "$MARK"; git config filter.y.clean false`,
  )
  expect([await status(), ran()]).toEqual(['', true])
})

test('an ordinary repository takes one process, and never a git of its own', async () => {
  const { status, write, read, root, cwd, sh } = await repository('true')
  write('git', '#!/bin/sh\nexit 1\n', 0o755)
  write(
    '../bin/git',
    `#!/bin/sh\necho call >> ${root}/calls\nexec ${sh('command -v git').toString().trim()} "$@"\n`,
    0o755,
  )
  expect([await status(`.:${cwd}:${root}/bin`), read('../calls')]).toEqual(['', 'call\n'])
})
