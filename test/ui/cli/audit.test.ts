import { expect, test } from 'vitest'
import { CLI, cliWorld } from '../../support/cli.ts'
import { callTo } from '../../support/plugins.ts'

const write = (file_path: string) => ({ name: 'write', arguments: { file_path, content: 'x' } })

test('audit names who decided each call', async () => {
  const w = await cliWorld()
  w.write('../home/config.yml', 'permissions:\n  deny: ["write(no)"]\n')
  const guard =
    "export const apply = (ctx) => ctx.tools.guard((call) => call.arguments.file_path === 'ice' && 'frozen')"
  const read = { name: 'read', arguments: { file_path: 'gone\x1b[2J' } }
  const calls = [read, write('yes'), write('no'), write('ice'), write('maybe'), { name: 'nope', arguments: {} }]
  w.model.push({ calls }, { text: 'Done.' })
  await w.cli('run', '--mode', 'ask', '--allow', 'write(yes)', '--plugin', w.write('../frost.mjs', guard), 'Go.')
  expect(JSON.parse((await w.cli('audit', 'last', '--json')).stdout)).toMatchObject([
    { verdict: 'allow', by: { kind: 'mode', mode: 'ask' }, outcome: 'failed' },
    { verdict: 'allow', by: { kind: 'rule', rule: 'write(yes)' }, outcome: 'ok' },
    { verdict: 'deny', by: { origin: `${w.home}/config.yml:2` }, intents: [{ resource: w.path('no') }] },
    { verdict: 'deny', by: { kind: 'plugin', plugin: 'frost' }, outcome: 'not-run' },
    { verdict: 'deny', by: { kind: 'nobody' }, approval: { answer: 'reject', by: { kind: 'mode' } } },
    { verdict: 'deny', by: { kind: 'admission' }, code: 'UNKNOWN_TOOL' },
  ])
  const { stdout } = await w.cli('audit', 'last')
  expect(stdout).toMatch(/write +deny +not run +plugin frost\n +write\(ice\)/)
  expect(stdout).not.toContain('\x1b')
})

test('exit 4 names the refused call, and a flag that settles it when pasted into a shell', async () => {
  const w = await cliWorld()
  const replies = [callTo('write', { file_path: "it's $HOME.txt", content: 'x' }), { text: 'Done.' }]
  w.model.push(...replies, ...replies)
  const { code, stderr } = await w.cli('run', '--mode', 'ask', 'Go.')
  expect(code).toBe(4)
  const [, flags] = stderr.match(/ {2}write it's \$HOME\.txt\n +To allow it: (.*)/)
  const command = ['sh', '-c', `"$0" "$1" run --mode ask ${flags} Go.`, process.execPath, CLI]
  expect((await w.start([], { command }).done).code).toBe(0)
  expect(w.read("it's $HOME.txt")).toBe('x')
})

test('exit 4 suggests no flag against an ask rule', async () => {
  const w = await cliWorld()
  w.model.push({ calls: [write('a')] }, { text: 'Done.' })
  const { stderr } = await w.cli('run', '--mode', 'full', '--ask', 'write(a)', 'Go.')
  expect(stderr).toContain('The ask rule write(a)')
  expect(stderr).not.toContain('To allow it')
})
