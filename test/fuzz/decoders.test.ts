import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { ModelError } from '../../src/core/protocol/errors.ts'
import { Assembly } from '../../src/core/wire/assembly.ts'
import { anthropic, openaiChat, openaiResponses } from '../../src/core/wire/codecs.ts'
import { EventReader } from '../../src/core/wire/event-reader.ts'
import { faultOfShape } from '../../src/history/sharing/event-shapes.ts'
import { blocksOf, startModel } from '../core/wire/chat-wire.ts'
import { fuzzRuns } from '../support/fuzz.ts'
import { mutated, mutations } from './mutations.ts'

const calls = ['a', 'b'].map((id) => ({ id, name: 'read', arguments: { file_path: `${id} 🙂` } }))
const REPLY = { reasoning: 'Hm, é.', text: 'Two reads.', calls }
const messages = [{ role: 'user', content: 'Go.' }]

describe.each([openaiChat, anthropic, openaiResponses])('$protocol', (codec) => {
  /** The scripted model's own stream for `REPLY`. */
  async function recorded(): Promise<Buffer> {
    const model = await startModel([REPLY], { protocol: codec.protocol, violation: () => undefined })
    const body = JSON.stringify({ model: 'm', stream: true, messages, input: messages })
    const response = await fetch(model.config.providers.scripted.baseUrl + codec.path, { method: 'POST', body })
    return Buffer.from(await response.arrayBuffer())
  }

  /** The reply that `bytes` come to, or nothing if they fail as a provider's fault, which is the only way to fail. */
  function replyOf(bytes: Buffer) {
    const reader = new EventReader(codec.decoder(), { provider: 'acme', route: { url: '', headers: {} } })
    try {
      const events = [...reader.push(bytes), ...(reader.failure ? [] : reader.end())]
      if (reader.failure) throw reader.failure
      blocksOf(events)
      expect(events.findIndex(({ type }) => type === 'finish')).toBe(events.length - 1)
      const assembly = new Assembly()
      for (const event of events) assembly.push(event)
      return assembly.complete(() => false, 'call')
    } catch (error) {
      if (error instanceof ModelError) return undefined
      throw error
    }
  }

  test('a stream that is cut at any byte fails, or gives the whole reply', async () => {
    const bytes = await recorded()
    const { blocks } = replyOf(bytes)
    expect(blocks.map(({ kind }) => kind)).toEqual(['reasoning', 'text', 'call', 'call'])
    const property = fc.property(fc.noBias(fc.nat(bytes.length)), (cut) => {
      expect([undefined, blocks]).toContainEqual(replyOf(bytes.subarray(0, cut))?.blocks)
    })
    fc.assert(property, fuzzRuns(200))
  })

  test("changed frames fail as the provider's fault, or give a reply that the log and the next request can hold", async () => {
    const frames = [...(await recorded()).toString().matchAll(/^data: (\{.*)$/gm)].map(([, data]) => JSON.parse(data))
    let replies = 0
    const property = fc.property(mutations, (changes) => {
      const stream = mutated(frames, changes).map((frame) => `data: ${JSON.stringify(frame)}\n\n`)
      const reply = replyOf(Buffer.from(stream.join('')))
      if (!reply) return
      replies++
      const data = JSON.parse(JSON.stringify({ provider: 'acme', model: 'm', ...reply }))
      expect(faultOfShape({ seq: 0, time: 0, type: 'assistant/message', data })).toBeUndefined()
      const made = reply.blocks.filter(({ kind }) => kind === 'call')
      expect(new Set(made.map(({ id }) => id)).size).toBe(made.length)
      for (const call of made) expect(JSON.parse(call.arguments)).toBeTypeOf('object')
      const spec = { provider: 'acme', model: 'm', protocol: codec.protocol, revision: codec.revision }
      const items = codec.message({ role: 'assistant', seq: 0, ...data }, { spec, system: [], tools: [] }, String)
      for (const item of items) expect(JSON.parse(item)).toBeTypeOf('object')
    })
    fc.assert(property, fuzzRuns(400))
    expect(replies).toBeGreaterThan(0)
  })
})
