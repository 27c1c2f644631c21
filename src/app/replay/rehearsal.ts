import { isUtf8 } from 'node:buffer'
import { cpSync, existsSync, lstatSync, mkdirSync, readFileSync, rmSync } from 'node:fs'
import { basename, join } from 'node:path'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import type { EventData } from '../../core/protocol/events.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { ProviderDirectory } from '../../core/wire/directory.ts'
import { readLedger } from '../../history/checkpoints/ledger.ts'
import { materialise } from '../../history/checkpoints/restore.ts'
import { listFiles } from '../../machine/ripgrep.ts'
import { makeTempFolder } from '../../machine/temp-folder.ts'
import { realFolder } from '../places.ts'
import { liveTools } from './live.ts'
import { type Production, playBack } from './playback.ts'
import { recordedChanges } from './recorded-changes.ts'
import type { Referee } from './referee.ts'

/** `12 ms`, `0.3s`, `1m2.5s`, and the `duration_ms: 4.2` of test runners. */
const DURATION = /\b(?:\d+m)?\d+(?:\.\d+)? ?(?:[nµum]?s|secs?|seconds?|minutes?)\b|(?<=duration_ms:? )[\d.]+/g
const MAX_SHOWN_BYTES = 1024 * 1024

interface Rehearsal {
  store: SessionStore
  id: string
  /** The folder to copy. With `true`, the workspace as it was. */
  from: true | string
  mask: readonly (string | RegExp)[]
  /** The log is an exported file, whose workspace is not this machine's. */
  isFile: boolean
}

/** Plays a recording back with the tools running alongside in a scratch folder, and compares their results and files. */
export async function playLive(production: Production, rehearsal: Rehearsal): Promise<Referee> {
  const { store, id, from, mask, isFile } = rehearsal
  const { recording, site, config } = production
  const { cwd } = recording.settings
  const patterns = [...mask.map(compile), DURATION]
  const masked = (text: string): string => patterns.reduce((rest, one) => rest.replace(one, '[masked]'), text)
  const providers = new ProviderDirectory({ env: site.env, configured: config.providers, where: () => undefined })
  const env = providers.childEnvironment()
  const ledger = await readLedger(store, id)
  const base = isFile || !existsSync(ledger.cwd) ? site.cwd : ledger.cwd
  if (from === true && base !== ledger.cwd)
    site.warn(
      `The run was in ${ledger.cwd}. Files that it never changed are taken from ${base}; for another folder, give -C.`,
    )

  const root = makeTempFolder('reprise-replay-')
  const [folder, home] = [join(root, 'live', basename(cwd).replace(/^\.*$/, 'workspace')), join(root, 'home')]
  const rebuild = (seq: number, into: string): Promise<void> =>
    materialise(store, id, { seq, base }, into, { home, env })
  const filesIn = (tree: string): Promise<Map<string, string>> =>
    contentsOf(tree, env, (text) => masked(text.replaceAll(folder, () => cwd)))
  try {
    mkdirSync(home)
    if (from === true) await rebuild(0, folder)
    else copy(realFolder(from, 'Check --live-tools.'), folder)
    const before = await filesIn(folder)
    const changes = recordedChanges(recording, ledger, folder)
    const tools = await liveTools(recording, { folder, home }, site, config, providers)
    const alongside: Production['alongside'] = async (call, { seq, call: made, result }, referee) => {
      await changes.catchUp(call.callId)
      const got = result && (await tools.run(call, result))
      if (!got || !result) return changes.standIn(call.callId)
      const compared = (text: string): string => masked(tools.comparable(text))
      const [recorded, replayed] = [compared(textOf(result)), compared(textOf(got))]
      const message = `the result of call ${call.callId} differs`
      if (recorded === replayed) referee.checked.results++
      else referee.diverge({ kind: 'result', message, seq, call: made, recorded, replayed })
    }
    const referee = await playBack({ ...production, alongside }).finally(tools.close)
    if (referee.divergence) return referee

    await changes.catchUp()
    await rebuild(0, join(root, 'start'))
    await rebuild(changes.end, join(root, 'end'))
    const [start, end] = [await filesIn(join(root, 'start')), await filesIn(join(root, 'end'))]
    const after = await filesIn(folder)
    for (const file of [...new Set([...changed(start, end), ...changed(before, after)])].sort()) {
      const [recorded = '(no such file)', replayed = '(no such file)'] = [end.get(file), after.get(file)]
      if (recorded === replayed) referee.checked.files++
      else referee.diverge({ kind: 'file', message: `the file ${file} ends up different`, file, recorded, replayed })
    }
    return referee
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
  return [...(isError ? [`[failed${code ? `: ${code}` : ''}]`] : []), content, ...images.map(({ blob }) => blob)].join(
    '\n',
  )
}

/** The files that are not ignored, each as text, or as its hash if it is large or binary. */
async function contentsOf(
  folder: string,
  env: Record<string, string>,
  normal: (text: string) => string,
): Promise<Map<string, string>> {
  const names: string[] = []
  await listFiles({ folder, env, signal: new AbortController().signal }, (name) => names.push(name))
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
