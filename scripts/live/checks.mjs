// What the live suite asks of a model, in order. Each check judges the workspace and the log, not the model's word.
import assert from 'node:assert/strict'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'

/** Thrown by a check that cannot be made here, with the reason. */
export class Skip extends Error {}

const CODE = '48151'
const dataOf = (events, type) => events.filter((event) => event.type === type).map((event) => event.data)
const succeeded = (events, name) => dataOf(events, 'tool/result').filter((call) => call.name === name && !call.isError)
const read = ({ cwd }, file) => (existsSync(join(cwd, file)) ? readFileSync(join(cwd, file), 'utf8') : '')
const write = ({ cwd }, file, text) => writeFileSync(join(cwd, file), text)
/** Spaced digits, which take one or two tokens each. */
const digits = (count) => Array.from({ length: count }, (_, n) => `${n % 10}${n % 40 < 39 ? ' ' : '\n'}`).join('')

/** Runs a turn that must complete. */
async function turn(live, ...args) {
  const ran = await live.run(args)
  assert.equal(ran.status, 0, `the run exited with ${ran.status}: ${ran.stderr}`)
  assert.equal(dataOf(ran.events, 'turn/end').at(-1)?.reason, 'completed', 'the log has no completed turn')
  return ran
}

/** The session that the first check began. */
function firstSession(live) {
  assert.ok(live.sessions[0], 'no session was begun')
  return live.sessions[0]
}

async function toolCall(live) {
  // Hosted providers do not cache a short prompt.
  write(live, 'door.txt', `The door code is ${CODE}.\n${live.local ? '' : digits(3000)}`)
  const { events, answer } = await turn(live, 'Use the read tool to read the file door.txt.')
  const wasRead = succeeded(events, 'read').some(({ content }) => content.includes(CODE))
  assert.ok(wasRead, `the file was not read. The answer: ${answer}`)
}

async function secondTurn(live) {
  // Only the history holds the code now.
  write(live, 'door.txt', '')
  const { answer } = await turn(live, '-r', firstSession(live), 'What is the door code?')
  assert.ok(answer.includes(CODE), `the answer lacks the code that the first turn read: ${answer}`)
}

async function cacheHit(live) {
  const replies = dataOf(await live.log(firstSession(live)), 'assistant/message').slice(1)
  assert.ok(replies.length > 0, 'the session has no second reply')
  const reported = replies.map(({ usage }) => usage).filter((usage) => usage?.cacheRead !== undefined)
  if (reported.length === 0 && !live.ownServer) throw new Skip('the server reports no cached tokens')
  const hit = reported.some(({ cacheRead, input }) => cacheRead > input / 2)
  assert.ok(hit, `no later request was mostly cached: ${JSON.stringify(reported)}`)
}

async function compaction(live) {
  const id = firstSession(live)
  const [result] = succeeded(await live.log(id), 'read')
  assert.ok(result, 'the first turn left no result to compact')
  const { events } = await turn(live, '-r', id, '/compact the door code')
  const [summary] = dataOf(events, 'compaction/summary')
  assert.ok(summary, 'no summary was applied')
  assert.ok(summary.content.includes(CODE), `the summary lacks the code: ${summary.content}`)

  const next = await turn(live, '-r', id, 'Say the door code again.')
  const { stdout: body } = await live.reprise(['request', id, `${dataOf(next.events, 'request/sent')[0].n}`])
  const holds = ({ content }) => body.includes(JSON.stringify(content).slice(1, -1))
  assert.ok(holds(summary), 'the next request lacks the summary')
  assert.ok(!holds(result), 'the next request still has the old result')
  assert.ok(next.answer.includes(CODE), `the answer lacks the code: ${next.answer}`)
}

async function edit(live) {
  write(live, 'settings.txt', 'size = 3\ncolour = red\nshape = round\n')
  const prompt = 'Use the edit tool with file_path "settings.txt" to replace the string "red" with the string "blue".'
  const { events, answer } = await turn(live, prompt)
  assert.ok(succeeded(events, 'edit').length > 0, `no edit succeeded. The answer: ${answer}`)
  assert.equal(read(live, 'settings.txt'), 'size = 3\ncolour = blue\nshape = round\n')
}

async function killAndResume(live) {
  // It pauses after its effect, which is where the kill lands. A second run would not pause.
  write(live, 'pay.sh', 'echo paid >> ledger.txt\nfor i in $(seq 600); do [ -e killed ] || sleep 0.1; done\n')
  const running = live.run(['Use the bash tool to run the command "sh pay.sh".'])
  let early
  while (!early && !read(live, 'ledger.txt')) early = await Promise.race([running, sleep(20)])
  assert.ok(!early, `the script was not run. The answer: ${early?.answer}`)
  running.kill()
  const { id } = await running
  write(live, 'killed', '')

  const { events } = await turn(live, '-r', id)
  const unknown = dataOf(events, 'tool/result').find(({ code }) => code === 'OUTCOME_UNKNOWN')
  assert.ok(unknown, 'the interrupted call was not settled as OUTCOME_UNKNOWN')
  const again = dataOf(events, 'tool/dispatched').some(({ callId }) => callId === unknown.callId)
  assert.ok(!again, 'the interrupted call was dispatched again')
  assert.equal(read(live, 'ledger.txt'), 'paid\n', 'the model ran the script again, in a call of its own')
}

function assertServerRefused(live, { events, answer }) {
  const failures = dataOf(events, 'request/failed')
  // Ollama cuts a prompt and refuses none, so there it is Reprise that must notice.
  const byServer = failures.filter(({ status }) => status >= 400 || live.provider === 'ollama')
  const refused = byServer.some(({ code }) => code === 'CONTEXT_OVERFLOW')
  assert.ok(refused, `no refusal by the server was taken for an overflow: ${JSON.stringify(failures)} ${answer}`)
}

async function overflowReported(live) {
  if (!live.window) throw new Skip('a server that took the prompt would charge for it. Pass --window TOKENS to send it')
  const ran = await live.run(['Reply with OK.'], digits(live.window))
  assertServerRefused(live, ran)
  assert.equal(dataOf(ran.events, 'turn/end').at(-1)?.code, 'CONTEXT_OVERFLOW')
  assert.equal(ran.status, 1)
}

async function overflowSurvived(live) {
  if (!live.ownServer) throw new Skip("one tool result overflows only the small window of the suite's own server")
  // Digits take far more tokens than Reprise estimates, so it does not compact before the server refuses.
  write(live, 'numbers.txt', digits(live.window / 2))
  const ran = await turn(live, 'Use the bash tool to run the command "cat numbers.txt".')
  assertServerRefused(live, ran)
  assert.ok(dataOf(ran.events, 'compaction/prune').length > 0, 'the result was not shortened')
}

async function verify(live) {
  firstSession(live)
  for (const id of live.sessions) {
    const { status, stdout, stderr } = await live.reprise(['verify', id])
    assert.equal(status, 0, `session ${id}: ${stdout}${stderr}`)
  }
}

export const CHECKS = {
  'a tool call reads a file': toolCall,
  'a second turn knows what the first read': secondTurn,
  'later requests hit the cache': cacheHit,
  'compaction replaces the history and keeps a fact': compaction,
  'an edit changes one word': edit,
  'a resume after kill -9 repeats no effect': killAndResume,
  'a prompt too long for the server fails as an overflow': overflowReported,
  'a turn goes on after a result overflows the window': overflowSurvived,
  'every log verifies': verify,
}
