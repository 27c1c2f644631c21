import { createHarness } from '../../../app/harness.ts'
import { listModels } from '../../../app/models.ts'
import { canonicalModel, canonicalProvider } from '../../../core/protocol/requests.ts'
import { oneLine, printable } from '../../../core/protocol/text.ts'
import type { Listing } from '../../view/exchange.ts'
import { tableLines } from '../../view/table.ts'
import { type HarnessFlags, harnessOptions, workspaceOfFlags } from '../flags.ts'
import { jsonLine, paintFor, print, warn } from '../terminal.ts'

const HEADINGS = ['  MODEL', 'WINDOW', 'INPUT', 'CACHED', 'OUTPUT']
const LEGEND = '* is the default. Prices are USD per million tokens, at this hour and for short prompts.'

/** `reprise models`. It contacts none but local servers. */
export async function models(filter: string | undefined, flags: HarnessFlags & { all?: boolean }): Promise<number> {
  const harness = await createHarness(harnessOptions(flags, workspaceOfFlags(flags)))
  try {
    const wanted = canonicalModel(canonicalProvider(filter?.toLowerCase() ?? ''))
    const listed = await listModels(harness, Boolean(flags.all), wanted)
    if (flags.json) await print(jsonLine(listed))
    else if (listed.length > 0) await print(table(listed))
    else warn(whyEmpty(filter, Boolean(flags.all)))
    return 0
  } finally {
    await harness.close()
  }
}

function whyEmpty(filter: string | undefined, all: boolean): string {
  const fact = filter ? `No known model matches "${filter}".` : 'No provider that is set up has a known model.'
  const more = all ? '' : ' Add --all to see those of every preset, or run "reprise login".'
  return `${fact}${more} A model need not be listed to be used: --model PROVIDER/NAME.`
}

function table(listed: readonly Listing[]): string {
  const lines = tableLines([HEADINGS, ...listed.map(cellsOf)], [1, 2, 3, 4])
  return `${lines.join('\n')}\n${paintFor(process.stdout).dim(LEGEND)}\n`
}

function cellsOf({ id, default: isDefault, contextWindow, price }: Listing): string[] {
  const rates = [price?.input, price?.cacheRead ?? price?.input, price?.output]
  return [
    `${isDefault ? '*' : ' '} ${printable(oneLine(id, 200))}`,
    contextWindow?.toLocaleString('en-US') ?? 'unknown',
    ...rates.map((rate) => (rate === undefined ? 'unknown' : `$${Number(rate.toPrecision(4))}`)),
  ]
}
