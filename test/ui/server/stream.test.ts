import { connect } from 'node:net'
import { createParser } from 'eventsource-parser'
import { expect, onTestFinished, test, vi } from 'vitest'
import { calling, held, writing } from '../../support/conversation.ts'
import { workbench } from '../../support/workbench.ts'

const until = (check) => vi.waitFor(check, 20_000)

async function listen(w, id, { query = '', headers = {} } = {}) {
  const gone = new AbortController()
  const response = await w.send(`/sessions/${id}/events${query}`, { headers, signal: gone.signal })
  const heard = { message: [], status: [], live: [], 'caught-up': [], failure: [], ids: [], drop: () => gone.abort() }
  const parser = createParser({
    onEvent({ event = 'message', id, data }) {
      heard[event].push(JSON.parse(data))
      if (id) heard.ids.push(Number(id))
    },
  })
  const sink = new WritableStream({ write: (text) => parser.feed(text) })
  response.body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(sink)
    .catch(() => {})
  onTestFinished(heard.drop)
  return heard
}

const hasEnded = ({ message }) => expect(message.at(-1)?.type).toBe('turn/end')

test('a stream that is dropped in mid-answer resumes with nothing lost or repeated, and the run goes on', async () => {
  const w = await workbench()
  const { id } = await w.api('/sessions', {})
  const first = await listen(w, id, { query: '?from=-400' })
  await until(() => expect(first['caught-up']).toHaveLength(1))
  const answer = held('Half')
  w.model.push(answer.reply)
  await w.api(`/sessions/${id}/messages`, { text: 'Go.' })
  await until(() => expect(first.message.at(-1)?.type).toBe('assistant/chunk'))
  first.drop()
  answer.release()
  await w.reaches(id, 'idle')
  const second = await listen(w, id, { query: '?from=-400', headers: { 'last-event-id': `${first.ids.at(-1)}` } })
  await until(() => hasEnded(second))
  const log = await w.events(id)
  expect([...first.message, ...second.message]).toEqual(log)
  expect([...first.ids, ...second.ids]).toEqual(log.map(({ seq }) => seq))
})

test('an approval and live output reach a client that comes late', async () => {
  const w = await workbench(['--mode', 'ask', '--sandbox', 'off'])
  const { id } = await w.api('/sessions', {})
  w.model.push(calling('bash', { command: 'echo begun; touch ran; sleep 600' }))
  await w.api(`/sessions/${id}/messages`, { text: 'Go.' })
  await w.reaches(id, 'asking')
  const first = await listen(w, id)
  const prompt = await until(() => first.status.at(-1).conversation.prompt)
  await w.api(`/sessions/${id}/answer`, { prompt: prompt.id, answer: 'once' })
  const output = [expect.objectContaining({ type: 'progress', text: 'begun\n' })]
  await until(() => expect(first.live).toEqual(output))
  const late = await listen(w, id)
  await until(() => expect(late.live).toEqual(output))
  await w.api(`/sessions/${id}/messages`, { text: 'And then?' })
  expect(await w.api(`/sessions/${id}/stop`, {})).toEqual({ withdrawn: [{ content: 'And then?' }] })
  await until(() => hasEnded(late))
  expect(await w.api(`/sessions/${id}/audit`)).toMatchObject([{ by: { channel: 'web' }, termination: 'killed' }])
})

test('a session that another process writes is followed, and can be acted on only once that has ended', async () => {
  const w = await workbench()
  const answer = held('Half')
  w.model.push(answer.reply)
  const run = w.start(['run', 'Go.'])
  await until(() => expect(w.model.requests).toHaveLength(1))
  const [{ id, holder, state }] = await w.api('/sessions')
  expect([holder, state]).toEqual(['elsewhere', 'working'])
  const heard = await listen(w, id)
  await until(() => expect(heard.status.at(-1)).toEqual({ holder: 'elsewhere' }))
  expect((await w.send(`/sessions/${id}/messages`, { method: 'POST', body: '{"text":"Hi."}' })).status).toBe(409)
  answer.release()
  expect((await run.done).code).toBe(0)
  await until(() => hasEnded(heard))
  await until(() => expect(heard.status.at(-1)).toEqual({ holder: 'nobody' }))
  await w.turn('More.', [{ text: 'Yes.' }], id)
  await w.api(`/sessions/${id}/close`, {})
  w.model.push({ text: 'Mine again.' })
  expect((await w.cli('run', '-c', 'And?')).stdout).toBe('Mine again.\n')
})

test('a client that reads nothing does not hold up the agent', async () => {
  const w = await workbench()
  const id = await w.turn('Hi.', [{ text: 'Hello.' }])
  const { host, port } = new URL(w.url)
  const stuck = connect(Number(port), '127.0.0.1').pause()
  onTestFinished(() => void stuck.destroy())
  stuck.write(`GET /api/sessions/${id}/events HTTP/1.1\r\nHost: ${host}\r\nAuthorization: Bearer ${w.token}\r\n\r\n`)
  // More than the socket's buffers hold, and none of it reaches the model.
  const reply = async (wire) => {
    for (let n = 0; n < 24; n++) wire.delta({ content: 'word '.repeat(200_000) })
    wire.cut()
  }
  await w.turn('Talk.', [reply, { text: 'Done.' }], id)
  expect((await w.api(`/sessions/${id}/log?from=-1`))[0].data.reason).toBe('completed')
})

test('a signal closes the open turns in their logs', async () => {
  const w = await workbench(['--mode', 'ask'])
  const { id } = await w.api('/sessions', {})
  await listen(w, id)
  w.model.push(writing('a.txt', 'a'))
  await w.api(`/sessions/${id}/messages`, { text: 'Go.' })
  await w.reaches(id, 'asking')
  w.server.child.kill('SIGTERM')
  expect((await w.server.done).code).toBe(143)
  expect((await w.events(id)).at(-1)).toMatchObject({ type: 'turn/end', data: { reason: 'cancelled' } })
})
