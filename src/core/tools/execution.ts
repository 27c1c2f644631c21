import { codeOf, messageOf, RepriseError, type Termination } from '../protocol/errors.ts'
import { asLogged } from '../protocol/json.ts'
import { areImages, IMAGES_FAULT } from '../protocol/messages.ts'
import { schemaFault } from '../protocol/plain-schema.ts'
import { AFTERMATH } from '../protocol/remarks.ts'
import { follow, narrowed, sharedController, untilAborted, within } from '../protocol/signals.ts'
import type { Tool, ToolCall, ToolContext, ToolResult } from '../protocol/tools.ts'
import type { CallSession } from './call-session.ts'
import { failed, fromError, NOT_RUN } from './results.ts'
import type { SubCalls } from './sub-calls.ts'

/** How long a tool has to return once its signal has fired, unless it asks for longer. */
const GRACE_MS = 1000

/** Takes a dispatched call through the wrappers, its body, `tools/post-execute` and `finalizeContent`. */
export async function execute(
  session: CallSession,
  tool: Tool,
  call: ToolCall,
  subCalls: SubCalls,
): Promise<ToolResult> {
  const result = await throughWrappers(session, tool, call, subCalls)
  try {
    const final = session.hooks.isHeard('tools/post-execute') ? await postProcessed(session, call, result) : result
    const content = tool.finalizeContent?.(Object.freeze(final), call.arguments) ?? final.content
    for (const { blob } of final.images ?? []) await call.agent.blobs.get(blob)
    return checked(content === final.content ? final : { ...final, content }, tool.name)
  } catch (error) {
    // The plugin that failed may be the one that removes secrets from results.
    const withheld = failed('RESULT_WITHHELD', `The call ran, but its result is withheld: ${messageOf(error)}`)
    return { ...withheld, termination: result.termination }
  }
}

async function postProcessed({ hooks }: CallSession, call: ToolCall, result: ToolResult): Promise<ToolResult> {
  const processing = hooks.waterfall(
    'tools/post-execute',
    Object.assign({}, call, { result }),
    (input) => input.result,
    {
      inward: (current, replacement, plugin) => ({
        ...current,
        result: checked(replacement.result ?? current.result, plugin),
      }),
      outward: checked,
    },
  )
  const processed = await withGrace(processing, call.signal, GRACE_MS)
  if (!processed) throw new Error('the turn was stopped')
  // Whether work may still be running is a fact, and no plugin's to change.
  // A program reads the value, so content that a plugin replaced must not live on there.
  const stale =
    processed.content !== result.content &&
    !processed.content.startsWith(result.content) &&
    processed.value === result.value
  return Object.assign({}, processed, { value: stale ? undefined : processed.value, termination: result.termination })
}

async function throughWrappers(
  session: CallSession,
  tool: Tool,
  call: ToolCall,
  subCalls: SubCalls,
): Promise<ToolResult> {
  const controller = sharedController()
  const unfollow = follow(call.signal, controller)
  const running = new Set<Promise<ToolResult>>()
  const body = ({ signal }: ToolCall): Promise<ToolResult> => {
    const work = runBody(tool, call, contextOf(call, signal, subCalls)).finally(() => running.delete(work))
    running.add(work)
    return work
  }
  const wrapped = session.hooks
    .waterfall('tools/execute', Object.assign({}, call, { signal: controller.signal }), body, {
      inward: (current, replacement) => ({ ...current, signal: narrowed(current.signal, replacement.signal) }),
      outward: checked,
    })
    .catch(fromError)
  const result = await withGrace(wrapped, call.signal, (tool.graceMs ?? GRACE_MS) + GRACE_MS)
  unfollow()
  // A wrapper may return while the body runs, or call `next` later. Neither may outlast the result.
  controller.abort(SETTLED)
  const late = running.size > 0 ? (await Promise.all(running))[0] : undefined
  if (!result) return interrupted(call.signal.reason, 'abandoned', undefined)
  return late ? { ...result, termination: late.termination } : result
}

const SETTLED = new RepriseError('ABORTED', 'the call already has its result')

function contextOf({ agent, callId, intents }: ToolCall, signal: AbortSignal, subCalls: SubCalls): ToolContext {
  const progress = (text: string): void => agent.notify({ type: 'progress', callId, text })
  return {
    agent,
    cwd: agent.cwd,
    callId,
    signal,
    intents,
    progress,
    call: (name, args) => subCalls.make(name, args, signal),
  }
}

async function runBody(tool: Tool, call: ToolCall, context: ToolContext): Promise<ToolResult> {
  const { signal } = context
  if (signal.aborted) return NOT_RUN
  const result = await withGrace(valueToResult(tool, call, context).catch(fromError), signal, tool.graceMs ?? GRACE_MS)
  if (result && !signal.aborted) return result
  return interrupted(signal.reason, result ? (result.termination ?? 'stopped') : 'abandoned', result)
}

async function valueToResult(tool: Tool, { arguments: args }: ToolCall, context: ToolContext): Promise<ToolResult> {
  const value = await tool.execute(args, context)
  const fault = tool.output && (await schemaFault(tool.output, value))
  if (fault) return failed('INVALID_OUTPUT', `${tool.name} ran, but its output does not fit its schema: ${fault}.`)
  const rendered = tool.render ? tool.render(value, args) : value
  const details = tool.details?.(value, args)
  if (tool.render && typeof rendered === 'object') {
    return checked({ isError: false, ...rendered, value, details } as ToolResult, tool.name)
  }
  return {
    isError: false,
    content: typeof rendered === 'string' ? rendered : (JSON.stringify(rendered) ?? ''),
    value,
    details,
  }
}

/** The outcome of `work`, or `undefined` if it is still going `graceMs` after the signal fired. */
function withGrace<T>(work: Promise<T>, signal: AbortSignal, graceMs: number): Promise<T | undefined> {
  return untilAborted(work, signal).catch(() => within(work, graceMs))
}

function interrupted(reason: unknown, termination: Termination, late: ToolResult | undefined): ToolResult {
  const isOurTimeout = codeOf(reason) === 'TOOL_TIMEOUT'
  const isTimeout = isOurTimeout || (reason instanceof Error && reason.name === 'TimeoutError')
  const cause = isOurTimeout ? messageOf(reason) : isTimeout ? 'The call timed out.' : 'The call was cancelled.'
  const output = late && late.content !== messageOf(reason) ? late.content : ''
  const content = `${output}\n\n${cause} ${AFTERMATH[termination]}`.trimStart()
  return { ...failed(isTimeout ? 'TOOL_TIMEOUT' : 'ABORTED', content), termination, details: late?.details }
}

/** `result`, if the log can hold it. A plugin's mistake must fail one call, not the session. */
function checked(result: ToolResult, from: string): ToolResult {
  const { content, images, isError, details } = result
  const fault = typeof content !== 'string' ? 'content must be a string' : images && !areImages(images) && IMAGES_FAULT
  if (fault) throw new RepriseError('PLUGIN_FAILED', `"${from}" gave a bad result: its ${fault}.`)
  const logged = details && (Object.isFrozen(details) ? details : asLogged(details))
  // V8 is slow to copy a leading spread that meets many shapes, and every result comes through here several times.
  return Object.assign({}, result, { isError: isError === true, details: logged })
}
