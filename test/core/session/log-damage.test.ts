import { appendFileSync, readFileSync, truncateSync, writeFileSync } from 'node:fs'
import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import type { SessionEvent } from '../../../src/core/protocol/events.ts'
import { CHAIN_START, encodeLine, MAX_LINE_BYTES } from '../../../src/core/session/line-format.ts'
import { fuzzRuns } from '../../support/fuzz.ts'
import { collect, note, readAll, SAMPLE, type SavedLog, savedLog, start } from './store-samples.ts'

const ignore = (): void => {}

/** Events with any JSON for data, as they are once they have been through JSON. */
const anyEvents = fc
  .array(fc.jsonValue({ maxDepth: 2, stringUnit: 'binary' }), { minLength: 1, maxLength: 6 })
  .map((values) => [start('a'), ...values.map((value, i) => note(i + 1, JSON.parse(JSON.stringify(value))))])

function encode(events: readonly SessionEvent[]): Buffer {
  let chain = CHAIN_START
  const lines = events.map((event) => {
    const line = encodeLine(event, chain)
    chain = line.chain
    return line.text
  })
  return Buffer.from(lines.join(''))
}

const newlinesIn = (bytes: Buffer): number => bytes.filter((byte) => byte === 0x0a).length

function flip(bytes: Buffer, bit: number): Buffer {
  const copy = Buffer.from(bytes)
  copy.writeUInt8(copy.readUInt8(bit >> 3) ^ (1 << (bit & 7)), bit >> 3)
  return copy
}

/** The `seq` of each of `events` that salvage does not save. All that it does save must be true, and in order. */
async function lostOf({ store }: SavedLog, events = SAMPLE): Promise<number[]> {
  const saved = (await collect(store.salvage('a'))).flatMap(({ event }) => event ?? [])
  const seqs = new Set(saved.map(({ seq }) => seq))
  expect(saved).toEqual(events.filter(({ seq }) => seqs.has(seq)))
  return events.map(({ seq }) => seq).filter((seq) => !seqs.has(seq))
}

/** Reading gives the events before `line` and then names it; so does opening, which changes nothing. */
async function expectDamageAt({ store, path }: SavedLog, line: number, events = SAMPLE): Promise<void> {
  const before = readFileSync(path)
  const damage = { code: 'LOG_DAMAGED', message: expect.stringContaining(`line ${line} of ${path} `) }
  const seen: SessionEvent[] = []
  const read = async (): Promise<void> => {
    for await (const batch of store.read('a')) seen.push(...batch)
  }
  await expect(read()).rejects.toMatchObject(damage)
  expect(seen).toEqual(events.slice(0, line - 1))
  await expect(store.open('a', ignore)).rejects.toThrow('"reprise repair a"')
  expect(readFileSync(path).equals(before)).toBe(true)
}

describe('a log that was cut', () => {
  it('gives its whole lines, is left alone by readers, and takes appends, wherever the cut', async () => {
    const { store, path } = await savedLog()
    const property = fc.asyncProperty(anyEvents, fc.nat(), fc.nat(2), async (events, place, nuls) => {
      const bytes = encode(events)
      const cut = place % (bytes.length + 1)
      const left = Buffer.concat([bytes.subarray(0, cut), Buffer.alloc(nuls * 7)])
      const kept = events.slice(0, newlinesIn(bytes.subarray(0, cut + 1)))
      writeFileSync(path, left)
      expect(await readAll(store, 'a')).toEqual(kept)
      expect(readFileSync(path).equals(left)).toBe(true)
      const writer = await store.open('a', ignore)
      writer.append(note(kept.length, 'next'))
      await writer.close()
      expect(readFileSync(path, 'utf8')).toBe(encode([...kept, note(kept.length, 'next')]).toString())
    })
    await fc.assert(property, fuzzRuns(100))
  })

  it('keeps a last line that lacks only its newline', async () => {
    const { store, path, bytes } = await savedLog()
    truncateSync(path, bytes.length - 1)
    expect(await readAll(store, 'a')).toEqual(SAMPLE)
    await (await store.open('a', ignore)).close()
    expect(readFileSync(path)).toEqual(bytes)
  })

  it('is no damage to a reader that is under way when a writer replaces the torn line', async () => {
    const { store, path } = await savedLog()
    appendFileSync(path, '{"seq":6,"time":1,"type":"tor')
    const seen: SessionEvent[] = []
    for await (const batch of store.read('a')) {
      if (seen.length === 0) {
        const writer = await store.open('a', ignore)
        writer.append(note(6, 'whole'))
        await writer.close()
      }
      seen.push(...batch)
    }
    expect(seen).toEqual([...SAMPLE, note(6, 'whole')])
  })
})

