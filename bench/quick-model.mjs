// A Chat Completions and Responses server that answers at once, and notes when each request came and each reply left.
// It checks nothing, so that its own work stays out of the figures: the tests' scripted model is the strict one.
import { once } from 'node:events'
import { createServer } from 'node:http'

const frame = (delta, finish_reason = null, usage = undefined) =>
  `data: ${JSON.stringify({ id: 'r', object: 'chat.completion.chunk', model: 'm', choices: [{ index: 0, delta, finish_reason }], usage })}\n\n`
const event = (type, fields) =>
  `event: response.${type}\ndata: ${JSON.stringify({ type: `response.${type}`, ...fields })}\n\n`
const pieceOf = (n) => (n % 10 ? ' more' : '.\n')

/** How each protocol spells the parts of the reply numbered `id`. */
const CHAT = {
  start: (_id, text) => frame({ role: 'assistant', content: text }),
  delta: (_id, content) => frame({ content }),
  endText: () => '',
  call: (id, named) => frame({ tool_calls: [{ index: 0, id: `call_${id}`, type: 'function', function: named }] }),
  end(_id, input, hasCall) {
    const usage = { prompt_tokens: input, completion_tokens: 20, total_tokens: input + 20 }
    return `${frame({}, hasCall ? 'tool_calls' : 'stop', usage)}data: [DONE]\n\n`
  },
}
const message = (id, content) => ({ type: 'message', id: `msg_${id}`, role: 'assistant', content })
const RESPONSES = {
  start: (id, text) =>
    event('created', { response: { id: `resp_${id}` } }) +
    event('output_item.added', { output_index: 0, item: message(id, []) }) +
    RESPONSES.delta(id, text),
  delta: (id, delta) => event('output_text.delta', { output_index: 0, content_index: 0, item_id: `msg_${id}`, delta }),
  endText: (id, text) =>
    event('output_item.done', { output_index: 0, item: message(id, [{ type: 'output_text', text }]) }),
  call(id, named) {
    const item = { type: 'function_call', id: `fc_${id}`, call_id: `call_${id}`, ...named }
    return event('output_item.done', { output_index: 1, item })
  },
  end(id, input) {
    const usage = { input_tokens: input, output_tokens: 20, total_tokens: input + 20 }
    return event('completed', { response: { id: `resp_${id}`, status: 'completed', usage } })
  },
}

let replies = 0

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
    const spell = request.url.endsWith('/responses') ? RESPONSES : CHAT
    const id = ++replies
    let whole = text
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    response.write(spell.start(id, text))
    for (let sent = 1; sent <= deltas; sent++) {
      whole += pieceOf(sent)
      response.write(spell.delta(id, pieceOf(sent)))
      if (sent % 250 === 0) await new Promise(setImmediate)
    }
    response.write(spell.endText(id, whole))
    if (call) response.write(spell.call(id, { name: call.name, arguments: JSON.stringify(call.arguments) }))
    Object.assign(step, { bytes: body.length, left: performance.now() })
    response.end(spell.end(id, body.length >> 2, Boolean(call)))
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
