import { count, estimateTokens, oneLine, printable } from '../../../core/protocol/text.ts'
import { why as whyOf } from '../../../history/why.ts'
import { excerptOf, labelOf } from '../../../history/wording.ts'
import { tableLines } from '../../view/table.ts'
import type { PlaceFlags } from '../flags.ts'
import { namedSession, rebuilding } from '../named-session.ts'
import { jsonLine, paintFor, print, warn } from '../terminal.ts'

/** `reprise why`. */
export async function why(name: string, n: number, flags: PlaceFlags & { grep?: string }): Promise<number> {
  const { store, id } = await namedSession(name, flags)
  const report = await rebuilding(flags, (findCodec) => whyOf(store, id, n, { grep: flags.grep, findCodec }))
  const { parts, model, bytes, purpose } = report
  if (flags.json) await print(jsonLine(report))
  else if (parts.length === 0) warn(`No part of request ${n} holds that text.`)
  else {
    const rows = parts.map((part) => [
      part.seq,
      part.source,
      labelOf(part),
      part.bytes,
      part.tokens,
      excerptOf(part, flags.grep),
    ])
    const cells = rows.map((row) => row.map((cell) => printable(oneLine(String(cell), 60))))
    const [heading = '', ...lines] = tableLines(
      [['event', 'source', 'part', 'bytes', '~tokens', 'text'], ...cells],
      [0, 3, 4],
    )
    const shown = parts.reduce((sum, part) => sum + part.bytes, 0)
    const title = `Request ${n}${purpose ? ` (${purpose})` : ''} to ${model}: ${count(bytes, 'byte')}, hash checked.`
    const total = `${count(parts.length, 'part')}: ${count(shown, 'byte')} of text, about ${count(estimateTokens(shown), 'token')}.`
    await print(`${[printable(title), paintFor(process.stdout).dim(heading), ...lines, total].join('\n')}\n`)
  }
  return 0
}
