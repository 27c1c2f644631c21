// Changes that no call shows: those of hooks.
import fs from 'node:fs'
import { expect, onTestFinished, test, vi } from 'vitest'
import { undo } from '../../src/history/checkpoints/undo.ts'
import { ChangedFiles } from '../../src/ui/view/changed-files.ts'
import { cliWorld } from '../support/cli.ts'
import { calling, writing } from '../support/conversation.ts'
import { until } from '../support/processes.ts'
import { world } from '../support/world.ts'

const DONE = { text: 'Done.' }
const on = (command: string, matcher?: string) => [{ matcher, hooks: [{ type: 'command', command }] }]
const paths = ({ files }) => files.map(({ path }) => path)

async function project(hooks = {}) {
  const w = await cliWorld()
  fs.writeFileSync(`${w.home}/config.yml`, JSON.stringify({ hooks }))
  w.write('.gitignore', 'data\nlogs\n*.local\n')
  async function turn(...replies) {
    w.model.push(...replies, DONE)
    expect(await w.cli('run', 'Go.')).toMatchObject({ code: 0 })
  }
  const json = async (...args: string[]) => JSON.parse((await w.cli(...args, '--json')).stdout)
  return { ...w, turn, json }
}

test('what hooks change belongs to the step that set them off, but for their logs and the setup', async () => {
  const w = await project({
    SessionStart: on('echo made > setup'),
    UserPromptSubmit: on('echo asked > prompt'),
    PreToolUse: on('mkdir -p logs; echo call >> logs/calls'),
    PostToolUse: on('for f in a b c.local; do [ -e $f ] && sed -i s/ugly/pretty/ $f; done; true', 'Write'),
    Stop: on('echo stopped >> notes'),
  })
  w.write('notes', 'mine\n')
  await w.turn({ calls: ['a', 'b', 'c.local'].flatMap((path) => writing(path, `ugly ${path}\n`).calls) })
  const first = await w.json('diff', 'last', '--step', '1')
  expect(paths(first)).toEqual(['a', 'b', 'c.local', 'prompt'])
  expect(first.files[0].patch).toContain('+pretty a')
  for (const path of ['a', 'prompt']) expect((await w.json('blame', path)).lines).toMatchObject([{ line: 1, step: 1 }])
  expect((await w.json('blame', 'notes')).lines).toMatchObject([{ line: 2, step: 2 }])
  expect((await w.cli('verify', 'last')).code).toBe(0)
  expect(await w.json('undo', 'last')).toMatchObject({ applied: true, conflicts: [], skipped: [] })
  expect([fs.readdirSync(w.cwd).sort(), w.read('notes')]).toEqual([['.gitignore', 'logs', 'notes', 'setup'], 'mine\n'])
  await w.cli('redo', 'last')
  expect(w.read('b')).toBe('pretty b\n')
})

test('edits that follow each other in one message are undone with the formatting between them', async () => {
  const w = await project({
    PostToolUse: on('sed -i s/ugly/pretty/ "$(grep -o \'file_path":"[^"]*\' | cut -c13-)"', 'Edit'),
  })
  const edit = (file_path, old_string) =>
    calling('edit', { file_path, old_string, new_string: `ugly ${old_string}` }).calls
  for (const name of ['a', 'b']) w.write(name, '1\n2\n')
  const reads = ['a', 'b'].flatMap((file_path) => calling('read', { file_path }).calls)
  await w.turn({ calls: reads }, { calls: [edit('a', '1'), edit('b', '1'), edit('b', '2'), edit('a', '2')].flat() })
  expect([w.read('a'), w.read('b')]).toEqual(Array(2).fill('pretty 1\npretty 2\n'))
  expect(paths(await w.json('diff', 'last'))).toEqual(['a', 'b'])
  await w.cli('undo', 'last')
  expect([w.read('a'), w.read('b')]).toEqual(['1\n2\n', '1\n2\n'])
})

test('hooks that run side by side log a change once', async () => {
  const w = await project({ PostToolUse: on('echo read >> seen', 'Read') })
  await w.turn({ calls: ['a', 'b', 'c'].flatMap((name) => calling('read', { file_path: w.write(name, name) }).calls) })
  expect(paths(await w.json('diff', 'last'))).toEqual(['seen'])
  expect([(await w.json('undo', 'last')).applied, w.exists('seen')]).toEqual([true, false])
})

const beside = (command: string, matcher?: string) => [{ matcher, hooks: [{ type: 'command', command, async: true }] }]

test('what async hooks change is undone with the turn', async () => {
  const w = await project({
    PostToolUse: beside('for f in a b; do [ -e $f ] && sed -i s/ugly/pretty/ $f; done; true', 'Write'),
    Stop: beside('echo stopped >> notes'),
  })
  w.write('notes', 'mine\n')
  await w.turn({ calls: ['a', 'b'].flatMap((path) => writing(path, 'ugly\n').calls) })
  expect(['a', 'b', 'notes'].map((path) => w.read(path))).toEqual(['pretty\n', 'pretty\n', 'mine\nstopped\n'])
  expect((await w.cli('verify', 'last')).code).toBe(0)
  expect(await w.json('undo', 'last')).toMatchObject({ applied: true, conflicts: [], notes: [] })
  expect([w.exists('a'), w.exists('b'), w.read('notes')]).toEqual([false, false, 'mine\n'])
})

test("what an async hook writes after 2 s may be the user's, so it is named and goes only by force", async () => {
  const hooks = {
    PostToolUse: beside('touch ../began; until [ -e ../go ]; do sleep 0.02; done; echo late > b', 'Write'),
  }
  let requests = 0
  const apply = (ctx) =>
    ctx.on('agent/request', async (choice, next) => {
      if (++requests === 2) {
        await until(() => w.exists('../began'))
        const { now } = Date
        const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + 2000)
        onTestFinished(() => clock.mockRestore())
        w.write('../go', '')
        await until(async () => (await w.events('plugin:checkpoints/changed')).length > 1)
      }
      return next(choice)
    })
  const w = await world({ config: { hooks }, plugins: [{ name: 'thinking', apply }] })
  await w.run('Go.', [writing('a', 'new'), DONE])
  const [session, site, changed] = [await w.session(), { home: w.home, env: process.env }, new ChangedFiles()]
  expect((await w.events()).flatMap((event) => changed.take(event)?.text ?? [])).toEqual([
    'Changed 1 file: a (new) · /diff 1',
  ])
  await session.close()
  expect((await undo(w.store, session.id, site)).notes.join()).toContain('stays: b.')
  expect([w.exists('a'), w.exists('b')]).toEqual([false, true])
  expect((await undo(w.store, session.id, site)).applied).toBe(false)
  await undo(w.store, session.id, { ...site, force: true })
  expect(w.exists('b')).toBe(false)
})
