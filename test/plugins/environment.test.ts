import { execFileSync } from 'node:child_process'
import { expect, test } from 'vitest'
import { world } from '../support/world.ts'

test('the model is told the branch, or a detached commit, once for each change', async () => {
  const w = await world()
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=A', '-c', 'user.email=a@example.org', ...args], { cwd: w.root }).toString()
  await w.run('With no repository.')
  git('init', '-q', '-b', 'fix/é')
  git('commit', '-q', '--allow-empty', '-m', 'one')
  await w.run('On a branch.')
  await w.run('On the same.')
  git('checkout', '-q', '--detach')
  await w.run('Detached.')
  const told = (await w.events('user/message')).filter(({ data }) => data.topic?.endsWith('/git'))
  expect(told.map(({ data }) => data.content)).toEqual(
    ['fix/é', git('rev-parse', 'HEAD').slice(0, 12)].map((name) => `At the start of this turn, git was on ${name}.`),
  )
})
