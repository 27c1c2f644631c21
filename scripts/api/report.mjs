// The report has a line for each thing that a program may rely on.
import { readFileSync, writeFileSync } from 'node:fs'

const GONE =
  'Gone from the public API. Put these back, or delete their lines if no user doc shows them or the changelog has the upgrade step.'
const NEW = 'New in the public API. To keep these for good, run "npm run record:api" and commit the report.'

const linesOf = (report) => new Set(readFileSync(report, 'utf8').split(/\r?\n/).filter(Boolean))

/** Adds what is new. It never takes a line out, so recording cannot hide a removal. */
export function record(report, present) {
  writeFileSync(report, `${[...new Set([...linesOf(report), ...present])].sort().join('\n')}\n`)
}

/** The lines to print if the API and its report differ. An addition counts: unrecorded, it could vanish unnoticed. */
export function differences(report, present) {
  const promised = linesOf(report)
  const section = (heading, sign, these, others) => {
    const lines = [...these].filter((line) => !others.has(line)).sort()
    return lines.length > 0 ? [heading, ...lines.map((line) => `${sign} ${line}`)] : []
  }
  return [...section(GONE, '-', promised, present), ...section(NEW, '+', present, promised)]
}
