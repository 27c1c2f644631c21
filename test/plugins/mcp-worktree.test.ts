import fs from 'node:fs'
import path from 'node:path'
import { expect, test } from 'vitest'
import { makeWorktree } from '../../src/history/worktrees/make.ts'
import type { Worktree } from '../../src/machine/worktrees.ts'
import { configIn } from '../../src/plugins/mcp/in-worktree.ts'
import { filesystem, mcpWorld } from '../support/mcp.ts'

const servers = { f: { ...filesystem, deferred: false, startupMs: 60_000 } }
const call = (name: string, args: object) => ({ calls: [{ name, arguments: args }] })
const write = (path: string) => call('mcp__f__write_file', { path, content: 'new' })
const TASK = call('subagent', { prompt: 'Write.', worktree: true })
const DONE = { text: 'Done.' }

test("a subagent's server works in its worktree, and the parent's goes on at home", async () => {
  const w = await mcpWorld(servers)
  w.write('mine', 'old')
  const look = call('bash', { command: `cat made; test -e ${w.path('made')} || echo " only here"` })
  w.model.push(TASK, write('made'), write(w.path('mine')), look, DONE, write('after'), DONE)
  const session = await w.harness.start({ mode: 'full' })
  await session.run('Go.')
  const child = (await w.store.list()).find(({ parent }) => parent === session.id)
  const results = []
  for await (const events of w.store.read(child.id))
    results.push(...events.filter(({ type }) => type === 'tool/result').map(({ data }) => data.content))
  expect(results[1]).toContain('Access denied')
  expect(results[2]).toContain('new only here')
  expect(['made', 'mine', 'after'].map((name) => w.read(name))).toEqual(['new', 'old', 'new'])
  expect(fs.existsSync(child.cwd)).toBe(false)
})

test('starting it there is put to the rules once files may have changed', async () => {
  const w = await mcpWorld(servers)
  const { cwd } = await makeWorktree({ home: w.home, env: process.env, cwd: w.cwd }, { name: 'topic' })
  w.model.push(call('bash', { command: 'touch changed' }), write('made'), DONE)
  const session = await w.harness.start({ cwd, mode: 'full', rules: { deny: ['restart(f)'] } })
  await session.run('Go.')
  expect(fs.readFileSync(await w.store.locate(session.id), 'utf8')).toContain('not allowed to start in this worktree')
  expect([w.cwd, cwd].filter((folder) => fs.existsSync(path.join(folder, 'made')))).toEqual([])
})

test("an entry's paths into the project lead into the worktree, and no others change", () => {
  const worktree = { project: '/p', root: '/p.worktrees/a' } as Worktree
  const others = ['/private', '/p/../q', 'p', 'https://p/x', '--flag']
  const args = ['/p', '--db=/p/x.db', 'file:///p/x', 'sqlite:////p/x.db', ...others]
  expect(configIn(worktree, { command: '/p/run', args, cwd: '/p/sub', env: { STORE: '/p/m.json' } })).toEqual({
    command: '/p/run',
    args: [
      ...['/p.worktrees/a', '--db=/p.worktrees/a/x.db', 'file:///p.worktrees/a/x', 'sqlite:////p.worktrees/a/x.db'],
      ...others,
    ],
    cwd: '/p.worktrees/a/sub',
    env: { STORE: '/p.worktrees/a/m.json' },
  })
})
