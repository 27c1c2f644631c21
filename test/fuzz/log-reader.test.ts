import { writeFileSync } from 'node:fs'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { CHAIN_START, encodeLine } from '../../src/core/session/line-format.ts'
import { collect, note, SAMPLE, savedLog, start } from '../core/session/store-samples.ts'
import { fuzzRuns } from '../support/fuzz.ts'

const place = fc.noBias(fc.nat(1_000_000))

/** Logs long enough to be searched by halving, with lines of very uneven size and data that imitates lines. */
const logs = fc
  .array(fc.oneof(fc.nat(300), fc.nat(12_000), fc.constant(-1)), { maxLength: 30, size: 'max' })
  .map((sizes) => [start('a'), ...sizes.map((size, at) => note(at + 1, size < 0 ? SAMPLE[3] : 'é'.repeat(size)))])

function linesOf(events): Buffer[] {
  let chain = CHAIN_START
  return events.map((event) => {
    const line = encodeLine(event, chain)
    chain = line.chain
    return Buffer.from(line.text)
  })
}

test('reading from any seq, or from the end, gives that slice of a log that is cut anywhere', async () => {
  const { store, path } = await savedLog()
  const property = fc.asyncProperty(logs, place, fc.integer({ min: -35, max: 35 }), async (events, at, from) => {
    const bytes = Buffer.concat(linesOf(events))
    const cut = at % 2 ? bytes.length : at % bytes.length
    writeFileSync(path, bytes.subarray(0, cut))
    const whole = bytes.toString('latin1', 0, cut + 1).split('\n').length - 1
    expect((await collect(store.read('a', from))).flat()).toEqual(events.slice(0, whole).slice(from))
  })
  await fc.assert(property, fuzzRuns(60))
})

test('whatever bytes are spliced in, no reader gives a false event, and salvage saves all that reading does', async () => {
  const { store, path } = await savedLog()
  const insert = fc.oneof(fc.uint8Array({ maxLength: 20 }), fc.constantFrom('\n', '{"seq":3,', ',"crc":"00000000"}\n'))
  // A splice starts near the start of a line, where seals and seqs are, and may bring a copy of another line.
  const splice = fc.record({ line: place, shift: fc.integer({ min: -25, max: 25 }), drop: fc.nat(200), insert })
  const splices = fc.array(fc.tuple(splice, fc.option(place, { freq: 2 })), { minLength: 1, maxLength: 4 })
  const property = fc.asyncProperty(logs, splices, fc.integer({ min: -35, max: 35 }), async (events, changes, from) => {
    const lines = linesOf(events)
    let bytes = Buffer.concat(lines)
    for (const [{ line, shift, drop, insert }, copied] of changes) {
      const at = Math.max(0, Buffer.concat(lines.slice(0, line % lines.length)).length + shift)
      const put = copied === null ? Buffer.from(insert) : lines[copied % lines.length]
      bytes = Buffer.concat([bytes.subarray(0, at), put, bytes.subarray(at + drop)])
    }
    writeFileSync(path, bytes)
    async function read(first: number) {
      const seen = []
      try {
        for await (const batch of store.read('a', first)) seen.push(...batch)
      } catch (error) {
        expect(error.code).toBe('LOG_DAMAGED')
      }
      return seen
    }
    const [head, part] = [await read(0), await read(from)]
    expect(head).toEqual(events.slice(0, head.length))
    const first = from < 0 ? (part[0]?.seq ?? 0) : from
    expect(part).toEqual(events.slice(first, first + part.length))
    const saved = (await collect(store.salvage('a'))).flatMap(({ event }) => event ?? [])
    expect(saved).toEqual(events.filter(({ seq }) => saved.some((event) => event.seq === seq)))
    expect(saved.slice(0, head.length)).toEqual(head)
  })
  await fc.assert(property, fuzzRuns(60))
})
