import { expect, test } from 'vitest'
import type { HarnessOptions } from '../../../src/index.ts'
import { toolPlugin } from '../../support/plugins.ts'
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
