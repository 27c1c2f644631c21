import { spawn, spawnSync } from 'node:child_process'
import { readdirSync, readFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import type { RunningProcess } from '../../src/machine/process/running.ts'
import { ProcessScope } from '../../src/machine/process/scope.ts'
import { marksVariable, type ProcessRow, processTable, psTable, survey } from '../../src/machine/process/sweep.ts'
import { inNewSession, isAlive, sleepers, until } from '../support/processes.ts'

const env = { PATH: process.env.PATH ?? '' }
const onLinux = process.platform === 'linux'

function newScope(): ProcessScope {
  const scope = new ProcessScope()
  onTestFinished(async () => void (await scope.close()))
  return scope
}

function start(command: string, scope = newScope()): Promise<RunningProcess> {
  return scope.start({ argv: ['/bin/sh', '-c', command], cwd: tmpdir(), env })
}

async function outputOf(command: string, scope?: ProcessScope): Promise<string> {
  const running = await start(command, scope)
  await running.exit
  return running.output.kept().head.toString()
}

describe('running a program', () => {
  test('gives its exit code, or the signal that ended it', async () => {
    expect(await (await start('exit 7')).exit).toEqual({ code: 7, signal: null })
    expect(await (await start('kill -KILL $$')).exit).toEqual({ code: null, signal: 'SIGKILL' })
  })

  test('keeps stdout and stderr in the order written', async () => {
    const output = await outputOf('i=0; while [ $i -lt 500 ]; do echo o$i; echo e$i >&2; i=$((i+1)); done')
    expect(output).toBe(Array.from({ length: 500 }, (_, i) => `o${i}\ne${i}\n`).join(''))
  })

  test('lets it open its output by name', async () => {
    expect(await outputOf('echo a > /dev/stderr; echo b | tee /dev/stdout')).toBe('a\nb\nb\n')
  })

  test('gives it no input, terminal, pager or editor', async () => {
    const command = 'cat; (: < /dev/tty) 2>/dev/null || echo none; echo paged | $GIT_PAGER; $EDITOR file && echo kept'
    expect(await outputOf(command)).toBe('none\npaged\nkept\n')
  })

  test('returns all that it wrote although a child holds the pipe and the event loop was busy', async () => {
    const { command, started, alive } = sleepers()
    const running = await start(`${command} & head -c 300000 /dev/zero; printf end`)
    const busy = setInterval(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 120), 1)
    await running.exit.finally(() => clearInterval(busy))
    expect(running.output.total).toBe(300_003)
    expect(await started(1)).toEqual(alive())
  })

  test('still works when no temporary folder can be made', async () => {
    const [scope, cwd] = [newScope(), tmpdir()]
    vi.stubEnv('TMPDIR', '/dev/null/none')
    onTestFinished(() => void vi.unstubAllEnvs())
    for (let i = 0; i < 10; i++) {
      const running = await scope.start({ argv: ['/bin/sh', '-c', 'echo a; echo b >&2; echo c'], cwd, env })
      await running.exit
      expect(running.output.kept().head.toString()).toBe('a\nb\nc\n')
    }
  })

  test('names the folder or the size when it cannot start', async () => {
    const scope = newScope()
    await expect(scope.start({ argv: ['/bin/sh'], cwd: '/no/such/folder', env })).rejects.toThrow('/no/such/folder')
    const argv = ['/bin/sh', 'x'.repeat(8e6)] as const
    await expect(scope.start({ argv, cwd: '/', env })).rejects.toMatchObject({ code: 'COMMAND_TOO_LONG' })
  })

  test.runIf(onLinux)('leaks no file descriptors', async () => {
    const scope = newScope()
    await outputOf('true', scope)
    const before = readdirSync('/proc/self/fd').length
    for (let i = 0; i < 32; i++) {
      await outputOf('true', scope)
      await scope.start({ argv: ['/no/such/program'], cwd: '/', env }).catch(() => {})
    }
    expect(readdirSync('/proc/self/fd').length).toBeLessThanOrEqual(before)
  })

  test('keeps the marks of an outer harness', async () => {
    vi.stubEnv(marksVariable(), 'outer.1.')
    onTestFinished(() => void vi.unstubAllEnvs())
    expect(await outputOf(`echo $${marksVariable()}`)).toMatch(/^outer\.1\.:.+\.1\.\n$/)
  })
})

