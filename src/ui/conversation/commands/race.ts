import { attemptDiff, discardRace, type Place, pickAttempt } from '../../../app/race/ending.ts'
import { type RaceOptions, runRace } from '../../../app/race/race.ts'
import { findRace, type Race, raceAt, racesIn } from '../../../app/race/record.ts'
import { RepriseError } from '../../../core/protocol/errors.ts'
import { diffReply, type Reply, said } from '../../view/exchange.ts'
import { seldom } from '../../view/seldom.ts'
import type { CurrentSession } from '../current-session.ts'
import { awaitsChoice, changesOf, costOf, endLine, eventLine, raceTable, startLine, verdictOf } from '../race-report.ts'

const USAGE =
  'Try: /race --until "npm test" fix the bug. Before the task, it also takes --attempts N, -m MODEL, --max-cost USD and --pick.'
/** Flags come first, so that the task stays as it was typed. */
const FLAG =
  /\s*(?:(-c|--(?:pick|force|discard|no-max-cost))|(-m|-r|--(?:model|until|attempts|max-cost|diff|apply))[ =]\s*(?:"([^"]*)"|'([^']*)'|([^\s"']\S*)))(?=\s|$)/gy
const MAX_ATTEMPTS = 32

/** `/race`. It takes the flags of `reprise race`; alone, it shows the newest race. */
export async function race(args: string, current: CurrentSession, signal?: AbortSignal): Promise<Reply[]> {
  const { harness, session } = current.opened
  const { home, env } = harness
  const { cwd } = session.state.settings
  const { all, one, amount, prompt } = flagsIn(args)
  const onWarning = (text: string): void => current.onLive({ type: 'notice', level: 'warning', text })
  const place: Place = { home, env, store: current.store, journal: session.journal, onWarning }
  const [until, models, attempts] = [one('--until'), all('-m', '--model'), amount('--attempts')]
  const [diff, apply] = [amount('--diff'), amount('--apply')]
  const maxCost = one('--no-max-cost') ? false : amount('--max-cost')
  const isNew = Boolean(prompt || until || attempts || models.length > 0)
  const isKnown = Boolean(diff || apply || one('-c', '-r', '--discard'))
  if (isNew && (isKnown || !prompt || !until?.trim()))
    throw new RepriseError('USAGE', `a new race needs a check and a task. ${USAGE}`)
  if (attempts && (!Number.isInteger(attempts) || attempts > MAX_ATTEMPTS))
    throw new RepriseError('USAGE', `--attempts must be a whole number from 1 to ${MAX_ATTEMPTS}.`)
  if (!isNew && racesIn(home, cwd).length === 0) return [said(`This folder has had no race. ${USAGE}`)]
  const found = until ? raceAt(home, { cwd, prompt, until, models, attempts }) : findRace(home, cwd, one('-r'))
  const command = `/race -r ${found.id}`

  if (diff) {
    const shown = diffReply(await attemptDiff(found, diff, place))
    return [shown, ...(found.isOver ? [] : [menuFor(found, command, diff)])]
  }
  if (apply) await pickAttempt(found, apply, place, one('--force') !== undefined)
  else if (one('--discard')) await discardRace(found, place)
  else if (isNew || one('-c'))
    await current.occupy(watch(found, current, place, { pick: Boolean(one('--pick')) || undefined, maxCost, signal }))

  const isNewest = racesIn(home, cwd)[0]?.id === found.id
  const undo = found.winner === session.id ? '/undo' : `reprise undo ${found.winner}`
  const verdict = verdictOf(found, { race: isNewest ? '/race' : command, undo })
  const menu = awaitsChoice(found) ? [menuFor(found, command)] : []
  return [raceTable(found), said(verdict, found.winner || menu.length > 0 ? 'info' : 'warning'), ...menu]
}

interface Flags {
  all(...names: string[]): string[]
  one(...names: string[]): string | undefined
  amount(name: string): number | undefined
  prompt: string
}

function flagsIn(args: string): Flags {
  const found = [...args.matchAll(FLAG)]
  const prompt = args.slice(found.reduce((length, [text]) => length + text.length, 0)).trim()
  if (/^--?[a-z]/.test(prompt)) throw new RepriseError('USAGE', `${prompt.split(/\s/)[0]} cannot be read. ${USAGE}`)
  const all = (...names: string[]): string[] =>
    found.flatMap(([, bare, name, ...values]) => (names.includes(bare ?? name ?? '') ? (bare ?? values.join('')) : []))
  const one = (...names: string[]): string | undefined => all(...names).at(-1)
  function amount(name: string): number | undefined {
    const given = one(name)
    if (given === undefined || Number(given) > 0) return given === undefined ? undefined : Number(given)
    throw new RepriseError('USAGE', `${name} takes a number above 0.`)
  }
  return { all, one, amount, prompt }
}

/** Runs the race under this session's settings, with its progress as notes in the transcript. */
async function watch(
  found: Race,
  current: CurrentSession,
  place: Place,
  given: Pick<RaceOptions, 'pick' | 'maxCost' | 'signal'>,
): Promise<void> {
  const { agent, session } = current.opened
  const { model, mode, sandbox, tools, addDirs, rules, allowedTools } = agent.state.settings
  // Each provider has its own words for it.
  const effort = found.models.length === 0 ? agent.state.settings.effort : undefined
  const note = (text: string | undefined): void => void (text && agent.record('race', { card: { text } }))
  // A new session takes its title from this. It is the user's withdrawal, which a replay repeats.
  const id = session.state.counts.inputs + 1
  session.journal.append('inbox/queued', { id, kind: 'follow-up', source: 'user', content: `Race: ${found.prompt}` })
  session.journal.append('inbox/removed', { ids: [id], by: 'user' })
  // The workbench follows a session only once it is stored.
  await session.journal.sync()
  return runRace(found, {
    ...place,
    ...given,
    harness: { ...current.harnessOptions, model, mode, sandbox, tools, addDirs, rules, allowedTools, effort },
    approve: async (request) => current.person?.approve(request),
    question: async (question) => current.person?.question(question),
    onProgress: seldom(note),
    onStart: () => note(startLine(found)),
    onEvent(attempt, event, { id }) {
      current.person?.hear?.(id, event)
      note(eventLine(attempt, event))
    },
    onEnd: (attempt) => note(endLine(attempt)),
  })
}

/** `shown` is the attempt whose diff is on the screen. */
function menuFor({ attempts }: Race, command: string, shown?: number): Reply {
  const others = attempts
    .filter(({ n }) => n !== shown)
    .map((each) => ({
      label: `Show attempt ${each.n}`,
      detail: [each.status, changesOf(each), costOf(each), each.model].join(' · '),
      command: `${command} --diff ${each.n}`,
    }))
  const apply = shown ? [{ label: `Apply attempt ${shown}`, command: `${command} --apply ${shown}` }] : []
  const none = { label: 'Apply none', detail: 'the sessions stay', command: `${command} --discard` }
  return { kind: 'menu', title: 'Pick an attempt', choices: [...apply, ...others, none] }
}
