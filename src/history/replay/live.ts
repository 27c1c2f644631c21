import { isUtf8 } from 'node:buffer'
import { cpSync, existsSync, lstatSync, mkdirSync, readFileSync, rmSync } from 'node:fs'
import { basename, join } from 'node:path'
import type { Plugin } from '../../core/agent/plugin.ts'
import type { Runtime } from '../../core/agent/runtime.ts'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import type { EventData } from '../../core/protocol/events.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import { type Intent, isPathIntent, isWithin } from '../../core/protocol/intents.ts'
import type { JsonObject } from '../../core/protocol/json.ts'
import { masksIn } from '../../core/protocol/masks.ts'
import type { Mode } from '../../core/protocol/settings.ts'
import type { ToolCall } from '../../core/protocol/tools.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { Slots } from '../../core/tools/slots.ts'
import { ProviderDirectory } from '../../core/wire/directory.ts'
import { withoutPlaces } from '../../machine/process/excerpt.ts'
import { listFiles, localSearcher } from '../../machine/ripgrep.ts'
import { MASK_KEY_FILE } from '../../machine/secrets/masker.ts'
import { isPlainPath } from '../../machine/snapshots/changes.ts'
import { makeTempFolder } from '../../machine/temp-folder.ts'
import { type Records, readRecords, remoteError } from '../checkpoints/records.ts'
import { materialise } from '../checkpoints/restore.ts'
import { writeVersions } from '../checkpoints/write.ts'
import { type Findings, playBack, type Today } from './playback.ts'
import type { Alongside } from './recorded-tools.ts'
import type { Recording } from './recording.ts'

/** The result of such a call depends on when it was cut off. */
const CUT_OFF = ['ABORTED', 'TOOL_TIMEOUT', 'OUTCOME_UNKNOWN']

type Result = EventData['tool/result']

/** The tools that can repeat a call, held to a scratch folder. */
interface LiveTools {
  /** The call's result, with paths as recorded. Nothing if the call cannot run here. */
  run(call: ToolCall, recorded: Result): Promise<Result | undefined>
  /** A result with every secret spelt alike: a recorded mask may be another home's, or the value itself. */
  comparable(text: string): string
  close(): Promise<void>
}

/** Opens a session with `plugin` and those of today's that may run, under the empty home `home`, so that no other loads. */
export type OpenTools = (place: { cwd: string; home: string; plugin: Plugin; sandbox: boolean }) => Promise<{
  runtime: Runtime
  /** Runs one turn. `deny` comes on top of the config's rules, and all are put through `move`. */
  run(mode: Mode, deny: readonly string[], move: (text: string) => string): Promise<unknown>
  close(): Promise<void>
}>

/** `12 ms`, `0.3s`, `1m2.5s`, and the `duration_ms: 4.2` of test runners. */
const DURATION = /\b(?:\d+m)?\d+(?:\.\d+)? ?(?:[nµum]?s|secs?|seconds?|minutes?)\b|(?<=duration_ms:? )[\d.]+/g
const MAX_SHOWN_BYTES = 1024 * 1024

interface LiveOptions {
  store: SessionStore
  id: string
  /** The folder to copy. With `true`, the workspace as it was. */
  from: true | string
  mask: readonly (string | RegExp)[]
  /** The log is an exported file, whose workspace is not this machine's. */
  isFile: boolean
  open: OpenTools
}

