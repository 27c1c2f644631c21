import { RepriseError } from '../core/protocol/errors.ts'
import { FORMAT, type LostLines } from '../core/protocol/events.ts'
import type { Settings } from '../core/protocol/settings.ts'
import { VERSION } from '../core/protocol/version.ts'
import { EMPTY } from '../core/session/fold.ts'
import { newSessionId } from '../core/session/names.ts'
import { faultOf } from '../core/session/order.ts'
import type { SessionStore } from '../core/session/store.ts'
import { builtInCodec } from '../core/wire/codecs.ts'
import { LogRebuilder } from './log-rebuilder.ts'
import { verify } from './requests.ts'

export interface Repair {
  /** The session to go on with: a new one, or `from` itself if that was sound. */
  id: string
  from: string
  /** The lines that were damaged. */
  lost: LostLines[]
  /** How many events are gone: those on damaged lines, and those missing from the file. */
  lostEvents: number
  /** How many sound events were left out because they belong to a lost one. */
  orphans: number
  /** How many requests can no longer be rebuilt. If none, the model's history is whole up to the last request. */
  lostRequests: number
  /** A lost event may have tightened the mode or the rules, so the new session asks before any effect. */
  lostSettings: boolean
}

const NOTE =
  "This session's log was damaged and has been repaired. Part of the history above may be missing, " +
  'and with it work that was done. Check the state of the workspace before you go on.'

/** Salvages a damaged log into a new session, and leaves the original alone. `cwd` is for a log that lost its own. */
export async function repair(
  store: SessionStore,
  from: string,
  cwd: string,
  findCodec = builtInCodec,
): Promise<Repair> {
  const report: Repair = { id: from, from, lost: [], lostEvents: 0, orphans: 0, lostRequests: 0, lostSettings: false }
  const { error } = await verify(store, from, findCodec)
  if (!error) return report
  if (error.code === 'CODEC_MISSING') throw new RepriseError(error.code, error.message)
  const known = await survey(store, from, report)
  // Verifying stops at the mark of a redaction, before it can find damage.
  if (error.code === 'REDACTED' && report.lostEvents + report.lost.length === 0) return report

  const id = newSessionId()
  const start = { format: FORMAT, cwd, version: VERSION, ...known, id }
  const writer = await store.create(id, start.cwd)
  try {
    await store.copyBlobs(from, id)
    const rebuilder = new LogRebuilder(writer, await store.blobs(id), findCodec)
    rebuilder.write({ type: 'session/start', data: start })
    for await (const { line, event } of store.salvage(from)) {
      if (event && event.type !== 'session/start') await rebuilder.copy(event)
      if (line % 1000 === 0) await writer.sync()
    }
    const { counts, settings } = rebuilder.state
    if (report.lostSettings) {
      const mode = settings.mode === 'plan' ? 'plan' : 'ask'
      const rules = { ...settings.rules, allow: [] }
      const narrowed: Settings = { ...settings, mode, cwd: start.cwd, addDirs: [], sandbox: undefined, rules }
      rebuilder.write({ type: 'session/settings', data: narrowed }, Date.now())
    }
    rebuilder.write({ type: 'session/origin', data: { kind: 'repair', from, lost: report.lost } }, Date.now())
    const note = { id: counts.inputs + 1, kind: 'context', source: 'plugin:core', content: NOTE } as const
    rebuilder.write({ type: 'inbox/queued', data: note }, Date.now())
    await writer.sync()
    return { ...report, id, orphans: rebuilder.orphans, lostRequests: rebuilder.lostRequests }
  } catch (failure) {
    // Half a copy would be the folder's newest session, with no sign of what it lacks.
    await writer.close().catch(() => {})
    await store.remove(id).catch(() => {})
    throw failure
  } finally {
    await writer.close()
  }
}

/** Notes in `report` what is lost, and finds what is known of the session's start. A newer version's log throws. */
async function survey(store: SessionStore, id: string, report: Repair): Promise<{ cwd?: string; parent?: string }> {
  let start: { cwd?: string; parent?: string } | undefined
  let [nextSeq, damagedSince] = [0, 0]
  for await (const { line, event } of store.salvage(id)) {
    if (!event) {
      const run = report.lost.at(-1)
      if (run?.to === line - 1) run.to = line
      else report.lost.push({ from: line, to: line })
      damagedSince++
      continue
    }
    // Only for its throw, at an event of a newer version.
    faultOf({ ...EMPTY, seq: event.seq }, event)
    report.lostEvents += event.seq - nextSeq
    report.lostSettings = event.type !== 'session/settings' && (report.lostSettings || event.seq > nextSeq)
    nextSeq = event.seq + 1
    damagedSince = 0
    if (event.type === 'session/start') start = event.data
    if (event.type === 'session/settings') start ??= { cwd: event.data.cwd }
  }
  report.lostEvents += damagedSince
  report.lostSettings ||= damagedSince > 0
  return start ?? {}
}
