import type { PluginContext } from '../../api.ts'
import { leaveOutDeclined } from './declined.ts'
import { leaveOutImages } from './images.ts'
import { thinkIfNeedBe } from './thinking.ts'

export const name = 'refusals'
export const replay = 'pure'
/** A request that is too large loses its images before it loses its history. */
export const before = ['compaction']

/** Keeps what a provider has refused from being sent again, which would block the session. */
export function apply(ctx: PluginContext): void {
  leaveOutImages(ctx)
  leaveOutDeclined(ctx)
  thinkIfNeedBe(ctx)
}
