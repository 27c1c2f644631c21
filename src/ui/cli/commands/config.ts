import { stringify } from 'yaml'
import { describeHarness, type PromptCost, promptCosts } from '../../../app/describe.ts'
import { createHarness } from '../../../app/harness.ts'
import { printable } from '../../../core/protocol/text.ts'
import { type HarnessFlags, harnessOptions, workspaceOfFlags } from '../flags.ts'
import { jsonLine, print } from '../terminal.ts'

/** `reprise config`. */
export async function config(flags: HarnessFlags & { cost?: boolean }): Promise<number> {
  const options = harnessOptions(flags, workspaceOfFlags(flags))
  const harness = await createHarness(options)
  try {
    if (flags.cost) {
      const costs = await promptCosts(harness)
      await print(flags.json ? jsonLine(costs) : costTable(costs))
      return 0
    }
    const description = describeHarness(harness, options)
    const yaml = (): string => printable(stringify(description, { lineWidth: 0, aliasDuplicateObjects: false }))
    await print(flags.json ? jsonLine(description, 2) : yaml())
    return 0
  } finally {
    await harness.close()
  }
}

function costTable(costs: readonly PromptCost[]): string {
  const row = (name: string, ...cells: (string | number)[]): string =>
    `${name.padEnd(8)}${cells.map((cell) => String(cell).padStart(14)).join('')}\n`
  const rows = costs.map((cost) =>
    row(cost.presentation, cost.tools, cost.promptBytes, cost.schemaBytes, cost.bytes, cost.tokens),
  )
  return row('--tools', 'definitions', 'prompt bytes', 'schema bytes', 'total bytes', 'tokens, about') + rows.join('')
}
