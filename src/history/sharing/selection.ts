// Which of a session's blobs go into a bundle: those that the conversation names, and the checkpoints of ordinary files.

import { existsSync, rmSync } from 'node:fs'
import { basename } from 'node:path'
import type { SessionEvent } from '../../core/protocol/events.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import { isRecord } from '../../core/protocol/json.ts'
import type { FileChange } from '../../core/protocol/snapshots.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { blobOf } from '../../machine/snapshots/changes.ts'
import { ObjectStore } from '../../machine/snapshots/object-store.ts'
import { makeTempFolder } from '../../machine/temp-folder.ts'
import { eventsOf } from '../lookup.ts'
import { WorkspaceSecrets } from './workspace-secrets.ts'

/** Of each file. One that grows at every step would otherwise make a bundle grow with the square of the steps. */
const VERSIONS_BYTES = 16 * 1024 * 1024
/** A hash as a value of its own, or as the end of a blob's name. A hash that a command printed is neither. */
const BLOB_NAME = /(?<!"seen":)"([\da-f]{64})"|(?:blobs\/|blob:)([\da-f]{64})/g
const OUTSIDE = /^\/|(?:^|\/)(?:\.\.|\.git)(?:\/|$)/i

export interface Selection {
  /** The last event that it covers. */
  last: number
  blobs: string[]
  /** The paths whose checkpoints stay behind. */
  withheld: ReadonlySet<string>
}

interface Survey {
  last: number
  cwd: string
  rules: Set<string>
  /** The blobs that events other than checkpoints name. */
  named: Set<string>
  /** The contents that a file tool showed, perhaps in part, and those that the model wrote whole. */
  seen: Set<unknown>
  written: Set<unknown>
  /** The versions of each path in order. */
  versions: Map<string, { blob: string; turn: unknown }[]>
}

/** Chooses the blobs of session `id` that may be shared. `rules` are the config's that deny or ask. */
export async function select(store: SessionStore, id: string, rules: readonly string[] = []): Promise<Selection> {
  const { last, cwd, named, seen, written, versions, ...logged } = await survey(store, id)
  const stored = await store.listBlobs(id)
  if (versions.size === 0) return { last, blobs: stored.filter((blob) => named.has(blob)), withheld: new Set() }

  const [blobs, present] = [await store.blobs(id), new Set(stored)]
  const secrets = new WorkspaceSecrets(cwd, [...rules, ...logged.rules])
  async function* contents(path: string): AsyncGenerator<[string, Uint8Array]> {
    let bytes = 0
    for (const [at, blob] of byWorth(versions.get(path) ?? []).entries()) {
      if (at >= 2 && bytes >= VERSIONS_BYTES) return
      if (!present.has(blob)) continue
      const content = await blobs.get(blob)
      bytes += content.length
      yield [blob, content]
    }
  }

  const withheld = new Set<string>()
  const formerRules = new Map<string, Uint8Array>()
  for (const [path, [first]] of versions) {
    const kind = secrets.kindOf(path)
    if (kind || OUTSIDE.test(path)) withheld.add(path)
    else if (basename(path) === '.gitignore' && first && present.has(first.blob))
      formerRules.set(path, await blobs.get(first.blob))
    if (kind) for await (const [, content] of contents(path)) secrets.learn(path, kind, content)
  }
  const others = [...versions.keys()].filter((path) => !withheld.has(path))
  const ignored = await ignoredAmong(cwd, others, formerRules)
  for (const path of others) {
    const known = ignored ? ignored.has(path) && written : seen
    if (known && !versions.get(path)?.every(({ blob }) => known.has(blob))) withheld.add(path)
  }

  // What was moved or copied from a private file is as private. An empty file is nobody's.
  const hidden = new Set([...withheld].flatMap((path) => versions.get(path)?.map(({ blob }) => blob) ?? []))
  const shared = new Set<string>()
  for (const path of others.filter((other) => !withheld.has(other))) {
    const fit: string[] = []
    for await (const [blob, content] of contents(path)) {
      if (content.length === 0 || (!hidden.has(blob) && secrets.isClean(path, content))) fit.push(blob)
      else {
        withheld.add(path)
        break
      }
    }
    if (!withheld.has(path)) for (const blob of fit) shared.add(blob)
  }
  return { last, blobs: stored.filter((blob) => named.has(blob) || shared.has(blob)), withheld }
}

