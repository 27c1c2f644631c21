import { RepriseError } from '../../core/protocol/errors.ts'
import { fileStore } from '../../core/session/file-store.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { findSession } from '../../history/lookup.ts'
import { visibleTarget } from '../../machine/inspect.ts'
import { type HarnessOptions, siteOf } from '../harness.ts'
import { describeReplay, type ReplayReport } from './divergence.ts'
import { playBack } from './playback.ts'
import { readRecording } from './recording.ts'

export { type Divergence, describeReplay, type ReplayReport } from './divergence.ts'

/** Those of a harness give today's config and plugins, and override the recorded settings. */
export interface ReplayOptions extends HarnessOptions {
  /** Also runs the tools, in a scratch copy of the workspace as it was, or of this folder. */
  liveTools?: boolean | string
  /** Text in which live results and files may differ, beside durations. */
  mask?: readonly (string | RegExp)[]
}

/** Runs a session again offline, and reports where it first differs. `name` is an id, a prefix, `last` or an exported file. */
export async function replay(name: string, options: ReplayOptions = {}): Promise<ReplayReport> {
  const { liveTools, mask = [] } = options
  if (mask.length > 0 && !liveTools) throw new RepriseError('USAGE', 'a mask applies to live tools. Add --live-tools.')
  const here = siteOf(options)
  // A mistyped path is to be reported as a file that cannot be read, and not as an unknown session.
  const isFile = name !== 'last' && (visibleTarget(name)?.isFile() === true || /\/|\.jsonl$/.test(name))
  const { store, id } = isFile
    ? await (await import('../../history/bundle.ts')).openBundle(name)
    : await stored(options.store ?? fileStore(here.home), name, here.cwd)
  const recording = await readRecording(store, id)

  // A log from elsewhere never chooses whose config is read, nor which folder is copied.
  const cwd = recording.importedTo ?? recording.settings.cwd
  const site = !isFile && !options.cwd && visibleTarget(cwd)?.isDirectory() ? siteOf({ ...options, cwd }) : here
  const config = await site.readConfig()
  for (const notice of config.notices) site.warn(notice)
  const production = { recording, site, config, options }
  const { checked, divergence } = liveTools
    ? await (await import('./rehearsal.ts')).playLive(production, { store, id, from: liveTools, mask, isFile })
    : await playBack(production)
  return { id, matches: !divergence, checked, divergence }
}

/** Like `replay`, but a divergence throws, with its diff as the message. */
export async function assertReplays(name: string, options?: ReplayOptions): Promise<ReplayReport> {
  const report = await replay(name, options)
  if (!report.matches) throw new RepriseError('REPLAY_DIVERGED', describeReplay(report))
  return report
}

async function stored(store: SessionStore, name: string, cwd: string): Promise<{ store: SessionStore; id: string }> {
  return { store, id: await findSession(store, name, cwd) }
}
