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
  keepNames: true,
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
    function run(command: string, given: Partial<Policy> = {}, endAt?: string) {
      const policy = {
        workspace: [cwd],
        readOnly: false,
        network: false,
        writable: [],
        secret: [],
        readable: [],
        hidden: [],
        ...given,
      }
      return new Promise<{ output: string; code: number; undone: string[] }>((resolve) =>
        child.send({ id: waiting.push(resolve) - 1, command, policy, endAt }),
      )
    }
    /** Those of `commands` that succeed. */
    async function allowed(commands: string[], policy?: Partial<Policy>) {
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
      outside('mkdir ../added ../cache; echo a > ../other')
      const writes = ['touch a', 'touch ../added/a', 'touch ../cache/a']
      const policy = { workspace: [cwd, `${root}/added`] as const, writable: [`${root}/cache`] }
      const others = ['touch ../a', 'echo b > ../other', 'ln ../other link', 'test -w /proc/sys/kernel/core_pattern']
      expect(await allowed([...writes, ...others], policy)).toEqual(writes)
      expect(await allowed(writes, { ...policy, readOnly: true })).toEqual(['touch ../cache/a'])
      expect(list()).toEqual(['a'])
    })

    test("a session's commands share a network, which is neither the host's nor another session's", async () => {
      const { run, harness, list } = place(user)
      const where = 'readlink /proc/self/ns/net'
      // The first stays alive, since the number of a namespace that has ended is given out again.
      const first = run(`${where}; touch up; until [ -e go ]; do sleep 0.02; done`)
      await until(() => list().includes('up'))
      const [other, second] = [await harness().run(where), await run(`${where}; touch go`)]
      expect((await first).output).toBe(second.output)
      expect(new Set([second.output.trim(), other.output.trim(), fs.readlinkSync('/proc/self/ns/net')]).size).toBe(3)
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

    test('the temp folder lasts for the session, is its own, and is then removed', async () => {
      const { run, harness, child, temp } = place(user)
      await run('echo kept > $TMPDIR/note; mkdir -p /tmp/a/b; chmod 0 /tmp/a')
      expect((await run('cat /tmp/note')).output).toBe('kept\n')
      const made = fs.readdirSync(temp)
      expect(await harness().allowed(['test -e /tmp/note'])).toEqual([])
      child.disconnect()
      await once(child, 'exit')
      expect(made.map((name) => fs.existsSync(join(temp, name)))).toEqual([false])
    })

    test('what would run outside cannot be written, present or absent, and nothing is left behind', async () => {
      const { outside, allowed, list } = place(user)
      const attempts = [
        'echo x >> .git/config',
        'git config core.pager x',
        'mkdir -p .git/hooks; touch .git/hooks/pre-commit',
        'mv .git/hooks .git/old',
        'mv .git old',
        'rm -rf .mcp.json; echo x > .mcp.json',
        'mkdir -p .reprise; touch .reprise/config.yaml',
        'mv .reprise old',
      ]
      outside('git init -q; rm -rf .git/hooks')
      expect(await allowed(attempts)).toEqual([])
      expect([list(), list('.git').includes('hooks')]).toEqual([['.git'], false])
      outside('mkdir .reprise .git/hooks; echo {} > .mcp.json')
      expect(await allowed([...attempts, 'grep {} .mcp.json'])).toEqual(['grep {} .mcp.json'])
      expect(list()).toEqual(['.git', '.mcp.json', '.reprise'])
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

    test('git cannot be pointed at another config', async () => {
      const { cwd, outside, run } = place(user)
      outside('git init -q; mv .git/hooks scripts; ln -s ../scripts .git/hooks; git config core.hooksPath .husky/_')
      const { undone } = await run(
        'echo ../x > .git/commondir; touch scripts/pre-push; rm .git/hooks; mkdir -p .git/hooks .husky/_',
      )
      expect(undone).toEqual([`${cwd}/.git/commondir`, `${cwd}/.git/hooks`])
      expect(outside('readlink .git/hooks; ls -A')).toBe('../scripts\n.git\nscripts\n')
      expect(fs.existsSync(`${cwd}/scripts/pre-push`)).toBe(false)
    })

    test("a linked work tree can commit, but not change its repository's config", async () => {
      const { root, outside, allowed } = place(user)
      outside(`git init -q ../main; cd ../main; touch a; ${COMMIT}; git worktree add -q ../work`)
      const commit = `touch b; ${COMMIT}`
      const files = [
        '.git',
        '../main/a',
        ...['config', 'hooks/pre-push', 'worktrees/work/commondir'].map((name) => `../main/.git/${name}`),
      ]
      expect(await allowed([commit, ...files.map((file) => `echo >> ${file}`)])).toEqual([commit])
      outside('mkdir ../impostor; cp .git ../impostor')
      expect(await allowed(['touch ../main/.git/a'], { workspace: [`${root}/impostor`] })).toEqual([])
    })

    test("a submodule's git dir is guarded like the repository's", async () => {
      const { outside, allowed } = place(user)
      outside(
        `git init -q ../lib; (cd ../lib; touch a; ${COMMIT}); git init -q; git -c protocol.file.allow=always submodule -q add "$HOME/lib" deps/lib`,
      )
      const commit = `cd deps/lib; touch b; ${COMMIT}`
      const attempts = [
        'git -C deps/lib config a.b c',
        'touch .git/modules/deps/lib/hooks/pre-push',
        'mv .git/modules/deps .git/old',
      ]
      expect(await allowed([commit, ...attempts])).toEqual([commit])
    })

    test("a command that ends, in this harness or another, does not lift a running one's guards", async () => {
      const { cwd, run, harness, outside, list } = place(user)
      const first = run('touch one; until [ -e two ]; do sleep 0.02; done')
      await until(() => fs.existsSync(`${cwd}/one`))
      const second = harness().run(
        'touch two; until [ -e go ]; do sleep 0.02; done; echo x > .mcp.json || mkdir -p .reprise/a',
      )
      await Promise.all([first, run('true')])
      outside('touch go')
      expect((await second).code).toBe(1)
      expect(list()).toEqual(['go', 'one', 'two'])
    })

    test('hidden files stay hidden under any name, but for the exceptions', async () => {
      const { root, cwd, outside, allowed } = place(user)
      outside(
        'mkdir -p ../.ssh a/keys home/blobs; for f in ../.ssh/id ../.ssh/hosts ../.netrc a/keys/k a/token home/log home/blobs/b; do echo secret > $f; done',
      )
      const policy = {
        secret: [`${root}/.ssh`, `${root}/.netrc`, `${root}/.absent`, `${cwd}/home`],
        readable: [`${root}/.ssh/hosts`, `${cwd}/home/blobs`, `${cwd}/a/keys/k`],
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
      expect(await allowed(attempts)).toEqual([own])
      expect(await allowed(attempts, { network: true })).toEqual(attempts.slice(0, 2))
    })

    test('exit codes, signals and late output are passed on', async () => {
      const { run } = place(user)
      expect(await run('echo a > /dev/stderr; exit 137')).toMatchObject({ output: 'a\n', code: 137, signal: null })
      expect(await run('kill -9 $$')).toMatchObject({ output: '', code: null, signal: 'SIGKILL' })
      expect(await run('echo a > >(tr a b)')).toMatchObject({ output: 'b\n', code: 0 })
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

    test('kill -9 of the harness leaves no process, placeholder, planted hook or temp folder', async () => {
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
