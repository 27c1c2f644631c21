import type { ShellService } from '../../../api.ts'
import { restrictingRules } from '../../../app/config/index.ts'
import { RepriseError } from '../../../core/protocol/errors.ts'
import { displayPath } from '../../../core/protocol/paths.ts'
import { count, estimateTokens, oneLine } from '../../../core/protocol/text.ts'
import type { Part } from '../../../history/parts.ts'
import { exportSession, formatOf, saveExport } from '../../../history/sharing/export.ts'
import { stats as statsOf } from '../../../history/stats.ts'
import { why as whyOf } from '../../../history/why.ts'
import { breakOf, excerptOf, labelOf } from '../../../history/wording.ts'
import { absolutePath } from '../../../machine/paths.ts'
import { type Reply, said } from '../../view/exchange.ts'
import { dollars, duration, percent, thousands } from '../../view/wording.ts'
import type { CurrentSession } from '../current-session.ts'
import { loadedOf } from '../inventory.ts'

const NO_REQUEST = said('No request has been sent yet.')
const MAX_ROWS = 30
const MAX_BREAKS = 5

/** `/why`: a request by its sources, or the parts of it that hold some text. */
export async function why(args: string, current: CurrentSession): Promise<Reply[]> {
  const { id, counts } = current.opened.session.state
  if (!(await current.hasPast()) || counts.requests === 0) return [NO_REQUEST]
  const [, number = counts.requests, grep = ''] = /^(?:(\d{1,9})(?:\s+|$))?(.*)$/s.exec(args) ?? []
  const { n, model, bytes, parts } = await whyOf(current.store, id, Number(number), {
    grep,
    findCodec: current.opened.harness.findCodec,
  })
  if (parts.length === 0) return [said(`No part of request ${n} holds that text.`)]
  const title = `Request ${n} to ${model}: ${count(bytes, 'byte')}, hash checked`
  const rows = grep
    ? parts.map((part) => [String(part.seq), part.source, labelOf(part), oneLine(excerptOf(part, grep), 80)])
    : bySource(parts)
  const all = `reprise why ${id} ${n}`
  const notes = [rows.length > MAX_ROWS ? `${rows.length - MAX_ROWS} more: ${all}` : `Every part: ${all}`]
  const columns = grep
    ? { headings: ['event', 'source', 'part', 'text'], right: [0] }
    : { headings: ['source', 'parts', '~tokens', 'share'], right: [1, 2, 3] }
  return [{ kind: 'table', title, ...columns, rows: rows.slice(0, MAX_ROWS), notes }]
}

function bySource(parts: readonly Part[]): string[][] {
  const sums = new Map<string, { parts: number; bytes: number }>()
  for (const { source, bytes } of parts) {
    const sum = sums.get(source) ?? { parts: 0, bytes: 0 }
    sums.set(source, { parts: sum.parts + 1, bytes: sum.bytes + bytes })
  }
  const total = parts.reduce((sum, { bytes }) => sum + bytes, 0)
  return [...sums]
    .sort(([, a], [, b]) => b.bytes - a.bytes)
    .map(([source, sum]) => [
      source,
      String(sum.parts),
      thousands(estimateTokens(sum.bytes)),
      percent(sum.bytes, total),
    ])
}

/** `/stats`. */
export async function stats(_: string, current: CurrentSession): Promise<Reply[]> {
  const { session, ctx } = current.opened
  if (!(await current.hasPast()) || session.state.counts.requests === 0) return [NO_REQUEST]
  const { total, requests, subagents } = await statsOf(current.store, session.id, ctx.llm.cost)
  const { input, output, cacheRead } = total.usage
  const unpriced = total.unpriced > 0 ? `, and ${count(total.unpriced, 'reply', 'replies')} with no known cost` : ''
  const waits = Object.entries(total.ms).flatMap(([what, ms]) => (ms > 0 ? `${what} ${duration(ms)}` : []))
  const rows = [
    ['Requests', `${total.requests}${subagents.length > 0 ? `, and ${count(subagents.length, 'subagent')}` : ''}`],
    ['Tokens', `${thousands(input)} in (${percent(cacheRead, input)} cached), ${thousands(output)} out`],
    ['Cost', total.cost === undefined ? 'unknown' : `${dollars(total.cost)}${unpriced}`],
    ['Time', waits.join(', ')],
  ]
  const breaks = requests.flatMap(breakOf).slice(-MAX_BREAKS)
  const notes = breaks.length > 0 ? breaks : ['Each request extended the one before.']
  return [{ kind: 'table', title: `Session ${session.id}`, rows, notes }]
}

/** `/export`. */
export async function exportTo(args: string, current: CurrentSession): Promise<Reply[]> {
  if (!(await current.hasPast())) return [said('There is nothing to export yet.')]
  const { id, cwd } = current.opened.agent
  const name = args.replace(/\s*--force$/, '')
  const file = absolutePath(cwd, name.replace(/^(["'])(.*)\1$/, '$2') || `reprise-${id}.md`)
  const rules = restrictingRules(current.opened.harness.config)
  await saveExport(file, exportSession(current.store, id, { format: formatOf(file), rules }), name !== args)
  return [said(`Saved ${displayPath(cwd, file)}. To mask secrets, use: reprise export ${id} --redact`)]
}

/** `/mcp`. */
export async function mcp(_: string, { opened }: CurrentSession): Promise<Reply[]> {
  const { servers } = await loadedOf(opened)
  if (servers.length === 0) return [said('There is no MCP server. Add one with "reprise mcp add", then /reload.')]
  const rows = servers.map(({ name, state, tools }) => [name, state, String(tools)])
  const notes = servers.flatMap(({ name, error }) => (error ? `${name}: ${error}` : []))
  return [{ kind: 'table', headings: ['server', 'state', 'tools'], rows, right: [2], notes }]
}

/** `/jobs`. */
export async function jobs(args: string, { opened: { ctx, agent } }: CurrentSession): Promise<Reply[]> {
  const shell = ctx.get<ShellService>('shell')
  const all = shell?.jobs(agent) ?? []
  const running = all.flatMap((job) => (job.running ? job.id : []))
  if (args) {
    const id = Number(/^kill\s+(\d+)$/.exec(args)?.[1])
    if (!running.includes(id))
      throw new RepriseError(
        'USAGE',
        `use "/jobs kill ID", with a job that runs: ${running.join(', ') || 'none does'}.`,
      )
    await shell?.kill(agent, id)
    return [said(`Job ${id} was ended.`)]
  }
  const rows = all
    .filter((job, at) => job.running || at >= all.length - MAX_ROWS)
    .map(({ id, label, command = label, ending }) => [
      String(id),
      running.includes(id) ? 'running' : (ending ?? 'gone'),
      command,
    ])
  if (rows.length === 0) return [said('This session has started no background job.')]
  const notes = running.length > 0 ? ['To end one: /jobs kill ID'] : []
  return [{ kind: 'table', headings: ['job', 'state', 'command'], rows, right: [0], notes }]
}
