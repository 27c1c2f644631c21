import { basename, dirname, join, relative, resolve } from 'node:path'
import {
  type Agent,
  decodeText,
  describeKind,
  displayPath,
  encodingOf,
  type FileInfo,
  type Fold,
  type InventoryService,
  isBinary,
  isPathIntent,
  isProjectFile,
  isWithin,
  type Machine,
  messageOf,
  NOT_UTF8,
  type PermissionsService,
  type PluginContext,
  realPath,
  wellFormed,
} from '../api.ts'

export const name = 'instructions'
export const replay = 'recorded'

const FILE_NAMES = ['AGENTS.md', 'CLAUDE.md']
const MAX_BYTES = 64_000
const FOREIGN_FOLDER = /(?:^|\/)(?:\.git|node_modules)(?:\/|$)/
const TOPIC = 'instructions for '
// File times are coarse: for this long, a file may change again and keep its version.
const SETTLING_MS = 50

/** What the log says. A folder is known by its display path, so that a moved workspace keeps its instructions. */
interface Told {
  /** The newest message about each folder. */
  messages: Map<string, { fileName: string; content: string }>
  /** The keys of `messages`, to be picked by index. */
  folders: string[]
  /** The paths that calls have touched since the model last replied. */
  touched: Set<string>
}

/** What this process knows of one session's files. */
interface Watch {
  machine: Machine
  /** The repository's root, or else the workspace. */
  root: string
  /** The home, which is on this computer, then the folders from the root down to the workspace. */
  standing: string[]
  files: Map<string, Reading & { version: string; seenAt: number; settled: boolean }>
}

interface Reading {
  text?: string
  notice?: string
}

const told: Fold<Told> = {
  init: () => ({ messages: new Map(), folders: [], touched: new Set() }),
  apply(value, event) {
    if (event.type === 'assistant/message') value.touched.clear()
    if (event.type === 'tool/dispatched') {
      for (const intent of event.data.intents ?? []) if (isPathIntent(intent)) value.touched.add(intent.resource)
    }
    if (event.type === 'inbox/queued') {
      const { topic, by, source, content } = event.data
      const prefix = `${by}/${TOPIC}`
      if (!topic?.startsWith(prefix)) return value
      const folder = topic.slice(prefix.length)
      if (!value.messages.has(folder)) value.folders.push(folder)
      value.messages.set(folder, { fileName: basename(source.slice('file:'.length)), content })
    }
    return value
  },
}

/** Gives the model the AGENTS.md files that apply to its work, and keeps them up to date. */
export function apply(ctx: PluginContext): void {
  const watches = new Map<string, Watch>()
  ctx.provide('instructions', {
    async list(agent) {
      const watch = await startWatch(ctx.host.home, ctx.machine.of(agent))
      const found = [...new Set(watch.standing)].map((folder) => instructionsIn(ctx, agent, watch, folder))
      return (await Promise.all(found)).flatMap((each) => (each ? displayPath(watch.machine.cwd, each.file) : []))
    },
  } satisfies InventoryService)
  ctx.sessions.fold(told)
  ctx.on('agent/closing', ({ agent }) => void watches.delete(agent.id))
  ctx.on('agent/context', async ({ agent, turnStart }) => {
    const machine = ctx.machine.of(agent)
    const known = watches.get(agent.id)
    const watch = known?.machine === machine ? known : await startWatch(ctx.host.home, machine)
    watches.set(agent.id, watch)
    for (const folder of await dueFolders(agent, watch, turnStart || watch !== known)) {
      const applies = watch.standing.includes(folder) || isWithin(folder, machine.cwd)
      tell(agent, machine.cwd, folder, applies ? await instructionsIn(ctx, agent, watch, folder) : undefined)
    }
  })
}

async function startWatch(home: string, machine: Machine): Promise<Watch> {
  const { cwd } = machine
  let root = cwd
  for (const folder of ['/', ...foldersBelow('/', cwd)].reverse()) {
    if (!(await machine.exists(join(folder, '.git')))) continue
    root = folder
    break
  }
  return { machine, root, standing: [realPath(home), root, ...foldersBelow(root, cwd)], files: new Map() }
}

