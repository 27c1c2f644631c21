import { homeOf } from '../../../app/places.ts'
import { attemptDiff, discardRace, type Place, pickAttempt } from '../../../app/race/ending.ts'
import { runRace } from '../../../app/race/race.ts'
import { findRace, type Race, raceAt, racesIn } from '../../../app/race/record.ts'
import { RepriseError } from '../../../core/protocol/errors.ts'
import { oneLine, printable } from '../../../core/protocol/text.ts'
import { fileStore } from '../../../core/session/file-store.ts'
import { awaitsChoice, endLine, eventLine, raceTable, startLine, verdictOf } from '../../conversation/race-report.ts'
import { visible } from '../../view/visible.ts'
import { tableLines } from '../../view/wording.ts'
import { askApproval, askQuestion } from '../ask.ts'
import { type HarnessFlags, harnessOptions, workspaceOfFlags } from '../flags.ts'
import { abortOnInterrupt } from '../interrupts.ts'
import { Keyboard } from '../keyboard.ts'
import { pipedInput } from '../piped-input.ts'
import { Refusals } from '../refusals.ts'
import { StatusLine } from '../status-line.ts'
import { jsonLine, print, printPatches, warn } from '../terminal.ts'

interface RaceFlags extends Omit<HarnessFlags, 'model' | 'maxCost'> {
  maxCost?: number | false
  model?: string | string[]
  attempts?: number
  pick?: boolean
  continue?: boolean
  resume?: string
  diff?: number
  apply?: number
  force?: boolean
  discard?: boolean
}

/** `reprise race`. */
export async function race(words: readonly string[], flags: RaceFlags): Promise<number> {
  const home = homeOf(process.env)
  const place: Place = { home, env: process.env, store: fileStore(home), onWarning: warn }
  const found = await raceOf(words, flags, home)
  if (flags.diff !== undefined) return showDiff(found, flags.diff, place, flags.json).then(() => 0)

  const { signal, interrupted } = abortOnInterrupt()
  if (flags.apply !== undefined) await pickAttempt(found, flags.apply, place, flags.force)
  else if (flags.discard) await discardRace(found, place)
  else await watch(found, flags, place, signal)

  if (flags.json) await print(jsonLine(jsonOf(found)))
  else {
    const { title, headings = [], rows, right, notes = [] } = raceTable(found)
    const lines = tableLines([headings, ...rows.map((row) => row.map(visible))], right)
    await print(`${[title, ...lines, ...notes.map(visible)].join('\n')}\n\n`)
    if (awaitsChoice(found)) await choose(found, place, signal)
  }
  const isNewest = racesIn(home, found.cwd)[0]?.id === found.id
  const ways = { race: `reprise race${isNewest ? '' : ` -r ${found.id}`}`, undo: `reprise undo ${found.winner}` }
  const verdict = `${printable(verdictOf(found, ways))}\n`
  if (flags.json) process.stderr.write(verdict)
  else await print(verdict)
  if (found.winner || flags.discard) return 0
  return interrupted() ?? (found.attempts.some(({ code }) => code === 'BUDGET') && !found.chosen ? 3 : 1)
}

async function raceOf(words: readonly string[], flags: RaceFlags, home: string): Promise<Race> {
  const { until, attempts, resume } = flags
  const [cwd, typed, models] = [workspaceOfFlags(flags), words.join(' ').trim(), [flags.model ?? []].flat()]
  if (flags.force && flags.apply === undefined) throw new RepriseError('USAGE', '--force goes with --apply N.')
  if (flags.continue || flags.discard || (resume ?? flags.apply ?? flags.diff) !== undefined) {
    if (!typed && !until && !attempts && models.length === 0) return findRace(home, cwd, resume)
    throw new RepriseError('USAGE', 'a race keeps its task, check, models and attempts. Leave those out.')
  }
  const prompt = [typed, (await pipedInput(typed !== '')).trimEnd()].filter((part) => part.trim()).join('\n\n')
  if (!prompt || !until)
    throw new RepriseError(
      'USAGE',
      'a race needs a check and a task. Try: reprise race --until "npm test" "fix the bug"',
    )
  const found = raceAt(home, { cwd, prompt, until, models, attempts })
  for (const { id, isOver } of racesIn(home, cwd)) {
    if (isOver) continue
    if (id === found.id) warn(`This goes on with race ${id}. To start over, first: reprise race -r ${id} --discard`)
    else warn(`Race ${id} is unfinished, and keeps its worktrees. To end it: reprise race -r ${id} --discard`)
  }
  return found
}

