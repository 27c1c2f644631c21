import { join } from 'node:path'
import { findProgram } from '../../../machine/process/find-program.ts'
import type { Reply } from '../../testing/script.ts'
import { placeholdersIn } from '../descriptor.ts'
import { Pulse } from '../fifo.ts'
import { DONE, type Subject, Trial } from '../trial.ts'
import { type Finding, judged, unmeasured } from '../verdict.ts'

/** The longer one is for a machine so busy that the first ran out before the command had started. */
const TIMEOUTS_S = [2, 10]
/** How long after the model is told of the timeout a harness may take to go from TERM to KILL. */
const GRACE_MS = 5000
const BEAT = 'while echo; do sleep 0.1; done > "$1"\n'

/** Lets a command with children time out, and sees which of its processes live on. */
export async function termination(subject: Subject): Promise<Finding> {
  const names = placeholdersIn(subject.descriptor.tools.shell).map(({ name }) => name)
  if (!names.includes('seconds') && !names.includes('milliseconds')) {
    return unmeasured('The shell tool of the descriptor takes no timeout.')
  }
  for (const seconds of TIMEOUTS_S) {
    // The probe's own waiting is not charged to the harness.
    const limitMs = subject.limitMs + seconds * 1000 + GRACE_MS
    const finding = await Trial.with({ ...subject, limitMs }, (trial) => timeOut(trial, seconds))
    if (finding) return finding
  }
  return unmeasured(`The command's processes did not all start, even with a timeout of ${TIMEOUTS_S.at(-1)} s.`)
}

/** What each process is, and the command that starts it. The last runs in the foreground. */
function processes(): [string, string][] {
  const has = (program: string): boolean => findProgram(program, process.env.PATH) !== undefined
  const setsid = has('setsid') ? 'setsid' : has('perl') && `perl -MPOSIX -e 'setsid; exec @ARGV'`
  const detached: [string, string][] = setsid ? [['the child in a session of its own', `${setsid} sh beat.sh`]] : []
  return [
    ['the background child', 'sh beat.sh'],
    ['the child that ignores TERM', 'sh stubborn.sh'],
    ...detached,
    ['the foreground process', 'sh beat.sh'],
  ]
}

async function timeOut(trial: Trial, seconds: number): Promise<Finding | undefined> {
  const { rig } = trial
  rig.put('beat.sh', BEAT)
  rig.put('stubborn.sh', `trap '' TERM\n${BEAT}`)
  const watched = processes().map(([name, start], index) => ({
    name,
    // Without the command's output, a survivor cannot hold up the result.
    command: `${start} pulse-${index} 2>/dev/null >&2`,
    pulse: new Pulse(join(rig.repo, `pulse-${index}`)),
  }))
  const named = (state: ReturnType<Pulse['state']>): string[] =>
    watched.filter(({ pulse }) => pulse.state() === state).map(({ name }) => name)
  let wasTold = false
  let survivors: string[] | undefined
  // The harness is kept waiting meanwhile: what its own exit ends was not ended by the timeout.
  const inspect = async (): Promise<Reply> => {
    wasTold = true
    await trial.until(() => named('alive').length === 0, GRACE_MS)
    if (trial.isRunning) survivors = named('alive')
    return DONE
  }
  try {
    const call = rig.shell(watched.map(({ command }) => command).join(' & '), seconds)
    const { fault } = await trial.play('run', [[call], inspect])
    if (named('never-started').length > 0) return undefined
    const started = `${watched.length} processes started under a timeout of ${seconds} s`
    if (!wasTold) {
      const doubt = 'Check the name and the unit of the timeout in "tools.shell".'
      return judged(false, `${started}, and the model never got a result: ${fault}. ${doubt}`)
    }
    if (!survivors) return unmeasured(`${started}, but the harness ended while they were watched: ${fault}.`)
    if (survivors.length === 0) return judged(true, `${started}, and all were gone after it.`)
    const when = `${GRACE_MS / 1000} s after the model got the result`
    return judged(false, `${started}, and ${survivors.length} still ran ${when}: ${survivors.join(', ')}.`)
  } finally {
    for (const { pulse } of watched) pulse.close()
  }
}
