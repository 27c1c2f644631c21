import { eventsOf } from 'reprise-harness'
import { oneLine, printable, sha256 } from 'reprise-harness/kit'
import type { TaskRow } from '../ledger.ts'
import type { PostgresStore } from '../postgres/store.ts'
import { confirm, offer, pushOf, withdraw } from './record.ts'
import { ScratchRepository } from './repository.ts'

const MAX_QUOTED = 4000

/** `present`: an earlier push has done it. */
export interface Delivery {
  status: 'pushed' | 'present' | 'unchanged'
  branch?: string
  commit?: string
}

/** Brings a completed task's branch up to its `patch`. It is safe to run twice, at once, or after a kill. */
export async function pushTask(store: PostgresStore, task: TaskRow, patch: Buffer, wanted: string): Promise<Delivery> {
  const { db } = store
  const { id, spec, base } = task
  const digest = sha256(patch)
  const known = await pushOf(db, id)
  // The remote is not asked: a branch that was merged and deleted must not come back.
  if (known.pushed?.digest === digest)
    return { status: 'present', branch: known.pushed.branch, commit: known.pushed.commit }
  if (!base || (patch.length === 0 && !known.branch)) return { status: 'unchanged' }

  return ScratchRepository.with(spec.repository, base, async (repository) => {
    const tree = await repository.treeWith(patch)

    /** Where the remote has `branch`, and the newest commit of ours on it. */
    async function look(branch: string): Promise<{ tip?: string; ours?: string }> {
      const tip = await repository.tipOf(branch)
      // Only now, so that it has the commit of a push that runs beside this one.
      const { offered } = await pushOf(db, id)
      if (!tip || offered.length === 0) return { tip }
      const commits = await repository.commitsOn(branch)
      return { tip: commits[0] || tip, ours: commits.find((commit) => offered.includes(commit)) }
    }

    async function deliver(refusal?: unknown): Promise<Delivery> {
      const record = await pushOf(db, id)
      const branch = record.branch ?? wanted
      const done = async (status: Delivery['status'], commit: string): Promise<Delivery> => {
        await confirm(db, id, { branch, commit, digest })
        return { status, branch, commit }
      }
      const { tip, ours } = await look(branch)
      if (ours && (await repository.treeOf(ours)) === tree) return done('present', ours)
      if (refusal || tip !== ours) {
        if (!ours) await withdraw(db, id, branch)
        if (refusal) throw refusal
        throw new Error(
          ours || record.pushed
            ? `someone else has changed ${branch} since it was pushed, so it stays as it is. Apply the patch by hand.`
            : `it has a branch ${branch} that is not this task's. Name another with --branch.`,
        )
      }
      if (!tip && patch.length === 0) return { status: 'unchanged' }
      const commit = await repository.commit(tree, tip ?? (base as string), await messageOf(store, task, Boolean(tip)))
      if (!(await offer(db, id, branch, commit))) return deliver()
      // A push beside this one may have won, or only the answer been lost, so the remote is asked once more.
      return repository.push(commit, branch, tip).then(() => done('pushed', commit), deliver)
    }

    return deliver()
  })
}

/** The prompts and the answer are indented, so that no line of them passes for a trailer or for part of a diff. */
async function messageOf(store: PostgresStore, { id, spec, result }: TaskRow, isOnTop: boolean): Promise<string> {
  const prompts: string[] = []
  for await (const { type, data } of eventsOf(store, id))
    if (type === 'user/message' && data.source === 'user') prompts.push(data.content)
  const asked = isOnTop ? prompts.slice(-1) : prompts
  const subject = (!isOnTop && spec.name ? `${spec.name}: ` : '') + (asked[0] ?? '').trim().split('\n')[0]
  const quoted = (heading: string, text = ''): string[] => {
    const cut = text.length > MAX_QUOTED ? `${text.slice(0, MAX_QUOTED)}…` : text
    return text.trim() ? [`${heading}:\n\n${printable(cut.trim()).replace(/^(?=.)/gm, '    ')}`] : []
  }
  const body = [...asked.flatMap((text) => quoted('Prompt', text)), ...quoted('Answer', result?.answer)]
  return `${[printable(oneLine(subject, 72)), ...body, `Reprise-Task: ${id}`].join('\n\n')}\n`
}
