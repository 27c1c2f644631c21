import { count } from 'reprise-harness/kit'
import { cancelUnbegun, findTasks } from '../ledger.ts'
import { forgotten, withEngine } from '../temporal.ts'
import { type Flags, print, withFleet } from './output.ts'

/** `reprise-fleet cancel`: one task, or all of a batch that are open. */
export function cancel(name: string, flags: Flags): Promise<number> {
  return withFleet(flags, async (db, settings) => {
    const open = (await findTasks(db, name)).flatMap(({ id, result }) => (result ? [] : id))
    const begun = await withEngine(settings, async (engine) => {
      const left = await cancelUnbegun(db, open)
      const unknown: string[] = []
      for (const task of left) if (!(await engine.cancel(db, task))) unknown.push(task)
      // One that has ended meanwhile is unknown too, but no longer open.
      const [stranded] = await cancelUnbegun(db, unknown)
      if (stranded) throw forgotten(stranded)
      return left
    })
    const later = begun.length > 0 ? ` ${begun.length} had begun, and a worker closes each in its log.` : ''
    print(flags.json ? JSON.stringify({ cancelled: open, begun }) : `Cancelled ${count(open.length, 'task')}.${later}`)
    return 0
  })
}
