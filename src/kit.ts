// `reprise-harness/kit`: what a store or a command in another package needs, to behave as the built-in ones do.
import type { EvalJob, JobAnswer, JobSite } from './measure/eval/job.ts'

export { homeOf } from './app/places.ts'
export { sha256 } from './core/protocol/hash.ts'
export { count, oneLine, printable } from './core/protocol/text.ts'
export { DELTA, Likeness, MIN_DELTA_BYTES, type Stretch } from './core/session/deltas.ts'
export { eventJson } from './core/session/line-format.ts'
export { checkSessionId, isBlobHash, isSessionId } from './core/session/names.ts'
export { HEAD_EVENTS, sessionHead } from './core/session/session-head.ts'
export { blobNotFound, logClosed, sessionExists, sessionLocked, sessionNotFound } from './core/session/store-errors.ts'
export { decodeText } from './machine/encoding.ts'
export { concurrently } from './machine/files.ts'
export { openReal } from './machine/no-links.ts'
export { writePrivateJson } from './machine/private-file.ts'
export { findProgram } from './machine/process/find-program.ts'
export { removeFolders } from './machine/sandbox/own-folders.ts'
export { linesOfSecret } from './machine/secrets/values.ts'
export { userName } from './machine/user.ts'
export type { EvalFleet } from './measure/eval/job.ts'
export { parseRule } from './plugins/permissions/rules.ts'
export { visible, visibleLines } from './ui/view/visible.ts'
export { costText, dollars, duration, tableLines } from './ui/view/wording.ts'

/** Does a job of `reprise eval --fleet`. The code for it is loaded only then. */
export async function doEvalJob(job: EvalJob, site: JobSite): Promise<JobAnswer> {
  return (await import('./measure/eval/job.ts')).doJob(job, site)
}