/** Plays a recording back with the tools running alongside in a scratch folder, and compares their results and files. */
export async function playLive(recording: Recording, today: Today, options: LiveOptions): Promise<Findings> {
  const { store, id, from, mask, isFile, open } = options
  const site = today.options
  const { cwd } = recording.settings
  const patterns = [...mask.map(compile), DURATION]
  const masked = (text: string): string => patterns.reduce((rest, one) => rest.replace(one, '[masked]'), text)
  const env = new ProviderDirectory(site).childEnvironment()
  const records = await readRecords(store, id)
  if (records.isRemote) throw remoteError('run the tools live', 'Replay it without --live-tools.')
  const base = isFile || !existsSync(records.cwd) ? site.cwd : records.cwd
  if (from === true && base !== records.cwd)
    site.warn(
      `The run was in ${records.cwd}. Files that it never changed are taken from ${base}; for another folder, give -C.`,
    )

  const root = makeTempFolder('reprise-replay-')
  const [folder, home] = [join(root, 'live', basename(cwd).replace(/^\.*$/, 'workspace')), join(root, 'home')]
  const rebuild = (seq: number, into: string): Promise<void> =>
    materialise(store, id, { seq, base }, into, { home, env })
  const filesIn = (tree: string): Promise<Map<string, string>> =>
    contentsOf(tree, env, (text) => masked(text.replaceAll(folder, () => cwd)))
  try {
    mkdirSync(home)
    // The recorded calls hold masks, which mean something only under the key that made them.
    if (existsSync(join(site.home, MASK_KEY_FILE))) cpSync(join(site.home, MASK_KEY_FILE), join(home, MASK_KEY_FILE))
    if (from === true) await rebuild(0, folder)
    else copy(from, folder)
    const before = await filesIn(folder)
    const changes = recordedChanges(recording, records, folder)
    const tools = await liveTools(recording, folder, home, open)
    const alongside: Alongside = async (call, { seq, call: made, result }, comparison) => {
      await changes.catchUp(call.callId)
      const got = result && (await tools.run(call, result))
      if (!got || !result) return changes.copyIn(call.callId)
      const compared = (text: string): string => masked(tools.comparable(text))
      const [recorded, replayed] = [compared(textOf(result)), compared(textOf(got))]
      const message = `the result of call ${call.callId} differs`
      if (recorded === replayed) comparison.checked.results++
      else comparison.diverge({ kind: 'result', message, seq, call: made, recorded, replayed })
    }
    const findings = await playBack(recording, today, alongside).finally(tools.close)
    if (findings.divergence) return findings

    await changes.catchUp()
    await rebuild(0, join(root, 'start'))
    await rebuild(changes.end, join(root, 'end'))
    const [start, end] = [await filesIn(join(root, 'start')), await filesIn(join(root, 'end'))]
    const after = await filesIn(folder)
    for (const file of [...new Set([...changed(start, end), ...changed(before, after)])].sort()) {
      const [recorded = '(no such file)', replayed = '(no such file)'] = [end.get(file), after.get(file)]
      const message = `the file ${file} ends up different`
      if (recorded === replayed) findings.checked.files++
      else findings.divergence ??= { kind: 'file', message, file, recorded, replayed }
    }
    return findings
  } finally {
    rmSync(root, { recursive: true, force: true, maxRetries: 3 })
  }
}

function compile(pattern: string | RegExp): RegExp {
  try {
    return new RegExp(pattern, typeof pattern === 'string' ? 'gm' : `${pattern.flags.replace('g', '')}g`)
  } catch (error) {
    throw new RepriseError('USAGE', `a mask is unusable (${messageOf(error)}). Give a JavaScript regular expression.`)
  }
}

function copy(from: string, to: string): void {
  const isCopied = (path: string): boolean => {
    const stats = lstatSync(path)
    // A `.git` that is no folder leads to a repository elsewhere, which commands would then change.
    return stats.isDirectory() || (basename(path) !== '.git' && (stats.isFile() || stats.isSymbolicLink()))
  }
  cpSync(from, to, { recursive: true, verbatimSymlinks: true, filter: isCopied })
}

function textOf({ isError, code, content, images = [] }: EventData['tool/result']): string {
  const failure = isError ? [`[failed${code ? `: ${code}` : ''}]`] : []
  return [...failure, content, ...images.map(({ blob }) => blob)].join('\n')
}

/** The files that are not ignored, each as text, or as its hash if it is large or binary. */
async function contentsOf(
  folder: string,
  env: Record<string, string>,
  normal: (text: string) => string,
): Promise<Map<string, string>> {
  const names: string[] = []
  await listFiles(localSearcher(env), { folder, signal: new AbortController().signal }, (name) => names.push(name))
  return new Map(
    names.map((name) => {
      const bytes = readFileSync(join(folder, name))
      const isText = bytes.length <= MAX_SHOWN_BYTES && isUtf8(bytes)
      return [name, isText ? normal(bytes.toString()) : `sha256:${sha256(bytes)}`]
    }),
  )
}

function changed(before: ReadonlyMap<string, string>, after: ReadonlyMap<string, string>): string[] {
  return [...before.keys(), ...after.keys()].filter((file) => before.get(file) !== after.get(file))
}

type Change = Records['timeline'][number]

