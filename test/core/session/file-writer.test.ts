import { expect, it } from 'vitest'
import { fileStore } from '../../../src/core/session/file-store.ts'
import { note, scratch } from './store-samples.ts'

it('lets the event loop turn during every sync, however quick the disk', async () => {
  const writer = await fileStore(scratch()).create('a', '/project')
  for (let seq = 0; seq < 20; seq++) {
    let turned = false
    setImmediate(() => {
      turned = true
    })
    writer.append(note(seq, null))
    await writer.sync()
    expect(turned).toBe(true)
  }
  await writer.close()
})
