import type { Command } from 'commander'
import { expect, test } from 'vitest'
import { program } from '../../../src/ui/cli/program.ts'
import { cliWorld } from '../../support/cli.ts'

const below = (command: Command): Command[] => [command, ...command.commands.flatMap(below)]

test('every command, argument and flag has a description', () => {
  const bare = below(program(() => {})).flatMap((command) => [
    ...(command.description() ? [] : [command.name()]),
    ...[...command.registeredArguments, ...command.options]
      .filter(({ description }) => !/^["\w]/.test(description))
      .map((part) => `${command.name()} ${part.name()}`),
  ])
  expect(bare).toEqual([])
})

test.each([
  ['help', 0, 'stdout'],
  ['help run', 0, 'stdout'],
  ['mcp help add', 0, 'stdout'],
])('"%s" exits %i, with the usage on %s', async (args, code, stream) => {
  const w = await cliWorld()
  expect(await w.cli(...args.split(' '))).toMatchObject({ code, [stream]: expect.stringMatching(/^Usage: reprise/) })
})

test.each([
  ['show', `id: a session's id, a unique prefix of it, its name, or "last"\nFor more, run "reprise show --help".`],
  ['help nothing', '"reprise" has no command "nothing". Use one of: run, demo'],
  ['mcp help nothing', '"reprise mcp" has no command "nothing"'],
  ['show me the code', 'To send these words as a task, use "reprise run".'],
  ['mcp ad x', '"reprise mcp" has no command "ad". Use one of: add, list, remove, login, logout.'],
  ['mcp list x', 'Usage: reprise mcp list [options]\nFor more'],
  ['plugin install x', '"reprise plugin" has no command "install". Use one of: add, list, enable'],
  ['grants remove 1', '"reprise grants" has no command "remove". Use one of: revoke.'],
  ['mcp add x npx -y y', 'If it is part of the command, put "--" before that.'],
  ['run explain ls -l', 'If it is part of the prompt, put "--" before that.'],
  ['completion', 'choices: "bash", "zsh", "fish"'],
])('"%s" says what to do next', async (args, way) => {
  const { code, stderr } = await (await cliWorld()).cli(...args.split(' '))
  expect([code, stderr.slice(0, 7)]).toEqual([2, 'USAGE: '])
  expect(stderr).toContain(way)
})

test('a key that is typed as an argument is refused, and not repeated', async () => {
  const { code, stderr } = await (await cliWorld()).cli('login', 'openai', 'sk-hush')
  expect([code, stderr.includes('never the key'), /hush|as a task/.test(stderr)]).toEqual([2, true, false])
})

test('a plugin that never finishes loading is a failure with a message', async () => {
  const w = await cliWorld()
  const plugin = w.write('stuck.mjs', 'export const apply = () => new Promise(() => {})')
  expect(await w.cli('config', '--plugin', plugin)).toMatchObject({ code: 13, stderr: expect.stringMatching(/^STUCK/) })
})

test('a patch in JSON may have comments, and a fault in it keeps its line', async () => {
  const w = await cliWorld()
  w.write('off.json', '// ours\n[\n  /* no\n  retries */\n  {"id": "retry", "disabled": true},\n]\n')
  const { plugins } = JSON.parse((await w.cli('config', '--json', '--patch', 'off.json')).stdout)
  expect(plugins).toContainEqual(expect.objectContaining({ id: 'retry', disabled: true }))
  w.write('bad.json', '[\n  /* no\n  retries */\n  {"id": "retry", "disabled": 3},\n]\n')
  expect((await w.cli('config', '--patch', 'bad.json')).stderr).toContain('bad.json:4:')
})

test.each([
  ['a.mjs', Buffer.from('\uFEFFexport function apply() {}', 'utf16le'), 'Save it as UTF-8.'],
  ['a.ts', Buffer.from('\uFEFFexport function apply() {}', 'utf16le'), 'Save it as UTF-8.'],
  ['a.mjs', 'export function apply() { ] }', '"node --check '],
  ['a.mjs', 'throw new Error("No.")', 'No. Fix it, or leave it out.'],
])('a plugin %s that does not load is met with a way out', async (file, content, way) => {
  const w = await cliWorld()
  w.write(file, content)
  expect(await w.cli('run', 'Go.', '--plugin', `./${file}`)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(way),
  })
})
