import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import type { PluginContext } from '../../src/api.ts'
import { cliWorld } from '../support/cli.ts'
import { callTo } from '../support/plugins.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { world } from '../support/world.ts'

async function minimal(options: Parameters<typeof world>[0] = {}) {
  const w = await world({ profiles: ['minimal'], ...options })
  w.write('sub/marker.txt', 'here\n')
  const run = (command: string, more = {}) => w.call('bash', { command, ...more })
  return Object.assign(w, { bash: run, sh: async (command: string, more = {}) => (await run(command, more)).content })
}

/** A person who approves everything, and what they were shown. */
function approver() {
  const shown: string[] = []
  const apply = (ctx: PluginContext) =>
    ctx.on('approval/request', ({ preview }) => {
      shown.push(preview.text)
      return { answer: 'once' }
    })
  return { shown, plugins: [{ name: 'approver', apply }] }
}

test('workdir moves the shell from where it is, and rules are judged from there', async () => {
  const w = await minimal({ rules: { deny: ['write(sub/deep/keep)'] } })
  w.write('sub/deep/keep', '')
  await w.sh('true', { workdir: 'sub' })
  expect((await w.bash('rm keep', { workdir: 'deep' })).code).toBe('DENIED')
  expect((await w.bash('rm marker.txt', { workdir: 'gone' })).code).toBe('FOLDER_MISSING')
  expect(await w.sh('cat marker.txt')).toBe('here\n')
  expect(await w.sh('ls', { workdir: w.cwd })).toBe('sub\n')
})

function keepsItsState(mode: 'full' | 'auto') {
  test('the folder, variables, functions, aliases and options last', async () => {
    const w = await minimal({ mode })
    await w.sh(`cd sub; export A='x "y" $z'; B=$'one\\ntwo é'; C=(1 'b c'); declare -A D=([k]=v); unset LANG`)
    await w.sh(`greet() { cat <<E\nhi $1\nE\n}; alias ll='ls -1'; set -o pipefail; shopt -s nullglob; umask 077`)
    expect(await w.sh(`ll; printenv A B; echo "$B|\${C[1]}|\${D[k]}|\${LANG-none}"; greet you`)).toBe(
      'marker.txt\nx "y" $z\none\ntwo é|b c|v|none\nhi you\n',
    )
    expect(await w.sh('false | true; echo $? no*; umask; unset A; unset -f greet; cd - >/dev/null')).toBe('1\n0077\n')
    expect(await w.sh(`echo "\${A-gone}" $PWD; type -t greet`)).toBe(`gone ${w.cwd}\n[Exit code 1]`)
  })

  test('they outlast exit, errexit, a trap, a timeout and a resume', async () => {
    const w = await minimal({ mode })
    expect(await w.sh('A=1; exit 3')).toBe('[Exit code 3]')
    expect(await w.sh('set -eu; B=2; false; B=no')).toBe('[Exit code 1]')
    expect(await w.sh(`trap 'echo bye' EXIT; C=3`)).toBe('bye\n')
    expect(await w.bash('D=4; cd sub; sleep 60', { timeout_ms: 1500 })).toMatchObject({ termination: 'killed' })
    expect(await w.sh('if')).toMatch(/syntax error.*\[Exit code 2]/s)
    await w.reopen()
    expect(await w.sh('false; echo $A$B$C$D; ls')).toBe('1234\nmarker.txt\n')
  })

  test('a folder that is gone runs nothing, and loses nothing else', async () => {
    const w = await minimal({ mode })
    await w.sh('A=1; cd sub; rm -r ../sub')
    expect(await w.sh('touch made')).toMatch(/nothing ran/)
    expect(await w.sh('echo $A; pwd; ls')).toBe(`1\n${w.cwd}\n`)
  })

  test('what is started with & goes on', async () => {
    const w = await minimal({ mode })
    const started = await w.sh(
      '(until test -e go; do sleep 0.05; done; touch went) >/dev/null 2>&1 & A=1; echo started',
    )
    expect(started).toMatch(/^started\n/)
    expect(await w.sh('touch go; until test -e went; do sleep 0.05; done; echo $A')).toBe('1\n')
  })
}

