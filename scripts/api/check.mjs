// Holds the public API against its report. --record first adds what is new; --report FILE names another report.
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { root } from '../stamp.mjs'
import { exportLines } from './exports.mjs'
import { differences, record } from './report.mjs'
import { runningLines } from './running.mjs'

const { values: flags } = parseArgs({
  options: { record: { type: 'boolean' }, report: { type: 'string', default: join(root, 'test/compat/api.txt') } },
})

const present = new Set([...exportLines(), ...(await runningLines())])
if (flags.record) record(flags.report, present)
const faults = differences(flags.report, present)
if (faults.length > 0) {
  console.error(faults.join('\n'))
  process.exitCode = 1
}
