import { displayPath } from '../../../core/protocol/paths.ts'
import { oneLine } from '../../../core/protocol/text.ts'
import { type AuditEntry, audit as auditLog } from '../../../history/audit.ts'
import { workspaceOf } from '../../../history/lookup.ts'
import { tableLines } from '../../view/table.ts'
import { aimsOf, decidedBy, notesOf, outcomeOf } from '../../view/verdicts.ts'
import { visible } from '../../view/visible.ts'
import type { PlaceFlags } from '../flags.ts'
import { namedSession } from '../named-session.ts'
import { jsonLine, paintFor, print, warn } from '../terminal.ts'

const HEADINGS = ['SEQ', 'TOOL', 'VERDICT', 'OUTCOME', 'DECIDED BY']

/** `reprise audit`. */
export async function audit(name: string, flags: PlaceFlags): Promise<number> {
  const { store, id } = await namedSession(name, flags)
  const entries = await auditLog(store, id)
  if (flags.json) await print(jsonLine(entries))
  else if (entries.length === 0) warn(`Session ${id} has made no call.`)
  else await print(table(entries, (await workspaceOf(store, id)) ?? '/'))
  return 0
}

/** A row for each call, and under it what is too long for a column. */
function table(entries: readonly AuditEntry[], cwd: string): string {
  const paint = paintFor(process.stdout)
  const colours = { allow: String, deny: paint.red, undecided: paint.yellow }
  const [heading = '', ...rows] = tableLines([HEADINGS, ...entries.map(cellsOf)])
  const margin = ' '.repeat(heading.indexOf('TOOL') + 2)
  const lines = entries.flatMap((entry, at) => [
    colours[entry.verdict](rows[at] ?? ''),
    ...linesUnder(entry, cwd).map((note) => paint.dim(margin + visible(note))),
  ])
  return `${[paint.bold(heading), ...lines].join('\n')}\n`
}

function cellsOf(entry: AuditEntry): string[] {
  return [String(entry.seq), oneLine(entry.name, 64), entry.verdict, outcomeOf(entry), decidedBy(entry)].map(visible)
}

function linesUnder(entry: AuditEntry, cwd: string): string[] {
  return [...aimsOf(entry, (path) => displayPath(cwd, path)), ...notesOf(entry)]
}
