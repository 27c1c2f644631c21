import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import net from 'node:net'
import { fileURLToPath } from 'node:url'
import { rgPath } from '@vscode/ripgrep'
import { expect, onTestFinished, test } from 'vitest'
import { type HarnessOptions, undo } from '../../src/index.ts'
import { toolPlugin } from '../support/plugins.ts'
import { describeWith, SSHD } from '../support/programs.ts'
import { scratch, world } from '../support/world.ts'

const EXAMPLE = fileURLToPath(new URL('../../examples/ssh.ts', import.meta.url))

/** A real sshd on loopback, with keys made for it, and a folder to work in there. */
async function server() {
  const far = await scratch()
  const at = (name: string) => `${far.root}/${name}`
  for (const key of ['host', 'user']) execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', at(key)])
  fs.mkdirSync(at('bin'))
  fs.symlinkSync(rgPath, at('bin/rg'))
  // Root's sshd demands this folder, which only a started service has made.
  if (process.getuid() === 0) fs.mkdirSync('/run/sshd', { recursive: true })
  const settings = {
    HostKey: at('host'),
    AuthorizedKeysFile: at('user.pub'),
    StrictModes: 'no',
    PasswordAuthentication: 'no',
    PermitUserRC: 'no',
    SetEnv: `PATH=${at('bin')}:/usr/bin:/bin HOME=${far.home}`,
  }
  const options = Object.entries(settings).map(([key, value]) => `-o${key}=${value}`)
  // As inetd would, so that the test knows each connection and no port has to be guessed.
  const sockets: net.Socket[] = []
  const listener = net.createServer({ noDelay: true }, (socket) => {
    sockets.push(socket)
    const sshd = spawn(SSHD[0], ['-i', '-e', '-f', '/dev/null', ...options], { stdio: ['pipe', 'pipe', 'ignore'] })
    sshd.stdin.on('error', () => {})
    socket.on('error', () => {}).on('close', () => sshd.stdin.end())
    socket.pipe(sshd.stdin)
    sshd.stdout.pipe(socket)
    sshd.stdout.on('unpipe', () => sshd.stdout.resume())
  })
  await once(listener.listen(0, '127.0.0.1'), 'listening')
  const { port } = listener.address()
  const unplug = () => {
    listener.close()
    for (const socket of sockets) socket.destroy()
  }
  onTestFinished(unplug)
  fs.writeFileSync(at('known'), `[127.0.0.1]:${port} ${fs.readFileSync(at('host.pub'))}`)
  const own = ['IdentitiesOnly=yes', 'IdentityAgent=none', `UserKnownHostsFile=${at('known')}`]
  const args = ['-F', '/dev/null', '-p', `${port}`, '-i', at('user'), ...own.map((each) => `-o${each}`)]
  return { ...far, sockets, unplug, config: { host: '127.0.0.1', folder: far.cwd, args } }
}

async function overSsh(options: HarnessOptions = {}, config = {}) {
  const far = await server()
  const w = await world({
    ...options,
    config: { plugins: [{ id: 'ssh', path: EXAMPLE, config: { ...far.config, ...config } }] },
  })
  return { w, far }
}

const isAlive = (pid: string) =>
  /\) [^Z]/.test(fs.existsSync(`/proc/${pid}`) ? fs.readFileSync(`/proc/${pid}/stat`, 'utf8') : '')

