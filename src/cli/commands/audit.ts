import { type AuditEntry, audit as auditLog } from '../../history/audit.ts'
import { workspaceOf } from '../../history/lookup.ts'
import { displayPath } from '../../host/paths.ts'
import { type Intent, isPathIntent } from '../../protocol/intents.ts'
import { oneLine } from '../../protocol/text.ts'
import { visible } from '../../view/visible.ts'
import { gist } from '../../view/wording.ts'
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
  const rows = entries.map((entry) => ({ entry, cells: cellsOf(entry) }))
  const widths = HEADINGS.map((heading, column) =>
    rows.reduce((width, { cells }) => Math.max(width, cells[column]?.length ?? 0), heading.length),
  )
  const aligned = (cells: readonly string[]): string =>
    cells
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd()
  const lines = rows.flatMap(({ entry, cells }) => [
    colours[entry.verdict](aligned(cells)),
    ...notesOf(entry, cwd).map((note) => paint.dim(aligned(['', `  ${visible(note)}`]))),
  ])
  return `${[paint.bold(aligned(HEADINGS)), ...lines].join('\n')}\n`
}

function cellsOf({ seq, name, verdict, outcome, code, termination, by, approval }: AuditEntry): string[] {
  const telling = code === 'DENIED' || code === 'TOOL_FAILED' || code === 'OUTCOME_UNKNOWN' ? undefined : code
  const ended = [outcome.replace('-', ' '), telling, termination].filter(Boolean).join(', ')
  const answer = by?.kind === 'person' && approval?.answer ? `: ${approval.answer}` : ''
  return [String(seq), oneLine(name, 64), verdict, ended, by ? decider(by) + answer : '-'].map(visible)
}

function notesOf({ intents, arguments: args, approval, parent }: AuditEntry, cwd: string): string[] {
  return [
    ...(intents?.length ? intents.map((intent) => intentText(intent, cwd)) : [oneLine(gist(args), 160)]),
    parent && `inside call ${parent}`,
    approval && `asked: ${approval.reason}`,
    approval?.answer === 'always' && `granted: ${approval.grants?.join(', ')}`,
    approval?.feedback && `feedback: ${approval.feedback}`,
  ].flatMap((note) => note || [])
}

function intentText(intent: Intent, cwd: string): string {
  const { action, resource, via, sandboxed } = intent
  const text = `${action}(${isPathIntent(intent) ? displayPath(cwd, resource) : resource})`
  return `${text}${via ? ` via ${displayPath(cwd, via)}` : ''}${sandboxed ? ' in the sandbox' : ''}`
}

function decider(by: NonNullable<AuditEntry['by']>): string {
  switch (by.kind) {
    case 'mode':
      return `mode ${by.mode}`
    case 'rule':
      return `rule ${by.rule} (${by.origin})`
    case 'grant':
      return `grant ${by.rule}`
    case 'plugin':
      return `plugin ${by.plugin}`
    case 'person':
      return `${by.user ?? 'a person'} (${by.channel})`
    case 'nobody':
      return 'nobody was there to ask'
    case 'admission':
      return 'refused at admission'
  }
}
