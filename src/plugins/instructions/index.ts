import { basename, dirname, join, relative, resolve } from 'node:path'
import {
  type Agent,
  displayPath,
  type FileItem,
  type Fold,
  type InventoryService,
  isPathIntent,
  isWithin,
  type Machine,
  type PluginContext,
  realPath,
  wellFormed,
} from '../../api.ts'
import { Files, type Found, type Place } from './files.ts'
import type { Further, Scan, Scanning } from './further.ts'

export const name = 'instructions'
export const replay = 'recorded'

const FILE_NAMES = ['AGENTS.md', 'CLAUDE.md']
const FOREIGN_FOLDER = /(?:^|\/)(?:\.git|node_modules)(?:\/|$)/
const TOPIC = 'instructions for '
const SEARCH_MS = 3000

/** What the log says. Folders and files are known by their display paths, so that a moved workspace keeps its instructions. */
interface Told {
  /** For each folder, the newest message about each further file, and under '' about its main one. */
  messages: Map<string, Map<string, { fileName: string; content: string }>>
  /** The keys of `messages`, to be picked by index. */
  folders: string[]
  /** The paths that calls have touched since the model last replied. */
  touched: Set<string>
}

/** What this process knows of one session's files. */
interface Watch {
  machine: Machine
  home: string
  files: Files
  /** The repository's root, or else the workspace. */
  root: string
  /** The user's own, which are on this computer, those above the project that have a CLAUDE.md, then the folders from the root down to the workspace. */
  standing: Map<string, Place>
  /** The further files of each folder, as they were found in this turn beside this text of its main one. */
  scans: Map<string, Scan & { main: string | undefined }>
  /** For each file that is given, by its real path, the folder that gives it. */
  givers: Map<string, string>
}

const told: Fold<Told> = {
  cacheAs: 'told',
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
      const [folder = '', file = ''] = topic.slice(prefix.length).split('\t')
      if (!value.messages.has(folder)) value.folders.push(folder)
      const about = value.messages.get(folder) ?? new Map()
      value.messages.set(folder, about.set(file, { fileName: basename(source.slice('file:'.length)), content }))
    }
    return value
  },
}

/** Gives the model the instructions that apply to its work, and keeps them up to date. */
export function apply(ctx: PluginContext): void {
  const watches = new Map<string, Watch>()
  ctx.provide('instructions', {
    async list(agent) {
      const watch = await startWatch(ctx, agent, () => {})
      const found = await allIn(watch, watch.standing.keys(), () => false)
      return found.map(({ file }) => displayPath(watch.machine.cwd, file))
    },
  } satisfies InventoryService)
  ctx.sessions.fold(told)
  ctx.on('doctor/files', async ({ agent, report }) => {
    const watch = await startWatch(ctx, agent, report)
    const folders = [...watch.standing.keys(), ...(await subfoldersWithFiles(watch.machine))]
    for (const { file, reach = '' } of await allIn(watch, new Set(folders), () => true))
      report({ file, what: `instructions${reach}` })
    for (const folder of foldersBelow('/', dirname(watch.root))) {
      const file = join(folder, 'CLAUDE.md')
      if (!watch.standing.has(folder) && (await watch.machine.exists(file)))
        report({
          file,
          what: 'instructions',
          skipped: 'it lies outside your home, or in another repository. Import it with @',
        })
    }
  })
  ctx.on('agent/closing', ({ agent }) => void watches.delete(agent.id))
  ctx.on('agent/context', async ({ agent, turnStart }) => {
    const known = watches.get(agent.id)
    const watch = known?.machine === ctx.machine.of(agent) ? known : await startWatch(ctx, agent)
    watches.set(agent.id, watch)
    if (turnStart) for (const each of [watch.scans, watch.givers]) each.clear()
    for (const folder of await dueFolders(agent, watch, turnStart || watch !== known))
      await update(agent, watch, folder)
  })
}

