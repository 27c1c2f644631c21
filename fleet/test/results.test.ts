import { execFileSync } from 'node:child_process'
import { chmodSync, readdirSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { describeWith } from '../../test/support/programs.ts'
import { calling, describeFleet, fleet, until } from './world.ts'

const ANSWER = 'Done $(touch ran).\0\x1b[2J\n\nCo-authored-by: Nobody <no@example.org>'
const COMMANDS = {
  odd: [
    "printf '\\0\\377' > b.bin; mv a.txt 'é moved.txt'; printf 'x  \\r\\ny\\r\\n' > dos.txt; ln -s dos.txt link",
    "echo true > run.sh; chmod +x run.sh; echo '*.bat text eol=crlf' > .gitattributes; printf 'z\\r\\n' > go.bat",
  ].join('; '),
  plain: 'echo two >> a.txt',
  none: 'true',
  ignored: "echo '*.out' > .gitignore; touch forced.out left.out mine.local; git add --force forced.out",
}

/** A fleet whose tasks, named for their commands, have ended. */
async function finished(tasks: object[]) {
  const f = await fleet((prompt, results) =>
    results.length === 0 ? calling('bash', { command: COMMANDS[prompt] }) : { text: ANSWER },
  )
  f.write('../.config/git/ignore', '*.local\n')
  for (const name of ['one', 'two']) f.git('clone', '-q', '--bare', '.', `../${name}.git`)
  await f.worker()
  const batch = await f.submit(tasks.map((task) => ({ repository: 'one.git', mode: 'full', ...task })))
  await f.cli('status', '--watch')
  const remote = (name: string, ...args: string[]) => f.git('--git-dir', `../${name}.git`, ...args).trim()
  return {
    ...f,
    batch,
    remote,
    branches: (name: string) => remote(name, 'for-each-ref', '--no-merged=HEAD', '--format=%(refname:short)'),
    push: async (...flags: string[]) => JSON.parse((await f.cli('push', '--json', ...flags)).stdout),
    hook(name: string, hook: string, text: string) {
      f.write(`../${name}.git/hooks/${hook}`, `#!/bin/sh\n${text}\n`)
      chmodSync(join(f.root, `${name}.git/hooks/${hook}`), 0o755)
      return () => rmSync(join(f.root, `${name}.git/hooks/${hook}`))
    },
    /** As a further sitting leaves the row. */
    change: (n: number, state: string, from: string, to: string) =>
      f.store.db.query(
        `UPDATE reprise.tasks SET state = $2, patch = replace(convert_from(patch, 'UTF8'), $3, $4)::bytea WHERE place = $1`,
        [n, state, from, to],
      ),
  }
}

const statuses = (rows) => rows.map(({ status }) => status)

describeFleet('results', () => {
  test('good patches and the others lie apart, and a later run removes only what it wrote', async () => {
    const cut = { prompt: 'plain', limits: { maxSteps: 1 } }
    const f = await finished([{ prompt: 'plain', name: 'shop' }, cut, { prompt: 'none' }, cut])
    const [first, second, , fourth] = [1, 2, 3, 4].map((n) => `${f.batch}-${n}.patch`)
    const listing = () => readdirSync(join(f.root, 'out'), { recursive: true }).sort()
    const manifest = () => JSON.parse(f.read('../out/manifest.json'))
    await f.ok('results', '--out', 'out')
    expect(manifest()).toMatchObject([
      { status: 'completed', name: 'shop', patch: first, base: f.remote('one', 'rev-parse', 'HEAD') },
      { status: 'limit', code: 'STEP_LIMIT', patch: `incomplete/${second}` },
      { id: `${f.batch}-3`, status: 'completed', patch: null },
      { status: 'limit' },
    ])

    f.write(`../out/incomplete/${fourth}`, 'edited by hand')
    await f.change(1, 'failed', '+two', '+three')
    for (const n of [2, 4]) await f.change(n, 'completed', '+two', '+three')
    expect((await f.cli('results', '--out', 'out')).stderr).toContain(`${fourth} is not the task's patch`)
    await f.ok('results', `${f.batch}-2`, '--out', 'out')
    expect(listing()).toEqual(
      [second, fourth, 'incomplete', `incomplete/${first}`, `incomplete/${fourth}`, 'manifest.json'].sort(),
    )
    expect(statuses(manifest())).toEqual(['failed', 'completed', 'completed', 'completed'])

    f.write('../site/manifest.json', '{"name":"a web app"}')
    expect((await f.cli('results', '--out', 'site')).code).toBe(2)
    expect(f.read('../site/manifest.json')).toBe('{"name":"a web app"}')
  })

  test("a patch has an ignored file that was added by force, and one that only the worker's user ignores", async () => {
    const [{ patch }] = await (await finished([{ prompt: 'ignored' }])).results()
    expect(patch.match(/(?<=^diff --git a\/)\S+/gm)).toEqual(['.gitignore', 'forced.out', 'mine.local'])
  })

  test('each completed task becomes one branch with the files of its workspace, however many push', async () => {
    const cut = { prompt: 'plain', limits: { maxSteps: 1 } }
    const f = await finished([{ prompt: 'odd' }, { prompt: 'plain' }, { prompt: 'none' }, cut])
    const [{ workspace }] = await f.results()
    f.git('-C', workspace, '-c', 'core.safecrlf=false', 'add', '--all')
    f.write('../.gitconfig', '[apply]\nwhitespace=fix\n[core]\nautocrlf=true\n[user]\nname=Op\nemail=op@example.org\n')
    await Promise.all([1, 2, 3].map(() => f.ok('push', '--branch', 'move')))
    expect(f.branches('one')).toBe('move-1\nmove-2')
    expect(f.remote('one', 'rev-parse', 'move-1^{tree}')).toBe(f.git('-C', workspace, 'write-tree').trim())
    expect(f.remote('one', 'log', '--format=%an %s|%(trailers)', 'HEAD..move-1')).toBe(
      `Op Task: odd|Reprise-Task: ${f.batch}-1`,
    )
    expect(f.remote('one', 'log', '-1', '--format=%b', 'move-1')).toContain('    Done $(touch ran).\\0␛[2J')

    f.remote('one', 'branch', '-D', 'move-1')
    expect(statuses(await f.push('--branch', 'other'))).toEqual(['present', 'present', 'unchanged', 'incomplete'])
    expect(f.branches('one')).toBe('move-2')

    const before = f.remote('one', 'rev-parse', 'move-2')
    await f.change(2, 'completed', '+two', '+three')
    const [, { commit }] = await f.push()
    expect(f.remote('one', 'rev-parse', 'move-2', 'move-2^')).toBe(`${commit}\n${before}`)
    expect(f.remote('one', 'show', 'move-2:a.txt')).toBe('one\nthree')
    await f.ok('results', '--out', 'out')
    expect(JSON.parse(f.read('../out/manifest.json'))[1]).toMatchObject({ branch: 'move-2', commit })

    const theirs = f.remote('one', 'commit-tree', '-p', 'move-2', '-m', 'Review', 'HEAD^{tree}')
    f.remote('one', 'branch', '-f', 'move-2', theirs)
    await f.change(2, 'completed', '+three', '+four')
    expect((await f.push())[1].message).toContain('someone else has changed move-2')
    expect(f.remote('one', 'rev-parse', 'move-2')).toBe(theirs)
  })

  test("another's branch and a refusal stop only their task, and a kill makes no second branch", async () => {
    const f = await finished([{ prompt: 'plain' }, { prompt: 'plain', repository: 'two.git' }])
    expect((await f.cli('push', '--branch', 'a b')).code).toBe(2)
    f.remote('one', 'branch', 'taken')
    const unhook = f.hook('two', 'pre-receive', 'echo No pushes on Friday >&2; exit 1')
    const { code, stderr } = await f.cli('push', '--branch', 'taken')
    expect(code).toBe(1)
    expect(stderr).toContain("a branch taken that is not this task's")
    expect(stderr).toMatch(/-2 was not pushed to .*two\.git:\n {2}remote: No pushes on Friday/)
    expect(statuses(await f.push('--branch', 'free'))).toEqual(['pushed', 'failed'])
    expect(f.branches('one')).toBe('free')

    unhook()
    f.hook('two', 'post-receive', 'touch ../landed; while [ -e ../landed ]; do sleep 0.1; done')
    const killed = f.start('push', '--branch', 'first')
    await until(() => expect(f.exists('../landed')).toBe(true))
    killed.child.kill('SIGKILL')
    rmSync(join(f.root, 'landed'))
    expect((await f.push('--branch', 'second'))[1]).toMatchObject({ status: 'present', branch: 'first' })
    expect([f.branches('two'), f.remote('two', 'rev-list', '--count', 'HEAD..first')]).toEqual(['first', '1'])
  })

  test('a follow-up that leaks a secret leaves no earlier patch, and a stray repository is not called completed', async () => {
    const steps = {
      leaks: ['echo two >> a.txt', 'echo $TOKEN > b.txt'],
      nests: ['git clone -q . lib', 'rm -rf lib/.git'],
      names: ['git clone -q . lib; git config -f .gitmodules submodule.lib.path lib', 'true'],
    }
    const f = await fleet((prompt, { length }) => {
      const isSecond = f.exists('../second')
      return length > Number(isSecond) ? { text: 'Done.' } : calling('bash', { command: steps[prompt][length] })
    })
    Object.assign(f.env, { REPRISE_FLEET_SECRETS: 'TOKEN', TOKEN: 'plainwords' })
    await f.worker()
    const tasks = Object.keys(steps).map((prompt) => ({ prompt, mode: 'full', secrets: ['TOKEN'] }))
    const batch = await f.submit(tasks)
    await f.reach('completed', 'failed', 'completed')
    expect(await f.ok('status')).toContain('NESTED_REPOSITORY: lib is')
    await f.ok('results', '--out', 'out')
    f.write('../second', '')
    await f.cli('follow-up', batch, 'Go on', '--watch')
    await f.ok('results', '--out', 'out')
    expect(JSON.parse(f.read('../out/manifest.json'))[0]).toMatchObject({ code: 'SECRET_IN_PATCH', patch: null })
    expect(readdirSync(join(f.root, 'out'), { recursive: true }).join()).not.toContain(`${batch}-1.patch`)
    expect(f.read(`../out/${batch}-2.patch`)).toContain('+++ b/lib/a.txt')
  })

  describeWith(['git-lfs', 'version'], 'with Git LFS', () => {
    test('a patch has the content of large files, and a branch has their pointers and objects', async () => {
      const command = "echo more >> edited.bin; mv old.bin moved.bin; printf 'new\\0\\377' > 'é *.bin'"
      const f = await fleet((_, { length }) => (length ? { text: 'Done.' } : calling('bash', { command })))
      const sh = (script: string) => execFileSync('sh', ['-ec', script], { cwd: f.root, env: f.env, stdio: 'pipe' })
      sh(`git lfs install --skip-repo; git config --global user.name T; git config --global user.email t@example.org
        git clone --bare workspace one.git; git clone one.git first; cd first; git lfs track '*.bin'
        for n in edited old same; do echo $n > $n.bin; done; git add .; git commit -m Two; git lfs push --all origin; git push`)
      await f.worker()
      await f.submit([{ prompt: 'a', repository: 'one.git', mode: 'full' }], '--watch')
      await f.ok('results', '--out', 'out')
      await f.ok('push', '--branch', 'move')
      const content = 'edited\nmore\nold\nsame\nnew\0\xff'
      const read = 'cat edited.bin moved.bin same.bin é*'
      expect(sh(`git clone -b move one.git last; cd last; git lfs fsck >&2; ${read}`).toString('latin1')).toBe(content)
      expect(`${sh('git -C last lfs ls-files --name-only')}`.trim().split('\n')).toHaveLength(4)
      expect(sh(`cd first; git apply ../out/*.patch; ${read}`).toString('latin1')).toBe(content)
    })
  })
})
