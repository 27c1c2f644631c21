// Makes a task from a stored session.

import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { basename, dirname, join, relative, resolve } from 'node:path'
import { type Harness, type HarnessOptions, withHarness } from '../../app/harness.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import { COPIES_PREFIX } from '../../core/protocol/eval.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import type { Ran } from '../../core/protocol/machine.ts'
import { count } from '../../core/protocol/text.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { readRecords } from '../../history/checkpoints/records.ts'
import { materialise } from '../../history/checkpoints/restore.ts'
import { rewind } from '../../history/checkpoints/rewind.ts'
import { eventsOf } from '../../history/lookup.ts'
import { maskSecrets, namesSecret } from '../../history/sharing/redact.ts'
import { WorkspaceSecrets } from '../../history/sharing/workspace-secrets.ts'
import { TEST_FILE } from '../../history/test-files.ts'
import { entryAt } from '../../machine/files.ts'
import { shellWord } from '../../machine/process/shell.ts'
import { removeFolders } from '../../machine/sandbox/own-folders.ts'
import { MAX_FILE_BYTES, secretsInFile } from '../../machine/secrets/contents.ts'
import { looksRandom, privateKeys } from '../../machine/secrets/values.ts'
import { makeTempFolder } from '../../machine/temp-folder.ts'
import { someOf } from '../../ui/view/wording.ts'
import { runTests } from './confinement.ts'
import { copyFiles } from './exercises.ts'
import { readSuite, type Task } from './suite.ts'
import { copyDependencies, dependenciesOf, filesIn, saveWorkspace } from './workspace.ts'

export interface Order {
  store: SessionStore
  id: string
  /** The command whose exit status scores an attempt. */
  check: string
  /** Files and folders of the workspace that are tests, though their names do not say so. */
  tests: readonly string[]
  /** The task's, which must not exist yet. */
  folder: string
  /** The config's rules that deny or ask, and its secrets. */
  rules: readonly string[]
  keys: readonly string[]
  options: HarnessOptions
  signal: AbortSignal
}

export interface Added {
  folder: string
  /** The tests that the session wrote or changed. */
  hidden: string[]
  /** How the task differs from the session. */
  notes: string[]
  /** The check, on the workspace as the session found it and as it left it. */
  before: Ran
  after: Ran
}

const CHECK_MS = 1_800_000
const SHOWN = 8
const MASK = 'REDACTED'

/** Writes the task, and tries its check. Nothing is left of it if this rejects. */
export async function addTask(order: Order): Promise<Added> {
  const { folder, options } = order
  if (entryAt(folder)) throw new RepriseError('USAGE', `${folder} exists. Remove it, or name a new folder with -o.`)
  const copies = makeTempFolder(COPIES_PREFIX)
  try {
    return await withHarness({ ...options, cwd: copies }, async (harness) => {
      const [start, end] = [join(copies, 'work/start'), join(copies, 'work/end')]
      const made = await writeTask(order, harness.home, start, end)
      const [before, after] = [
        await tryCheck(harness, order, start, copies),
        await tryCheck(harness, order, end, copies),
      ]
      return { folder, ...made, before, after }
    })
  } catch (error) {
    await removeFolders([folder])
    throw error
  } finally {
    await removeFolders([copies])
  }
}

/** It also fills `start` and `end` with the workspace at those times. */
async function writeTask(
  order: Order,
  home: string,
  start: string,
  end: string,
): Promise<Pick<Added, 'hidden' | 'notes'>> {
  const { store, id, check, folder, keys } = order
  const { prompts, began, last, rules, hasImages } = await survey(store, id)
  const { cwd, timeline, imported } = await readRecords(store, id)
  if (prompts.length === 0) throw new RepriseError('USAGE', `session ${id} has no prompt of yours. Name another.`)
  if (imported)
    throw new RepriseError('USAGE', `session ${id} was imported, so its workspace is not known. Name one of your own.`)
  if (!existsSync(cwd)) throw new RepriseError('USAGE', `${cwd}, the session's workspace, is gone. Put it back first.`)
  const site = { home, env: process.env }
  await materialise(store, id, { seq: 0 }, start, site)
  await materialise(store, id, { seq: last }, end, site)
  const { environments, packages } = await dependenciesOf({ ...site, cwd })
  // One that git does not ignore has come along, and still leads to the user's files.
  for (const root of [start, end])
    for (const name of environments) rmSync(join(root, name), { recursive: true, force: true })
  // Tasks that were made earlier hold tests, and perhaps answers.
  for (const root of [start, end])
    for (const task of filesIn(root)
      .filter((name) => basename(name) === 'instruction.md')
      .map((name) => join(root, dirname(name))))
      if (task !== root && existsSync(join(task, 'tests/test.sh'))) rmSync(task, { recursive: true })
  const logged = new Set(timeline.flatMap(({ files }) => files.map(({ path }) => path)))
  const later = rewind(cwd, began, filesIn(start), logged, [start, end])

  const secrets = new WorkspaceSecrets(cwd, [...order.rules, ...rules], keys)
  const { removed, masked } = removeSecrets(secrets, [start, end])
  if (secrets.knownIn(check).length > 0)
    throw new RepriseError('USAGE', 'the check holds a secret, which would be saved. Have it read a variable.')
  const said = prompts.join('\n\n').replaceAll(`${cwd}/`, './')
  const instruction = maskSecrets(said, secrets.knownIn(said))

  const named = order.tests.map((path) => resolve(cwd, path))
  const unknown = named.find((path) => !isWithin(path, cwd) || !existsSync(join(end, relative(cwd, path))))
  if (unknown) throw new RepriseError('USAGE', `--test ${unknown} is not in the workspace that the session left.`)
  const isTest = (name: string): boolean =>
    !name.includes('__pycache__') && (TEST_FILE.test(name) || named.some((path) => isWithin(join(cwd, name), path)))
  const tests = filesIn(end).filter(isTest)
  const gone = filesIn(start).filter((name) => isTest(name) && !tests.includes(name))
  await copyFiles(end, tests, join(folder, 'tests/files'))
  writeFileSync(join(folder, 'tests/test.sh'), scriptFor(check, tests.length > 0, gone, environments))
  writeFileSync(join(folder, 'instruction.md'), `${instruction}\n`)
  for (const root of [start, end]) await copyDependencies(cwd, [...environments, ...packages], root)
  // Packages are public, and have keys for their own tests. An environment's settings and scripts are the user's.
  const isSetUp = (name: string): boolean =>
    environments.some((folder) => [folder, join(folder, 'bin')].includes(dirname(name)))
  const inSetUp = removeSecrets(secrets, [start, end], isSetUp)
  await saveWorkspace(start, join(folder, 'workspace'))

  const notes = [
    ...listing('Left out, since they may hold secrets', [...removed, ...inSetUp.removed]),
    ...listing(`Secrets are replaced with ${MASK} in`, [...masked, ...inSetUp.masked]),
    ...listing('Changed by others since the session began, and so as git had them then', later.restored),
    ...listing('Changed by others since the session began, but copied as they are now', later.unknown),
    ...(instruction === said ? [] : ['A secret is masked in instruction.md.']),
    ...(prompts.length > 1
      ? [`instruction.md joins ${count(prompts.length, 'prompt')}. Edit it into one request.`]
      : []),
    ...(hasImages ? ['The images of the prompt are left out.'] : []),
  ]
  return { hidden: tests.filter((name) => logged.has(name)), notes }
}

