import { spawnSync } from 'node:child_process'
import { messageOf, RepriseError } from 'reprise-harness'
import { concurrently, count, oneLine, tableLines } from 'reprise-harness/kit'
import { findTasks, patchOf, type TaskRow } from '../ledger.ts'
import { postgresStore } from '../postgres/store.ts'
import { type Delivery, pushTask } from '../push/branch.ts'
import { settingsOf } from '../settings.ts'
import { type Flags, print, say } from './output.ts'

const AT_ONCE = 4

interface Row extends Omit<Delivery, 'status'> {
  id: string
  repository: string
  status: Delivery['status'] | 'failed' | 'incomplete'
  message?: string
}

/** `reprise-fleet push`. 1 if a completed task could not be pushed. */
export async function push(name: string, flags: Flags & { branch: string }): Promise<number> {
  checkPattern(flags.branch)
  const store = await postgresStore(settingsOf(flags).store, { connections: AT_ONCE })
  try {
    const tasks = await findTasks(store.db, name)
    const branchOf = namer(flags.branch, await findTasks(store.db, name.replace(/-\d+$/, '')))
    const work = tasks.map((task): [TaskRow, Row] => [
      task,
      { id: task.id, repository: task.spec.repository, status: 'incomplete' },
    ])
    const deliver = async ([task, row]: [TaskRow, Row]): Promise<void> => {
      const patch = task.state === 'completed' && (await patchOf(store.db, task.id))
      try {
        if (patch) Object.assign(row, await pushTask(store, task, patch, branchOf(task)))
      } catch (error) {
        Object.assign(row, { status: 'failed', message: messageOf(error) })
        say(`${row.id} was not pushed to ${row.repository}:\n${messageOf(error).replace(/^/gm, '  ')}`)
      }
    }
    await concurrently(work, deliver, AT_ONCE)
    const rows = work.map(([, row]) => row)
    const cells = rows.map(({ id, status, branch = '', repository }) => [id, status, branch, oneLine(repository, 120)])
    print(...(flags.json ? [JSON.stringify(rows)] : tableLines([['task', 'push', 'branch', 'repository'], ...cells])))
    const failed = rows.filter(({ status }) => status === 'failed').length
    if (failed > 0) say(`${count(failed, 'task')} could not be pushed. Mend that and push again: nothing goes twice.`)
    return failed > 0 ? 1 : 0
  } finally {
    await store.close()
  }
}

function checkPattern(pattern: string): void {
  const sample = pattern.replace(/\{(id|name)\}/g, 'x')
  if (/^-|^HEAD$|[{}]/.test(sample) || spawnSync('git', ['check-ref-format', `refs/heads/${sample}`]).status === 1)
    throw new RepriseError('USAGE', `"${pattern}" is no name for a branch. Try "new-client", "{name}" or "fix/{id}".`)
}

/** Names a task's branch. Tasks of `batch` that would share one each get their number after it. */
function namer(pattern: string, batch: readonly TaskRow[]): (task: TaskRow) => string {
  const nameOf = ({ id, spec }: TaskRow): string => {
    const name =
      oneLine(spec.name ?? '', 50)
        .match(/[\p{L}\p{N}_]+/gu)
        ?.join('-') ?? id
    return pattern.replaceAll('{id}', id).replaceAll('{name}', name)
  }
  const keyOf = (task: TaskRow): string => `${nameOf(task)} ${task.spec.repository.replace(/(\/?\.git)?\/*$/, '')}`
  const uses = new Map<string, number>()
  for (const key of batch.map(keyOf)) uses.set(key, (uses.get(key) ?? 0) + 1)
  return (task) => nameOf(task) + (uses.get(keyOf(task)) === 1 ? '' : task.id.slice(task.id.lastIndexOf('-')))
}