/** Runs the race, with its progress on stderr. */
async function watch(found: Race, flags: RaceFlags, place: Place, signal: AbortSignal): Promise<void> {
  const status = new StatusLine()
  const doing = new Map<number, string>()
  const describe = (): string => [...doing].map(([n, what]) => `${n}: ${what}`).join(' · ')
  /** What waits while a question is on the screen. */
  let held: string[] | undefined
  function say(text: string | undefined): void {
    if (text && !held?.push(text)) status.say(text)
  }
  async function pause<T>(ask: () => Promise<T>): Promise<T> {
    const lines: string[] = []
    held = lines
    status.set(undefined)
    return ask().finally(() => {
      held = undefined
      say(lines.join('\n'))
      status.set(describe)
    })
  }
  const refusals = new Refusals()
  let unanswered = 0
  await runRace(found, {
    ...place,
    harness: harnessOptions({ ...flags, model: undefined, until: undefined, maxCost: undefined }),
    ...{ pick: flags.pick, maxCost: flags.maxCost, signal, onWarning: say },
    approve: (request) => askApproval(request, { pause }),
    question: (question) => askQuestion(question, { pause }),
    onProgress: (text) => status.set(() => text),
    onStart() {
      say(startLine(found))
      status.set(describe)
    },
    onEvent(attempt, event, state) {
      const { type, data } = event
      refusals.event(event, state)
      say(eventLine(attempt, event))
      if (state.parent) return
      if (type === 'turn/end') unanswered += state.lastTurn?.unanswered ?? 0
      else if (type === 'step/start') doing.set(attempt.n, `step ${attempt.steps}`)
      else if (type === 'tool/call') doing.set(attempt.n, `step ${attempt.steps}, ${oneLine(data.name, 20)}`)
      else if (type === 'assistant/message' && data.stop !== 'calls') doing.set(attempt.n, 'checking')
    },
    onEnd(attempt) {
      doing.delete(attempt.n)
      say(endLine(attempt))
    },
  }).finally(() => status.close())
  if (unanswered > 0) warn(refusals.explain(unanswered))
}

/** Lets the person at the terminal, if there is one, read the diffs and choose. */
async function choose(found: Race, place: Place, signal: AbortSignal): Promise<void> {
  const keyboard = process.stdout.isTTY ? Keyboard.open(signal) : undefined
  const prompt = `Apply which (1-${found.attempts.length})? "d N" shows a diff, and Enter leaves it for later: `
  try {
    for (let typed = await keyboard?.ask('', prompt); typed; typed = await keyboard?.ask('', prompt)) {
      const [, wantsDiff, n] = /^(d)? *(\d+)$/i.exec(typed) ?? []
      if (!found.attempts[Number(n) - 1]) continue
      if (!wantsDiff) return await pickAttempt(found, Number(n), place)
      await showDiff(found, Number(n), place)
    }
  } finally {
    keyboard?.close()
  }
}

async function showDiff(found: Race, n: number, place: Place, json = false): Promise<void> {
  const files = await attemptDiff(found, n, place)
  if (json) return print(jsonLine({ files }))
  await printPatches(files)
}

function jsonOf({ id, winner, chosen, report, attempts, isOver = false }: Race): object {
  return {
    id,
    winner: winner ?? null,
    attempts: attempts.map((each) => ({ ...each, won: winner !== undefined && each.n === chosen?.n })),
    files: winner ? (report?.files ?? []) : [],
    conflicts: report?.conflicts ?? [],
    over: isOver,
  }
}