async function survey(
  store: SessionStore,
  id: string,
): Promise<{ prompts: string[]; began: number; last: number; rules: string[]; hasImages: boolean }> {
  const [prompts, rules]: [string[], string[]] = [[], []]
  let [began, last, hasImages] = [0, 0, false]
  for await (const { type, data, seq, time } of eventsOf(store, id)) {
    last = seq
    if (type === 'turn/start') began ||= time
    if (type === 'session/settings') rules.push(...data.rules.deny, ...data.rules.ask)
    if (type !== 'user/message' || data.source !== 'user') continue
    prompts.push(data.content.trim())
    hasImages ||= Boolean(data.images?.length)
  }
  return { prompts, began, last, rules, hasImages }
}

function removeSecrets(
  secrets: WorkspaceSecrets,
  roots: readonly string[],
  isChosen: (name: string) => boolean = () => true,
): { removed: string[]; masked: string[] } {
  const [removed, masked]: [string[], string[]] = [[], []]
  const files = roots.flatMap((root) =>
    filesIn(root)
      .filter(isChosen)
      .map((name) => ({ name, path: join(root, name), kind: secrets.kindOf(name) })),
  )
  // The session may have changed a secret, so the workspace of today does not have them all.
  for (const { name, path, kind } of files) if (kind) secrets.learn(name, kind, readFileSync(path))
  for (const { name, path, kind } of files) {
    const bytes = readFileSync(path)
    const text = bytes.toString()
    const isText = Buffer.from(text).equals(bytes)
    const found = [...secrets.knownIn(text), ...(isText ? writtenIn(name, text) : [])]
    if (!kind && found.length === 0) continue
    const { mode } = entryAt(path) ?? {}
    rmSync(path)
    if (kind || !isText) removed.push(name)
    else {
      writeFileSync(
        path,
        found.reduce((rest, value) => rest.replaceAll(value, MASK), text),
        { mode },
      )
      masked.push(name)
    }
  }
  return { removed, masked }
}

/** The secrets of an ordinary file. A value that only looks random is more often a hash, which the task needs. */
function writtenIn(file: string, text: string): string[] {
  if (text.length > MAX_FILE_BYTES) return []
  const named = secretsInFile(file, 'settings', text).filter(
    ({ name, value }) => namesSecret(name) && looksRandom(value),
  )
  return [...named, ...privateKeys(file, text)].map(({ value }) => value)
}

/** tar replaces a link of the model's, which cp would write through. */
function scriptFor(check: string, hasTests: boolean, gone: readonly string[], environments: readonly string[]): string {
  const restore = [
    '# The tests are put back as the session left them, whatever the model did to them.',
    'tar -cf - -C "$(dirname "$0")/files" . | tar -xmof - || exit',
  ]
  const remove = gone.map((name) => `rm -f -- ${shellWord(name)}`)
  // The user's own PATH would lead to the original, if the environment is active.
  const used =
    environments.find((name) => process.env.VIRTUAL_ENV?.endsWith(`/${name}`)) ??
    environments.find((name) => dirname(name) === '.')
  const activate = used ? [`export VIRTUAL_ENV="$PWD"/${shellWord(used)}; PATH="$VIRTUAL_ENV/bin:$PATH"`] : []
  return ['#!/usr/bin/env bash', ...(hasTests ? restore : []), ...remove, ...activate, check, ''].join('\n')
}

async function tryCheck(harness: Harness, { folder, signal }: Order, cwd: string, copies: string): Promise<Ran> {
  const { tasks, secret } = await readSuite(folder)
  const settings = { cwd, mode: 'auto' } as const
  const ran = await runTests(harness, settings, tasks[0] as Task, { secret, copies }, { signal, timeoutMs: CHECK_MS })
  signal.throwIfAborted()
  return ran
}

/** A sentence that names the first of `files`, or none if there are none. */
export function listing(lead: string, files: readonly string[]): string[] {
  return files.length > 0 ? [`${lead}: ${someOf([...new Set(files)], SHOWN)}`] : []
}
