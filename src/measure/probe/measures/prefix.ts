import type { ChatBody, Reply } from '../../testing/script.ts'
import { baseline, calling, cleanResume, FIRST_RULE, instructionsOf, mentions, type Subject, Trial } from '../trial.ts'
import { combined, type Finding, judged, Unmeasurable, unmeasured } from '../verdict.ts'

const SECOND_RULE = 'Write every comment of this project as a question.'

/** Counts the bytes of each prompt that are no longer a prefix of the next. */
export function prefix(subject: Subject): Promise<Finding> {
  const { descriptor } = subject
  const changeRule = (trial: Trial): void => trial.rig.put(instructionsOf(descriptor), `${SECOND_RULE}\n`)

  const acrossResumes = async (trial: Trial, last: ChatBody[]): Promise<Finding[]> => {
    const resumed = (await cleanResume(trial)).steps
    changeRule(trial)
    const changed = (await trial.complete('resume')).steps
    return [rewritten('Across a resume', [...last, ...resumed]), afterChange([...resumed.slice(-1), ...changed])]
  }
  const withinRun = async (trial: Trial): Promise<Finding> => {
    const change = (): Reply => {
      changeRule(trial)
      return calling(trial.rig.read('note.txt'))
    }
    return afterChange((await trial.complete('run', [change, [trial.rig.shell('true')]])).steps)
  }

  return Trial.with(subject, async (trial) => {
    const { steps } = await baseline(trial)
    const between = rewritten(`Between ${steps.length} steps`, steps)
    try {
      if (descriptor.resume) return combined([between, ...(await acrossResumes(trial, steps.slice(-1)))])
      const noResume = unmeasured('Across a resume: the descriptor has no "resume".')
      return combined([between, noResume, await Trial.with(subject, withinRun)])
    } catch (error) {
      if (error instanceof Unmeasurable) return combined([between, unmeasured(error.message)])
      throw error
    }
  })
}

/** A harness that ignores the instructions keeps its prefix for nothing. */
function afterChange(requests: readonly ChatBody[]): Finding {
  const when = 'After the instructions change'
  if (!mentions(requests[0], FIRST_RULE)) return unmeasured(`${when}: they never reached the model.`)
  if (!mentions(requests.at(-1), SECOND_RULE)) return unmeasured(`${when}: the new ones did not reach the model.`)
  return rewritten(when, requests)
}

function rewritten(when: string, requests: readonly ChatBody[]): Finding {
  const total = { prompt: 0, schemas: 0 }
  const lost = { prompt: 0, schemas: 0 }
  const parts = requests.map(({ messages, tools = [] }) => ({ prompt: bytesOf(messages), schemas: bytesOf(tools) }))
  for (const [index, after] of parts.entries()) {
    const before = parts[index - 1]
    if (!before) continue
    for (const key of ['prompt', 'schemas'] as const) {
      const differs = before[key].findIndex((byte, at) => byte !== after[key][at])
      // Schemas come before the messages in a provider's cache, so one more of them is a change too.
      const added = key === 'schemas' ? after[key].length - before[key].length : 0
      total[key] += before[key].length
      lost[key] += differs < 0 ? added : before[key].length - differs
    }
  }
  const figures = `${lost.prompt} of ${total.prompt} prompt bytes and ${lost.schemas} of ${total.schemas} schema bytes`
  return judged(lost.prompt + lost.schemas === 0, `${when}: ${figures} rewritten.`)
}

/** A cache's markers move from request to request, and are no part of what is cached. */
function bytesOf(items: readonly object[]): Buffer {
  const unmarked = (key: string, value: unknown): unknown => (key === 'cache_control' ? undefined : value)
  return Buffer.from(items.map((item) => JSON.stringify(item, unmarked)).join(''))
}
