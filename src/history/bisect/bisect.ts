import { isAbsolute, join, relative, resolve } from 'node:path'
import { RepriseError } from '../../core/protocol/errors.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import type { Ran, RunOptions } from '../../core/protocol/machine.ts'
import type { Rules } from '../../core/protocol/settings.ts'
import { tail } from '../../core/protocol/text.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { entryAt } from '../../machine/files.ts'
import { git } from '../../machine/git.ts'
import { variablesInCopy } from '../../machine/relocation.ts'
import { deedsAround } from '../blame/deeds.ts'
import { wordsIn } from '../checkpoints/authors.ts'
import { diffOfCalls, type FileDiff } from '../checkpoints/diff.ts'
import { type Call, type Records, standing } from '../checkpoints/records.ts'
import { listOf } from '../checkpoints/report.ts'
import { pastOf } from '../checkpoints/restore.ts'
import { eventsOf, workspaceToUse } from '../lookup.ts'
import { type Step, Steps } from '../steps.ts'
import { survey } from '../worktrees/changes.ts'
import { topOf } from '../worktrees/make.ts'
import { type Moment, type Past, rebuild } from './past.ts'
import { Scratch } from './scratch.ts'

/** A check, placed in the scratch copy. `moved` puts the project's path in a text as the copy's. */
export interface Check {
  text: string
  cwd: string
  /** The variables that differ there. */
  env: Record<string, string>
  /** What it needs outside the copy. */
  readable: string[]
  /** The session's own. */
  rules: Rules
  moved(text: string): string
}

export interface BisectOptions {
  /** A command. Exit 0 passes. */
  check: string
  /** A run that takes longer has failed. */
  timeoutMs?: number
  home: string
  env: Record<string, string>
  signal: AbortSignal
  run(check: Check, limits: RunOptions): Promise<Ran>
  onProgress(text: string): void
}

/** With `worktree`, the changes were brought home from that. */
type Found = Step & { status: 'found'; files: FileDiff[]; isUndone: boolean; worktree?: string }

type Verdict =
  | Found
  | { status: 'not-a-step'; beforeStep: number }
  | { status: 'passes-at-end' | 'failed-at-start' | 'cannot-start' | 'hangs' }

export type Bisection = Verdict & {
  session: string
  /** In the order in which they ran. */
  runs: { at: string; passed: boolean }[]
  /** The run that the verdict rests on, if that failed. */
  failure?: { ending: string; output: string }
  notes: string[]
}

/** The end of a step that changed files. */
type Point = Moment & { step: number; calls: Call[] }
type Outcome = { verdict: Verdict; ran?: Ran }
type Try = (moment: Moment, at: string) => Promise<Ran>

const TIMEOUT_MS = 600_000
/** Once the check has passed, a run that takes so many times as long, and a minute, is taken to hang. */
const PATIENCE = 10
const MIN_TIMEOUT_MS = 60_000
const OUTPUT_LINES = 15
const OUTPUT_CHARS = 1500
/** A long stack would crowd out the message above it. */
const FOREIGN_FRAME = /^\s+at .*(node_modules\/|node:)/
/** What a shell exits with for a command that it cannot find or run. */
const NOT_RUN = [126, 127]

