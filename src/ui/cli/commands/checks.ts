import { count } from '../../../core/protocol/text.ts'
import { type Repair, repair as repairLog } from '../../../history/repair.ts'
import { verify as verifyLog } from '../../../history/requests.ts'
import { type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { namedSession, rebuilding } from '../named-session.ts'
import { complain, jsonLine, print } from '../terminal.ts'

/** `reprise verify`. */
export async function verify(name: string, flags: PlaceFlags): Promise<number> {
  const { store, id } = await namedSession(name, flags)
  const report = await rebuilding(flags, (findCodec) => verifyLog(store, id, findCodec))
  const { events, requests, lostRequests, error } = report
  const lost =
    lostRequests.length > 0 ? ` A repair left ${count(lostRequests.length, 'more', 'more')} beyond rebuilding.` : ''
  const sound = `${count(events, 'event')} in order, ${count(requests, 'request')} rebuilt byte for byte.${lost}`
  if (flags.json) await print(jsonLine(report))
  else if (!error) await print(`Session ${id} verifies: ${sound}\n`)
  if (error) complain(error.code, error.message)
  return error ? 1 : 0
}

/** `reprise repair`. The id to go on with goes to stdout, and the account of what was lost to stderr. */
export async function repair(name: string, flags: PlaceFlags): Promise<void> {
  const { store, id } = await namedSession(name, flags)
  const report = await rebuilding(flags, (findCodec) => repairLog(store, id, workspaceOfFlags(flags), findCodec))
  if (!flags.json) process.stderr.write(`${account(report).join('\n')}\n`)
  await print(flags.json ? jsonLine(report) : `${report.id}\n`)
}

function account({ id, from, lost, lostEvents, orphans, lostRequests, lostSettings }: Repair): string[] {
  if (id === from) return [`Session ${id} is sound, so there is nothing to repair.`]
  const lines = lost.map((run) => (run.from === run.to ? `line ${run.from}` : `lines ${run.from}-${run.to}`)).join(', ')
  return [
    `Salvaged ${from} into ${id}. The original is unchanged.`,
    `Lost: ${count(lostEvents, 'event')}${lines && ` (${lines})`}${orphans > 0 ? `, and ${orphans} that depended on them` : ''}.`,
    lostRequests > 0
      ? `${count(lostRequests, 'request')} held lost content, and can no longer be rebuilt.`
      : 'Every request can still be rebuilt.',
    ...(lostSettings
      ? [
          'A change of mode or rules may be among them, so the new session asks before any effect. Give those flags again.',
        ]
      : []),
    `To go on: reprise run -r ${id}`,
  ]
}
