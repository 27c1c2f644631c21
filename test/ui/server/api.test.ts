import { symlinkSync } from 'node:fs'
import { expect, test } from 'vitest'
import { sha256 } from '../../../src/core/protocol/hash.ts'
import { cliWorld } from '../../support/cli.ts'
import { writing } from '../../support/conversation.ts'
import { serve, workbench } from '../../support/workbench.ts'

const DONE = { text: 'Done.' }

test('the record gives each request as it was sent, and the context by source', async () => {
  const w = await workbench(undefined, (world) => world.write('AGENTS.md', 'Use tabs.'))
  const id = await w.turn('Write.', [writing('a.txt', 'one\n'), DONE])
  const body = await (await w.send(`/sessions/${id}/requests/2`)).arrayBuffer()
  expect(sha256(new Uint8Array(body))).toBe(sha256(w.model.requests[1].body))
  const { parts } = await w.api(`/sessions/last/requests/2/parts`)
  const { sources, points } = await w.api(`/sessions/${id}/context`)
  const sum = (numbers) => numbers.reduce((a, b) => a + b, 0)
  expect(sum(points[1].bytes)).toBe(sum(parts.map(({ bytes }) => bytes)))
  expect(sources).toEqual(expect.arrayContaining(['system', 'tools', 'file:AGENTS.md', 'user', 'model', 'tool:write']))
  expect(await w.api('/sessions?search=done')).toMatchObject([{ id, snippet: 'Done.' }])
})

test('a folder may be named with a last slash, through a link, or from the workspace', async () => {
  const w = await workbench(['--mode', 'full', '-C', 'app'], (world) => world.write('app/lib/a.txt', ''))
  symlinkSync(w.path('app/lib'), w.path('link'))
  const { id, cwd } = await w.api('/sessions', { cwd: 'lib' })
  expect(cwd).toBe(w.path('app/lib'))
  await w.turn('Hi.', [DONE], id)
  for (const folder of [`${cwd}/`, w.path('link'), 'lib'])
    expect(await w.api(`/sessions?cwd=${encodeURIComponent(folder)}`)).toMatchObject([{ id }])
  expect(await w.api('/sessions?cwd=.')).toEqual([])
})

test('a command that switches sessions frees the first, and a session keeps its mode when it is opened again', async () => {
  const w = await workbench()
  const id = await w.turn('Hi.', [DONE])
  await w.api(`/sessions/${id}/settings`, { mode: 'plan' })
  const { id: copy } = await w.api(`/sessions/${id}/messages`, { text: '/fork' })
  expect(await w.api('/sessions')).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ id: copy, forkOf: id, holder: 'here' }),
      expect.objectContaining({ id, holder: 'nobody' }),
    ]),
  )
  const opened = await Promise.all([1, 2, 3].map(() => w.api(`/sessions/${id}/settings`, {})))
  expect(opened.map(({ mode }) => mode)).toEqual(['plan', 'plan', 'plan'])
})

test.each([true, false])('undo previews, and then takes back several turns (session open: %s)', async (isOpen) => {
  const w = await workbench()
  const id = await w.turn('One.', [writing('a.txt', 'one\n'), DONE])
  await w.turn('Two.', [writing('a.txt', 'two\n'), DONE], id)
  await w.turn('Three.', [writing('b.txt', 'three\n'), DONE], id)
  if (!isOpen) await w.api(`/sessions/${id}/close`, {})
  const preview = await w.api(`/sessions/${id}/undo`, { after: 2, dryRun: true })
  expect([preview.span, preview.files.length, w.read('a.txt')]).toEqual(['turns 2 to 3', 2, 'two\n'])
  await w.api(`/sessions/${id}/undo`, { after: 2 })
  expect([w.read('a.txt'), w.exists('b.txt')]).toEqual(['one\n', false])
  await w.api(`/sessions/${id}/redo`, {})
  expect([w.read('a.txt'), w.exists('b.txt')]).toEqual(['two\n', true])
})