/** Finds a step before which `check` passes and after which it fails, without touching the workspace. */
export async function bisect(store: SessionStore, id: string, options: BisectOptions): Promise<Bisection> {
  const { check, home, env, signal, onProgress } = options
  const { records, blobs } = await pastOf(store, id, { home, env })
  const { cwd } = records
  await workspaceToUse(store, id, cwd)
  if (records.imported)
    throw new RepriseError('USAGE', `session ${id} was imported, so its workspace is not known. Name one of your own.`)
  if (!entryAt(cwd)?.isDirectory()) throw new RepriseError('USAGE', `the workspace ${cwd} is gone. Put it back first.`)
  const { steps, start, rules } = await readSession(store, id)
  const points = pointsOf(records)

  const site = { cwd, home, env }
  const origin = topOf(cwd, env.HOME)
  const { paths, ignored } = await survey({ ...site, cwd: origin })
  const words = wordsIn(check)
  const named = new Set(words.map((word) => relative(origin, resolve(cwd, word))))
  const outside = words.filter((word) => isAbsolute(word) && !isWithin(word, origin) && entryAt(word)?.isFile())
  const inGit = async (flags: string): Promise<string[]> =>
    (await git(['ls-files', flags], { cwd: origin, env, timeoutMs: 60_000 }))?.split('\0').slice(0, -1) ?? []
  // A test that was written since, to show the fault, must be there at every step.
  const isNewTest = (path: string): boolean =>
    named.has(path) && (entryAt(join(origin, path))?.birthtimeMs ?? 0) > start.time
  const others = [
    ...paths.filter((path) => !isNewTest(path) && entryAt(join(origin, path))?.isFile()),
    ...(await inGit('-zd')),
  ]
  const past: Past = { records, blobs, others, deeds: (await deedsAround(store, cwd, site)).deeds }

  const scratch = new Scratch(site, ignored)
  const readable = [...outside, ...records.added, ...(scratch.objects ? [scratch.objects] : [])]
  const variables = variablesInCopy(site.env, scratch.origin, scratch.root)
  const placed = { text: scratch.moved(check), cwd: scratch.cwd, env: variables, readable, rules, moved: scratch.moved }
  const [restored, unknown, warnings] = [new Set<string>(), new Set<string>(), new Set<string>()]
  const results = new Map<string, Ran>()
  const runs: Bisection['runs'] = []
  let timeoutMs = options.timeoutMs ?? TIMEOUT_MS
  const tryIn =
    (state: Past): Try =>
    async (moment, at) => {
      const built = await rebuild(scratch, state, moment, { signal, onWarning: (text) => warnings.add(text) })
      for (const path of built.restored) restored.add(path)
      for (const path of built.unknown) unknown.add(path)
      const known = results.get(built.key)
      if (known) return known
      onProgress(`Checking ${at}${state.others ? '' : ", with others' files as they are now"}`)
      const began = Date.now()
      const ran = await options.run(placed, { signal, timeoutMs })
      signal.throwIfAborted()
      if (passes(ran) && !options.timeoutMs)
        timeoutMs = Math.min(TIMEOUT_MS, Math.max(MIN_TIMEOUT_MS, (Date.now() - began) * PATIENCE))
      results.set(built.key, ran)
      runs.push({ at, passed: passes(ran) })
      return ran
    }

  async function explain({ step, calls }: Point): Promise<Found> {
    const { turn, worktree } = calls[0] as Call
    const said = steps.byNumber.get(step) ?? { turn, step, request: 0, model: '', prompt: '', words: '' }
    const isUndone = !standing(records).some((call) => calls.includes(call))
    const { files } = await diffOfCalls(store, id, records, calls, blobs)
    return { status: 'found', ...said, worktree, isUndone, files }
  }
  const made = points.findLastIndex(({ calls }) =>
    calls.some(({ files }) =>
      files.some(({ path, before }) => !before && named.has(relative(origin, join(cwd, path)))),
    ),
  )
  try {
    onProgress('Copying the project')
    let outcome = await search(start, points, made, tryIn(past), explain)
    const notes = listed('Others have changed these since, so the check saw them as they were then', restored)
    notes.push(...listed('Others have changed these since, and the check saw them as they are now', unknown))
    // The check may need what came later, such as a new case in an old test file.
    if (['passes-at-end', 'failed-at-start', 'cannot-start'].includes(outcome.verdict.status) && restored.size > 0) {
      const today = await search(start, points, made, tryIn({ ...past, others: undefined }), explain)
      if (today.verdict.status === 'found') {
        outcome = today
        notes.splice(0, Infinity, ...listed('It shows only with later changes by others, to some of', restored))
      }
    }
    // The log knows a file only from its first change. If that came after a turn had ended, the user had time to break it.
    if (outcome.verdict.status === 'failed-at-start') {
      const late = lateFiles(points, (path) => relative(origin, join(cwd, path)), new Set(await inGit('-z')))
      const committed = late.size > 0 && (await search(start, points, made, tryIn({ ...past, late }), explain))
      if (committed && committed.verdict.status === 'not-a-step') {
        outcome = committed
        const lead = 'It passes at the start with these as git had them then. The log does not say when they changed'
        notes.push(...listed(lead, new Set(late.keys())))
      }
    }
    if (points.length === 0) notes.push('No step of this session changed a file.')
    const { verdict, ran } = outcome
    const failure = ran && failureOf(ran, scratch.cwd)
    return { session: id, ...verdict, runs, failure, notes: [...notes, ...warnings] }
  } finally {
    await scratch.remove()
  }
}