/** Within a turn, the folders that gave instructions earlier take turns, so that a step's cost stays flat. */
async function dueFolders(agent: Agent, { machine, standing }: Watch, all: boolean): Promise<Set<string>> {
  const { cwd } = machine
  const { folders, touched } = agent.view(told)
  const turn = agent.state.counts.steps % Math.max(folders.length, 1)
  const due = new Set(standing)
  for (const path of touched) {
    if (!isWithin(path, cwd)) continue
    // With a slash at its end, only a folder's path exists.
    for (const folder of foldersBelow(cwd, (await machine.exists(`${path}/`)) ? path : dirname(path)))
      if (!FOREIGN_FOLDER.test(relative(cwd, folder))) due.add(folder)
  }
  for (const folder of all ? folders : folders.slice(turn, turn + 1)) due.add(resolve(cwd, folder))
  return due
}

/** The folders after `top`, down to `folder`. */
function foldersBelow(top: string, folder: string): string[] {
  return folder === top || !isWithin(folder, top) ? [] : [...foldersBelow(top, dirname(folder)), folder]
}

async function instructionsIn(
  ctx: PluginContext,
  agent: Agent,
  watch: Watch,
  folder: string,
): Promise<{ file: string; text: string } | undefined> {
  const isHome = folder === watch.standing[0]
  const machine = isHome ? ctx.machine.local(agent) : watch.machine
  for (const fileName of FILE_NAMES) {
    const file = folder === '/' ? `/${fileName}` : `${folder}/${fileName}`
    if (!(await machine.exists(file))) continue
    const real = await machine.realPath(file)
    const found = await machine.stat(real)
    const hidden = ctx.get<PermissionsService>('permissions')?.hidden(agent)
    if (!found || hidden?.(file) || hidden?.(real)) continue

    const { version } = found
    const cached = watch.files.get(file)
    let reading: Reading | undefined = cached?.settled && cached.version === version ? cached : undefined
    if (!reading) {
      const seenAt = cached?.version === version ? cached.seenAt : Date.now()
      const settled = Date.now() - seenAt > SETTLING_MS
      // The home is the user's own, so its file may link anywhere.
      reading =
        isHome || isProjectFile(real, watch.root)
          ? await read(machine, real, found)
          : { notice: "was skipped: it is a symlink that leads out of the repository's files" }
      watch.files.set(file, { ...reading, version, seenAt, settled })
      if (reading.notice && reading.notice !== cached?.notice) {
        agent.notify({ type: 'notice', level: 'warning', text: `${displayPath(machine.cwd, file)} ${reading.notice}.` })
      }
    }
    if (reading.text) return { file, text: reading.text }
  }
  return undefined
}

async function read(machine: Machine, path: string, found: FileInfo): Promise<Reading> {
  if (found.kind !== 'file') return { notice: `was skipped: it is ${describeKind(found.kind)}` }
  try {
    const bytes = await machine.readStart(path, found, MAX_BYTES)
    if (isBinary(bytes)) return { notice: 'was skipped: it is not text' }
    const body = decodeText(bytes).replace(/\r\n?/g, '\n').trimEnd()
    if (found.size <= MAX_BYTES)
      return encodingOf(bytes) ? { text: body } : { text: body, notice: `${NOT_UTF8}: save it as UTF-8` }
    return {
      text: `${body}\n\n[Cut at ${MAX_BYTES / 1000} kB. Read the file for the rest.]`,
      notice: `is too long: the model is given its first ${MAX_BYTES / 1000} kB`,
    }
  } catch (error) {
    return { notice: `was skipped: ${messageOf(error)}` }
  }
}

/** Injects what now holds for `folder`. `inject` drops it if the model has just that text already. */
function tell(agent: Agent, cwd: string, folder: string, found: { file: string; text: string } | undefined): void {
  if (!found && agent.view(told).messages.size === 0) return
  const key = displayPath(cwd, folder)
  const topic = TOPIC + key
  const last = agent.view(told).messages.get(key)
  // The log names a source from the session's own folder.
  const inject = (content: string, file: string): void =>
    agent.inject(content, { file: cwd === agent.cwd ? file : join(agent.cwd, relative(cwd, file)), topic })
  if (found) {
    const reach = folder !== cwd && isWithin(folder, cwd) ? `, for work under ${key}/` : ''
    const title = `Instructions from ${displayPath(cwd, found.file)}${reach}`
    const first = `${title}:\n\n${found.text}`
    const isFirst = !last || last.content === agent.redact(wellFormed(first))
    const content = isFirst ? first : `${title}. They replace the earlier version from that folder:\n\n${found.text}`
    inject(content, found.file)
  } else if (last) {
    const file = join(folder, last.fileName)
    inject(`The instructions from ${displayPath(cwd, file)} were removed, and no longer apply.`, file)
  }
}
