// The reports that `reprise eval` leaves in the home, for the workbench.

import { join } from 'node:path'
import { attempt } from '../core/protocol/attempt.ts'
import type { Report, ReportHead } from '../core/protocol/eval.ts'
import { isRecord, parseJson } from '../core/protocol/json.ts'
import { namesIn } from '../machine/files.ts'
import { textAt } from '../machine/inspect.ts'
import { writePrivateJson } from '../machine/private-file.ts'

const folderIn = (home: string): string => join(home, 'evals', 'reports')

export function saveReport(home: string, report: Report): void {
  writePrivateJson(join(folderIn(home), `${report.id}.json`), report)
}

export function readReport(home: string, id: string): Report | undefined {
  const text = /^\w+$/.test(id) ? attempt(() => textAt(join(folderIn(home), `${id}.json`))) : undefined
  const report = parseJson(text ?? '')
  return isRecord(report) && report.id === id ? (report as unknown as Report) : undefined
}

/** The latest first. */
export function listReports(home: string): ReportHead[] {
  const heads = namesIn(folderIn(home)).flatMap((name) => {
    const report = readReport(home, name.replace(/\.json$/, ''))
    if (!report) return []
    const { results, ...head } = report
    return { ...head, done: results.length }
  })
  return heads.sort((a, b) => b.updated - a.updated)
}
