import { tableLines } from '../../ui/view/wording.ts'
import type { Network } from './isolation.ts'
import type { HarnessReport } from './probe.ts'

/** All that a probe found, and under what conditions. */
export interface Report {
  probe: { version: string; node: string; platform: string }
  network: Network
  harnesses: HarnessReport[]
}

const CAVEAT = 'The model is scripted, so this says nothing about task success.'

/** Whether the probe learnt nothing. A lone verdict on a harness that works is an answer, even if `not-measurable`. */
export function isVoid({ harnesses }: Report): boolean {
  const measures = harnesses.flatMap(({ measures }) => measures)
  if (measures.length === 1 && harnesses[0]?.baseline) return false
  return measures.every(({ verdict }) => verdict === 'not-measurable')
}

/** The verdicts in columns, and then each harness's evidence. */
export function asTable(report: Report): string {
  const table = tableLines(grid(report))
  const sections = report.harnesses.map((harness) => [
    titleOf(harness),
    ...notesOf(harness).map(([label, text]) => `  ${label}: ${text}`),
  ])
  const rules = ['To pass', ...rulesOf(report).map(([id, rule]) => `  ${id}: ${rule}`)]
  return paragraphs([table, ...sections, rules, conditionsOf(report)])
}

export function asMarkdown(report: Report): string {
  const escaped = (text: string): string => text.replace(/[\\|*_`<[]/g, '\\$&')
  const [head = [], ...rows] = grid(report)
  const table = [head, head.map(() => '---'), ...rows].map((row) => `| ${row.map(escaped).join(' | ')} |`)
  const section = (title: string, notes: [string, string][]): string[][] => [
    [`### ${escaped(title)}`],
    notes.map(([label, text]) => `- **${label}**: ${escaped(text)}`),
  ]
  const sections = report.harnesses.flatMap((harness) => section(titleOf(harness), notesOf(harness)))
  return paragraphs([table, conditionsOf(report), ...sections, ...section('To pass', rulesOf(report))])
}

function grid({ harnesses }: Report): string[][] {
  const ids = harnesses[0]?.measures.map(({ id }) => id) ?? []
  const rows = ids.map((id, index) => [id, ...harnesses.map(({ measures }) => measures[index]?.verdict ?? '')])
  return [['Measure', ...harnesses.map(titleOf)], ...rows]
}

function titleOf({ name, version }: HarnessReport): string {
  return version ? `${name} ${version}` : name
}

/** A reason that stopped every measure is given once. */
function notesOf({ measures }: HarnessReport): [string, string][] {
  const [first, second] = measures
  if (first && second && measures.every(({ evidence }) => evidence === first.evidence)) {
    return [[`every measure, ${first.verdict}`, first.evidence]]
  }
  return measures.map(({ id, verdict, evidence }) => [`${id}, ${verdict}`, evidence])
}

function rulesOf({ harnesses }: Report): [string, string][] {
  return harnesses[0]?.measures.map(({ id, rule }) => [id, rule]) ?? []
}

function conditionsOf({ probe, network }: Report): string[] {
  const reach = network.isolated ? `loopback alone (${network.detail})` : `not isolated (${network.detail})`
  return [`Probe ${probe.version}, Node ${probe.node}, ${probe.platform}. Network: ${reach}.`, CAVEAT]
}

function paragraphs(blocks: readonly string[][]): string {
  return `${blocks.map((lines) => lines.join('\n')).join('\n\n')}\n`
}