/** `made` is the point at which the session made a file that the check names, if it did. */
async function search(
  start: Moment,
  points: readonly Point[],
  made: number,
  run: Try,
  explain: (point: Point) => Promise<Found>,
): Promise<Outcome> {
  const after = (at: number): Promise<Ran> => run(points[at] ?? start, `after step ${points[at]?.step}`)
  const first = await run(start, 'the start')
  if (first.termination) return { verdict: { status: 'hangs' }, ran: first }
  let [good, bad] = [-1, points.length - 1]
  let ran = bad < 0 ? first : await after(bad)
  if (passes(ran)) return { verdict: { status: 'passes-at-end' } }
  if (!passes(first)) {
    // A test that the session wrote can only be asked from then on.
    if (made >= 0 && made < bad && passes(await after(made))) good = made
    else if ([first, ran].every(({ exitCode }) => NOT_RUN.includes(exitCode ?? 0)))
      return { verdict: { status: 'cannot-start' }, ran }
    else return { verdict: { status: 'failed-at-start' }, ran: first }
  }
  while (bad - good > 1) {
    const middle = Math.floor((good + bad) / 2)
    const result = await after(middle)
    if (passes(result)) good = middle
    else [bad, ran] = [middle, result]
  }
  const point = points[bad] as Point
  const verdict = await explain(point)
  const folders = point.calls
    .flatMap(({ files }) => files)
    .filter(({ before, after }) => (before ?? after)?.kind === 'folder')
  // Unless something else changed since the step before, this is a state that has passed already, and nothing runs.
  const without = await run({ ...point, without: [...folders, ...verdict.files] }, `without step ${point.step}`)
  return passes(without)
    ? { verdict, ran }
    : { verdict: { status: 'not-a-step', beforeStep: point.step }, ran: without }
}

function failureOf({ ending, text, note }: Ran, copy: string): Bisection['failure'] {
  const lines = text
    .trim()
    .replaceAll(`${copy}/`, '')
    .split('\n')
    .filter((line) => !FOREIGN_FRAME.test(line))
    .slice(-OUTPUT_LINES)
  return { ending, output: [tail(lines.join('\n'), OUTPUT_CHARS), note ?? ''].join('\n').trim() }
}

function passes({ exitCode }: Ran): boolean {
  return exitCode === 0
}

function pointsOf({ calls }: Records): Point[] {
  const points: Point[] = []
  for (const call of [...calls.values()].filter(({ files, aside }) => files.length > 0 && !aside)) {
    const { seq, time, step, worktree } = call
    const last = points.at(-1)
    if (last?.step !== step || last.calls[0]?.worktree !== worktree) points.push({ seq, time, step, calls: [call] })
    else Object.assign(last, { seq, time }).calls.push(call)
  }
  return points
}

/** The `tracked` files that the session first changed after its first turn, each with the seq of that. */
function lateFiles(
  points: readonly Point[],
  fromTop: (path: string) => string,
  tracked: ReadonlySet<string>,
): Map<string, number> {
  const firsts = new Map<string, Call>()
  for (const call of points.flatMap(({ calls }) => calls).reverse())
    for (const { path } of call.files) firsts.set(fromTop(path), call)
  return new Map([...firsts].flatMap(([path, { turn, seq }]) => (turn > 1 && tracked.has(path) ? [[path, seq]] : [])))
}

async function readSession(store: SessionStore, id: string): Promise<{ steps: Steps; start: Moment; rules: Rules }> {
  const [steps, start] = [new Steps(), { seq: 0, time: 0 }]
  let rules: Rules = { allow: [], ask: [], deny: [] }
  for await (const event of eventsOf(store, id)) {
    steps.take(event)
    if (event.type === 'turn/start') start.time ||= event.time
    if (event.type === 'session/settings') rules = event.data.rules
  }
  start.time ||= Date.now()
  return { steps, start, rules }
}

function listed(lead: string, paths: ReadonlySet<string>): string[] {
  return paths.size > 0 ? [`${lead}: ${listOf([...paths])}`] : []
}
