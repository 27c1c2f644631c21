// A Chat Completions server that answers at once, and notes when each request came and each reply left. It checks
// nothing, so that its own work stays out of the figures: the tests' scripted model is the strict one.
import { once } from 'node:events'
import { createServer } from 'node:http'

const frame = (delta, finish_reason = null, usage = undefined) =>
  `data: ${JSON.stringify({ id: 'r', object: 'chat.completion.chunk', model: 'm', choices: [{ index: 0, delta, finish_reason }], usage })}\n\n`

let calls = 0

/** `script(n, body)` gives `{ text, deltas, call: { name, arguments } }` for step n, from 0. A request without tools is no step. */
export async function quickModel(script) {
  const steps = []
  const server = createServer(async (request, response) => {
    const parts = []
    for await (const part of request) parts.push(part)
    const step = { came: performance.now() }
    const body = Buffer.concat(parts)
    const isStep = body.includes('"tools":[{')
    const { text = 'Done.', deltas = 0, call } = (isStep && script(steps.push(step) - 1, body)) || {}
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    response.write(frame({ role: 'assistant', content: text }))
    for (let sent = 1; sent <= deltas; sent++) {
      response.write(frame({ content: sent % 10 ? ' more' : '.\n' }))
      if (sent % 250 === 0) await new Promise(setImmediate)
    }
    if (call) {
      const named = { name: call.name, arguments: JSON.stringify(call.arguments) }
      response.write(frame({ tool_calls: [{ index: 0, id: `call_${++calls}`, type: 'function', function: named }] }))
    }
    const usage = { prompt_tokens: body.length >> 2, completion_tokens: 20, total_tokens: (body.length >> 2) + 20 }
    Object.assign(step, { bytes: body.length, left: performance.now() })
    response.end(`${frame({}, call ? 'tool_calls' : 'stop', usage)}data: [DONE]\n\n`)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    steps,
    /** From the end of each reply to the next request. */
    gaps: () => steps.slice(1).map(({ came }, n) => came - steps[n].left),
    close() {
      server.close()
      server.closeAllConnections()
    },
  }
}

/** About 1 kB of text that no other `n` gives. */
export const fileText = (n) =>
  Array.from({ length: 20 }, (_, line) => `Line ${line} of file ${n} `.padEnd(49, '.')).join('\n')
