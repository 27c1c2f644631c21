import { expect, it } from 'vitest'
import { fileStore } from '../../../src/core/session/file-store.ts'
import { note, scratch } from './store-samples.ts'

it('lets the event loop turn between syncs, however quick the disk', async () => {
  const writer = await fileStore(scratch()).create('a', '/project')
  for (let seq = 0; seq < 20; ) {
    let turned = false
    setImmediate(() => {
      turned = true
    })
    // One sync may end within a turn of the loop, just before its immediates.
    for (const _ of [1, 2]) {
      writer.append(note(seq++, null))
      await writer.sync()
    }
    expect(turned).toBe(true)
  }
  await writer.close()
})
