import type { Plugin, StreamCall } from '../../api.ts'
import { guardStreams, protects } from './guard.ts'
import { type GuardSettings, settingsSchema } from './settings.ts'

/** The service by which the strict row tells the default one what it has taken over. */
interface Takeover {
  applies(call: StreamCall): boolean
}

const STRICT = 'dsh-stream-guard'
const NOTICE_MS = 20_000

/** Judges progress, not duration: output may flow for as long as it likes. */
export const streamGuard: Plugin<GuardSettings> = {
  name: 'stream-guard',
  replay: 'pure',
  // Outermost, so that it also watches a stream that another plugin makes.
  before: ['*'],
  configSchema: settingsSchema({
    stalledMs: 300_000,
    // DeepSeek may queue a request for ten minutes, and some models reason in silence.
    thinkingMs: 660_000,
    terminalGraceMs: 30_000,
    retryStalls: true,
    noticeMs: NOTICE_MS,
  }),
  apply(ctx, settings) {
    guardStreams(ctx, settings, (call) => protects(settings, call) && !ctx.get<Takeover>(STRICT)?.applies(call))
  },
}

/** The same guard with the fixed deadlines of the plugin of this name. It is off until a row names it. */
export const dshStreamGuard: Plugin<GuardSettings> = {
  name: STRICT,
  replay: 'pure',
  before: ['*'],
  configSchema: settingsSchema({
    providers: ['deepseek-account', 'deepseek-official', 'deepseek-anthropic'],
    stalledMs: 60_000,
    terminalGraceMs: 30_000,
    maxCallMs: 180_000,
    maxStepMs: 300_000,
    maxRetries: 2,
    retryStalls: false,
    noticeMs: NOTICE_MS,
  }),
  apply(ctx, settings) {
    const applies = (call: StreamCall): boolean => !call.purpose && protects(settings, call)
    ctx.provide(STRICT, { applies } satisfies Takeover)
    guardStreams(ctx, settings, applies)
    ctx.host.warn(
      `${STRICT} is on. Its fixed deadlines can end valid work; without it, only a stream that stalls is ended.`,
    )
  },
}
