import type { Agent } from '../../core/protocol/agent.ts'
import { messageOf } from '../../core/protocol/errors.ts'
import type { Excerpt } from '../../core/protocol/machine.ts'
import { head, tail } from '../../core/protocol/text.ts'
import { type Capture, KEPT_BYTES } from './capture.ts'
import { firstBytes, lastBytes, plainText } from './plain-text.ts'

// The end gets more, since that is where a build or a test run says how it went.
const HEAD_BYTES = 10_000
const TAIL_BYTES = 20_000
/** Dropped on each side of a gap, where half of a key would get past redaction. */
const GAP_MARGIN = 1024
const NO_READER = 'To see the rest, send the output to a file and look at that in parts.'

/** The captured output as a model should read it. If it is too long: its two ends, and where to find the rest. */
export async function excerpt(
  capture: Capture,
  agent: Pick<Agent, 'blobs' | 'redactOutput'> & Partial<Pick<Agent, 'state'>>,
  isLocal = true,
  draw = (output: string): string => output,
): Promise<Excerpt> {
  const { text, whole } = await keptText(capture, (raw) => agent.redactOutput(plainText(draw(raw.toString()))))
  if (Buffer.byteLength(text) <= HEAD_BYTES + TAIL_BYTES) return { text }
  const cut = `Output cut here: it was ${size(capture.total)} in all.`
  const around = (note: string): string =>
    `${withoutRepeats(firstBytes(text, HEAD_BYTES))}\n[${cut} ${note}]\n${withoutRepeats(lastBytes(text, TAIL_BYTES))}`
  try {
    const spill = await agent.blobs.put(Buffer.from(text))
    // A file can be read with whatever tools there are.
    const place = isLocal ? agent.blobs.locate(spill) : `blob:${spill}`
    const saved = whole ? 'All of it is' : `Only the first and last ${size(KEPT_BYTES)} are`
    if (!place.startsWith('blob:')) return { text: around(`${saved} saved in ${place} `), spill }
    const canRead = agent.state?.header?.tools.some(({ name }) => name === 'read') ?? true
    return { text: around(canRead ? `${saved} saved. Use read on ${place} ` : NO_READER), spill }
  } catch (error) {
    // The command has had its effects, so its result must not be lost with the spill.
    return { text: around(`The rest could not be saved: ${messageOf(error)}`) }
  }
}

/** A program that loops would fill both ends with one line. */
function withoutRepeats(text: string): string {
  return text.replace(
    /(?<=^|\n)([^\n]+\n)\1{19,}/g,
    (run, line: string) => `${line}[The same line ${run.length / line.length - 1} more times]\n`,
  )
}

/** `text` without the places where cut output was saved, which differ from one store to the next. */
export function withoutPlaces(text: string): string {
  return text.replace(/^(\[Output cut here: it was .*? in all\.) .*\]$/gm, '$1]')
}

async function keptText(
  capture: Capture,
  decode: (raw: Buffer) => Promise<string>,
): Promise<{ text: string; whole: boolean }> {
  const kept = capture.kept()
  let first = await decode(kept.head)
  let last = first
  if (kept.missing > 0) {
    first = head(first, Math.max(0, first.length - GAP_MARGIN))
    last = await decode(kept.tail)
    last = tail(last, Math.max(0, last.length - GAP_MARGIN))
  } else if (Buffer.byteLength(first) <= 2 * KEPT_BYTES) {
    // Binary output grows as it is made valid, and may pass the cap only then.
    return { text: first, whole: true }
  }
  const gap = `[The middle of ${size(capture.total)} of output is missing here: it was not kept.]`
  return { text: `${firstBytes(first, KEPT_BYTES)}\n${gap}\n${lastBytes(last, KEPT_BYTES)}`, whole: false }
}

function size(bytes: number): string {
  return bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${Number((bytes / 1e6).toFixed(1))} MB`
}
