import { stringify } from 'yaml'
import { describeHarness } from '../../app/describe.ts'
import { createHarness } from '../../app/harness.ts'
import { printable } from '../../protocol/text.ts'
import { type HarnessFlags, harnessOptions, workspaceOfFlags } from '../flags.ts'
import { jsonLine, print } from '../terminal.ts'

/** `reprise config`. */
export async function config(flags: HarnessFlags): Promise<number> {
  const options = harnessOptions(flags, workspaceOfFlags(flags))
  const harness = await createHarness(options)
  try {
    const description = describeHarness(harness, options)
    const yaml = (): string => printable(stringify(description, { lineWidth: 0, aliasDuplicateObjects: false }))
    await print(flags.json ? jsonLine(description, 2) : yaml())
    return 0
  } finally {
    await harness.close()
  }
}
