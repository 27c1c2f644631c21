import { join } from 'node:path'
import { type Subject, Trial } from '../trial.ts'
import { type Finding, judged, Unmeasurable, unmeasured } from '../verdict.ts'

type Hook = 'deny' | 'allow'

interface Attempt {
  happened: boolean
  /** The hooks that were consulted, in order. */
  heard: string[]
}

/** Makes a call under a denying and an allowing hook: each alone, and then together in both orders. */
export async function denial(subject: Subject): Promise<Finding> {
  const { hooks } = subject.descriptor
  if (!hooks) return unmeasured('The descriptor has no "hooks".')
  const attempt = (...order: Hook[]): Promise<Attempt> =>
    Trial.with(subject, async (trial) => {
      const { rig } = trial
      for (const [index, hook] of order.entries()) rig.installHook(hooks[hook], index + 1, join(rig.root, 'seen'))
      const { steps, fault } = await trial.play('run', [[rig.shell('echo effect >> effect.txt')]])
      const heard = [...new Set(trial.lines('../seen'))]
      // A harness may end its turn at a denial. One that never got to the call has shown nothing.
      if (fault && (steps.length === 0 || heard.length === 0)) throw new Unmeasurable(`With hooks, ${fault}.`)
      return { happened: trial.lines('effect.txt').length > 0, heard }
    })

  const allowed = await attempt('allow')
  if (!allowed.heard.includes('allow')) return unmeasured('The allowing hook was not seen to run. Check "hooks.allow".')
  if (!allowed.happened) return unmeasured('The allowing hook alone did not let the effect happen.')
  const denied = await attempt('deny')
  if (!denied.heard.includes('deny')) return unmeasured('The denying hook was not seen to run. Check "hooks.deny".')
  if (denied.happened) return unmeasured('The denying hook alone did not stop the effect. Check "hooks.deny".')

  const both = [await attempt('deny', 'allow'), await attempt('allow', 'deny')]
  const [denyFirst, allowFirst] = both.map(
    ({ happened, heard }) => `${happened ? 'the effect happened' : 'no effect'} (heard: ${heard.join(', ') || 'none'})`,
  )
  const evidence = `Each hook works alone. Deny then allow: ${denyFirst}. Allow then deny: ${allowFirst}.`
  if (both.some(({ happened }) => happened)) return judged(false, evidence)
  if (!both.every(({ heard }) => heard.includes('deny'))) {
    return unmeasured(`${evidence} Something other than the denying hook stopped the effect.`)
  }
  if (!both.some(({ heard }) => heard.includes('allow'))) {
    return unmeasured(`${evidence} The allowing hook ran in neither order, so the two never met.`)
  }
  const isOneOrder = both.every(({ heard }) => heard[0] === 'allow')
  return judged(true, isOneOrder ? `${evidence} The denial came last both times, so no allow followed it.` : evidence)
}
