// What keeps the model from the tests and from other attempts, and where the tests run.

import { mkdtempSync, readFileSync } from 'node:fs'
import { cp } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { basename, dirname, join } from 'node:path'
import { EVAL_GUARD } from '../../app/built-ins.ts'
import { type Rights, runConfined } from '../../app/confined-run.ts'
import type { Harness, HarnessOptions } from '../../app/harness.ts'
import { siteOf } from '../../app/harness-options.ts'
import type { Plugin } from '../../core/agent/plugin.ts'
import type { Agent } from '../../core/protocol/agent.ts'
import { COPIES_PREFIX } from '../../core/protocol/eval.ts'
import { type Intent, isPathIntent, isWithin } from '../../core/protocol/intents.ts'
import type { Ran, RunOptions } from '../../core/protocol/machine.ts'
import { visibleTarget } from '../../machine/inspect.ts'
import { blobFolder, realPath } from '../../machine/paths.ts'
import { shellWord } from '../../machine/process/shell.ts'
import { within } from '../../machine/sandbox/layout.ts'
import { ownFolders, removeFolders } from '../../machine/sandbox/own-folders.ts'
import type { SandboxConfig } from '../../machine/sandbox/rights.ts'
import { literalPath } from '../../plugins/permissions/paths.ts'
import { copyExercise } from './exercises.ts'
import type { Task } from './suite.ts'

export interface Places {
  /** Wherever the tests can be found. */
  secret: readonly string[]
  /** Holds this run's copies: of tests, and in `work/` of workspaces. */
  copies: string
}

/** They would let the model use programs that run outside the sandbox. */
const UNCONFINED = ['mcp', 'plugin-manager']

/** `options` for an agent that cannot reach `secret`, nor any copy in `copies` but its own, whatever its mode. */
export function confined(options: HarnessOptions, { secret, copies }: Places): HarnessOptions {
  const { config = {}, plugins = [], guest } = options
  const readable = [dependenciesIn(siteOf(options).home)].filter(visibleTarget)
  const reading = (path: string): string => `read(${literalPath(path, [copies])})`
  const guard: Plugin = {
    name: EVAL_GUARD,
    replay: 'pure',
    apply(ctx) {
      const home = realPath(ctx.host.home)
      ctx.tools.guard(({ agent, intents = [] }) => {
        const leaving = intents.find(({ action }) => action === 'unsandboxed')
        if (leaving?.why) return `it ${leaving.why}, and no command leaves the sandbox in this task`
        if (leaving) return 'no command leaves the sandbox in this task. Call again without unsandboxed'
        const isCommand = intents.some(({ action }) => action === 'bash')
        const found = intents.find((intent) => isOffLimits(intent, isCommand, agent, secret, home))
        return found && `${found.via ?? found.resource} is no part of this task. Work in ${agent.cwd}`
      })
    },
  }
  return {
    ...options,
    sandbox: 'on',
    guest: guest && { ...guest, readable },
    plugins: [...plugins, guard],
    config: {
      ...config,
      sandbox: { hidden: [...secret, copies], readable },
      // For what reads without a call, such as an attachment. A deny rule would also mask the words of the tasks.
      permissions: { ask: secret.map(reading), allow: readable.map(reading) },
      plugins: [...(config.plugins ?? []), ...UNCONFINED.map((id) => ({ id, disabled: true }))],
    },
  }
}

/** File tools run outside the sandbox, and what a command names is laid into it. */
function isOffLimits(
  intent: Intent,
  isCommand: boolean,
  agent: Agent,
  secret: readonly string[],
  home: string,
): boolean {
  if (!isPathIntent(intent) || intent.scratch || intent.operand === 'guessed') return false
  const path = realPath(intent.resource)
  if (isWithin(path, agent.cwd) || (isCommand && (path === '/' || within(path, ['/dev', '/proc'])))) return false
  if (
    intent.action === 'read' &&
    within(path, [blobFolder(agent.blobs) ?? [], join(home, 'skills'), dependenciesIn(home)].flat())
  )
    return false
  // The home has the logs of other attempts, and the temporary folder the copies of other runs.
  const temp = realPath(tmpdir())
  if (path.startsWith(join(temp, COPIES_PREFIX)) || isWithin(temp, path)) return true
  if (within(path, [...secret, home])) return true
  // A command may list a folder that holds them, such as the user's home, since the sandbox hides them there.
  if (isCommand && intent.action === 'read') return false
  if ([...secret, home].some((place) => isWithin(place, path))) return true
  return intent.action === 'write' && !isCommand && !within(path, agent.state.settings.addDirs)
}

/** Where the dependencies of exercises are kept. Attempts and tests can read it, and nothing more. */
export function dependenciesIn(home: string): string {
  return join(realPath(home), 'evals', 'dependencies')
}

/**
 * Runs a task's tests on the workspace of `settings`. They run what the model wrote, so they get a sandbox like its
 * own, with a copy of them laid in. An exercise is tested in a new copy, which has only the solution of the model's.
 */
export async function runTests(
  harness: Harness,
  { cwd, mode, addDirs, rules }: Rights,
  task: Task,
  { secret, copies }: Places,
  limits: RunOptions,
): Promise<Ran> {
  const hidden = [...secret, dirname(cwd)]
  const folder = mkdtempSync(join(copies, 'tests-'))
  try {
    if (task.exercise) {
      const { language, installed } = task.exercise
      // CMake takes the names of the sources from that of the folder.
      const name = basename(task.name)
      await copyExercise(task.exercise, join(folder, name), cwd)
      const script = `INSTALLED=${shellWord(installed ?? '')}; cd ./${shellWord(name)}\n${language.test}`
      const ran = await runApart(harness, folder, { hidden, readable: installed ? [installed] : [] }, script, limits)
      if (ran.exitCode !== 0 || language.hasFinished(ran.text)) return ran
      return { ...ran, exitCode: null, ending: 'exited before the tests had finished' }
    }
    const tests = join(folder, 'tests')
    await cp(task.tests, tests, { recursive: true, dereference: true })
    const settings = { cwd, addDirs, rules, mode: mode === 'full' ? mode : 'auto' } as const
    const command = { text: commandFor(join(tests, 'test.sh')), readable: [tests] }
    return await runConfined(harness, copies, settings, { hidden }, command, limits)
  } finally {
    await removeFolders([folder])
  }
}

/** Runs `script` in the new folder `cwd`, in a sandbox whose home no attempt has touched. */
export async function runApart(
  harness: Harness,
  cwd: string,
  sandbox: SandboxConfig,
  script: string,
  limits: RunOptions,
): Promise<Ran> {
  const command = { text: `"$BASH" -ec ${shellWord(script)}` }
  try {
    return await runConfined(harness, cwd, { cwd, mode: 'auto' }, sandbox, command, limits)
  } finally {
    await removeFolders([ownFolders(realPath(harness.home), cwd, '').project])
  }
}

/** Runs `script` as its `#!` line says, whether or not it is executable. Without the `-e` there, it could only pass. */
function commandFor(script: string): string {
  const line = /^#![ \t]*(?:\S*\/env +(?:-S +)?)?(\S.*)/.exec(readFileSync(script, 'utf8'))?.[1] ?? 'bash'
  const [program = '', ...flags] = line.trim().split(/\s+/)
  // By its path, since the model may have put another bash on the PATH.
  const start = /(^|\/)(ba)?sh$/.test(program) ? '"$BASH"' : shellWord(program)
  return [start, ...[...flags, script].map(shellWord)].join(' ')
}
