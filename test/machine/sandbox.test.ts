import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { buildSync } from 'esbuild'
import { expect, onTestFinished, test } from 'vitest'
import { processTable } from '../../src/machine/process/sweep.ts'
import type { Policy } from '../../src/machine/sandbox/layout.ts'
import { until } from '../support/processes.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'

const NOBODY = { uid: 65534, gid: 65534 }
const USERS =
  process.getuid() === 0
    ? [['root', {}] as const, ['an ordinary user', NOBODY] as const]
    : [['an ordinary user', {}] as const]
const COMMIT = 'git add -A && git commit -qm work'
const entryPoints = [join(import.meta.dirname, 'sandbox-harness.ts')]
const HARNESS = buildSync({
  entryPoints,
  write: false,
  bundle: true,
  minify: true,
  platform: 'node',
  format: 'esm',
}).outputFiles[0].text

/** A workspace that belongs to `user`, and a harness that runs as that user. */
function place(user: { uid?: number; gid?: number }) {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'reprise-confined-')))
  const [cwd, temp] = [join(root, 'work'), join(root, 'temp')]
  const PATH = process.env.PATH
  const env = { PATH, HOME: root, TMPDIR: temp, EMAIL: 'a@example.org', GIT_AUTHOR_NAME: 'A', GIT_COMMITTER_NAME: 'A' }
  if (user.uid) fs.chownSync(root, user.uid, user.gid)
  const outside = (command: string, from = cwd) =>
    execFileSync('/bin/sh', ['-ec', command], { cwd: from, env, ...user, encoding: 'utf8', stdio: 'pipe' })
  outside('mkdir work temp', root)
  fs.writeFileSync(join(root, 'harness.mjs'), HARNESS)
  const children = []
  onTestFinished(async () => {
    const open = children.filter((child) => child.connected)
    for (const child of open) child.disconnect()
    await Promise.all(open.map((child) => once(child, 'exit')))
    fs.rmSync(root, { recursive: true, force: true })
  })
  function harness() {
    const child = spawn(process.execPath, ['harness.mjs'], {
      cwd: root,
      env,
      ...user,
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    })
    children.push(child)
    const waiting = []
    child.on('message', (result: { id: number }) => waiting[result.id](result))
    function run(command: string, given: Partial<Policy> & { sparesGit?: true } = {}, endAt?: string) {
      const policy = {
        workspace: [cwd],
        readOnly: false,
        network: false,
        writable: [],
        secret: [],
        readable: [],
        hidden: [],
        frozen: [],
        repositories: [],
        ...given,
      }
      return new Promise<{ output: string; code: number; undone: string[] }>((resolve) =>
        child.send({ id: waiting.push(resolve) - 1, command, policy, endAt }),
      )
    }
    /** Those of `commands` that succeed. */
    async function allowed(commands: string[], policy?: Parameters<typeof run>[1]) {
      const { output, code } = await run(
        commands
          .map((each, index) => `(${each}) >/dev/null 2>&1 && echo ${index};`)
          .join('')
          .concat('true'),
        policy,
      )
      expect(code, output).toBe(0)
      return output
        .split('\n')
        .filter(Boolean)
        .map((index) => commands[Number(index)])
    }
    return { child, run, allowed }
  }
  const list = (folder = '.') => fs.readdirSync(join(cwd, folder)).sort()
  /** The processes that work in the workspace. */
  const alive = () =>
    processTable().filter(({ pid }) => {
      try {
        return fs.readlinkSync(`/proc/${pid}/cwd`).endsWith(cwd)
      } catch {
        return false
      }
    })
  return { root, cwd, temp, outside, list, alive, harness, ...harness() }
}

async function listening(where: string | { host: string; port: number }) {
  const server = createServer((socket) => socket.on('error', () => {}).end())
  await once(server.listen(where), 'listening')
  onTestFinished(() => void server.close())
  return server.address() as { port: number }
}

