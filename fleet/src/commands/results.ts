import { isUtf8 } from 'node:buffer'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { messageOf, RepriseError } from 'reprise-harness'
import { count, dollars, oneLine, tableLines } from 'reprise-harness/kit'
import { findTasks, patchOf } from '../ledger.ts'
import { type Flags, print, say, withFleet } from './output.ts'

/** `reprise-fleet results`. With `--json`, a task a line. */
export function results(name: string, flags: Flags & { out?: string }): Promise<number> {
  const { out, json } = flags
  return withFleet(flags, async (db) => {
    const rows = [['task', 'outcome', 'cost', 'files', 'name']]
    let saved = 0
    for (const { id, spec, state, base, cost, result } of await findTasks(db, name)) {
      const patch = await patchOf(db, id)
      const file = out && patch?.length ? save(join(out, `${id}.patch`), patch, out) : undefined
      if (file) saved++
      const files = patch?.toString('latin1').match(/^diff --git /gm)?.length ?? 0
      const inline =
        patch && !file ? (isUtf8(patch) ? { patch: `${patch}` } : { patchBase64: patch.toString('base64') }) : {}
      const { name, repository } = spec
      if (json) print(JSON.stringify({ id, name, repository, base, outcome: state, ...result, cost, file, ...inline }))
      const price = cost !== null ? dollars(cost) : result?.steps ? 'unknown' : ''
      rows.push([
        id,
        result?.code ? `${state} (${result.code})` : state,
        price,
        patch ? String(files) : '',
        oneLine(name ?? repository, 80),
      ])
    }
    if (!json) print(...tableLines(rows, [2, 3]))
    if (out) say(`Saved ${count(saved, 'patch', 'patches')} in ${out}. Apply one at its base commit, with "git apply".`)
    else if (!json) say('To save the patches, add --out DIR.')
    return 0
  })
}

function save(file: string, patch: Buffer, folder: string): string {
  try {
    mkdirSync(folder, { recursive: true })
    writeFileSync(file, patch)
    return file
  } catch (error) {
    throw new RepriseError('WRITE_FAILED', `${file} cannot be written (${messageOf(error)}). Name another --out.`)
  }
}
