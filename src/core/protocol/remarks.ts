// The pipeline's own words in a result. They are for the model: an interface has the code and the termination.
import type { Termination } from './errors.ts'
import type { EventData } from './events.ts'

export const DENIED_LEAD = 'Denied: '
export const NOT_STARTED = 'This call was stopped before it started, and did nothing.'
export const AFTER_REJECTION =
  'This call did not run, because the user rejected an earlier one. Make it again only if it is still wanted.'

/** What ends the last line of an interrupted call's result. */
export const AFTERMATH: Record<Termination, string> = {
  killed: 'All its processes were ended.',
  stopped: 'It has stopped; what it did until then stands.',
  abandoned: 'It could not be stopped, and may still be running.',
}

/** A failed call's result, less those words. */
export function withoutRemarks({ content, code, termination }: EventData['tool/result']): string {
  if (content === NOT_STARTED || content === AFTER_REJECTION) return ''
  if (code === 'DENIED' && content.startsWith(DENIED_LEAD)) return content.slice(DENIED_LEAD.length)
  const isRemarked = termination && content.endsWith(AFTERMATH[termination])
  return isRemarked ? content.slice(0, Math.max(0, content.lastIndexOf('\n\n'))) : content
}