/** Makes in a scratch folder the changes that no live tool makes: those of subagents, of undo, and of calls that use the record. */
interface RecordedChanges {
  /** The last event of the run. An undo after it is no part of it. */
  end: number
  /** Makes those that came before this call, or without one all that are left, and that are no call's of this session. */
  catchUp(callId?: string): Promise<void>
  /** Makes those of a call that did not run live. */
  copyIn(callId: string): Promise<void>
}

function recordedChanges({ calls, entries, blobs }: Recording, { timeline }: Records, folder: string): RecordedChanges {
  const dispatches = new Map(
    entries.flatMap(({ event: { type, data, seq } }) => (type === 'tool/dispatched' ? [[data.callId, seq]] : [])),
  )
  const end = [...dispatches.values()].reduce(
    (last, seq) => Math.max(last, seq),
    timeline.findLast(({ reversal }) => !reversal)?.seq ?? 0,
  )
  const left = new Set(timeline)
  let writing = Promise.resolve()

  function make(isDue: (change: Change) => boolean): Promise<void> {
    for (const change of [...left].filter(isDue)) {
      left.delete(change)
      const files = change.files.filter(({ path }) => isPlainPath(path))
      // What does not fit into the folder shows as a difference in a result or a file.
      writing = writing.then(() => writeVersions(folder, files, blobs)).catch(() => {})
    }
    return writing
  }

  return {
    end,
    catchUp(callId) {
      const until = callId === undefined ? end : (dispatches.get(callId) ?? 0)
      return make((change) => change.seq <= until && !calls.has(change.callId ?? ''))
    },
    copyIn: (callId) => make((change) => change.callId === callId),
  }
}

/** Has a session of its own on `folder` make each call again. */
async function liveTools({ calls }: Recording, folder: string, home: string, open: OpenTools): Promise<LiveTools> {
  let pending: { name: string; args: JsonObject } | undefined
  let result: Result | undefined
  let hasConnected = false
  const caller: Plugin = {
    name: 'replay',
    before: ['*'],
    apply(ctx) {
      ctx.tools.guard(({ intents }) => (intents?.every((intent) => staysIn(folder, intent)) ? undefined : 'it leaves'))
      // The call was allowed in the replay itself.
      ctx.on('approval/request', () => ({ answer: 'once' }))
      ctx.on('session/event', ({ type, data, agent }) => {
        if (type === 'permit/decided') hasConnected = true
        if (type !== 'tool/result') return
        // A replay has no network, so such a command's result says nothing.
        result = hasConnected ? undefined : data
        hasConnected = false
        agent.stop({ reason: 'completed' })
      })
      ctx.on('llm/stream', async function* () {
        yield { type: 'block-start', index: 0, kind: 'call', name: pending?.name }
        yield { type: 'delta', index: 0, text: JSON.stringify(pending?.args) }
        yield { type: 'finish', stop: 'calls' }
      })
    },
  }
  const sandbox = [...calls.values()].some(({ dispatched }) =>
    dispatched?.intents?.some(({ action }) => action === 'bash'),
  )
  const session = await open({ cwd: folder, home, plugin: caller, sandbox })
  const oneAtATime = new Slots(1)

  async function run({ name, arguments: given, agent }: ToolCall): Promise<Result | undefined> {
    const { cwd, mode, rules } = agent.state.settings
    const move = (text: string): string => text.replaceAll(cwd, () => folder)
    const args = session.runtime.tools
      .presented(undefined, { cwd: folder })
      .byName.get(name)
      ?.tool.inCopy?.(given, move)
    if (!args) return undefined
    pending = { name, args }
    // Searches leave out what deny rules hide.
    await session.run(mode === 'full' ? mode : 'auto', rules.deny, move)
    const got = result
    result = undefined
    return !got || got.by ? undefined : { ...got, content: got.content.replaceAll(folder, () => cwd) }
  }

  return {
    run: async (call, { code = '' }) => (CUT_OFF.includes(code) ? undefined : oneAtATime.run(() => run(call))),
    comparable(text) {
      const masked = session.runtime.redact(withoutPlaces(text))
      return masksIn(masked).reduce((rest, mask) => rest.replace(mask.text, '[key]'), masked)
    },
    close: session.close,
  }
}

function staysIn(folder: string, intent: Intent): boolean {
  if (!isPathIntent(intent)) return intent.action === 'bash' && intent.sandboxed === true
  // A word that merely looks like a path is left to the sandbox.
  return isWithin(intent.resource, folder) || intent.scratch === true || intent.operand === 'guessed'
}
