import { isUtf8 } from 'node:buffer'
import { join } from 'node:path'
import { costText, count, oneLine, tableLines } from 'reprise-harness/kit'
import { findTasks, patchOf } from '../ledger.ts'
import { APART, ResultsFolder } from '../manifest.ts'
import { pushOf } from '../push/record.ts'
import { type Flags, print, say, withFleet } from './output.ts'

/** `reprise-fleet results`. With `--json`, a task a line. */
export function results(name: string, flags: Flags & { out?: string }): Promise<number> {
  const { out, json } = flags
  return withFleet(flags, async (db) => {
    const rows = [['task', 'outcome', 'cost', 'files', 'name']]
    const tasks = await findTasks(db, name)
    const folder = out ? new ResultsFolder(out, say) : undefined
    const saved = { good: 0, apart: 0 }
    for (const { id, spec, state, base, cost, result } of tasks) {
      const patch = await patchOf(db, id)
      const files = patch?.toString('latin1').match(/^diff --git /gm)?.length ?? 0
      const { name, repository } = spec
      const { branch, commit } = (await pushOf(db, id)).pushed ?? {}
      const { code, message, answer, setupChanged, atLeast } = result ?? {}
      const said = { code, message, answer, setupChanged, atLeast }
      const entry = { id, status: state, name, repository, base, files, ...said, cost, branch, commit }
      if (setupChanged && !json)
        say(
          `${id}: its set-up changed ${oneLine(setupChanged.join(', '), 200)}. The patch has only those that changed again.`,
        )
      const file = folder?.save(entry, patch)
      if (file) saved[state === 'completed' ? 'good' : 'apart']++
      const inline =
        patch && !file ? (isUtf8(patch) ? { patch: `${patch}` } : { patchBase64: patch.toString('base64') }) : {}
      if (json)
        print(JSON.stringify({ id, name, repository, base, outcome: state, ...result, cost, branch, file, ...inline }))
      const price = cost !== null ? costText(cost, result?.atLeast) : result?.steps ? 'unknown' : ''
      rows.push([
        id,
        result?.code ? `${state} (${result.code})` : state,
        price,
        patch ? String(files) : '',
        oneLine(name ?? repository, 80),
      ])
    }
    folder?.writeManifest()
    if (!json) print(...tableLines(rows, [2, 3]))
    if (out) {
      const apart = saved.apart > 0 ? `, and ${saved.apart} of tasks that did not complete in ${join(out, APART)}` : ''
      say(`Saved ${count(saved.good, 'patch', 'patches')} in ${out}${apart}. ${folder?.manifest} lists every task.`)
      say('Apply one at its base commit, with "git apply". To make branches of the good ones: reprise-fleet push')
    } else if (!json) say('To save the patches, add --out DIR.')
    return 0
  })
}