for (const [who, user] of USERS) {
  describeWith(BUBBLEWRAP, `the sandbox, as ${who}`, () => {
    test('only the workspace and the folders that were named can be written', async () => {
      const { root, cwd, outside, allowed, list } = place(user)
      outside('mkdir ../added ../cache ../shown; echo a > ../other')
      const writes = ['touch a', 'touch ../added/a', 'touch ../cache/a']
      const policy = {
        workspace: [cwd, `${root}/added`] as const,
        writable: [`${root}/cache`],
        readable: [`${root}/shown`],
      }
      const others = [
        'touch ../shown/a',
        'cat ../other',
        'touch /usr/a',
        'mkdir /a',
        'test -w /proc/sys/kernel/core_pattern',
      ]
      expect(await allowed([...writes, ...others], policy)).toEqual(writes)
      expect(await allowed(writes, { ...policy, readOnly: true })).toEqual(['touch ../cache/a'])
      expect(list()).toEqual(['a'])
    })

    test("the home is the project's own, and outlasts the harness", async () => {
      const { run, harness, outside } = place(user)
      outside('mkdir ../.cache; echo mine > ../.cache/a')
      expect((await run('mkdir ~/.cache && echo warm > ~/.cache/a')).code).toBe(0)
      expect([(await harness().run('cat ~/.cache/a')).output, outside('cat ../.cache/a')]).toEqual(['warm\n', 'mine\n'])
    })

    test('a link planted in that home does not move what is laid into it', async () => {
      const { root, run, outside, list } = place(user)
      outside('mkdir -p ../.tool/lib; echo a > ../.tool/lib/a')
      await run('ln -s work ~/.tool')
      expect((await run('cat ~/.tool/lib/a', { readable: [`${root}/.tool/lib`] })).output).toBe('a\n')
      expect([list(), (await run('ls -A ~')).output]).toEqual([[], expect.not.stringContaining('.tool')])
    })

    test('a link planted at a writable path does not make its target writable', async () => {
      const { cwd, outside, allowed } = place(user)
      outside('mkdir ../other; ln -s ../other out')
      expect(await allowed(['touch out/a'], { writable: [`${cwd}/out`] })).toEqual([])
    })

    test('a command has no capabilities, and sees only its own processes', async () => {
      const { output } = await place(user).run('grep CapEff /proc/self/status; echo /proc/[0-9]*')
      expect(output).toMatch(/^CapEff:\s0+\n\/proc\/1 \/proc\/\d\n$/)
    })

    test("the temp folder lasts for the session, and is no other's", async () => {
      const { run, harness } = place(user)
      await run('echo kept > $TMPDIR/note')
      expect((await run('cat /tmp/note')).output).toBe('kept\n')
      expect(await harness().allowed(['test -e /tmp/note'])).toEqual([])
    })

    test('nothing is added to the workspace, and what git would run is put back as it was', async () => {
      const { outside, run, list } = place(user)
      outside('git init -q; git config core.pager less; echo mine > .git/hooks/pre-push')
      expect((await run('ls -A')).output).toBe('.git\n')
      const { undone } = await run(
        'git config core.pager x; git config user.name B; git config alias.a !x; echo x | tee .git/hooks/pre-{push,commit}',
      )
      expect(undone).toHaveLength(3)
      expect(outside('git config --local --get-regexp "pager|alias|user"; cat .git/hooks/pre-push')).toBe(
        'user.name B\ncore.pager less\nmine\n',
      )
      expect(list('.git/hooks')).not.toContain('pre-commit')
    })

    test.each([
      '[core] fsmonitor = x',
      '[user]\\n# \\\\\\n[core]\\nfsmonitor = x',
      '[CORE]\\r\\n\\tFsMonitor=x\\r',
      '[user]\\nname = a\\n[core.x]\\n[core]\\nfsmonitor = "x"',
      '[include]\\npath = ../more',
    ])('a config that ends in %s names no program afterwards', async (text) => {
      const { outside, run } = place(user)
      outside('git init -q; printf "[core]\\nfsmonitor = x\\n" > more')
      const { output } = await run(`printf '${text}\\n' >> .git/config; git config core.fsmonitor`)
      expect([output, outside('git config core.fsmonitor || git config core.bare')]).toEqual(['x\n', 'false\n'])
    })

    test.each([
      ['one that was there', 'cd vendor/lib'],
      ['a new one, deep in a folder of dependencies', 'git init -q node_modules/a/b; cd node_modules/a/b'],
      ['one whose folder is then locked', 'git init -q a; trap "chmod 100 ." EXIT; cd a'],
      ['one whose git dir lies apart', 'git init -q --separate-git-dir store a; cd a'],
      ['one whose git dir lies in /tmp', 'git init -q --separate-git-dir /tmp/store a; cd a'],
    ])('a hook that is planted in %s does not run', async (_, enter) => {
      const { cwd, outside, run } = place(user)
      outside('git init -q; git init -q vendor/lib')
      await run('true')
      const plant = `${enter}; pwd; f=$(git rev-parse --git-dir)/hooks/pre-commit; echo 'touch ${cwd}/ran' > $f; chmod +x $f`
      const { output, undone } = await run(plant)
      outside('git commit -q --allow-empty -m mine', output.trim())
      expect([undone.length > 0, fs.existsSync(`${cwd}/ran`)]).toEqual([true, false])
    })

    test("the user's hooks stay: in a repository that a command moves, and in one made between commands", async () => {
      const { outside, run } = place(user)
      const withHook = (name) => outside(`git init -q ${name}; echo ${name} > ${name}/.git/hooks/pre-push`)
      withHook('a')
      expect((await run('mv a b')).undone).toEqual([])
      withHook('c')
      await until(() => Date.now() > Number(outside('stat -c %.3Z c/.git/hooks/pre-push')) * 1000 + 20)
      expect((await run('cd c; git commit -q --allow-empty -m work')).undone).toEqual([])
      expect(outside('cat b/.git/hooks/pre-push c/.git/hooks/pre-push')).toBe('a\nc\n')
    })

    test('a job cannot write .git, and what the user makes there meanwhile stays', async () => {
      const { outside, run, list } = place(user)
      outside('git init -q')
      const job = run('touch up; until [ -e go ]; do sleep 0.02; done; echo x >> .git/config', { sparesGit: true })
      await until(() => list().includes('up'))
      outside('git config core.pager less; echo mine | tee .git/hooks/pre-push .git/config.worktree')
      expect((await run('touch go')).undone).toEqual([])
      expect(await job).toMatchObject({ code: 1, undone: [] })
      expect(outside('git config core.pager; cat .git/hooks/pre-push .git/config.worktree')).toBe('less\nmine\nmine\n')
    })

    test('git status, commit, stash and clean behave', async () => {
      const { outside, run } = place(user)
      outside('git init -q')
      const result = await run(
        `touch a && git status -s && ${COMMIT} && touch b && git stash -qu && git clean -fd && git status -s`,
      )
      expect(result).toMatchObject({ output: '?? a\n', code: 0, undone: [] })
      expect(outside('git ls-files')).toBe('a\n')
    })

    test('git init works in a plain folder, and what it adds that could run is set aside', async () => {
      const { outside, run, list } = place(user)
      const start = `git init -q && git config user.name B && git remote add origin ../o && touch a && ${COMMIT}`
      expect(await run(start)).toMatchObject({ code: 0, undone: [] })
      outside('rm -rf .git')
      const { undone } = await run(
        `${start}; git config core.fsmonitor x; touch .git/hooks/pre-push; echo .. > .git/commondir; chmod 0 .git`,
      )
      expect(undone).toHaveLength(3)
      expect(outside('git config --local -l; git log --format=%s')).toMatch(
        /user.name=B\nremote.origin.url=..\/o\n.*\nwork\n$/,
      )
      expect(list('.git/hooks')).not.toContain('pre-push')
    })

    test('hooks that lie in the work tree are guarded too, and writing the same again is no change', async () => {
      const { cwd, outside, run } = place(user)
      outside(
        'git init -q; mkdir -p .husky/_ scripts; git config core.hooksPath .husky/_; echo mine > .husky/_/pre-push',
      )
      outside('echo linked > scripts/check; ln -s ../../scripts/check .git/hooks/pre-commit')
      expect((await run('git config core.hooksPath .husky/_; echo mine > .husky/_/pre-push')).undone).toEqual([])
      const { undone } = await run('echo x | tee .husky/_/pre-push scripts/check')
      expect(undone.sort()).toEqual([`${cwd}/.husky/_/pre-push`, `${cwd}/scripts/check`])
      expect(outside('cat .husky/_/pre-push .git/hooks/pre-commit')).toBe('mine\nlinked\n')
    })

    test('a submodule can be added and committed to, and its git dir is guarded', async () => {
      const { outside, run } = place(user)
      outside(`git init -q; git init -q lib; cd lib; touch a; ${COMMIT}`)
      const add = `git -c protocol.file.allow=always submodule -q add ./lib deps/lib && cd deps/lib && touch b && ${COMMIT}`
      expect(await run(add)).toMatchObject({ code: 0, undone: [] })
      expect(
        (await run('git -C deps/lib config core.worktree /; touch .git/modules/deps/lib/hooks/pre-push')).undone,
      ).toHaveLength(2)
      expect(outside('git -C deps/lib status -s')).toBe('')
    })

    test('hidden files stay hidden under any name, but for the exceptions', async () => {
      const { root, cwd, outside, allowed } = place(user)
      outside(
        'mkdir -p ../.ssh a/keys home/blobs; for f in ../.ssh/id ../.ssh/hosts ../.netrc a/keys/k a/token home/log home/blobs/b; do echo secret > $f; done',
      )
      const policy = {
        secret: [`${root}/.ssh`, `${root}/.netrc`, `${root}/.absent`, `${cwd}/home`],
        readable: [root, `${root}/.ssh/hosts`, `${cwd}/home/blobs`, `${cwd}/a/keys/k`],
        hidden: [`${cwd}/a/keys`, `${cwd}/a/token`],
      }
      const open = ['cat ../.ssh/hosts', 'cat home/blobs/b']
      const shut = [
        'cat ../.ssh/id',
        'cat ../.netrc',
        'cat home/log',
        'touch home/x',
        'grep -rh secret a | grep .',
        'mv a b',
        'ls /run/*',
      ]
      expect(await allowed([...open, ...shut], policy)).toEqual(open)
    })

    test('a commit does not take hidden files for deleted', async () => {
      const { cwd, outside, run } = place(user)
      outside(`git init -q; mkdir keys; touch keys/k a; ${COMMIT}`)
      await run('echo b > a; git commit -qam more', { hidden: [`${cwd}/keys`] })
      expect(outside('git ls-files; git log -1 --format=%s')).toBe('a\nkeys/k\nmore\n')
    })

    test("the host's servers are out of reach unless the network is allowed, and its sockets always", async () => {
      const { root, allowed } = place(user)
      const { port } = await listening({ host: '127.0.0.1', port: 0 })
      await listening(`${root}/socket`)
      fs.chmodSync(`${root}/socket`, 0o777)
      const node = (script: string) => `'${process.execPath}' -e '${script}'`
      const own = node(
        's = net.createServer().listen(0, "127.0.0.1", () => net.connect(s.address().port, "127.0.0.1", process.exit))',
      )
      const attempts = [own, `: < /dev/tcp/localhost/${port}`, node(`net.connect("${root}/socket")`)]
      expect(await allowed(attempts, { readable: [root] })).toEqual([own])
      expect(await allowed(attempts, { network: true })).toEqual(attempts.slice(0, 2))
    })

    test('exit codes, signals and late output are passed on', async () => {
      const { run } = place(user)
      expect(await run('echo a > /dev/stderr; exit 137')).toMatchObject({ output: 'a\n', code: 137, signal: null })
      expect(await run('kill -9 $$')).toMatchObject({ output: '', code: null, signal: 'SIGKILL' })
      expect(await run('echo a > >(tr a b)')).toMatchObject({ output: 'b\n', code: 0 })
    })

    /** A workspace in which the next command finds its sandbox built. */
    async function withSpare(setUp = ':', policy: (cwd: string) => Partial<Policy> = () => ({})) {
      const here = place(user)
      here.outside(setUp)
      const run = (command: string, endAt?: string) => here.run(command, policy(here.cwd), endAt)
      for (const _ of [1, 2]) await run('true')
      const isWaiting = ({ pid }) => fs.readFileSync(`/proc/${pid}/cmdline`, 'utf8') === '/bin/sh\0-s\0'
      await until(() => here.alive().some(isWaiting))
      return { ...here, run, runUnder: here.run }
    }

    test('a sandbox that was built ahead runs a command as a new one does', async () => {
      const { run } = await withSpare()
      expect((await run('tr "\\0" " " < /proc/1/cmdline')).output).toMatch(/\/bin\/sh -s $/)
      const odd = `printf '%s|' "it's" '$HOME' 'é\\\n}'; cat; echo late > /dev/stderr; exit 3`
      expect(await run(odd)).toMatchObject({ output: "it's|$HOME|é\\\n}|late\n", code: 3 })
      expect(await run('kill -9 $$')).toMatchObject({ signal: 'SIGKILL' })
      expect(await run('echo up; sleep 100', 'up')).toMatchObject({ termination: 'killed' })
    })

    test('it is not used for a command that may reach less', async () => {
      const { runUnder, list } = await withSpare()
      await runUnder('touch made', { readOnly: true })
      expect(list()).toEqual([])
    })

    test.for([
      ['file', 'echo hush > new; mv new file'],
      ['file', 'ln file same; rm file; mv same file'],
      ['folder', 'rm -r folder; mkdir folder; echo hush > folder/file'],
    ])('nor once the hidden %s has lost its cover to `%s`', async ([name, change]) => {
      const setUp = 'mkdir folder; echo hush > file; echo hush > folder/file'
      const { run, outside } = await withSpare(setUp, (cwd) => ({ hidden: [join(cwd, name)] }))
      outside(change)
      expect((await run(name === 'file' ? 'cat file' : 'cat folder/file')).output).not.toContain('hush')
    })

    test('nor once a file that it shows has been replaced', async () => {
      const { run, outside } = await withSpare('echo old > kept', (cwd) => ({ frozen: [join(cwd, 'kept')] }))
      outside('echo new > next; mv next kept')
      expect((await run('{ echo more >> kept; } 2>/dev/null; cat kept')).output).toBe('new\n')
    })

    test.for(['disconnect', 'kill'] as const)('it ends with the harness, on %s', async (how) => {
      const { child, alive } = await withSpare()
      child[how]()
      await until(() => alive().length === 0)
    })

    test('children end with their command', async () => {
      const { run, alive } = place(user)
      expect((await run('env -i setsid sleep 300 >/dev/null 2>&1 &')).code).toBe(0)
      expect(alive()).toEqual([])
    })

    test('termination gives time to obey TERM, then kills all', async () => {
      const { run, alive, list } = place(user)
      const stubborn = `env -i setsid sh -c "trap '' TERM; touch up; sleep 300" >/dev/null 2>&1 &`
      const polite = `(trap 'sleep 0.2; echo cleaned; exit' TERM; until [ -e up ]; do sleep 0.02; done; echo ready; sleep 300 & wait) &`
      const result = await run(`${stubborn} ${polite} wait`, {}, 'ready')
      expect(result).toMatchObject({ termination: 'killed', output: expect.stringContaining('cleaned') })
      expect([alive(), list()]).toEqual([[], ['up']])
    })

    test('kill -9 of the harness leaves no process, planted hook or temp folder', async () => {
      const { cwd, temp, run, child, alive, list } = place(user)
      void run(`git init -q; touch .git/hooks/pre-push; trap '' TERM; env -i setsid sleep 300 & touch up; wait`)
      await until(() => fs.existsSync(`${cwd}/up`))
      expect(alive()).not.toEqual([])
      child.kill('SIGKILL')
      await until(() => fs.readdirSync(temp).length === 0)
      expect([alive(), list(), list('.git/hooks').includes('pre-push')]).toEqual([[], ['.git', 'up'], false])
    })
  })
}
