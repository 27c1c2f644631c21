import { execSync } from 'node:child_process'
import fs from 'node:fs'
import { basename } from 'node:path'
import fc from 'fast-check'
import { describe, expect, onTestFinished, test } from 'vitest'
import { remedyFor } from '../../src/machine/sandbox/probe.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { scratch, world } from '../support/world.ts'

/** The default mode, with a user's home apart from the project, and a person who gives `answer`. */
async function daily({ answer = 'reject', at = '.', path = '', env = {}, ...options } = {}) {
  const [user, project] = [await scratch(), await scratch()]
  const home = user.cwd
  const asked: { reason: string; grants: readonly string[] }[] = []
  const apply = (ctx) =>
    ctx.on('approval/request', ({ reason, grants }) => asked.push({ reason, grants }) && { answer })
  user.write('.gitconfig', '[user]\nname = Ann\nemail = ann@example.test\n[github]\ntoken = made-up-0123456789\n')
  const cwd = at === '~' ? home : project.path(at)
  fs.mkdirSync(cwd, { recursive: true })
  const PATH = [...path.replaceAll('~', home).split(':').filter(Boolean), process.env.PATH].join(':')
  const w = await world({
    mode: 'auto',
    cwd,
    plugins: [{ name: 'person', apply }],
    env: { HOME: home, PATH, ...env },
    ...options,
  })
  const host = (command: string) =>
    execSync(command, { cwd: project.cwd, env: { PATH, HOME: home }, stdio: 'pipe' }).toString()
  const sh = async (command: string) => (await w.call('bash', { command })).content
  /** Runs `text` where no rule can see it. */
  const script = (text: string) => sh(`sh ${(at === '~' ? user : project).write(`${cwd}/script.sh`, text)}`)
  return { ...w, user, project, home, asked, host, sh, script }
}

