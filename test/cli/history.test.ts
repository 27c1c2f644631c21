import { expect, test } from 'vitest'
import { cliWorld } from '../support/cli.ts'
import { callTo } from '../support/plugins.ts'

test('diff, undo, redo and a fork with its files work from the command line', async () => {
  const w = await cliWorld()
  const append = (line: string) => callTo('bash', { command: `echo ${line} >> a` })
  w.write('a', 'zero\n')
  w.model.push(append('one'), append('two'), { text: 'Done.' })
  await w.cli('run', '--mode', 'full', 'Go.')
  expect((await w.cli('diff', 'last', '--step', '2')).stdout).toMatch(/^ one\n\+two/m)
  await w.cli('undo', 'last', '--step', '2', '--dry-run')
  expect(w.read('a')).toBe('zero\none\ntwo\n')
  await w.cli('undo', 'last', '--step', '2')
  expect(w.read('a')).toBe('zero\none\n')
  await w.cli('redo', 'last')
  expect(w.read('a')).toBe('zero\none\ntwo\n')
  await w.cli('fork', 'last', '--step', '1', '--worktree', '../then')
  expect(w.read('../then/a')).toBe('zero\none\n')
})

test("a fork from before an import's end gets none of the sender's rights, and a redacted import says what it is", async () => {
  const w = await cliWorld()
  w.model.push({ text: 'Hi.' })
  await w.cli('run', '--mode', 'full', '--allow', 'bash(*)', 'Go.')
  await w.cli('export', 'last', '-o', '../whole.jsonl')
  await w.cli('export', 'last', '--redact', '-o', '../masked.jsonl')
  const imported = (await w.cli('import', '../whole.jsonl')).stdout.trim()
  const forked = (await w.cli('fork', imported, '--seq', '2')).stdout.trim()
  const { settings } = JSON.parse((await w.cli('show', forked, '--json')).stdout)
  expect([settings.mode, settings.rules.allow]).toEqual(['ask', []])
  expect((await w.cli('run', '-r', forked)).stderr).toMatch(/owes nothing/)
  const masked = (await w.cli('import', '../masked.jsonl')).stdout.trim()
  expect((await w.cli('verify', masked)).stderr).toMatch(/^REDACTED/)
})
