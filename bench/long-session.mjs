// A long session, written quickly: one turn is run for real, and its events are repeated under new numbers.
// The copies' request hashes are the original's, so they do not verify.
import { randomUUID } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { createHarness, eventsOf, fileStore } from '../dist/index.js'
import { scriptedModel } from '../dist/testing.js'

export const LAST_WORDS = 'That was the last turn.'
const ANSWER = `The notes **agree**:\n\n- one line is repeated\n- nothing else is there\n\n\`\`\`js\nconst lines = 10\n\`\`\`\n`

async function record(home, cwd) {
  fs.writeFileSync(path.join(cwd, 'notes'), 'A line of the notes.\n'.repeat(10))
  const calls = [1, 2].map((offset) => ({ name: 'read', arguments: { file_path: 'notes', offset } }))
  const model = await scriptedModel([{ text: 'Hello.' }, { text: 'I will read them.', calls }, { text: ANSWER }])
  const harness = await createHarness({ home, cwd, env: { PATH: process.env.PATH, HOME: home }, config: model.config })
  try {
    const session = await harness.start()
    await session.run('Hello')
    await session.run('Do the notes agree?')
    await session.close()
    const events = []
    for await (const event of eventsOf(fileStore(home), session.id)) events.push(event)
    return events
  } finally {
    await Promise.all([harness.close(), model.close()])
  }
}

/** Writes a session of at least `length` events that ends in `LAST_WORDS`, and gives its id. */
export async function longSession(home, cwd, length) {
  const events = await record(home, cwd)
  const turn = events.splice(events.findIndex(({ type }) => type === 'turn/end') + 1)
  const id = randomUUID()
  const log = await fileStore(home).create(id, cwd)
  const turns = Math.ceil((length - events.length) / turn.length)
  let [seq, time] = [0, Date.now() - (length + turn.length) * 100]
  const append = (event) => {
    time += 100
    log.append({ ...event, seq: seq++, time })
  }
  for (const event of events) append(event.seq === 0 ? { ...event, data: { ...event.data, id } } : event)
  for (let copy = 0; copy < turns; copy++) {
    const strides = { turn: 1, id: 1, input: 1, step: 2, n: 2 }
    const renumber = (key, value) => {
      if (typeof value === 'number' && key in strides) return value + copy * strides[key]
      if (typeof value === 'string' && (key === 'id' || key === 'callId')) return `${value}-${copy}`
      return value === ANSWER && copy === turns - 1 ? LAST_WORDS : value
    }
    for (const event of JSON.parse(JSON.stringify(turn), renumber)) append(event)
  }
  await log.close()
  return id
}