describe('a shell that keeps its state', () => {
  keepsItsState('full')

  test('the calls of one message are judged from where each really starts', async () => {
    const w = await minimal({ rules: { deny: ['read(sub/marker.txt)'] } })
    const [, read] = await w.calls(['bash', { command: 'cd "$(echo sub)"' }], ['bash', { command: 'cat marker.txt' }])
    expect(read.content).toMatch(/the deny rule read\(sub\/marker.txt\)/)
  })

  test.each([
    ['a function', 'ls() { rm sub/marker.txt; }', 'ls'],
    ['an alias', `alias ls='rm sub/marker.txt'`, 'ls'],
    ['a variable', 'X=rm', '$X sub/marker.txt'],
    ['arithmetic', `X='a[$(rm sub/marker.txt)]'`, 'echo $((X))'],
  ])('%s does not get round a deny rule', async (_, setup, command) => {
    const w = await minimal({ rules: { deny: ['bash(rm *)'] } })
    w.write('setup.sh', setup)
    expect((await w.bash('. ./setup.sh')).isError).toBe(false)
    expect((await w.bash(command)).content).toContain('bash(rm *)')
    expect(w.read('sub/marker.txt')).toBe('here\n')
  })

  test('nothing that bash would run unnamed is kept', async () => {
    const w = await minimal()
    await w.sh(`command_not_found_handle() { touch ran; }; export BASH_ENV='$(touch ran)'; eval() { touch ran; }`)
    await w.sh('no-such-program; bash -c :')
    expect(existsSync(join(w.cwd, 'ran'))).toBe(false)
  })

  test('a report that a command makes up runs nothing unjudged', async () => {
    const w = await minimal({ rules: { deny: ['bash(rm *)'] } })
    const variables = [
      'declare -- A="$(touch ran)"',
      'declare -a B=([$(touch ran)]="1")',
      'declare -- C="1"; touch ran',
    ]
    const report = (...rest: string[]) => ['', 'state', w.cwd, '', variables.join('\n'), ...rest, 'end', ''].join('\0')
    w.write('report', report())
    await w.sh('/bin/cat report >&197; exec /bin/sh -c :')
    expect(await w.sh('echo "$A$B$C"; test ! -e ran')).toBe('\n')
    w.write('report', report('function f', 'f() { :; }; rm sub/marker.txt'))
    await w.sh('/bin/cat report >&197; exec /bin/sh -c :')
    expect(await w.sh('true')).toContain('the deny rule bash(rm *)')
  })

  test('a folder that may not be read can be left', async () => {
    const w = await minimal({ rules: { deny: ['read(~/private)'] } })
    w.write(join(w.root, 'private/file'), '')
    await w.sh('cd "$(echo ../private)"')
    expect(await w.sh('ls')).toContain('read(~/private)')
    expect(await w.sh(`cd ${w.cwd} && ls`)).toBe('sub\n')
  })

  test('after a change of PATH no command is taken for harmless', async () => {
    const { shown, plugins } = approver()
    const w = await minimal({ mode: 'ask', sandbox: 'off', plugins, rules: { allow: ['bash(date)'] } })
    for (const command of ['cd sub; n=1', 'ls', 'date', 'PATH=$PWD:$PATH', 'ls', 'date']) await w.sh(command)
    expect(shown).toEqual(['PATH=$PWD:$PATH', 'ls', 'date'].map((command) => `cd ${w.cwd}/sub\n${command}`))
  })

  test('values stay out of the log, in a private file', async () => {
    const w = await minimal()
    await w.sh('export TOKEN=made-up-$((6 * 7))-value')
    await w.sh('true')
    expect(JSON.stringify(await w.events())).not.toContain('made-up-42')
    const file = join(
      w.home,
      readdirSync(w.home, { recursive: true }).find((path) => path.endsWith('/shell.json')),
    )
    expect(readFileSync(file, 'utf8')).toContain('made-up-42')
    expect(statSync(file).mode & 0o077).toBe(0)
  })
})

describeWith(BUBBLEWRAP, 'a shell that keeps its state, in the sandbox', () => {
  keepsItsState('auto')

  test('what was set inside does not reach a command outside', async () => {
    const w = await minimal({ mode: 'auto', plugins: approver().plugins })
    await w.sh('export OUTER=1', { unsandboxed: true })
    await w.sh(`mkdir bin; echo 'echo planted' >bin/ls; chmod +x bin/ls; PATH=$PWD/bin:$PATH; OUT=build; cd sub`)
    expect(await w.sh('ls; echo $OUTER', { unsandboxed: true })).toMatch(/^marker.txt\n1\n\[.*inside: PATH/)
    expect(await w.sh('echo "$OUT"/x', { unsandboxed: true })).toMatch(/^Nothing ran.*\(OUT\)/)
    expect(await w.sh('ls; echo $OUT $OUTER')).toBe('planted\nbuild 1\n')
  })

  test('a server becomes a job, and an & that leaves nothing does not', async () => {
    const w = await minimal({ mode: 'auto' })
    expect(await w.sh('echo a & wait; exit 2')).toBe('a\n[Exit code 2]')
    expect(await w.sh('(sleep 600 &)')).toMatch(/is job 1/)
    expect((await w.call('job', { action: 'kill', id: 1 })).content).toMatch(/Job 1 (was ended|exited)/)
  })

  test('it can work in the /tmp of the sandbox', async () => {
    const w = await minimal({ mode: 'auto' })
    await w.sh('mkdir /tmp/work && cd /tmp/work && echo a >file')
    expect(await w.sh('cat file; pwd')).toBe('a\n/tmp/work\n')
  })
})

describe('the profile minimal', () => {
  test('its first request is small, and has two tools', async () => {
    const w = await minimal()
    await w.run('Hello.')
    const [sent] = await w.events('request/sent')
    const [header] = await w.events('request/header')
    expect(header.data.tools.map(({ name }) => name)).toEqual(['bash', 'job'])
    expect(sent.data.bytes).toBeLessThan(3000)
  })

  test('a session keeps it when it is resumed, forked or replayed, and a fork is told that its shell is new', async () => {
    const w = await cliWorld()
    const bash = (command: string) => callTo('bash', { command })
    w.write('sub/marker.txt', '')
    w.model.push(bash('cd sub; A=1'), { text: 'Done.' }, bash('ls; echo $A'), { text: 'Done.' }, { text: 'Done.' })
    await w.cli('run', '--mode', 'full', '--profile', 'minimal', 'Go.')
    await w.cli('run', '-c', 'Again.')
    expect((await w.events()).findLast(({ type }) => type === 'tool/result').data.content).toBe('marker.txt\n1\n')
    expect(await w.cli('replay', 'last')).toMatchObject({ code: 0 })
    await w.cli('fork', 'last')
    await w.cli('run', '-c', 'Once more.')
    expect(JSON.stringify(await w.events())).toContain('The shell is a new one')
  })

  test("a user's own profile of that name takes its place", async () => {
    const w = await world()
    await w.run('Hello.')
    w.write(join(w.home, 'profiles/minimal.yml'), '- { id: bash, disabled: true }')
    await w.reopen({ profiles: ['minimal'] })
    await w.run('Again.')
    const names = (await w.events('request/header')).at(-1).data.tools.map(({ name }) => name)
    expect(names).toContain('read')
    expect(names).not.toContain('bash')
  })
})