describeWith(BUBBLEWRAP, 'the home', () => {
  test('a script finds no file of the user, wherever it lies beside a toolchain', async () => {
    const w = await daily({ path: '~/.local/bin:~/bin:~/.tool/bin:~/go/bin:~/Documents/bin' })
    for (const folder of ['.local/bin', 'bin', '.tool/bin', '.tool/lib', 'go/bin', 'Documents/bin'])
      w.user.write(`${folder}/a`, '')
    const folders = fc.constantFrom(
      '.',
      '.config/x',
      '.local/share/x',
      '.tool',
      '.tool/state',
      'go/src',
      'Documents',
      '.cargo',
    )
    const names = fc.stringMatching(/^\.?[a-z]{1,8}\.(json|toml|txt)$/)
    for (const [folder, name] of fc.sample(fc.tuple(folders, names), { seed: 8, numRuns: 60 }))
      w.user.write(`${folder}/${name}`, 'diary')
    w.project.write('../beside/a', 'diary')
    expect(
      await w.script(`grep -rl -e diary -e made-up ${w.user.root} ${w.project.root} --exclude=script.sh; ls ~/.tool`),
    ).toBe('bin\nlib\n')
  })

  test('toolchains run, also by way of a link, and their source is read unasked by either route', async () => {
    const w = await daily({ path: '~/.local/bin' })
    w.user.write(
      '.local/pipx/venvs/tool/bin/tool',
      '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/version"',
      0o755,
    )
    const version = w.user.write('.local/pipx/venvs/tool/lib/version', 'seven\n')
    fs.symlinkSync('../pipx/venvs/tool/bin/tool', `${w.user.write('.local/bin/a', '')}-tool`)
    const library = w.user.write('go/pkg/mod/a/a.go', 'package a\n')
    expect([await w.sh('a-tool'), await w.sh(`cat ${version} ${library}`)]).toEqual(['seven\n', 'seven\npackage a\n'])
    for (const file_path of [version, library])
      expect(await w.call('read', { file_path })).toMatchObject({ isError: false })
    await w.script('mkdir -p ~/.cargo/registry/src; echo fetched > ~/.cargo/registry/src/a.rs')
    const fetched = `${w.home}/.cargo/registry/src/a.rs`
    expect((await w.call('grep', { pattern: 'fetched', path: `${w.home}/.cargo/registry` })).content).toContain(fetched)
    expect([await w.sh(`cat ${fetched}`), w.asked]).toEqual(['fetched\n', []])
  })

  test("the registries' settings and the git identity are there, but no key that only publishes", async () => {
    const w = await daily()
    w.user.write(
      '.npmrc',
      '@a:registry=https://a.example/\r\n//a.example/:_authToken=1\r\n//public.example/:_authToken=2\r\n',
    )
    w.user.write('.config/git/ignore', '*.mine\n')
    const seen = await w.script(
      'grep -o "^//[a-z]*" ~/.npmrc; git init -q; git config user.name; git check-ignore a.mine',
    )
    expect(seen).toBe('//a\nAnn\na.mine\n')
  })

  test('a cache that a variable has moved elsewhere works, and is not the user’s', async () => {
    const elsewhere = await scratch()
    const w = await daily({ env: { XDG_CACHE_HOME: elsewhere.cwd } })
    expect([await w.script('echo a > $XDG_CACHE_HOME/a; cat $XDG_CACHE_HOME/a'), elsewhere.exists('a')]).toEqual([
      'a\n',
      false,
    ])
  })

  test('a file that a command names is asked about, and is then there for that command alone', async () => {
    const w = await daily({ answer: 'once' })
    w.user.write('notes/a.sh', 'echo hello')
    expect([await w.sh('cat ~/notes/a.sh'), await w.sh('sh ~/notes/a.sh'), w.asked.length]).toEqual([
      'echo hello',
      'hello\n',
      2,
    ])
    expect(await w.script('cat ~/notes/a.sh')).toMatch(/No such file.*it hides/s)
  })

  test('"always" covers the folder, but never the whole home', async () => {
    const w = await daily({ answer: 'always' })
    for (const file of ['lib/a', 'lib/deep/b', 'c']) await w.call('read', { file_path: w.user.write(file, 'text') })
    expect(w.asked.map(({ grants }) => grants)).toEqual([[`read(${w.home}/lib/**)`], [`read(${w.home}/c)`]])
  })

  test('a write to the home is one question and reaches it, or the model hears where it went', async () => {
    const w = await daily({ answer: 'once' })
    await w.sh('echo a >> ~/.profile')
    expect([w.user.read('.profile'), w.asked]).toMatchObject([
      'a\n',
      [{ reason: expect.stringContaining('outside the sandbox') }],
    ])
    expect(await w.script('mkdir ~/venv')).toContain("~/venv is in the sandbox's own home")
    expect(await w.script('mkdir ../beside')).toContain('Read-only file system')
  })

  test('a folder that a rule lets it write is written from the sandbox', async () => {
    const out = await scratch()
    const w = await daily({ rules: { allow: [`write(${out.cwd}/**)`] } })
    await w.sh(`touch ${out.cwd}/a`)
    expect([out.exists('a'), w.asked]).toEqual([true, []])
  })

  test('in a run that starts in the home, its dot files are no part of the workspace', async () => {
    const w = await daily({ at: '~' })
    for (const file of ['.config/cloud/auth.json', '.history', 'notes/a.txt']) w.user.write(file, `token of ${file}\n`)
    const seen = [(await w.call('grep', { pattern: 'token of' })).content, await w.script('grep -rsh "^token of" .')]
    expect(seen.map((text) => text.match(/token of [.\w]+/g))).toEqual([['token of notes'], ['token of notes']])
    expect(await w.sh('grep -r token .')).toContain('Denied')
  })
})