/** `event` without the files that are withheld, which a checkpoint then lists, with `why`, among what it does not hold. */
export function withoutFiles(event: SessionEvent, isWithheld: (path: string) => boolean, why: string): SessionEvent {
  const files = filesOf(event)
  const notes = files.flatMap(({ path }) => (isWithheld(path) ? `${path} (${why})` : []))
  if (notes.length === 0) return event
  const data = event.data as { skipped?: unknown }
  const skipped = Array.isArray(data.skipped) ? [...data.skipped, ...notes] : undefined
  return { ...event, data: { ...data, files: files.filter(({ path }) => !isWithheld(path)), skipped } } as SessionEvent
}

async function survey(store: SessionStore, id: string): Promise<Survey> {
  const [rules, named] = [new Set<string>(), new Set<string>()]
  const found: Survey = { last: 0, cwd: '', rules, named, seen: new Set(), written: new Set(), versions: new Map() }
  for await (const event of eventsOf(store, id)) {
    const { type, data } = event
    found.last = event.seq
    if (type === 'session/start' || type === 'session/settings') found.cwd = data.cwd
    if (type === 'session/settings') for (const rule of [...data.rules.deny, ...data.rules.ask]) rules.add(rule)
    if (type === 'tool/result') found.seen.add(data.details?.seen)
    if (type === 'tool/call')
      for (const given of Object.values(data.arguments)) if (typeof given === 'string') found.written.add(sha256(given))
    if (!isCheckpoint(event))
      for (const [, alone, inName] of JSON.stringify(data ?? null).matchAll(BLOB_NAME)) named.add(alone ?? inName ?? '')
    for (const { path, before, after } of filesOf(event)) {
      const turn = (data as { turn?: unknown }).turn
      const versions = found.versions.get(path) ?? []
      for (const blob of [blobOf(before), blobOf(after)]) if (blob) versions.push({ blob, turn })
      if (versions.length > 0) found.versions.set(path, versions)
    }
  }
  return found
}

/** The first version, then those at which a turn starts or ends, then the rest; each kind from the newest back. */
function byWorth(versions: readonly { blob: string; turn: unknown }[]): string[] {
  const edges = versions.filter(({ turn }, at) => versions[at - 1]?.turn !== turn || versions[at + 1]?.turn !== turn)
  return [...new Set([...versions.slice(0, 1), ...edges.reverse(), ...versions.toReversed()].map(({ blob }) => blob))]
}

function isCheckpoint({ type }: SessionEvent): boolean {
  return type.startsWith('plugin:checkpoints/')
}

function filesOf(event: SessionEvent): FileChange[] {
  const files: unknown = isCheckpoint(event) && isRecord(event.data) && (event.data as { files?: unknown }).files
  return Array.isArray(files) ? files.filter((file) => typeof file?.path === 'string') : []
}

/**
 * Those of `paths` that are ignored now, or were under the `former` ignore files, which are given by path.
 * Nothing if that cannot be told, as when the workspace is gone.
 */
async function ignoredAmong(
  cwd: string,
  paths: readonly string[],
  former: ReadonlyMap<string, Uint8Array>,
): Promise<Set<string> | undefined> {
  if (!existsSync(cwd)) return undefined
  const home = makeTempFolder('reprise-export-')
  try {
    const store = new ObjectStore({ cwd, home, env: process.env })
    return new Set([
      ...(await store.ignored(paths)),
      ...(former.size > 0 ? await store.ignoredUnder(former, paths) : []),
    ])
  } catch {
    return undefined
  } finally {
    rmSync(home, { recursive: true, force: true })
  }
}