describeWith(SSHD, 'the SSH example', () => {
  test('a command has a terminal and a workdir there', async () => {
    const { w, far } = await overSsh()
    far.write('sub/ask.sh', '[ -t 0 ] || exit 1; printf "Name? "; read name; echo "$name" > name.txt')
    await w.call('bash', { command: 'sh ask.sh', workdir: 'sub', tty: true })
    expect((await w.call('job', { action: 'input', id: 1, text: 'Zoë\n', wait_ms: 30_000 })).content).toContain(
      'code 0',
    )
    expect(far.read('sub/name.txt')).toBe('Zoë\n')
  })

  test('the minimal profile keeps the state of a shell there', async () => {
    const { w, far } = await overSsh({ profiles: ['minimal'] })
    far.write('sub/a.txt', '')
    await w.call('bash', { command: 'cd sub; A=1; f() { echo $A >&2; }' })
    expect((await w.call('bash', { command: 'ls; f' })).content).toBe('a.txt\n1\n')
  })

  test('every file and command tool works there, on one connection, and local files are untouched', async () => {
    const { w, far } = await overSsh()
    w.write('a.txt', 'local\n')
    far.write('a.txt', 'remote\n', 0o750)
    const results = await w.calls(
      ['read', { file_path: 'a.txt' }],
      ['edit', { file_path: 'a.txt', old_string: 'remote', new_string: 'edited' }],
      ['write', { file_path: 'new/b.txt', content: 'edited too\n' }],
      ['glob', { pattern: '*.txt' }],
      ['grep', { pattern: 'edited|local' }],
      ['bash', { command: 'pwd; echo $HOME >&2; touch c; exit 3' }],
      ['read', { file_path: 'a.md' }],
      ['read', { file_path: 'new' }],
    )
    expect(results.map(({ content }) => content)).toEqual([
      expect.stringMatching(/1\tremote$/),
      'Edited a.txt: 1 replacement, from line 1.',
      'Created new/b.txt (11 bytes).',
      'a.txt\nnew/b.txt',
      'a.txt:1:edited\nnew/b.txt:1:edited too',
      `${far.cwd}\n${far.home}\n[Exit code 3]`,
      'a.md does not exist. Did you mean a.txt?',
      'new is a folder. List its files with glob.',
    ])
    expect([fs.readdirSync(w.cwd), w.read('a.txt')]).toEqual([['a.txt'], 'local\n'])
    expect([fs.readdirSync(far.cwd), far.read('a.txt')]).toEqual([['a.txt', 'c', 'new'], 'edited\n'])
    expect(fs.statSync(far.path('a.txt')).mode & 0o777).toBe(0o750)
    expect(far.sockets).toHaveLength(1)
  })

  test('the model is told of that folder, and an undo leaves both machines as they are', async () => {
    const { w, far } = await overSsh()
    w.write('a', 'before')
    await w.call('write', { file_path: 'a', content: 'remote' })
    const sent = w.model.requests[0].body.toString()
    expect([sent.includes(far.cwd), sent.includes(w.cwd)]).toEqual([true, false])
    w.write('a', 'local')
    const { id } = await w.session()
    await w.harness.close()
    await expect(undo(w.store, id, { home: w.home })).rejects.toThrow('the tools worked on another machine')
    expect([w.read('a'), far.read('a')]).toEqual(['local', 'remote'])
  })

  test("that machine's secrets are masked, however they come to be printed, and an edit keeps them", async () => {
    const { w, far } = await overSsh()
    const [first, nested, made, ofUser] = ['Zq8', 'Yp7', 'Xo6', 'Wn5'].map((start) => `${start}vK2mR9tLw4Bc7HxN3`)
    far.write('.env', `PORT=3000\nAPI_TOKEN=${first}\n`)
    far.write('api/.env.local', `DB_PASSWORD=${nested}\n`)
    far.write('app.log', `failed with ${first}\n`)
    fs.writeFileSync(`${far.home}/.npmrc`, `//registry.example/:_authToken=${ofUser}\n`)
    const results = await w.calls(
      ['read', { file_path: 'app.log' }],
      ['grep', { pattern: 'failed' }],
      ['bash', { command: 'cat api/.e*; rm -r api' }],
      ['bash', { command: `echo NEW_SECRET=$(echo ${btoa(made)} | base64 -d) | tee .env.new` }],
      ['bash', { command: 'cat ~/.npm*' }],
      ['read', { file_path: '.env' }],
    )
    expect(results.map(({ content }) => content.match(/\[secret:(\w+)/)?.[1])).toEqual([
      'API_TOKEN',
      'API_TOKEN',
      'DB_PASSWORD',
      'NEW_SECRET',
      '_authToken',
      'API_TOKEN',
    ])
    const [mask] = results[0].content.match(/\[secret:.*?\]/)
    await w.call('write', { file_path: '.env', content: `PORT=4000\nAPI_TOKEN=${mask}\n` })
    expect(far.read('.env')).toBe(`PORT=4000\nAPI_TOKEN=${first}\n`)
    const sent = w.model.requests.map(({ body }) => body).join()
    expect([first, nested, made, ofUser].filter((value) => sent.includes(value))).toEqual([])
  })

  test('a file of secrets there that is too large to mask is not shown', async () => {
    const { w, far } = await overSsh()
    far.write('.env', `API_TOKEN=Zq81mVx0LpT47wKc93Hd\n${'# filler\n'.repeat(1_800_000)}`)
    expect((await w.call('bash', { command: 'head -1 .env' })).content).toMatch(/^\[This is withheld\./)
  })

  test('a patch moves and deletes files there', async () => {
    const { w, far } = await overSsh()
    far.write('run.sh', 'a\n', 0o750)
    far.write('old.txt', 'x\n')
    const lines = ['*** Update File: run.sh', '*** Move to: bin/run', '-a', '+b', '*** Delete File: old.txt']
    await w.call('apply_patch', { input: ['*** Begin Patch', ...lines, '*** End Patch'].join('\n') })
    expect([far.read('bin/run'), far.exists('run.sh'), far.exists('old.txt')]).toEqual(['b\n', false, false])
    expect(fs.statSync(far.path('bin/run')).mode & 0o777).toBe(0o750)
  })

  test('awkward names and contents are taken as they are', async () => {
    const { w, far } = await overSsh()
    const names = ["it's a $(touch x) `touch y`", '-rf', 'two\nlines\n', 'é *;\\"', "d'ir\n/%s"]
    for (const file_path of names) {
      const [written, edited, read] = await w.calls(
        ['write', { file_path, content: `${file_path}\x1e old` }],
        ['edit', { file_path, old_string: 'old', new_string: "$new'" }],
        ['read', { file_path }],
      )
      expect([written.isError, edited.isError, read.content], file_path).toEqual([
        false,
        false,
        expect.stringContaining("$new'"),
      ])
      expect(far.read(file_path)).toBe(`${file_path}\x1e $new'`)
    }
    expect(fs.readdirSync(far.cwd)).toHaveLength(names.length)
    expect((await w.call('grep', { pattern: "\\$new'" })).content.split('\n')).toHaveLength(names.length)
  })

  test('deny rules hold there, through links, globs and folders that only that machine has', async () => {
    const { w, far } = await overSsh({
      rules: { deny: ['read(vault/**)', 'read(alias/**)', 'read(~/own)', 'write(**/kept)'] },
    })
    far.write('vault/key', 'hush')
    far.write('real/key', 'hush')
    far.write('../home/own', 'hush')
    far.write('deep/kept', 'kept')
    fs.symlinkSync('vault/key', far.path('link'))
    fs.symlinkSync('real', far.path('alias'))
    fs.symlinkSync('other/kept', far.path('dangling'))
    const refused = await w.calls(
      ...['vault/key', 'link', 'real/key', far.path('vault/key'), '~/own'].map((file_path) => ['read', { file_path }]),
      ...['cat link', 'cat v*/k*', 'cd vault && cat key', 'grep -r hush .', 'rm -r deep', 'echo > dang*'].map(
        (command) => ['bash', { command }],
      ),
      ['write', { file_path: 'dangling', content: '' }],
    )
    expect(refused.map(({ code }) => code)).toEqual(refused.map(() => 'DENIED'))
    expect((await w.call('grep', { pattern: 'hush' })).content).toBe('No matches.')
    expect(far.read('deep/kept')).toBe('kept')
  })

  test('in auto its folder is the workspace, and a command is not taken for sandboxed', async () => {
    const intents = () => [{ action: 'read', resource: 'vault/key' }]
    const { w, far } = await overSsh({
      mode: 'auto',
      rules: { deny: ['read(vault/**)'] },
      plugins: [toolPlugin('local', { intents })],
    })
    far.write('a', 'there')
    const results = await w.calls(
      ['read', { file_path: 'a' }],
      ['bash', { command: 'cat a' }],
      ['bash', { command: 'sh -c "$(cat a)"' }],
      ['write', { file_path: w.path('b'), content: '' }],
      ['local', {}],
    )
    expect(results.map(({ isError }) => isError)).toEqual([false, false, true, true, true])
    expect(results[4]).toMatchObject({
      content: expect.stringContaining('read(vault/**)'),
      intents: [{ resource: w.path('vault/key') }],
    })
    expect(await w.events('tool/dispatched')).toHaveLength(2)
  })

  test('a timeout ends all that the command started there', async () => {
    const { w, far } = await overSsh()
    const command = `setsid sleep 300 & echo $! > pids; env -i sleep 300 & echo $! $$ >> pids; trap '' TERM; echo up; sleep 300`
    const result = await w.call('bash', { command, timeout_ms: 2000 })
    expect(result).toMatchObject({ termination: 'killed', content: expect.stringContaining('up') })
    expect(far.read('pids').trim().split(/\s/).map(isAlive)).toEqual([false, false, false])
  })

  test('a timeout says so when something got away', async () => {
    const { w, far } = await overSsh()
    onTestFinished(() => void process.kill(pid))
    const result = await w.call('bash', { command: 'setsid env -i sleep 300 & echo $! > pid; wait', timeout_ms: 2000 })
    const pid = Number(far.read('pid'))
    expect(result.termination).toBe('abandoned')
  })

  test('jobs run there, and what commands leave ends with the session', async () => {
    const { w, far } = await overSsh()
    const [left] = await w.calls(['bash', { command: 'sleep 300 & echo $!; nohup sleep 300 &>/dev/null & echo $!' }])
    await w.call('bash', { command: 'echo ready; echo $$ > job; exec sleep 300', run_in_background: true })
    await expect.poll(() => far.exists('job')).toBe(true)
    expect((await w.call('job', { action: 'kill', id: 1 })).content).toMatch(/^ready\n\[Job 1 was ended by SIGTERM/)
    const pids = [far.read('job').trim(), ...left.content.trim().split('\n')]
    expect(pids.map(isAlive)).toEqual([false, true, true])
    await w.harness.close()
    expect(pids.map(isAlive)).toEqual([false, false, false])
  })

  test('a model without read is not sent to it for long output', async () => {
    const { w } = await overSsh({ profiles: ['minimal'] })
    expect((await w.call('bash', { command: 'seq 100000' })).content).toContain(
      'in all. To see the rest, send the output',
    )
  })

  test('long output is saved where read finds it, and input and stderr are kept apart', async () => {
    const { w } = await overSsh()
    const { content } = await w.call('bash', { command: 'seq 100000' })
    const file_path = /Use read on (blob:\w+)/.exec(content)?.[1]
    expect((await w.call('read', { file_path, offset: 50_000, limit: 1 })).content).toContain('50000\t50000')
    let ran: unknown
    await w.harness.load({
      name: 'user',
      apply: (ctx) =>
        ctx.on('agent/turn-stopping', async ({ agent, signal }) => {
          const command = { text: 'cat; echo $A $PWD >&2', input: "in'", env: { A: 'a b' }, cwd: '/usr' }
          ran = await ctx.machine.of(agent).run(command, { signal, raw: true })
        }),
    })
    await w.run('Go.')
    expect(ran).toMatchObject({ text: "in'", stderr: 'a b /usr\n', exitCode: 0 })
  })

  test('a lost connection ends the command, and fails the turn instead of going on here', async () => {
    const { w, far } = await overSsh()
    const running = w.call('bash', { command: 'echo $$ > pid.new; mv pid.new pid; exec sleep 300' })
    await expect.poll(() => far.exists('pid'), { timeout: 20_000 }).toBe(true)
    far.unplug()
    expect(await running).toMatchObject({ isError: true, content: expect.stringContaining('may still be running') })
    await expect.poll(() => isAlive(far.read('pid').trim())).toBe(false)
    const turn = await w.run('Go.', [{ calls: [{ name: 'write', arguments: { file_path: 'a', content: '' } }] }])
    expect(turn).toMatchObject({ reason: 'failed', message: expect.stringContaining('127.0.0.1 failed') })
    expect(fs.readdirSync(w.cwd)).toEqual([])
  })

  test('a missing folder, or a demanded sandbox, stops the start', async () => {
    await expect(overSsh({}, { folder: '/no/such' })).rejects.toThrow(
      /Cannot open \/no\/such on 127.0.0.1: .*No such file/,
    )
    const { w } = await overSsh({ sandbox: 'on' })
    await expect(w.session()).rejects.toMatchObject({ code: 'SANDBOX_UNAVAILABLE' })
  })
})
