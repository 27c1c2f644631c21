import { promptFor } from '../core/agent/header.ts'
import { PRESENTATIONS, type Presentation } from '../core/protocol/settings.ts'
import { estimateTokens } from '../core/protocol/text.ts'
import type { Harness } from './harness.ts'

export interface PromptCost {
  presentation: Presentation
  /** How many function definitions are sent. */
  tools: number
  promptBytes: number
  schemaBytes: number
  bytes: number
  /** An estimate. */
  tokens: number
}

/** What the system prompt and the tools' schemas add to every request, in each presentation. */
export async function promptCosts({ runtime, cwd }: Harness): Promise<PromptCost[]> {
  await runtime.hooks.serial('tools/discover', {})
  const costOf = async (presentation: Presentation): Promise<PromptCost> => {
    const { system, tools } = await promptFor(
      runtime.sections.for(),
      runtime.tools.presented(undefined, { cwd, tools: presentation }),
    )
    const promptBytes = Buffer.byteLength(system.map(({ text }) => text).join('\n\n'))
    const schemaBytes = Buffer.byteLength(JSON.stringify(tools.map(({ source: _, ...spec }) => spec)))
    const bytes = promptBytes + schemaBytes
    return { presentation, tools: tools.length, promptBytes, schemaBytes, bytes, tokens: estimateTokens(bytes) }
  }
  return Promise.all(PRESENTATIONS.map(costOf))
}
