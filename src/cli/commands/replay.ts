import { describeReplay, replay as replayOf } from '../../app/replay/index.ts'
import { type HarnessFlags, harnessOptions, workspaceOfFlags } from '../flags.ts'
import { jsonLine, print } from '../terminal.ts'

interface ReplayFlags extends HarnessFlags {
  liveTools?: true | string
  mask?: string[]
}

/** `reprise replay`. */
export async function replay(name: string, flags: ReplayFlags): Promise<number> {
  const { liveTools, mask } = flags
  const options = harnessOptions(flags, workspaceOfFlags(flags))
  const report = await replayOf(name, { ...options, cwd: flags.cwd, liveTools, mask })
  await print(flags.json ? jsonLine(report) : `${describeReplay(report)}\n`)
  return report.matches ? 0 : 1
}