describe('terminate', () => {
  test.each<[string, (sleeper: string) => string]>([
    ['ignores TERM', (sleeper) => `trap '' TERM; ${sleeper}; true`],
    ['forked twice', (sleeper) => `(${sleeper} &); sleep 300`],
    ['left the session and lost its parent', (sleeper) => `${inNewSession(sleeper)} >/dev/null 2>&1; sleep 300`],
    ['cleared its environment and lost its parent', (sleeper) => `(env -i ${sleeper} &); sleep 300`],
    ['is stopped', (sleeper) => `${sleeper} & sleep 0.1; kill -STOP $! $$`],
  ])('ends a process that %s', async (_, command) => {
    const { command: sleeper, started, alive } = sleepers()
    const running = await start(command(sleeper))
    await started(1)
    expect(await running.terminate()).toBe('killed')
    expect([...alive(), running.pid].filter(isAlive)).toEqual([])
  })

  test('lets a program clean up, and ends what it starts while doing so', async () => {
    const { command, started, alive } = sleepers()
    const running = await start(`trap 'echo cleaned; env -i ${command} & exit' TERM; ${command} & wait`)
    await started(1)
    expect(await running.terminate()).toBe('killed')
    expect(running.output.kept().head.toString()).toBe('cleaned\n')
    expect(await started(2)).toHaveLength(2)
    expect(alive()).toEqual([])
  })

  test('spares other commands and strangers', async () => {
    const [scope, spared, doomed] = [newScope(), sleepers(), sleepers()]
    const running = await start(doomed.command, scope)
    for (let i = 0; i < 10; i++) await start(spared.command, scope)
    spawn('/bin/sh', ['-c', spared.command], { stdio: 'ignore' })
    await Promise.all([spared.started(11), doomed.started(1)])
    expect(await running.terminate()).toBe('killed')
    expect([doomed.alive().length, spared.alive().length]).toEqual([0, 11])
  })

  test('says abandoned when a process that it cannot find still holds the output', async () => {
    const { command, started, alive } = sleepers()
    const running = await start(`${inNewSession(`env -i ${command}`)}; ${command}`)
    await started(2)
    expect(await running.terminate()).toBe('abandoned')
    expect(alive()).toHaveLength(1)
  })
})

describe('a scope', () => {
  test('lets background processes run and write until it closes', async () => {
    const [scope, { command, started, alive }] = [newScope(), sleepers()]
    await outputOf(`(sleep 0.3; head -c 1000000 /dev/zero && ${command}) &`, scope)
    await outputOf(`env -i ${command} >/dev/null 2>&1 &`, scope)
    await outputOf(`${inNewSession(command)} >/dev/null 2>&1`, scope)
    expect(await started(3)).toEqual(alive())
    expect(await scope.close()).toBe('killed')
    expect(alive()).toEqual([])
    await expect(start('true', scope)).rejects.toThrow('closing')
  })

  test.runIf(onLinux)('keeps one watchdog, replaces it if it dies, and lets it go on closing', async () => {
    const watchdogs = (): number[] =>
      children().filter((pid) => readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes('reprise-watchdog'))
    await until(() => watchdogs().length === 0)
    const scope = newScope()
    await outputOf('true', scope)
    await outputOf('true', scope)
    const [first = Number.NaN, ...others] = watchdogs()
    expect(others).toEqual([])
    process.kill(first, 'SIGKILL')
    await until(() => children().length === 0)
    await outputOf('true', scope)
    expect(watchdogs()).toHaveLength(1)
    await scope.close()
    await until(() => watchdogs().length === 0)
  })
})

function children(): number[] {
  return processTable()
    .filter(({ parent }) => parent === process.pid)
    .map(({ pid }) => pid)
}

describe('telling members from strangers', () => {
  const row = (pid: number, start: number, more?: Partial<ProcessRow>): ProcessRow => {
    return { pid, start, parent: 1, group: pid, session: pid, zombie: false, environment: '', ...more }
  }
  const tree = { mark: 'm.1.', since: 10, known: [{ pid: 50, start: 10 }], sessions: [50] }

  test('a pid that was given out again is a stranger, with its session and children', () => {
    const table = [row(50, 99), row(51, 99, { parent: 50, group: 50, session: 50 })]
    expect(survey(tree, table)).toEqual({ members: [], sessions: [] })
  })

  test('a marked process does not bring in an older session', () => {
    const marked = row(70, 20, { session: 5, environment: `A=1 ${marksVariable()}=outer.:m.1.` })
    expect(survey(tree, [row(5, 1), marked, row(71, 21, { session: 5 })]).members).toEqual([marked])
  })

  test('mentioning a mark is not carrying it', () => {
    const table = [row(70, 20, { environment: 'grep m.1.' }), row(71, 20, { environment: `${marksVariable()}=m.10.` })]
    expect(survey(tree, table).members).toEqual([])
  })

  test.skipIf(!process.env.CI && spawnSync('ps').error)('ps shows the same tree', async () => {
    const { command, started } = sleepers()
    const running = await start(`echo $${marksVariable()}; ${inNewSession(command)}; ${command}`)
    const pids = await started(2)
    await until(() => running.output.total > 0)
    const mark = running.output.kept().head.toString().trim().split(':').at(-1) as string
    const since = psTable(running.pid)[0]?.start ?? Number.NaN
    const { members } = survey({ mark, since, known: [], sessions: [] }, psTable())
    expect(new Set(members.map(({ pid }) => pid))).toEqual(new Set([running.pid, ...pids]))
  })
})
