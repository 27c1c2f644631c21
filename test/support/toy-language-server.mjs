// A language server that only pushes. Each line with BAD is an error. Files in the workspace steer it, as do words in a text.
import fs from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'

const send = (message) => {
  const body = JSON.stringify({ jsonrpc: '2.0', ...message })
  process.stdout.write(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`)
}
const error = (line, message) => ({ range: { start: { line, character: 0 } }, message })

function surroundings() {
  const proxy = process.env.HTTPS_PROXY ? 'a proxy' : 'no proxy'
  try {
    fs.writeFileSync('stray', '')
    return `writable, ${proxy}`
  } catch {
    return `read-only, ${proxy}`
  }
}

async function hear({ id, method, params }) {
  fs.appendFileSync(`${process.env.TMPDIR}/heard`, `${method} ${params?.contentChanges?.[0].text ?? ''}\n`)
  if (method === 'initialize') {
    if (fs.existsSync('garble')) return process.stdout.write('Usage: toy\r\n\r\n')
    if (fs.existsSync('flood')) return process.stdout.write(`Content-Length: 900000000\r\n\r\n${' '.repeat(33e6)}`)
    while (fs.existsSync('hold')) await sleep(20)
    return send({ id, result: { capabilities: {} } })
  }
  if (!/did(Open|Change)$/.test(method)) return
  const { uri, version, text = params.contentChanges[0].text } = params.textDocument
  if (text.includes('CRASH')) process.exit(1)
  const diagnostics = text.split('\n').flatMap((line, index) => {
    if (line.includes('WHERE')) return error(index, surroundings())
    if (line.includes('HINT')) return { ...error(index, 'A hint'), severity: 2 }
    return line.includes('BAD') ? error(index, `${line} is wröng`) : []
  })
  send({ method: 'textDocument/publishDiagnostics', params: { uri, version, diagnostics } })
}

let unread = Buffer.alloc(0)
for await (const chunk of process.stdin) {
  unread = Buffer.concat([unread, chunk])
  for (;;) {
    const head = /^Content-Length: (\d+)\r\n\r\n/.exec(unread.toString('latin1'))
    if (!head) break
    const end = head[0].length + Number(head[1])
    if (unread.length < end) break
    await hear(JSON.parse(unread.subarray(head[0].length, end)))
    unread = unread.subarray(end)
  }
}
