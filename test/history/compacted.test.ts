import fs from 'node:fs'
import { expect, test } from 'vitest'
import { fork, messagesOf, rebuildRequest, repair, verify } from '../../src/index.ts'
import { callTo, plugin, toolPlugin } from '../support/plugins.ts'
import { world } from '../support/world.ts'

const rewriter = plugin('rewriter', (ctx) =>
  ctx.on('agent/between-steps', async ({ agent, signal }) => {
    if (agent.state.counts.steps !== 3) return
    const messages = messagesOf(agent.state.history)
    const [newest, before] = [messages.at(-1), messages.at(-2).seq]
    expect(() => agent.summarise({ before: newest.seq, keep: [], content: 'x' })).toThrow(
      /part calls from their results/,
    )
    agent.prune([{ seq: newest.results[0].seq, content: '[pruned]' }])
    await agent.ask({ purpose: 'piece', prompt: 'Alone.', signal })
    const { text } = await agent.ask({ purpose: 'summary', prompt: 'Sum up.', before, signal })
    agent.summarise({ before, keep: messages.filter(({ prompt }) => prompt).map(({ seq }) => seq), content: text })
  }),
)

test('a rewritten history, and the requests that made it, verify in the log, a fork and any repair', async () => {
  const w = await world({ plugins: [rewriter, toolPlugin('ping', { execute: ({ n }) => `pong ${n}` })] })
  await w.run('The task.', [
    ...[1, 2, 3].map((n) => callTo('ping', { n })),
    { text: 'A piece.' },
    { text: 'The summary.' },
    { text: 'Done.' },
  ])
  const [third, alone, summary, last] = w.model.requests.slice(2)
  expect([alone.json.tools, alone.json.messages]).toEqual([undefined, [{ role: 'user', content: 'Alone.' }]])
  expect(summary.body.toString().startsWith(third.body.toString().slice(0, -2))).toBe(true)
  expect(last.json.messages.slice(1).map(({ content }) => content)).toEqual([
    'The task.',
    'The summary.',
    '',
    '[pruned]',
  ])

  const { id } = await w.session()
  await (await w.session()).close()
  expect(summary.body.equals(await rebuildRequest(w.store, id, 5))).toBe(true)
  expect(await verify(w.store, await fork(w.store, id))).toMatchObject({ ok: true, requests: 6 })
  const file = await w.store.locate(id)
  const lines = fs.readFileSync(file, 'utf8').split(/(?<=\n)/)
  for (const [at, line] of lines.entries()) {
    fs.writeFileSync(file, lines.with(at, line.replace('"time"', '"tyme"')).join(''))
    const report = await repair(w.store, id, w.cwd)
    expect((await verify(w.store, report.id)).ok, line).toBe(true)
    if (line.includes('"assistant/chunk"')) expect(report.lostRequests).toBe(0)
  }
})
