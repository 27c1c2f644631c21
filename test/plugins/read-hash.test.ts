import { createHash } from 'node:crypto'
import { expect, test } from 'vitest'
import { RunningHash } from '../../src/plugins/files/read.ts'

test.each([0, 1, 2, 3])('a running hash of %i chunks is the SHA-256 of them all', (count) => {
  const chunks = ['one', 'two', 'three'].slice(0, count).map((text) => Buffer.from(text))
  const hash = new RunningHash()
  for (const chunk of chunks) hash.update(chunk)
  expect(hash.digest()).toBe(createHash('sha256').update(Buffer.concat(chunks)).digest('hex'))
})