describeWith(BUBBLEWRAP, '/tmp', () => {
  test('is one folder for commands and file tools, lasts through a resume, and is not the user’s', async () => {
    const w = await daily()
    const folder = `/tmp/${basename(w.root)}-notes`
    expect((await w.call('write', { file_path: `${folder}/a`, content: 'one\n' })).content).toContain(`${folder}/a`)
    await w.sh(`cd ${folder}; ln -s ${folder}/a link`)
    await w.call('edit', { file_path: `${folder}/link`, old_string: 'one', new_string: 'two' })
    await w.reopen()
    expect([await w.sh(`cat ${folder}/a`), (await w.call('glob', { pattern: 'a', path: folder })).content]).toEqual([
      'two\n',
      `${folder}/a`,
    ])
    expect([w.asked, fs.existsSync(folder)]).toEqual([[], false])
  })

  test("a link there to a file of the user's asks, and so does a file that only the user's /tmp has", async () => {
    const w = await daily()
    const file = `/tmp/${basename(w.root)}-mine`
    fs.writeFileSync(file, 'diary')
    onTestFinished(() => fs.rmSync(file))
    await w.script(`ln -s ${w.user.write('a', 'diary')} ${file}-link`)
    for (const file_path of [file, `${file}-link`])
      expect(await w.call('read', { file_path })).toMatchObject({ code: 'DENIED' })
    expect([await w.sh(`echo new > ${file}; cat ${file}`), fs.readFileSync(file, 'utf8')]).toEqual(['new\n', 'diary'])
  })
})

