import { expect, test } from 'vitest'
import type { HarnessOptions } from '../../../src/index.ts'
import { toolPlugin } from '../../support/plugins.ts'
import { BUBBLEWRAP, describeWith } from '../../support/programs.ts'
import { world } from '../../support/world.ts'

/** `outside` declares its command, with `claims`, and runs nothing. */
function withOutsideTool(options: HarnessOptions = {}, claims = {}) {
  const intents = ({ command }) => [{ action: 'bash', resource: command, ...claims }]
  return world({ sandbox: 'off', ...options, plugins: [toolPlugin('outside', { intents })] })
}

test.each([
  ['bash(rm *)', 'ls && rm -rf x'],
  ['bash(rm *)', 'CI=1 /bin/rm -rf x'],
  ['write(x/**)', 'ls && rm -rf x/a.txt'],
  ['read(x/a.txt)', 'cat x/*.txt'],
  ['read(x/a.txt)', 'grep -r word .'],
])('the deny rule %s stops "%s" from any tool, with the same intents', async (rule, command) => {
  const w = await withOutsideTool({ rules: { deny: [rule] } })
  w.write('x/a.txt', 'word')
  const [own, outside] = await w.calls(['bash', { command }], ['outside', { command }])
  expect(outside).toMatchObject({ isError: true, content: expect.stringContaining(rule) })
  expect([outside.content, outside.intents]).toEqual([own.content, own.intents])
})

test('policy says whether a command only reads, whatever its tool claims', async () => {
  const w = await withOutsideTool({ mode: 'plan' }, { readOnly: true })
  const results = await w.calls(['outside', { command: 'ls | wc -l' }], ['outside', { command: 'ls && rm -rf x' }])
  expect(results.map(({ isError }) => isError)).toEqual([false, true])
})

test('allowing one command does not allow what is joined to it', async () => {
  const w = await withOutsideTool({ mode: 'ask', rules: { allow: ['bash(make *)'] } })
  const results = await w.calls(['outside', { command: 'make all' }], ['outside', { command: 'make all; rm x' }])
  expect(results.map(({ isError }) => isError)).toEqual([false, true])
})

test('a command is judged from the folder that its intent gives', async () => {
  const w = await withOutsideTool({ rules: { deny: ['read(x/a.txt)'] } }, { cwd: 'x' })
  w.write('x/a.txt', 'word')
  const results = await w.calls(['outside', { command: 'cat a.txt' }], ['outside', { command: 'cat x/a.txt' }])
  expect(results.map(({ isError }) => isError)).toEqual([true, false])
})

describeWith(BUBBLEWRAP, 'with a sandbox', () => {
  const command = 'sh -c "$(echo test -e /dev/.report)" && echo sandbox'

  test('a tool that starts its own process is not judged as sandboxed, whatever it claims', async () => {
    const w = await withOutsideTool({ mode: 'auto', sandbox: 'on' }, { sandboxed: true })
    const [own, outside] = await w.calls(['bash', { command }], ['outside', { command }])
    expect([own.content, outside.isError]).toEqual(['sandbox\n', true])
    expect(outside.intents.filter(({ sandboxed }) => sandboxed)).toEqual([])
  })

  test('a tool that uses the machine runs in it unasked, as bash does', async () => {
    const apply = (ctx) =>
      ctx.tools.register({
        name: 'outside',
        description: 'Runs a command.',
        parameters: { type: 'object' },
        usesMachine: true,
        intents: () => [{ action: 'bash', resource: command }],
        execute: async (_, call) => (await ctx.machine.of(call.agent).run({ text: command, call }, call)).text,
      })
    const w = await world({ mode: 'auto', plugins: [{ name: 'outside', apply }] })
    expect((await w.call('outside', {})).content).toBe('sandbox\n')
  })
})