test("a plugin's headers are never shown, and survive a change of its other settings", async () => {
  const w = await workbench(undefined, (world) => {
    const path = world.write('../home/mine.mjs', "export const name = 'mine'; export function apply() {}")
    const config = { level: 1, headers: { authorization: 'hush' } }
    world.write('../home/config.yml', JSON.stringify({ plugins: [{ id: 'mine', path, config }] }))
  })
  const listed = await w.api('/plugins')
  expect(JSON.stringify(listed)).not.toContain('hush')
  await w.api('/plugins/mine', { config: { ...listed.plugins.find(({ id }) => id === 'mine').config, level: 2 } })
  expect(w.read('../home/config.yml')).toMatch(/level"?: 2.*hush/s)
  w.write('../home/config.yml', 'plugins: [{ id: broken, path: ./gone.mjs }]')
  expect((await w.api('/plugins')).fault).toContain('gone.mjs')
  expect((await w.api('/plugins/broken', { enabled: false })).fault).toBeUndefined()
})

test("a project's plugin is switched in the project's config, which stays trusted only if it was", async () => {
  const rows = 'plugins:\n  - id: theirs # ours\n    path: ./theirs.mjs\n'
  const w = await workbench(undefined, async (world) => {
    world.write('.reprise/theirs.mjs', "export const name = 'theirs'; export function apply() {}")
    world.write('.reprise/config.yml', rows)
    await world.start(['trust', '--yes']).done
  })
  const trust = async () => JSON.parse((await w.start(['trust', '--json']).done).stdout)
  await w.turn('Hello', [{ text: 'Hello.' }])
  for (const enabled of [false, true]) {
    const { plugins } = await w.api('/plugins/theirs', { enabled })
    expect(plugins.find(({ id }) => id === 'theirs').state).toBe(enabled ? 'enabled' : 'disabled')
    expect(w.read('.reprise/config.yml')).toBe(`${rows}    disabled: ${!enabled}\n`)
    expect(await trust()).toMatchObject({ status: 'trusted', held: [] })
  }
  w.write('.reprise/config.yml', `${rows}# changed\n`)
  const refused = await w.send('/plugins/theirs', { method: 'POST', body: '{"enabled":false}' })
  expect(refused.status).toBe(400)
  expect((await refused.json()).error.message).toContain('config.yml changed after you trusted it')
  expect(w.read('.reprise/config.yml')).toBe(`${rows}# changed\n`)
  expect((await trust()).status).toBe('changed')
})

test('a config that changes while its plugin is being switched is not trusted, and the answer says so', async () => {
  const w = await workbench(undefined, async (world) => {
    const change = `appendFileSync(${JSON.stringify(world.path('.reprise/config.yml'))}, 'model: deepseek/other\\n')`
    const plugin = `import { appendFileSync } from 'node:fs'; export const name = 'theirs'; export function apply() { ${change} }`
    world.write('.reprise/theirs.mjs', plugin)
    world.write('.reprise/config.yml', 'plugins:\n  - { id: theirs, path: ./theirs.mjs, disabled: true }\n')
    await world.cli('trust', '--yes')
  })
  const answer = await w.send('/plugins/theirs', { method: 'POST', body: '{"enabled":true}' })
  expect((await answer.json()).error.message).toContain('changed meanwhile')
  expect(JSON.parse((await w.cli('trust', '--json')).stdout).status).toBe('changed')
})

test("switching a project's plugin lets go of that plugin alone, and of no hook whose script has changed", async () => {
  const outer = await cliWorld()
  const inner = outer.path('inner')
  outer.write('guard.sh', 'exit 0\n')
  outer.write('.reprise/config.yml', 'hooks: { PreToolUse: [{ hooks: [{ type: command, command: sh guard.sh }] }] }\n')
  outer.write('inner/.reprise/theirs.mjs', "export const name = 'theirs'; export function apply() {}")
  outer.write('inner/.reprise/config.yml', 'plugins:\n  - { id: theirs, path: ./theirs.mjs }\n')
  for (const cwd of [outer.cwd, inner]) await outer.cli('trust', '--yes', '--cwd', cwd)
  const w = await serve(outer, ['--mode', 'full', '--cwd', inner])
  await w.turn('Hello', [DONE])
  outer.write('guard.sh', 'exit 0 # changed\n')
  await w.api('/plugins/theirs', { enabled: false })
  const { stdout, stderr } = await outer.cli('config', '--cwd', inner)
  expect(stdout + stderr).toContain('still in force: the PreToolUse hook `sh guard.sh`')
  expect(stdout + stderr).not.toContain('would have judged')
})
