// What the home keeps of a race, so that another process can go on with it. Each attempt's work is in its session.
import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { attempt } from '../../core/protocol/attempt.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import { newSessionId } from '../../core/session/names.ts'
import type { ApplyReport } from '../../history/worktrees/apply.ts'
import { namesIn } from '../../machine/files.ts'
import { textAt } from '../../machine/inspect.ts'
import { writePrivateJson } from '../../machine/private-file.ts'
import { lockFolder } from '../folder-lock.ts'
import type { HarnessOptions } from '../harness-options.ts'

/** What makes a race the same race. */
export interface Task {
  cwd: string
  prompt: string
  until: string
  /** They take turns among the attempts. With none, it is the usual model. */
  models: readonly string[]
  /** By default three, or one for each of several models. */
  attempts?: number
}

export interface Attempt {
  /** Counted from 1. */
  n: number
  session: string
  /** Of a winner whose `session` is the copy in the project's folder, the session that ran in the worktree. */
  copyOf?: string
  model?: string
  worktree?: string
  /** Only `passed` and `failed` are final. `error`: it had no fair try. `stopped`: by a winner, the user or the budget. */
  status: 'unfinished' | 'passed' | 'failed' | 'error' | 'stopped'
  code?: string
  message?: string
  steps: number
  /** In USD. Absent if a reply had no known cost, and `atLeast` if one was cut off. */
  cost?: number
  atLeast?: true
  files: { path: string; added: number; removed: number }[]
  /** The files in which it weakened the check. */
  changedChecks: string[]
  /** The branch that outlived its worktree, since it has commits. */
  branch?: string
}

export interface Race extends Omit<Task, 'attempts'> {
  id: string
  /** When it was last taken up, in milliseconds since the epoch. */
  time: number
  /** All finish, and the user chooses. */
  pick?: boolean
  /** In USD, for all attempts together. */
  maxCost?: number
  /** For the attempts that have no session yet. */
  options: HarnessOptions
  attempts: Attempt[]
  /** The attempt to apply. Its `session` is named before it is made. */
  chosen?: { n: number; session?: string }
  /** What came of applying it. */
  report?: ApplyReport
  /** The session of the project's own folder that `undo` takes. */
  winner?: string
  /** Nothing is left to do, and its worktrees are gone. */
  isOver?: boolean
}

const USUAL_ATTEMPTS = 3

function folderOf(home: string, cwd: string, id = ''): string {
  return join(home, 'races', sha256(cwd).slice(0, 16), id)
}

/** The races of a workspace, the newest first. */
export function racesIn(home: string, cwd: string): Race[] {
  return namesIn(folderOf(home, cwd))
    .flatMap((id) => readRace(home, { cwd, id }) ?? [])
    .sort((a, b) => b.time - a.time)
}

function readRace(home: string, { cwd, id }: Pick<Race, 'cwd' | 'id'>): Race | undefined {
  return attempt(() => JSON.parse(textAt(join(folderOf(home, cwd, id), 'race.json')) ?? ''))
}

/** The race `id` of a workspace, or its newest. */
export function findRace(home: string, cwd: string, id?: string): Race {
  const all = racesIn(home, cwd)
  const found = all.find((race) => race.id === (id ?? race.id))
  if (found) return found
  const known =
    all.length > 0 ? `It has: ${all.map((race) => race.id).join(', ')}.` : 'Start one with a task and --until.'
  throw new RepriseError('USAGE', `${cwd} has no race${id ? ` "${id}"` : ''}. ${known}`)
}

/** The unfinished race at `task`, or else a new one. */
export function raceAt(home: string, { attempts: given, ...task }: Task): Race {
  const { cwd, prompt, until, models } = task
  const length = given ?? (models.length > 1 ? models.length : USUAL_ATTEMPTS)
  if (length < models.length)
    throw new RepriseError('USAGE', `${models.length} models need at least as many attempts. Raise --attempts.`)
  const id = sha256(JSON.stringify([cwd, prompt, until, models, length])).slice(0, 6)
  const known = readRace(home, { cwd, id })
  if (known && !known.isOver) return known
  const attempts = Array.from({ length }, (_, at): Attempt => {
    const model = models[at % models.length]
    return { n: at + 1, session: newSessionId(), model, status: 'unfinished', steps: 0, files: [], changedChecks: [] }
  })
  return { id, time: 0, ...task, options: {}, attempts }
}

export function saveRace(home: string, race: Race): void {
  writePrivateJson(join(folderOf(home, race.cwd, race.id), 'race.json'), race)
}

/** Forgets the races of a workspace that are over. Their sessions stay. */
export function forgetOver(home: string, { cwd, id }: Race): void {
  for (const race of racesIn(home, cwd))
    if (race.isOver && race.id !== id) rmSync(folderOf(home, cwd, race.id), { recursive: true, force: true })
}

/** Has a race to itself for as long as `use` takes. */
export async function holding<T>(home: string, race: Race, use: () => Promise<T>): Promise<T> {
  const unlock = lockFolder(folderOf(home, race.cwd, race.id))
  if (!unlock) throw new RepriseError('BUSY', `race ${race.id} is running. Wait for it, or stop it there.`)
  try {
    // Another process may have gone on with it since it was read.
    const now = readRace(home, race)
    if (now && (race.time > 0 || !now.isOver)) Object.assign(race, now)
    return await use()
  } finally {
    unlock()
  }
}

export function attemptOf({ id, attempts }: Race, n: number): Attempt {
  const found = attempts[n - 1]
  if (found) return found
  throw new RepriseError('USAGE', `race ${id} has no attempt ${n}. Give a number from 1 to ${attempts.length}.`)
}

export function isFinal({ status }: Pick<Attempt, 'status'>): boolean {
  return status === 'passed' || status === 'failed'
}
