// The least that a durable agent can do in Node: send the history, read the stream, read a file or run a command, and
// sync a log after each reply and each result. It has no policy, sandbox, undo, checksum, plugin or config.
// Usage: yardstick.mjs URL new|resume TASK
import { fdatasyncSync, openSync, readFileSync, writeSync } from 'node:fs'
import { Agent, request } from 'node:http'

const [url, how, task] = process.argv.slice(2)
const path = `${process.env.HOME}/yardstick.log`
const agent = new Agent({ keepAlive: true, noDelay: true })
const tools = '"tools":[{"type":"function","function":{"name":"read"}}]'
const pieces = [Buffer.from(`{"model":"m","stream":true,${tools},"messages":[{"role":"system","content":"."}`)]
// The log holds each message as the request does, so a resume parses nothing.
if (how === 'resume') pieces.push(readFileSync(path))
const log = openSync(path, how === 'resume' ? 'a' : 'w')

function keep(message) {
  pieces.push(Buffer.from(`,${JSON.stringify(message)}\n`))
  writeSync(log, pieces.at(-1))
  fdatasyncSync(log)
}

function resultOf({ path, command }) {
  if (path) return readFileSync(path, 'utf8')
  // Loaded only now, so that it is no part of the start.
  return process.getBuiltinModule('node:child_process').execFileSync('bash', ['-c', command], { encoding: 'utf8' })
}

function step() {
  const reply = { role: 'assistant', content: '', tool_calls: undefined }
  let unread = ''
  const onData = (text) => {
    const lines = (unread + text).split('\n')
    unread = lines.pop()
    for (const line of lines) {
      const delta = line.startsWith('data: {') && JSON.parse(line.slice(6)).choices[0].delta
      reply.content += delta.content ?? ''
      reply.tool_calls ??= delta.tool_calls
    }
  }
  const onEnd = () => {
    keep(reply)
    const [call] = reply.tool_calls ?? []
    if (!call) return agent.destroy()
    keep({ role: 'tool', tool_call_id: call.id, content: resultOf(JSON.parse(call.function.arguments)) })
    step()
  }
  request(`${url}/chat/completions`, { method: 'POST', agent }, (response) =>
    response.setEncoding('utf8').on('data', onData).on('end', onEnd),
  ).end(Buffer.concat([...pieces, Buffer.from(']}')]))
}

keep({ role: 'user', content: task })
step()
