import { existsSync } from 'node:fs'
import { describeReplay, replay as replayOf } from '../../../app/replay.ts'
import { findSession } from '../../../history/lookup.ts'
import { type HarnessFlags, harnessOptions } from '../flags.ts'
import { spansFolders, storeOfFlags } from '../named-session.ts'
import { jsonLine, print } from '../terminal.ts'

interface ReplayFlags extends HarnessFlags {
  liveTools?: true | string
  mask?: string[]
}

/** `reprise replay`. */
export async function replay(given: string | undefined, flags: ReplayFlags): Promise<number> {
  const { liveTools: folder, mask } = flags
  // In `--live-tools ID`, the option's optional folder has taken the session's name.
  const isName = given === undefined && typeof folder === 'string' && !existsSync(`${folder}/.`)
  const [name, liveTools] = isName ? [folder, true as const] : [given ?? 'last', folder]
  const options = harnessOptions(flags)
  const store = await storeOfFlags(flags)
  const id = name === 'last' && spansFolders(flags) ? await findSession(store, name) : name
  const report = await replayOf(id, { ...options, store, cwd: flags.cwd, liveTools, mask })
  await print(flags.json ? jsonLine(report) : `${describeReplay(report)}\n`)
  return report.matches ? 0 : 1
}
