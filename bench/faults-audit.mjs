// What must hold after the kills of bench/faults.mjs. The witnesses are outside the log: stdout, the model, the
// approver and the workspace.
import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { eventsOf, verify } from '../dist/index.js'

const linesOf = (file) => (fs.existsSync(file) ? fs.readFileSync(file, 'utf8').split('\n').filter(Boolean) : [])

/** Checks the logs of one home against their witnesses, and counts what they hold. */
export async function auditRound({ store, cwd, home, shown, requests }, tally) {
  const events = []
  for (const { id, parent } of await store.list()) {
    const report = await verify(store, id)
    assert.ok(report.ok, report.error?.message)
    tally(parent ? 'logs of subagents' : 'logs of sessions')
    for await (const event of eventsOf(store, id)) events.push(event)
  }
  const all = (wanted) => events.filter(({ type }) => type === wanted).map(({ data }) => data)

  const keyOf = ({ seq, time, type, data }) => JSON.stringify([seq, time, type, data])
  const logged = new Set(events.map(keyOf))
  for (const line of shown) assert.ok(logged.has(keyOf(JSON.parse(line))), `printed but not logged: ${line}`)
  const sent = new Set(all('request/sent').map(({ sha256 }) => sha256))
  for (const { body } of requests)
    assert.ok(sent.has(createHash('sha256').update(body).digest('hex')), 'a request was sent but not logged')
  const asked = new Set(all('approval/asked').map(({ callId }) => callId))
  for (const callId of linesOf(path.join(home, 'asked'))) assert.ok(asked.has(callId), 'a question was not logged')

  const effects = linesOf(path.join(cwd, 'effects'))
  assert.equal(new Set(effects).size, effects.length, 'an effect was repeated')
  const numbers = new Map(
    all('tool/call').map((call) => [call.callId, /^echo (\d+)/.exec(call.arguments.command)?.[1]]),
  )
  const numbersOf = (list) => list.flatMap(({ callId }) => numbers.get(callId) ?? [])
  const dispatched = numbersOf(all('tool/dispatched'))
  const approved = numbersOf(all('approval/decided').filter(({ answer }) => answer === 'once'))
  for (const n of effects) {
    assert.ok(dispatched.includes(n), `effect ${n} ran but was not logged`)
    assert.ok(n % 3 !== 0 || approved.includes(n), `effect ${n} ran with no approval`)
  }
  const results = all('tool/result')
  for (const n of numbersOf(results.filter(({ isError }) => !isError)))
    assert.ok(effects.includes(n), `effect ${n} was reported but did not happen`)
  const settled = new Set(results.map(({ callId }) => callId))
  for (const callId of numbers.keys()) assert.ok(settled.has(callId), `call ${callId} has no result`)

  tally('events printed', shown.length)
  tally('requests', requests.length)
  tally('effects', effects.length)
  tally('approvals', all('approval/decided').length)
  tally('compactions', all('compaction/prune').length + all('compaction/summary').length)
  tally('calls from programs', all('tool/call').filter(({ parent }) => parent).length)
  for (const { code } of results) if (code) tally(`results ${code}`)
}

/** The processes that still carry `mark` after they have had ample time to end. */
export async function survivors(mark) {
  const carries = (pid) => {
    try {
      return fs.readFileSync(`/proc/${pid}/environ`).includes(mark)
    } catch {
      return false
    }
  }
  for (const deadline = Date.now() + 30_000; ; await setTimeout(50)) {
    const alive = fs.readdirSync('/proc').filter((name) => /^\d+$/.test(name) && carries(name))
    if (alive.length === 0 || Date.now() > deadline) return alive
  }
}
