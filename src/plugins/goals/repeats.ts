import { isDeepStrictEqual } from 'node:util'
import type { EventData, Fold, JsonObject, ObjectSchema, PluginContext } from '../../api.ts'
import { endRepeatedText } from './repeated-text.ts'

interface Config {
  every: number
  ignore: readonly string[]
  maxReminders: number
}

/** A call and its result. */
interface Exchange {
  readonly tool: string
  readonly args: JsonObject | undefined
  readonly result: EventData['tool/result']
  readonly fails: boolean
  /** A failure's content without its times and ids, once that was needed. */
  gist?: string
  /** The streak's `news` and `waitedMs` when it was last made. */
  news: number
  waitedMs: number
  /** How often it was made since the last news, and what that weighs. */
  times: number
  weight: number
}

/** What the open turn has done since it last learned anything. */
interface Streak {
  /** The calls that have no result yet. */
  readonly open: Map<string, { args: JsonObject; dispatchedAt?: number }>
  /** The latest different exchanges, the newest last. */
  readonly recent: Exchange[]
  /** How many exchanges were not among those. */
  news: number
  waitedMs: number
  inARow: number
  /** How many reminders the weight has called for, and whether the model has had one. */
  level: number
  warned: boolean
  /** What the model is owed: a reminder, or the end of the turn. */
  due?: { what: string; stops: boolean }
}

export const name = 'repeats'
export const replay = 'recorded'

export const configSchema: ObjectSchema<Config> = {
  type: 'object',
  properties: {
    every: { type: 'integer', minimum: 2, default: 3 },
    ignore: { type: 'array', items: { type: 'string' }, default: ['job'] },
    maxReminders: { type: 'integer', minimum: 1, default: 3 },
  },
  additionalProperties: false,
}

/** The longest cycle that is noticed. */
const RECENT = 64
/** The weight of an instant repeat. One that took seconds weighs less, down to 1, since waiting is cheap and may be right. */
const FULL_WEIGHT = 20
const SLEEPS = /sleep\W+[\d.]*[1-9]/i
/** A call that is quicker than this only mentions sleeping. */
const MIN_SLEEP_MS = 40

/** A pipe hides a command's exit code, but not these. */
const FAILS = /\b(fail(s|ed|ing|ure)?|error)\b/i