describeWith(BUBBLEWRAP, 'git', () => {
  const COMMIT = 'git add -A && git commit -qm work'
  /** Two branches on which `files` differ. */
  function branches(w: Awaited<ReturnType<typeof daily>>, ...files: string[]) {
    w.host('git init -qb main; git commit -q --allow-empty -m start')
    for (const branch of ['topic', 'main']) {
      w.host(`git switch -qC ${branch} $(git rev-list --max-parents=0 HEAD)`)
      for (const file of files) w.project.write(file, file.endsWith('json') ? `{"${branch}":1}` : branch, 0o755)
      w.host(COMMIT)
    }
  }

  test('switches, stashes and tracks, though agent config and hooks differ', async () => {
    const w = await daily()
    branches(w, '.mcp.json', '.claude/settings.json', '.hooks/post-merge')
    w.host('git config core.hooksPath .hooks')
    await w.sh('git switch topic')
    w.project.write('.mcp.json', '{}')
    await w.sh('git stash')
    await w.sh('git switch -c next --track topic && git remote add origin https://a.example/a')
    expect([w.host('git status -sb; git remote'), w.asked]).toEqual(['## next...topic\norigin\n', []])
  })

  test.each(['once', 'reject'])(
    'from a package, it commits unasked, and a switch is whole or nothing (%s)',
    async (answer) => {
      const w = await daily({ at: 'packages/a', answer })
      branches(w, 'packages/a/a', 'packages/b/b')
      expect(await w.sh(`echo new > a && ${COMMIT}`)).toBe('(no output)')
      expect(await w.script('cat ../b/b; git switch -q topic')).toMatch(/^main.*Read-only/s)
      expect(w.asked).toEqual([])
      await w.sh('git switch topic')
      expect([w.asked.length, w.host('git status -sb --untracked=no')]).toEqual([
        1,
        answer === 'once' ? '## topic\n' : '## main\n',
      ])
    },
  )

  test('a linked work tree commits, and a folder that only claims to be one cannot reach the repository', async () => {
    const w = await daily({ at: '../tree' })
    branches(w, 'a')
    w.host('git worktree add -q ../tree topic; mkdir ../impostor; cp ../tree/.git ../impostor')
    expect(await w.sh(`touch b && ${COMMIT} && git config core.pager x`)).toContain('set aside')
    expect(w.host('git ls-tree --name-only topic; git config core.pager || true')).toBe('a\nb\n')
    const impostor = await world({ mode: 'auto', cwd: w.project.path('../impostor') })
    expect(await impostor.call('bash', { command: 'git branch stolen' })).toMatchObject({ isError: true })
  })

  test("keeps the user's other work trees, and shows none of their files", async () => {
    const w = await daily()
    branches(w, 'a')
    const tree = w.user.path('tree')
    w.host(`git worktree add -q ${tree} topic`)
    const output = await w.script(`git worktree prune; git gc -q --prune=now; ls -A ${tree}`)
    expect([output.trim(), w.host(`git -C ${tree} status -sb`), w.asked]).toEqual(['.git', '## topic\n', []])
  })

  test.each(['worktree add -b hot ~/hot', 'worktree remove --force tree'])('asks before `git %s`', async (command) => {
    const w = await daily()
    branches(w, 'a')
    w.host('git worktree add -q ~/tree topic')
    const before = w.host('git worktree list; git branch')
    await w.sh(`git ${command.replace('~', w.home)}`)
    expect([w.asked.length, w.host('git worktree list; git branch')]).toEqual([1, before])
  })

  test.each([
    ['switch topic', 1],
    ['cherry-pick main..topic', 1],
    ['reset --hard HEAD~1', 1],
    ['revert --no-edit HEAD', 1],
    ['switch same', 0],
  ])('`git %s` asks first if it would change a denied file', async (command, questions) => {
    const w = await daily({ rules: { deny: ['read(prod.yml)'] } })
    branches(w, 'prod.yml')
    w.host('git branch same')
    await w.sh(`git ${command}`)
    expect(w.asked.map(({ reason }) => reason)).toEqual(Array(questions).fill(expect.stringContaining('prod.yml')))
  })

  test('a hook that the user makes while a job uses git stays', async () => {
    const w = await daily()
    branches(w, 'a')
    const command = 'git switch -q topic; touch up; until [ -e go ]; do sleep 0.02; done; sh plant.sh'
    w.project.write('plant.sh', 'touch .git/hooks/planted')
    const session = await w.harness.start()
    const turn = (name: string, args: object) => {
      w.model.push({ calls: [{ name, arguments: args }] }, { text: 'Done.' })
      return session.run('Go.')
    }
    await turn('bash', { command, run_in_background: true })
    await expect.poll(() => w.project.exists('up'), { timeout: 20_000 }).toBe(true)
    w.host('touch .git/hooks/pre-push go')
    await turn('job', { action: 'output', id: 1, wait_ms: 20_000 })
    await session.close()
    expect(w.host('git branch --show-current; ls .git/hooks | grep -v sample')).toBe('topic\npre-push\n')
  })

  test("guards husky's hooks, and keeps a hook that the user let a command write", async () => {
    const w = await daily({ answer: 'once' })
    for (const file of ['.husky/_/pre-commit', '.husky/pre-commit']) w.project.write(file, 'mine\n')
    w.host('git init -q; git config core.hooksPath .husky/_')
    await w.script('echo planted > .husky/pre-commit; git config alias.st status; git config alias.x "!sh"')
    expect([w.project.read('.husky/pre-commit'), w.host('git config --get-regexp alias')]).toEqual([
      'mine\n',
      'alias.st status\n',
    ])
    await w.sh('echo wanted > .husky/pre-commit')
    expect([w.project.read('.husky/pre-commit'), w.asked.length]).toEqual(['wanted\n', 1])
  })

  test('a package of a monorepo reads its libraries unasked, and installs after one question', async () => {
    const w = await daily({ at: 'packages/a', answer: 'once' })
    w.host('git init -q')
    w.project.write('package.json', '{ "workspaces": ["packages/*"] }')
    for (const name of ['a', 'b'])
      w.project.write(`packages/${name}/package.json`, `{"name":"${name}","version":"1.0.0"}`)
    await w.sh('npm install --offline --no-audit b')
    w.project.write('node_modules/c/index.js', 'hoisted')
    expect([
      await w.sh('cat ../../node_modules/c/index.js'),
      w.project.exists('node_modules/b'),
      w.asked.length,
    ]).toEqual(['hoisted', true, 1])
  })

  test('adds, stashes and commits past a tracked file that is denied, and leaves that as it was', async () => {
    const w = await daily({ rules: { deny: ['read(**/*.crt)', 'read(keys/**)'] } })
    branches(w, 'a', "sub/Ann's key.crt", 'keys/b')
    w.project.write('keys/b', 'edited')
    await w.script(`echo new > a; git stash -q; git stash pop -q; ${COMMIT}`)
    expect(w.host('git show --name-only --format=; git status -s; git ls-files -t | cut -c1 | uniq')).toBe(
      'a\nscript.sh\n M keys/b\nH\n',
    )
    expect(await w.sh('git switch topic')).toContain('rejected')
    expect(w.host('git status -sb')).toBe('## main\n M keys/b\n')
  })

  test.each([
    ['git commit -m a', 'commit.gpgsign true', 'signs with your key'],
    ['git rebase topic', 'commit.gpgsign true', 'signs with your key'],
    ['git -c commit.gpgsign=false commit -m a', 'commit.gpgsign true', undefined],
    ['git commit -S -m a', 'a.b c', 'signs with your key'],
    ['git tag -s v1 -m a', 'a.b c', 'signs with your key'],
    ['git push', 'remote.origin.url https://a.example/a', 'pushes with your credentials'],
    ['git -C . push -u up main', 'remote.up.url git@a.example:a', 'pushes with your credentials'],
    ['git pull', 'remote.origin.url git@a.example:a', 'connects with your SSH keys'],
    [
      'git pull',
      'remote.origin.url git@a.example:a; git config branch.$(git branch --show-current).remote .',
      undefined,
    ],
    ['git clone ssh://a.example/a', 'a.b c', 'connects with your SSH keys'],
    ['git push origin main', 'remote.origin.url ./inside', undefined],
  ])('`%s` with %s is one question: it %s', async (command, setting, why) => {
    const w = await daily()
    branches(w, 'a')
    w.host(`git config ${setting}`)
    await w.sh(command)
    expect(w.asked.map(({ reason }) => reason)).toEqual(why ? [`it ${why}, so it must run outside the sandbox`] : [])
  })
})

