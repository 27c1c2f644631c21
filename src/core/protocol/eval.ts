// What `reprise eval` stores and prints as JSON, and the workbench shows.

import type { Usage } from './messages.ts'

/** One attempt at one task. */
export interface Result {
  task: string
  /** Counted from 1. */
  attempt: number
  /** `error`: the model had no fair try. */
  status: 'passed' | 'failed' | 'error'
  /** Null if it never started, and for another harness. */
  session: string | null
  /** The home that another harness had, with its own record of the attempt. */
  home?: string
  /** Why its turn did not complete, or why it is an error. */
  code?: string
  message?: string
  /** The model's replies. Like the other figures, it includes the subagents'. */
  steps: number
  /** How many calls failed, by their code. Null for another harness. */
  failedCalls: Record<string, number> | null
  /** Null if a reply to another harness did not say. */
  usage: Omit<Usage, 'cost'> | null
  /** In USD. Absent if a price is unknown, and `atLeast` if a request was cut off. */
  cost?: number
  atLeast?: true
  /** How long the agent worked. */
  ms: number
  tests?: { exitCode: number | null; ending: string; output: string; note?: string }
}

/** A figure is null where there is nothing to take it from. */
export interface Summary extends Record<Result['status'], number> {
  /** The tasks with an attempt that passed or failed. Errors count in none of the figures below, but for `cost`. */
  tasks: number
  /** The mean, over the tasks, of the share of its attempts that passed. */
  solveRate: number | null
  /** Its 95% confidence interval. */
  interval: [low: number, high: number] | null
  cost: number | null
  atLeast?: true
  costPerSolved: number | null
  meanSteps: number | null
  failedCalls: Record<string, number> | null
  /** The share of input tokens that came from the provider's cache. */
  cacheHitRate: number | null
}

/** One variant against the first, over the attempts at which both had a fair try. */
export interface Comparison {
  /** The tasks with such an attempt. */
  tasks: number
  /** At how many of them it passed more often than the first, and less often. */
  better: number
  worse: number
  /** Its solve rate on them, less the first's. Null if there are none. */
  difference: number | null
  /** Of the exact two-sided sign test, after Holm's correction for the number of comparisons. */
  p: number
  verdict: 'better' | 'worse' | 'noise' | 'too-few'
}

export type Row = Result & { variant: string }

export interface Report {
  /** The same for each run of one command. */
  id: string
  suite: string
  updated: number
  /** How many results it has once it is finished. */
  total: number
  /** These two are those of the variant, if there is only one. */
  model?: string
  summary?: Summary
  variants: { name: string; model: string; summary: Summary; comparison?: Comparison }[]
  results: Row[]
}

/** A report with only the number of its results. */
export type ReportHead = Omit<Report, 'results'> & { done: number }

/** Starts the name of the temporary folder that holds one run's copies. */
export const COPIES_PREFIX = 'reprise-eval-'

/** Whether `cwd` is the copy that an attempt worked in, which does not outlive it. */
export function isEvalCopy(cwd: string): boolean {
  const [copies, work] = cwd.split('/').slice(-3)
  return work === 'work' && copies?.startsWith(COPIES_PREFIX) === true
}
