import { expect, test } from 'vitest'
import { localSearcher, searchFiles } from '../../src/machine/ripgrep.ts'
import { scratch } from '../support/world.ts'

test('a search ends when its signal fires', async () => {
  const place = await scratch()
  place.write('a', 'hit\n'.repeat(500_000))
  const controller = new AbortController()
  let visited = 0
  const search = searchFiles(localSearcher({}), { folder: place.cwd, signal: controller.signal }, 'hit', () => {
    controller.abort(new Error('Enough.'))
    return ++visited > 0
  })
  await expect(search).rejects.toThrow('Enough.')
  expect(visited).toBeLessThan(500_000)
})
