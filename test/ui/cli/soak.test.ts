import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'

test('a turn outlives its window and several kills, with subagents, and verifies', async () => {
  const script = fileURLToPath(new URL('../../../bench/soak.mjs', import.meta.url))
  const { stdout } = await promisify(execFile)(process.execPath, [script, '200', '3'])
  const { turns, summaries, subagents } = JSON.parse(stdout.split('\n')[0])
  expect([turns, summaries > 0, subagents > 10]).toEqual([1, true, true])
}, 120_000)