async function startWatch(ctx: PluginContext, agent: Agent, report?: (item: FileItem) => void): Promise<Watch> {
  const [machine, local] = [ctx.machine.of(agent), ctx.machine.local(agent)]
  const { cwd } = machine
  let root = cwd
  for (const folder of ['/', ...foldersBelow('/', cwd)].reverse()) {
    if (!(await machine.exists(join(folder, '.git')))) continue
    root = folder
    break
  }
  const { HOME: userHome = local.home, CLAUDE_CONFIG_DIR } = ctx.host.env()
  const home = machine.isLocal ? userHome : machine.home
  const own = [ctx.host.home, resolve(userHome, CLAUDE_CONFIG_DIR || '.claude')]
  // Outside the home, others may write such a file. A repository's is for its own work trees.
  const above: Place[] = []
  const top = machine.isLocal ? realPath(home) : home
  for (const folder of foldersBelow('/', dirname(root)).filter((each) => isWithin(each, top))) {
    const has = async (name: string): Promise<boolean> => machine.exists(join(folder, name))
    if ((await has('CLAUDE.md')) && !(await has('.git'))) above.push({ folder, machine, home, root: folder })
  }
  const places = [
    ...own.map((folder) => ({ folder: realPath(folder), machine: local, home: userHome })),
    ...above,
    ...[root, ...foldersBelow(root, cwd)].map((folder) => ({ folder, machine, home, root })),
  ]
  const standing = new Map<string, Place>()
  for (const place of places) if (!standing.has(place.folder)) standing.set(place.folder, place)
  return { machine, home, files: new Files(ctx, agent, report), root, standing, scans: new Map(), givers: new Map() }
}

/** Within a turn, the folders that gave instructions earlier take turns, so that a step's cost stays flat. */
async function dueFolders(agent: Agent, { machine, standing }: Watch, all: boolean): Promise<Set<string>> {
  const { cwd } = machine
  const { folders, touched } = agent.view(told)
  const turn = agent.state.counts.steps % Math.max(folders.length, 1)
  const due = new Set(standing.keys())
  for (const folder of all ? folders : folders.slice(turn, turn + 1)) due.add(resolve(cwd, folder))
  for (const path of touched) {
    if (!isWithin(path, cwd)) continue
    // With a slash at its end, only a folder's path exists.
    for (const folder of foldersBelow(cwd, (await machine.exists(`${path}/`)) ? path : dirname(path)))
      if (!FOREIGN_FOLDER.test(relative(cwd, folder))) due.add(folder)
  }
  return due
}

/** The folders after `top`, down to `folder`. */
function foldersBelow(top: string, folder: string): string[] {
  return folder === top || !isWithin(folder, top) ? [] : [...foldersBelow(top, dirname(folder)), folder]
}

async function subfoldersWithFiles(machine: Machine): Promise<string[]> {
  const names: string[] = []
  const search = { folder: machine.cwd, only: '*.md', signal: AbortSignal.timeout(SEARCH_MS) }
  await machine.files(search, (name) => names.push(name)).catch(() => {})
  return names.sort().flatMap((name) => {
    const folder = /^(.+?)\/(?:(?:AGENTS|CLAUDE|CLAUDE\.local)\.md$|\.claude\/(?:CLAUDE\.md$|rules\/))/.exec(name)?.[1]
    return folder && !FOREIGN_FOLDER.test(folder) ? join(machine.cwd, folder) : []
  })
}

async function allIn(watch: Watch, folders: Iterable<string>, isDue: Scanning['isDue']): Promise<Further[]> {
  const all: Further[] = []
  for (const folder of folders) {
    const { main, further } = await instructionsIn(watch, folder, [], isDue)
    all.push(...(main ? [main] : []), ...(further ?? []))
  }
  return all
}