describe('a damaged log', () => {
  it('reports any flipped bit at its line, and salvage loses that line at most', async () => {
    const log = await savedLog()
    const property = fc.asyncProperty(anyEvents, fc.nat(), async (events, place) => {
      const bytes = encode(events)
      const bit = place % (bytes.length * 8)
      const seq = newlinesIn(bytes.subarray(0, bit >> 3))
      writeFileSync(log.path, flip(bytes, bit))
      await expectDamageAt(log, seq + 1, events)
      expect([[], [seq]]).toContainEqual(await lostOf(log, events))
    })
    await fc.assert(property, fuzzRuns(250))
  })

  it('loses one line at most when any byte of it is dropped, or a newline replaces or precedes it', async () => {
    const log = await savedLog()
    const from = Buffer.byteLength(log.lines.slice(0, 3).join(''))
    for (let at = from; at < from + (log.lines[3]?.length ?? 0); at++) {
      for (const [put, dropped] of [
        ['', 1],
        ['\n', 1],
        ['\n', 0],
      ] as const) {
        const parts = [log.bytes.subarray(0, at), Buffer.from(put), log.bytes.subarray(at + dropped)]
        writeFileSync(log.path, Buffer.concat(parts))
        expect(dropped ? [[], [3]] : [[]], `byte ${at - from}`).toContainEqual(await lostOf(log))
      }
    }
  })

  it('loses to a zeroed block only the lines that it touches, and the one after', async () => {
    const log = await savedLog()
    const { length } = log.bytes
    const property = fc.asyncProperty(fc.nat(length - 1), fc.integer({ min: 1, max: 250 }), async (from, size) => {
      const to = Math.min(from + size, length)
      writeFileSync(log.path, Buffer.from(log.bytes).fill(0, from, to))
      const first = newlinesIn(log.bytes.subarray(0, from))
      const last = newlinesIn(log.bytes.subarray(0, to - 1))
      expect((await lostOf(log)).filter((seq) => seq < first || seq > last + 1)).toEqual([])
    })
    await fc.assert(property, fuzzRuns(300))
  })

  const order =
    (...picks: number[]) =>
    (lines: string[]): string =>
      picks.map((pick) => lines[pick]).join('')
  const change =
    (index: number, from: string | RegExp, to: string) =>
    (lines: string[]): string =>
      lines.map((line, i) => (i === index ? line.replace(from, to) : line)).join('')

  it.each<[string, (lines: string[]) => string, number, number[]]>([
    ['changed text', change(1, 'Fix', 'Mix'), 2, [1]],
    ['a changed first line', change(0, '/w', '/x'), 1, [0]],
    ['a changed last line', change(5, 'null', 'true'), 6, [5]],
    ['a changed checksum', change(1, /\w{8}"}\n/, '00000000"}\n'), 2, []],
    ['a destroyed newline', change(1, '\n', ' '), 2, []],
    ['a destroyed last newline', change(5, '\n', '*'), 6, []],
    ['changed text and a destroyed newline', change(1, /Fix(.*)\n/, 'Mix$1 '), 2, [1]],
    ['a blank line', change(1, '\n', '\n\n'), 3, []],
    ['a stray line', change(1, '\n', '\n<<<<<<< HEAD of some other branch\n'), 3, []],
    ['CRLF endings', (lines) => lines.join('').replaceAll('\n', '\r\n'), 1, []],
    ['a missing line, without which the next cannot be checked', order(0, 1, 3, 4, 5), 3, [2, 3]],
    ['a repeated line', order(0, 1, 2, 2, 3, 4, 5), 4, []],
    ['repeated lines', order(0, 1, 2, 3, 1, 2, 3, 4, 5), 5, []],
    ['swapped lines', order(0, 2, 1, 3, 4, 5), 2, []],
  ])('reports %s, and salvages the rest', async (_, damage, line, lost) => {
    const log = await savedLog()
    writeFileSync(log.path, damage(log.lines))
    await expectDamageAt(log, line)
    expect(await lostOf(log)).toEqual(lost)
    expect(await log.store.list({ cwd: '/w' })).toMatchObject([{ id: 'a', cwd: '/w' }])
  })

  it('does not take the lines that a damaged event quotes for its own', async () => {
    const quoted = (await savedLog()).lines.map((line) => JSON.parse(line))
    const events = [start('a'), note(1, quoted), note(2, 'true')]
    const log = await savedLog(events)
    writeFileSync(log.path, change(1, '1001', '1002')(log.lines))
    expect(await lostOf(log, events)).toEqual([1])
    writeFileSync(log.path, log.bytes.subarray(0, log.bytes.lastIndexOf('}]') + 1))
    expect(await lostOf(log, events)).toEqual([1, 2])
  })

  it('reports sound checksums over a gap in seq', async () => {
    const log = await savedLog()
    const first = encodeLine(start('a'), CHAIN_START)
    writeFileSync(log.path, first.text + encodeLine(note(2, 0), { ...first.chain, seq: 2 }).text)
    await expectDamageAt(log, 2)
  })

  it('passes over a line beyond the limit', async () => {
    const { store, path, lines } = await savedLog()
    writeFileSync(path, lines[0] ?? '')
    truncateSync(path, MAX_LINE_BYTES + 1000)
    appendFileSync(path, `\n${lines[1]}`)
    await expect(readAll(store, 'a')).rejects.toThrow('line 2 of')
    expect(await collect(store.salvage('a'))).toEqual([
      { line: 1, event: SAMPLE[0] },
      { line: 2 },
      { line: 3, event: SAMPLE[1] },
    ])
  })
})
