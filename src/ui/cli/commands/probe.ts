import { RepriseError } from '../../../core/protocol/errors.ts'
import { sharedController } from '../../../core/protocol/signals.ts'
import { printable } from '../../../core/protocol/text.ts'
import { VERSION } from '../../../core/protocol/version.ts'
import { type Descriptor, loadDescriptor } from '../../../measure/probe/descriptor.ts'
import {
  currentIsolation,
  findIsolator,
  followParent,
  type Network,
  rerunIsolated,
} from '../../../measure/probe/isolation.ts'
import { MEASURE_IDS, type MeasureId } from '../../../measure/probe/measure-ids.ts'
import { probeHarness } from '../../../measure/probe/probe.ts'
import { asMarkdown, asTable, isVoid, type Report } from '../../../measure/probe/report.ts'
import type { PlaceFlags } from '../flags.ts'
import { abortOnInterrupt } from '../interrupts.ts'
import { jsonLine, print, say, warn } from '../terminal.ts'

interface ProbeFlags extends PlaceFlags {
  markdown?: boolean
  only?: MeasureId[]
  timeout: number
}

const NO_NAMESPACE = 'no network namespace could be made; that takes Linux, and bwrap or else unshare with ip'
const NOTHING_MEASURED = 'nothing could be measured. The report says why: install the harness, or mend its descriptor.'

/** `reprise probe`: 1 if any measure fails, and 2 if nothing could be measured. */
export async function probe(names: string[], flags: ProbeFlags): Promise<number> {
  const controller = sharedController()
  const { signal, interrupted } = abortOnInterrupt(controller)

  const inside = currentIsolation()
  const isolator = inside ? undefined : findIsolator()
  if (isolator) {
    const status = await rerunIsolated(isolator, signal)
    return interrupted() ?? status
  }
  // Only the process that measures reads them, since a pipe can be read once.
  const descriptors: Descriptor[] = []
  for (const name of names.length > 0 ? names : ['reprise']) descriptors.push(await loadDescriptor(name, flags.cwd))
  if (inside) followParent(() => controller.abort())
  const network = inside ?? { isolated: false, detail: NO_NAMESPACE }
  if (!network.isolated) warn(`Harnesses can reach the network: ${network.detail}.`)

  try {
    const report = await measure(descriptors, flags, network, signal)
    await print(flags.json ? jsonLine(report, 2) : printable((flags.markdown ? asMarkdown : asTable)(report)))
    if (isVoid(report)) throw new RepriseError('USAGE', NOTHING_MEASURED)
    return report.harnesses.some(({ measures }) => measures.some(({ verdict }) => verdict === 'fail')) ? 1 : 0
  } catch (error) {
    if (signal.aborted) return interrupted() ?? 130
    throw error
  }
}

async function measure(
  descriptors: readonly Descriptor[],
  { only, timeout }: ProbeFlags,
  network: Network,
  signal: AbortSignal,
): Promise<Report> {
  const ids = MEASURE_IDS.filter((id) => only?.includes(id) ?? true)
  const probe = { version: VERSION, node: process.versions.node, platform: `${process.platform}-${process.arch}` }
  const report: Report = { probe, network, harnesses: [] }
  for (const descriptor of descriptors) {
    const announce = (id: MeasureId): void => say(`Probing ${descriptor.name}: ${id}`, 'dim')
    report.harnesses.push(await probeHarness({ descriptor, limitMs: timeout * 1000, signal }, ids, announce))
  }
  return report
}
