import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { build } from 'esbuild'
import { expect, onTestFinished, test } from 'vitest'
import { sweepProgram } from '../../src/machine/process/sweep.ts'
import { identify } from '../../src/machine/process/tree.ts'
import { inNewSession, isAlive, sleepers, until } from '../support/processes.ts'

const HARNESS = `
import { ProcessScope } from './src/machine/process/scope.ts'
const scope = new ProcessScope()
for (const command of process.argv.slice(2)) {
  await (await scope.start({ argv: ['/bin/sh', '-c', command], cwd: '/', env: process.env })).exit
}`

/** Runs `commands` one after another in a process of its own, bundled in the way that most changes the code. */
async function harness(folder: string, commands: string[]): Promise<ChildProcess> {
  const outfile = join(folder, 'harness.mjs')
  const stdin = { contents: HARNESS, resolveDir: join(import.meta.dirname, '../..') }
  await build({ stdin, outfile, bundle: true, minify: true, keepNames: true, platform: 'node', format: 'esm' })
  const child = spawn(process.execPath, [outfile, ...commands], { detached: true })
  onTestFinished(() => void child.kill('SIGKILL'))
  return child
}

test.each([
  ['the harness', 1],
  ['its whole process group', -1],
])('nothing survives kill -9 of %s', async (_, sign) => {
  const { folder, command, started, alive } = sleepers()
  const child = await harness(folder, [
    `env -i ${command} >/dev/null 2>&1 &`,
    `${inNewSession(command)} >/dev/null 2>&1`,
    `(trap '' TERM; env -i ${command} &); while echo tick; do sleep 0.01; done`,
  ])
  await started(3)
  expect(alive()).toHaveLength(3)
  process.kill(sign * (child.pid as number), 'SIGKILL')
  await until(() => alive().length === 0)
})

test('a harness that never closes its scope still exits, frees its output, and leaves nothing', async () => {
  const { folder, command, started, alive } = sleepers()
  const child = await harness(folder, [`${command} & until [ -s ${folder}/pids ]; do sleep 0.01; done`])
  expect(await once(child, 'close')).toEqual([0, null])
  await started(1)
  await until(() => alive().length === 0)
})

test('the sweep runs from its text when the source is not bundled', async () => {
  const { command, started } = sleepers()
  spawn('/bin/sh', ['-c', `exec ${command}`], { detached: true, stdio: 'ignore' })
  const [pid] = (await started(1)) as [number]
  const sleeper = identify(pid)
  const sweeper = spawn(process.execPath, ['-e', sweepProgram(1000, 2000)])
  sweeper.stdin.end(JSON.stringify({ mark: 'unused.', since: sleeper?.start, known: [sleeper], sessions: [] }))
  expect(await once(sweeper, 'close')).toEqual([0, null])
  expect(isAlive(pid)).toBe(false)
})
