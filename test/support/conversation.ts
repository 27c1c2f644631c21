import { expect, onTestFinished, vi } from 'vitest'
import { eventsOf } from '../../src/index.ts'
import { Conversation } from '../../src/ui/conversation/conversation.ts'
import { Transcript } from '../../src/ui/view/transcript.ts'
import { scratch } from './world.ts'

/** A scratch place with a conversation on it, in `full` mode unless told otherwise. */
export async function talk(options = {}, prepare = (_place) => {}) {
  const place = await scratch()
  prepare(place)
  const { home, cwd, model, store } = place
  const open = async (more = {}) => {
    const env = { PATH: process.env.PATH, HOME: place.root }
    const given = { home, cwd, env, config: model.config, mode: 'full', channel: 'test', ...options, ...more }
    const conversation = await Conversation.open(given)
    onTestFinished(() => conversation.close())
    return conversation
  }
  const c = await open()
  const until = (check) => vi.waitFor(check, { timeout: 15_000, interval: 10 })
  const rest = () => until(() => expect(c.status.busy).toBe(false))
  return {
    ...place,
    c,
    open,
    until,
    rest,
    async say(text, ...replies) {
      model.push(...replies)
      const answer = await c.submit(text)
      await rest()
      expect(model.violations).toEqual([])
      return answer
    },
    /** The entries that a person sees, each on a line. */
    lines: (transcript = c.transcript) =>
      transcript.entries
        .filter((entry) => !entry.standing)
        .map((entry) => `${entry.kind}: ${entry.text ?? entry.name ?? entry.command}`),
    async reread(id = c.status.id) {
      await new Promise(setImmediate)
      const transcript = new Transcript()
      for await (const event of eventsOf(store, id)) transcript.take(event)
      return transcript
    },
  }
}

export const calling = (name, args) => ({ calls: [{ name, arguments: args }] })
export const writing = (file_path, content) => calling('write', { file_path, content })

/** A reply that streams `text`, and then waits to be finished. */
export function held(text) {
  let release = () => {}
  const released = new Promise((resolve) => {
    release = resolve
  })
  const reply = async (wire) => {
    wire.delta({ content: text })
    await Promise.race([released.then(() => wire.finish()), wire.closed])
  }
  return { reply, release }
}
