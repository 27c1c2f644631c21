import { execFileSync } from 'node:child_process'
import { rmSync } from 'node:fs'
import { expect, test } from 'vitest'
import type { PluginContext } from '../../src/api.ts'
import { findShell, shellArgv } from '../../src/machine/process/shell.ts'
import { inNewSession, sleepers } from '../support/processes.ts'
import { world } from '../support/world.ts'

test('a command runs in the workspace, in a new shell each time', async () => {
  const w = await world()
  expect(await w.call('bash', { command: 'cd /; X=1' })).toMatchObject({ isError: false, content: '(no output)' })
  const result = await w.call('bash', { command: 'pwd; echo "[$X]" >&2' })
  expect(result).toMatchObject({ isError: false, content: `${w.cwd}\n[]\n`, details: { exitCode: 0 } })
})

test('a failure is an error that keeps the output and says how it ended', async () => {
  const w = await world()
  expect(await w.call('bash', { command: 'printf no; exit 3' })).toMatchObject({
    isError: true,
    content: 'no\n[Exit code 3]',
  })
  expect(await w.call('bash', { command: 'kill -9 $$' })).toMatchObject({
    isError: true,
    content: '[Ended by SIGKILL]',
  })
})

test('a timeout leaves nothing alive, and keeps the output so far', async () => {
  const [w, { command, started, alive }] = [await world(), sleepers()]
  const result = await w.call('bash', {
    command: `echo begun; ${inNewSession(command)}; trap '' TERM; ${command}; true`,
    timeout_ms: 2000,
  })
  expect(alive()).toEqual([])
  expect(await started(2)).toHaveLength(2)
  expect(result).toMatchObject({ isError: true, code: 'TOOL_TIMEOUT', termination: 'killed' })
  expect(result.content).toContain('begun')
})

test('a huge timeout does not fire at once', async () => {
  const w = await world()
  expect((await w.call('bash', { command: 'sleep 0.1; echo done', timeout_ms: 2 ** 40 })).content).toBe('done\n')
})

test('a background process runs on until the session closes', async () => {
  const [w, { command, started, alive }] = [await world(), sleepers()]
  expect((await w.call('bash', { command: `${command} & echo back` })).content).toBe('back\n')
  expect(await started(1)).toEqual(alive())
  await w.reopen()
  expect(alive()).toEqual([])
  expect((await w.call('bash', { command: 'echo again' })).content).toBe('again\n')
})

test('read opens what was cut from long output', async () => {
  const w = await world()
  const { content } = await w.call('bash', { command: 'seq 100000' })
  expect(content).toMatch(/^1\n2\n[\s\S]*\n100000\n$/)
  expect(content).not.toContain('\n50000\n')
  const file_path = /saved in (\S+)/.exec(content)?.[1] ?? ''
  expect((await w.call('read', { file_path, offset: 49_999, limit: 3 })).content).toContain('50000')
})

test('a provider key reaches neither the command nor the spill', async () => {
  const key = 'sk-0123456789abcdef0123456789'
  const w = await world({ env: { DEEPSEEK_API_KEY: key } })
  expect((await w.call('bash', { command: 'echo "[$DEEPSEEK_API_KEY]"' })).content).toBe('[]\n')
  w.write('key', `${key}\n`)
  const { content } = await w.call('bash', { command: 'cat key; seq 100000' })
  const spill = w.read(/saved in (\S+)/.exec(content)?.[1] ?? '')
  expect([spill.includes('\n50000\n'), spill.includes(key)]).toEqual([true, false])
})

test('output is shown while the command runs', async () => {
  const watcher = {
    name: 'watcher',
    apply: (ctx: PluginContext) =>
      ctx.on('agent/live', (event) => {
        if (event.type === 'progress' && event.text === 'waiting\n') w.write('seen', '')
      }),
  }
  const w = await world({ plugins: [watcher] })
  const result = await w.call('bash', {
    command: 'echo waiting; until [ -e seen ]; do sleep 0.02; done',
    timeout_ms: 20_000,
  })
  expect(result.isError).toBe(false)
})

test('a command too long for one argument runs as typed', async () => {
  const w = await world()
  const text = `${`😀 "$1" '\\ \`x\`\n`.repeat(20_000)}`
  const result = await w.call('bash', { command: `cat > long <<'END'\n${text}END\necho $#; exit 4` })
  expect(result.content).toBe('0\n[Exit code 4]')
  expect(w.read('long') === text).toBe(true)
})

test('a NUL in the command runs nothing', async () => {
  const w = await world()
  const result = await w.call('bash', { command: 'touch made; echo \0' })
  expect(result).toMatchObject({ isError: true, code: 'INVALID_ARGUMENTS' })
  expect(w.exists('made')).toBe(false)
})

test('a workspace that has vanished is named', async () => {
  const w = await world()
  await w.session()
  rmSync(w.cwd, { recursive: true })
  const result = await w.call('bash', { command: 'true' })
  expect(result).toMatchObject({ isError: true, code: 'FOLDER_MISSING', content: expect.stringContaining(w.cwd) })
})

test('without bash, sh runs commands of any length', () => {
  const shell = findShell('.:/no/such/folder', [])
  expect(shell).toBe('/bin/sh')
  for (const command of ['echo $#', `: ${'x'.repeat(200_000)}; echo $#`]) {
    const [file, ...args] = shellArgv(shell, command)
    expect(execFileSync(file, args, { encoding: 'utf8' })).toBe('0\n')
  }
})
