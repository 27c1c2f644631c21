import { createHash } from 'node:crypto'
import { createReadStream, readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs'
import { basename, join, relative } from 'node:path'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import { commonDirOf, gitDirOf } from '../../machine/git-dirs.ts'
import { lineage, visibleTarget } from '../../machine/inspect.ts'
import { realPath } from '../../machine/paths.ts'

/** Its paths are real ones. */
export interface Task {
  name: string
  instruction: string
  workspace: string
  /** The folder of test.sh. */
  tests: string
  /** That folder, and where its links lead. */
  secret: string[]
  /** Differs once any of its files does. */
  digest: string
}

export interface Suite {
  folder: string
  tasks: Task[]
  /** Every place where the tests can be found. */
  secret: string[]
}

const FORMAT = 'A task is a folder with instruction.md, workspace/ and tests/test.sh.'

/** The tasks in the real path `folder`, or the one that it is. It fails with the faults of all that are malformed. */
export async function readSuite(folder: string): Promise<Suite> {
  const names = readdirSync(folder).filter((name) => !name.startsWith('.'))
  const folders = names.includes('instruction.md')
    ? [folder]
    : names.map((name) => join(folder, name)).filter((path) => !visibleTarget(path)?.isFile())
  if (folders.length === 0) throw new RepriseError('USAGE', `${folder} holds no task. ${FORMAT}`)
  const tasks: Task[] = []
  const faults: string[] = []
  for (const path of folders.sort()) {
    await readTask(path).then(
      (task) => tasks.push(task),
      (error) => faults.push(`  ${basename(path)}: ${messageOf(error)}`),
    )
  }
  if (faults.length > 0) {
    throw new RepriseError('USAGE', `nothing was run, since these are malformed:\n${faults.join('\n')}\n${FORMAT}`)
  }
  const places = [folder, ...folders.map(realPath), ...tasks.flatMap(({ secret }) => secret)]
  // Tests that were committed are in git's objects too.
  const gitDirs = [...new Set(places.flatMap(lineage))].flatMap((path) => gitDirOf(path) ?? []).map(commonDirOf)
  const outside = [...places, ...gitDirs].filter((path) => !isWithin(path, folder))
  return { folder, tasks, secret: [...new Set([folder, ...outside])] }
}

async function readTask(folder: string): Promise<Task> {
  const missing = ['instruction.md', 'workspace/', 'tests/test.sh'].filter((name) => {
    const found = visibleTarget(join(folder, name))
    return !(name.endsWith('/') ? found?.isDirectory() : found?.isFile())
  })
  if (missing.length > 0) throw new Error(`it has no ${missing.join(' and no ')}`)
  const textOf = (name: string): string => {
    const text = readFileSync(join(folder, name), 'utf8').trim()
    if (text === '') throw new Error(`${name} is empty`)
    return text
  }
  const instruction = textOf('instruction.md')
  // An empty script would pass every attempt.
  textOf('tests/test.sh')

  const [workspace, tests] = [realPath(join(folder, 'workspace')), realPath(join(folder, 'tests'))]
  const hash = createHash('sha256').update(JSON.stringify(instruction))
  const paths = new Set([tests])
  const take = async (path: string, isLink: boolean, isTest: boolean): Promise<void> => {
    const found = isLink ? undefined : statSync(path)
    hash.update(JSON.stringify([relative(folder, path), found?.mode ?? readlinkSync(path)]))
    if (found?.isFile()) for await (const chunk of createReadStream(path)) hash.update(chunk)
    else if (found?.isDirectory()) {
      const entries = readdirSync(path, { withFileTypes: true })
      for (const entry of entries) await take(join(path, entry.name), entry.isSymbolicLink(), isTest)
    } else if (found) throw new Error(`${relative(folder, path)} is neither a file, a folder nor a link`)
    else if (isTest && visibleTarget(path)) paths.add(realPath(path))
  }
  await take(workspace, false, false)
  for (const path of paths) await take(path, false, true)
  if ([...paths].some((path) => isWithin(path, workspace))) throw new Error('its tests lie in workspace/')
  return { name: basename(folder), instruction, workspace, tests, secret: [...paths], digest: hash.digest('hex') }
}
