import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import { redactEvent } from '../../src/history/sharing/redact.ts'
import { diffLead } from '../../src/ui/view/diff.ts'
import { describeInBrowser, visit } from '../support/browser.ts'
import { callTo, plugin, toolPlugin } from '../support/plugins.ts'
import { describeWith, TMUX } from '../support/programs.ts'
import { tui } from '../support/tui.ts'
import { workbench } from '../support/workbench.ts'
import { world } from '../support/world.ts'
import { editor } from './editor/editor.ts'

const EXAMPLE = fileURLToPath(new URL('../../examples/checklist.ts', import.meta.url))
const ITEM = '<b>Tag</b> **it**'
const CHECK = callTo('check_list', { title: 'Release', list: `- [x] Build\n- [ ] ${ITEM}` })
const DONE = { text: 'Done.' }

describeWith(TMUX, 'the terminal', () => {
  test("shows an outside tool's card, and a match in a file whose name starts with a bracket", async () => {
    const t = await tui()
    await t.cli('plugin', 'add', EXAMPLE)
    t.write('[id].tsx', 'const found = [1]\n')
    t.model.push(CHECK, callTo('grep', { pattern: 'found' }), DONE)
    t.open('reprise "check it"')
    await t.sees(`✓ Checklist Release · 1 open`)
    await t.sees(`│ ☐ ${ITEM}`)
    await t.sees('✓ grep found · 1 match')
  })
})

describeInBrowser('the workbench', () => {
  test("shows an outside tool's card", async () => {
    const w = await workbench(undefined, ({ cli }) => cli('plugin', 'add', EXAMPLE))
    const page = await visit(w, `#/s/${await w.turn('check', [CHECK, DONE])}`)
    const card = page.getByRole('article', { name: 'Call of Checklist' })
    for (const text of ['Release', '1 open', `☐ ${ITEM}`]) await card.getByText(text, { exact: true }).waitFor()
  })
})

test("an editor shows an outside tool's card, also after an export and an import", async () => {
  const e = await editor()
  await e.cli('plugin', 'add', EXAMPLE)
  await (await e.open()).prompt('check', CHECK, DONE)
  const card = { title: 'Checklist Release · 1 open', content: [{ content: { text: `\`\`\`\n☐ ${ITEM}\n\`\`\`` } }] }
  expect(e.cards()).toMatchObject([card])
  await e.quit()
  expect((await e.cli('replay', 'last')).code).toBe(0)
  const other = await editor()
  const file = other.write('session.jsonl', (await e.cli('export', 'last')).stdout)
  expect((await other.cli('import', file)).code).toBe(0)
  expect((await other.cli('show', 'last')).stdout).toContain(`Checklist Release\n  ☐ ${ITEM}`)
})

test('a card that throws or is malformed costs only itself', async () => {
  const thrown = toolPlugin('thrown', { present: () => JSON.parse('{') })
  const odd = toolPlugin('odd', { present: () => ({ kind: 4, subject: {}, line: -1, text: [] }) as never })
  const w = await world({ plugins: [thrown, odd] })
  for (const name of ['thrown', 'odd']) {
    const { content, card } = await w.call(name, {})
    expect([content, card]).toEqual(['ok', undefined])
  }
})

test('a card does not show what a plugin took out of the result', async () => {
  const tool = toolPlugin('peek', { present: (_, { value }) => ({ kind: 'text', text: String(value) }) })
  const censor = plugin('censor', (ctx) =>
    ctx.on('tools/post-execute', async (_, next) => ({ ...(await next()), content: 'Withheld.' })),
  )
  expect((await (await world({ plugins: [tool] })).call('peek', {})).card).toEqual({ text: 'ok' })
  expect((await (await world({ plugins: [tool, censor] })).call('peek', {})).card).toBeUndefined()
})

test('a redacted card does not repeat a secret argument', () => {
  const card = { kind: 'text', subject: 'made-up' } as const
  const data = { callId: 'c', name: 'login', arguments: { password: 'made-up' }, card }
  expect(JSON.stringify(redactEvent({ seq: 1, time: 0, type: 'tool/call', data }, []))).not.toContain('made-up')
})

test("an editor shows each file of an outside tool's diff, and a note from its own event", async () => {
  const diff = '--- a.txt\n+++ a.txt\n@@ -1 +1 @@\n--- old\n+new\n--- /dev/null\n+++ b/c.txt\n@@ -0,0 +1 @@\n+made\n'
  const e = await editor()
  const tool = `{
    name: 'patch', description: 'Patches.', parameters: { type: 'object' }, intents: () => [],
    execute(_, { agent }) { agent.record('done', { card: { text: 'Two files were patched' } }); return 'ok' },
    present: () => ({ kind: 'diff', text: ${JSON.stringify(diff)} }),
  }`
  await e.cli('plugin', 'add', e.write('patch.mjs', `export const apply = (ctx) => ctx.tools.register(${tool})`))
  await (await e.open()).prompt('patch', callTo('patch', {}), DONE)
  expect(e.cards()[0].content).toEqual([
    { type: 'diff', path: `${e.cwd}/a.txt`, oldText: '-- old\n', newText: 'new\n' },
    { type: 'diff', path: `${e.cwd}/b/c.txt`, oldText: null, newText: 'made\n' },
  ])
  expect(e.said()).toContain('> Two files were patched')
})

test('a diff counts as cut by its shape, whatever its last words are', () => {
  const start = '--- a\n+++ a\n@@ -1,2 +1,2 @@\n-x\n+y\n'
  const ends = [' z\n', ' z\n\\ No newline at end of file\n', '', ' z\n(and more)\n']
  expect(ends.map((end) => diffLead(start + end))).toEqual(['', '', 'at least', 'at least'])
})
