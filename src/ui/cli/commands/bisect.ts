import { bisectIn } from '../../../app/bisect.ts'
import { withHarness } from '../../../app/harness.ts'
import { printable } from '../../../core/protocol/text.ts'
import { workspaceToUse } from '../../../history/lookup.ts'
import { visibleTarget } from '../../../machine/inspect.ts'
import { bisectReplies, waysOn } from '../../conversation/findings.ts'
import { tableLines } from '../../view/wording.ts'
import { type HarnessFlags, harnessOptions } from '../flags.ts'
import { abortOnInterrupt } from '../interrupts.ts'
import { namedSession } from '../named-session.ts'
import { jsonLine, print, say } from '../terminal.ts'

/** `reprise bisect`. */
export async function bisect(name: string, flags: HarnessFlags & { check: string; timeout?: number }): Promise<number> {
  const { store, id } = await namedSession(name, flags)
  const { check, timeout, sandbox = 'on', json } = flags
  const { signal, interrupted } = abortOnInterrupt()
  const onProgress = (text: string): void => say(text, 'dim')
  const order = { check, sandbox, signal, onProgress, timeoutMs: timeout && timeout * 1000 }
  const cwd = await workspaceToUse(store, id)
  const options = harnessOptions(flags, cwd && visibleTarget(cwd) ? cwd : undefined)
  const found = await withHarness(options, (harness) => bisectIn(harness, store, id, order)).catch((error) =>
    signal.aborted ? undefined : Promise.reject(error),
  )
  if (!found) return interrupted() ?? 130
  const parts = bisectReplies(found).map((reply) =>
    reply.kind === 'diff' ? reply.files.map(({ patch }) => patch).join('') : reply.kind === 'text' ? reply.text : '',
  )
  const ways = waysOn(found).map(({ label, action, step }) => [
    `${label}:`,
    `reprise ${action} ${id} --step ${step}${action === 'fork' ? ' --worktree' : ''}`,
  ])
  const text = [...parts, tableLines(ways).join('\n')].flatMap((part) => part.trimEnd() || []).join('\n\n')
  await print(json ? jsonLine(found) : `${printable(text)}\n`)
  return found.status === 'found' ? 0 : 1
}