/** The main file is looked at each time. The further ones are given only if they may have changed. */
async function instructionsIn(
  watch: Watch,
  folder: string,
  touched: readonly string[],
  isDue: Scanning['isDue'],
): Promise<{ main?: Found; further?: Further[] }> {
  const { machine, home, root, files, scans, givers } = watch
  const place =
    watch.standing.get(folder) ?? (isWithin(folder, machine.cwd) ? { folder, machine, home, root } : undefined)
  if (!place) return { further: [] }
  const last = scans.get(folder)
  // Most users have no `~/.claude/CLAUDE.md`, and a step need not look for it again.
  const isAbsent = last && !last.main && !place.root && basename(folder) === '.claude'
  const found = isAbsent ? undefined : await mainIn(place, files)
  const main = found && (givers.get(found.real) ?? folder) === folder ? found : undefined
  if (last && last.main === main?.text && !touched.some(last.concerns)) return { main }

  let scan: Scan = { found: [], concerns: (path) => /\/(?:\.claude\/|CLAUDE\.local\.md$)/.test(path) }
  if (await hasFurther(place, main)) {
    for (const [real, giver] of givers) if (giver === folder) givers.delete(real)
    const taken = new Set([...givers.keys(), ...(main ? [main.real] : [])])
    scan = await (await import('./further.ts')).scan(place, main, { files, taken, isDue, bases: [machine.cwd, root] })
  }
  for (const { real } of [main ?? [], scan.found].flat()) givers.set(real, folder)
  scans.set(folder, { ...scan, main: main?.text })
  return { main, further: scan.found }
}

async function mainIn(place: Place, files: Files): Promise<Found | undefined> {
  for (const fileName of FILE_NAMES) {
    const file = place.folder === '/' ? `/${fileName}` : `${place.folder}/${fileName}`
    const found = (await place.machine.exists(file)) && (await files.read(place, file))
    if (found) return found
  }
  return undefined
}

/** Most folders have none, and need not load the code for them. */
async function hasFurther({ folder, machine, root }: Place, main: Found | undefined): Promise<boolean> {
  if (main?.text.includes('@')) return true
  const names = root ? ['.claude', 'CLAUDE.local.md'] : ['rules']
  if (main?.file.endsWith('/AGENTS.md')) names.push('CLAUDE.md')
  for (const name of names) if (await machine.exists(join(folder, name))) return true
  return false
}

/** Injects what now holds for `folder`. `inject` drops what the model has already. */
async function update(agent: Agent, watch: Watch, folder: string): Promise<void> {
  const { cwd } = watch.machine
  const { messages, touched } = agent.view(told)
  const key = displayPath(cwd, folder)
  const paths = [...touched]
  const { main, further } = await instructionsIn(
    watch,
    folder,
    paths,
    (file, matches) => messages.get(key)?.has(displayPath(cwd, file)) || paths.some(matches),
  )
  const earlier = messages.get(key)
  if (!main && !further?.length && !earlier) return

  const below = folder !== cwd && isWithin(folder, cwd) && !watch.standing.has(folder) ? `, for work under ${key}/` : ''
  const now = new Map<string, Further>(main && [['', main]])
  for (const each of further ?? []) now.set(displayPath(cwd, each.file), each)
  function inject(id: string, file: string, content: string): void {
    // The log names a source from the session's own folder.
    const source = cwd === agent.cwd ? file : join(agent.cwd, relative(cwd, file))
    agent.inject(content, { file: source, topic: id ? `${TOPIC}${key}\t${id}` : TOPIC + key })
  }
  for (const [id, { fileName }] of earlier ?? []) {
    if (now.has(id) || (id && !further)) continue
    const file = id ? resolve(cwd, id) : join(folder, fileName)
    inject(id, file, `The instructions from ${displayPath(cwd, file)} were removed, and no longer apply.`)
  }
  for (const [id, { file, text, reach = below }] of now) {
    const title = `Instructions from ${displayPath(cwd, file)}${reach}`
    const [first, last] = [`${title}:\n\n${text}`, earlier?.get(id)]
    const isFirst = !last || last.content === agent.redact(wellFormed(first))
    inject(
      id,
      file,
      isFirst ? first : `${title}. They replace the earlier version${id ? '' : ' from that folder'}:\n\n${text}`,
    )
  }
}