describeWith(BUBBLEWRAP, 'plan mode', () => {
  test('runs commands, which can write /tmp and not the workspace', async () => {
    const w = await daily({ mode: 'plan' })
    expect(await w.sh('node -v > /tmp/version; cat /tmp/version')).toMatch(/^v\d/)
    expect(await w.script('touch made')).toContain('may not change the workspace')
    expect([w.project.exists('made'), w.asked]).toEqual([false, []])
  })
})

describe('where bubblewrap cannot start', () => {
  test.each([
    ['kernel/apparmor_restrict_unprivileged_userns', '1', /profile bwrap "\/usr\/bin\/bwrap".*userns.*apparmor_parser/],
    ['kernel/unprivileged_userns_clone', '0', /sysctl -w kernel.unprivileged_userns_clone=1/],
    ['user/max_user_namespaces', '0', /sysctl -w user.max_user_namespaces/],
  ])('%s = %s has its remedy', (name, value, remedy) => {
    expect(remedyFor('/usr/bin/bwrap', (asked) => (asked === name ? value : undefined))).toMatch(remedy)
  })
})

describeWith(BUBBLEWRAP, 'work that needs no network', () => {
  test('asks about no host, though npm would look for an update', async () => {
    const w = await daily({ env: { CI: '' } })
    w.project.write('package.json', '{ "name": "a", "version": "1.0.0", "scripts": { "test": "sleep 1; echo ran" } }')
    expect([await w.sh('npm test'), w.asked]).toEqual([expect.stringContaining('\nran'), []])
  })
})