/** What changes in an error that stays the same. A count, a percentage or a numbered name is progress. */
const VOLATILE = new RegExp(
  [
    /\b(?:[a-z]*id|attempt|request|trace|ref)\b["']?[ :=#]+["']?[\w-]+/,
    /\btmp[\w./-]+/,
    /\b\d+(?:[:.]\d+)+\w*(?![\d%])/,
    /\b\d+ ?(?:[nµm]?s|sec\w*|milli\w*)\b/,
    /(?<=[:[#]|\b(?:port|process) )\d{4,}\b/,
    /\b(?:\d{9,}|[\da-f]{8,}(?<!\b\d+))\b/,
    /(?<![\w-])(?=[\w-]*\d[a-z_-]+\d)[\w-]+/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'gi',
)

/** Tells a model that is going round in circles, and ends the turn if it goes on. */
export function apply(ctx: PluginContext, config: Config): void {
  const source = `plugin:${ctx.name}`
  const init = (): Streak => ({ open: new Map(), recent: [], news: 0, waitedMs: 0, inARow: 0, level: 0, warned: false })
  const streaks: Fold<Streak> = {
    cacheAs: `streaks ${JSON.stringify(config)}`,
    init,
    apply(streak, { type, data, time }) {
      if (type === 'turn/start') return init()
      if (type === 'tool/call' && data.parent === undefined) {
        const args = data.name === 'bash' ? { ...data.arguments, description: undefined } : data.arguments
        streak.open.set(data.callId, { args })
      }
      if (type === 'tool/dispatched') {
        const call = streak.open.get(data.callId)
        if (call) call.dispatchedAt = time
      }
      if (type === 'tool/result' && data.parent === undefined) extend(streak, data, time, config)
      if (type !== 'inbox/queued') return streak
      // The user has said something new, which the model must get to read.
      if (data.source === 'user' && data.kind === 'steer') return { ...init(), open: streak.open }
      if (data.source === source) Object.assign(streak, { due: undefined, warned: streak.level > 0 })
      return streak
    },
  }
  ctx.sessions.fold(streaks)
  ctx.on('agent/between-steps', ({ agent }) => {
    const { due } = agent.view(streaks)
    if (!due) return
    if (!due.stops) {
      return agent.inject(
        `You have ${due.what}. Try another way, or say what is stopping you. If you are waiting for something, sleep between tries. If nothing changes, the run will be ended.`,
      )
    }
    const message = `the model is in a loop: it has ${due.what}. Tell it what to do instead, or use another model. To allow more, raise "maxReminders" of ${ctx.name}.`
    agent.stop({ reason: 'limit', code: 'CALL_LOOP', message })
  })
  endRepeatedText(ctx)
}

function extend(streak: Streak, result: Exchange['result'], time: number, config: Config): void {
  const { every, ignore, maxReminders } = config
  const { open, recent } = streak
  const tool = result.target ?? result.name
  const { args, dispatchedAt = time } = open.get(result.callId) ?? {}
  open.delete(result.callId)
  const fails = result.isError || (tool === 'bash' && FAILS.test(result.content))
  const made: Exchange = { tool, args, result, fails, news: -1, waitedMs: 0, times: 0, weight: 0 }
  const at = recent.findLastIndex((earlier) => isSame(earlier, made))
  const isIgnored = ignore.includes(tool)
  streak.inARow = at >= 0 && at === recent.length - 1 && !isIgnored ? streak.inARow + 1 : 1
  const [exchange = made] = at < 0 ? [] : recent.splice(at, 1)
  if (recent.push(exchange) > RECENT) recent.shift()
  if (at < 0) {
    streak.news++
    streak.level = 0
    streak.warned = false
    if (streak.due) streak.due.stops = false
  }

  const tookMs = Math.max(0, time - dispatchedAt)
  const waits = isIgnored || (at >= 0 && tookMs >= MIN_SLEEP_MS && SLEEPS.test(JSON.stringify(args ?? {})))
  streak.waitedMs += waits ? FULL_WEIGHT * 1000 : tookMs
  const seconds = Math.floor((streak.waitedMs - exchange.waitedMs) / 1000)
  const isRepeat = exchange.news === streak.news
  exchange.times = isRepeat ? exchange.times + 1 : 1
  exchange.weight = isRepeat ? exchange.weight + Math.ceil(FULL_WEIGHT / (1 + seconds)) : FULL_WEIGHT
  exchange.news = streak.news
  exchange.waitedMs = streak.waitedMs

  const level = Math.floor(exchange.weight / (FULL_WEIGHT * every))
  const stops = level > maxReminders && streak.warned
  if (level <= streak.level && !stops && streak.inARow % every !== 0) return
  streak.level = Math.max(level, streak.level)
  const what =
    exchange.times === streak.inARow
      ? `made the same ${tool} call ${exchange.times} times in a row, with the same result`
      : `made the same ${tool} call ${exchange.times} times, and no call in between had a new result`
  if (!streak.due?.stops) streak.due = { what, stops }
}

function isSame(a: Exchange, b: Exchange): boolean {
  // Nearly every result differs from the others in its content, which is the cheapest part to compare.
  const isEqual = a.result.content === b.result.content
  if (!isEqual && !(a.fails && b.fails)) return false
  if (a.tool !== b.tool || !isDeepStrictEqual(a.args, b.args)) return false
  return isDeepStrictEqual(a.result.images, b.result.images) && (isEqual || gistOf(a) === gistOf(b))
}

function gistOf(exchange: Exchange): string {
  exchange.gist ??= exchange.result.content.replace(VOLATILE, '#')
  return exchange.gist
}
