import { count } from 'reprise-harness/kit'
import { addBatch } from '../ledger.ts'
import { readTasks } from '../tasks-file.ts'
import { withEngine } from '../temporal.ts'
import { type Flags, print, say, withFleet } from './output.ts'
import { watch } from './status.ts'

interface SubmitFlags extends Flags {
  name?: string
  concurrency: number
  budget?: number
  heartbeat: number
  watch?: boolean
}

/** `reprise-fleet submit`. Only the batch's id goes to stdout. */
export async function submit(file: string, flags: SubmitFlags): Promise<number> {
  const tasks = await readTasks(file)
  const { name = '', concurrency, budget = null, heartbeat } = flags
  return withFleet(flags, async (db, settings) => {
    const { batch, isNew } = await withEngine(settings, async (engine) => {
      const added = await addBatch(db, tasks, { name, concurrency, budget, heartbeatMs: heartbeat * 1000 })
      // Also for a known batch, whose first submit may have died just here.
      await engine.start(added.batch)
      return added
    })
    say(
      isNew
        ? `Submitted ${count(batch.size, 'task')}. To follow them: reprise-fleet status ${batch.id} --watch`
        : `These tasks were submitted before, and keep the flags that they had. To go on with what did not complete: reprise-fleet retry ${batch.id}\nTo run them all anew, give another --name.`,
    )
    if (flags.watch) return watch(db, settings, batch.id, flags)
    print(flags.json ? JSON.stringify({ ...batch, isNew }) : batch.id)
    return 0
  })
}
