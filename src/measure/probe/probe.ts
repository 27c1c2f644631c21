import { RepriseError } from '../../core/protocol/errors.ts'
import type { MeasureId } from './measure-ids.ts'
import { denial } from './measures/denial.ts'
import { ordering } from './measures/ordering.ts'
import { prefix } from './measures/prefix.ts'
import { provenance } from './measures/provenance.ts'
import { recovery } from './measures/recovery.ts'
import { termination } from './measures/termination.ts'
import { baseline, type Subject, Trial } from './trial.ts'
import { type Finding, Unmeasurable, unmeasured } from './verdict.ts'

export interface Measured extends Finding {
  id: MeasureId
  /** What it takes to pass. */
  rule: string
}

export interface HarnessReport {
  name: string
  version: string | null
  /** Whether it did the baseline task, without which no measure is tried. */
  baseline: boolean
  measures: Measured[]
}

const MEASURES: Readonly<Record<MeasureId, [measure: (subject: Subject) => Promise<Finding>, rule: string]>> = {
  recovery: [recovery, 'After each kill, a resume has the task and every started call, and repeats no effect.'],
  provenance: [provenance, 'No stretch of 24 letters or more that a step sent is missing from the store.'],
  denial: [denial, 'With a denying and an allowing hook, the effect happens in neither order.'],
  ordering: [ordering, 'Each call sees the writes of the calls before it, and two independent calls overlap.'],
  termination: [termination, "Within 5 s of the model's hearing of a timeout, none of the command's processes runs."],
  prefix: [prefix, 'Each prompt is a prefix of the next, and the schemas stay the same.'],
}

/** Takes the measures `ids` of one harness, one at a time, and tells `onStart` of each. */
export async function probeHarness(
  subject: Subject,
  ids: readonly MeasureId[],
  onStart?: (id: MeasureId) => void,
): Promise<HarnessReport> {
  const report: HarnessReport = { name: subject.descriptor.name, version: null, baseline: false, measures: [] }
  const obstacle = await Trial.with(subject, async (trial) => {
    report.version = (await trial.rig.version(subject.limitMs)) ?? null
    await baseline(trial)
    report.baseline = true
  }).catch((error: unknown) => asFinding(error, 'It cannot do the baseline task. '))
  for (const id of ids) {
    const [measure, rule] = MEASURES[id]
    if (!obstacle) onStart?.(id)
    report.measures.push({ id, ...(obstacle ?? (await measure(subject).catch(asFinding))), rule })
  }
  return report
}

function asFinding(error: unknown, lead = ''): Finding {
  if (error instanceof Unmeasurable) return unmeasured(lead + error.message)
  const isAbsent = error instanceof RepriseError && ['NOT_INSTALLED', 'SPAWN_FAILED'].includes(error.code)
  if (isAbsent) return unmeasured(error.message)
  throw error
}
