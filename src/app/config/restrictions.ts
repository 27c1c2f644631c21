// What a project's config forbids holds in more places than the rest of it: below its folder, in its linked work trees,
// and after a session has taken it out of the file.

import { randomUUID } from 'node:crypto'
import { rmSync } from 'node:fs'
import { homedir, hostname } from 'node:os'
import { basename, dirname, join, relative, resolve } from 'node:path'
import { codeOf } from '../../core/protocol/errors.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import { isRecord, parseJson } from '../../core/protocol/json.ts'
import { MODES, type Mode } from '../../core/protocol/settings.ts'
import { oneLine } from '../../core/protocol/text.ts'
import { identityOf } from '../../core/session/projects.ts'
import { namesIn } from '../../machine/files.ts'
import { linkedRepository } from '../../machine/git-dirs.ts'
import { lineage, textAt, visibleEntry, visibleTarget } from '../../machine/inspect.ts'
import { realPath } from '../../machine/paths.ts'
import { writePrivateJson } from '../../machine/private-file.ts'
import { literalPath } from '../../plugins/permissions/paths.ts'
import { parseRule } from '../../plugins/permissions/rules.ts'
import { PROJECT_FILE, type ProjectLayer, readProjectConfig, readProjectSettings, SETTINGS_FILES } from './project.ts'
import {
  type Config,
  GOAL_PLUGINS,
  type Layer,
  type Restricted,
  type Restrictions,
  type SettingsItem,
} from './types.ts'

const STICKY = 0o1000
const KINDS = ['deny', 'ask', 'hidden', 'modes', 'guards', 'goals', 'plugins'] as const

type Source = Omit<Restricted, 'restrictions'>
/** As a file has them now. */
type Present = Restricted & Pick<Layer, 'where' | 'items'> & { faults?: readonly string[] }

interface Place {
  cwd: string
  home: string
  /** By default the process's. */
  userHome?: string
}

/** The restrictions on a workspace that its own config, as it is now, does not give. */
export interface Inherited {
  layers: Layer[]
  files: string[]
  notices: string[]
  items: SettingsItem[]
  /** All that is in force, the workspace's own included, for a session to keep. */
  restricted: Restricted[]
}

/** What one project's config forbade when a session began. Each is a file, so that two sessions cannot lose each other's. */
interface Kept extends Restricted {
  file: string
  /** What `folder` is to the file system, by which it is known after a move. */
  id?: string
  /** The session's process, until the session ends. */
  owner?: { host: string; pid: number }
}

/** `own` are the workspace's files as far as they apply, and `mode` the one that holds without any project. */
export async function inheritedRestrictions(
  place: Place,
  own: readonly ProjectLayer[],
  mode: Mode,
): Promise<Inherited> {
  const { cwd, home } = place
  const sources = await Promise.all(sourcesOf(place).map((source) => read(source, home)))
  const others = sources.filter((each) => each !== undefined)
  const here = sourcesIn(cwd, [cwd]).map((source) => ({
    ...source,
    restrictions: restrictionsIn(own.find(({ file }) => file === fileOf(source))?.config ?? {}),
  }))
  const present = [...others, ...here]
  const removed = keptFor(place).flatMap((kept) => {
    const restrictions = without(kept.restrictions, present.find((each) => fileOf(each) === fileOf(kept))?.restrictions)
    return isEmpty(restrictions)
      ? []
      : { folder: kept.folder, settings: kept.settings, bases: kept.bases, restrictions }
  })
  const held = [...new Map(removed.map((each) => [JSON.stringify(each), each])).values()]
  const layers = others.flatMap((each) => layersOf(each, cwd, each.where))
  for (const each of held) {
    const changed =
      each.restrictions.guards.length > 0 ? (await import('../trust.ts')).changedScripts(home, each.folder) : []
    layers.push(...layersOf(each, cwd, () => `an earlier ${fileOf(each)}`, changed))
  }
  const modes = [...others, ...held].flatMap(({ restrictions }) => restrictions.modes)
  const strictest = MODES.find((each) => each === mode || modes.includes(each))
  return {
    layers: layers.map(({ config, ...layer }) => {
      const sets = strictest !== mode && config.permissions?.mode === strictest
      return {
        ...layer,
        config: { ...config, permissions: { ...config.permissions, mode: sets ? strictest : undefined } },
      }
    }),
    files: others.map(fileOf),
    notices: [
      ...others.flatMap(({ faults = [] }) => faults),
      ...held.map(
        (each) =>
          `${fileOf(each)}, or a file that it names, changed while a session ran, so this is still in force: ` +
          `${wordsFor(each.restrictions).join(', ')}. If you want the change, run "reprise trust".`,
      ),
    ],
    items: others.flatMap(itemsOf),
    restricted: [...present, ...held]
      .filter(({ restrictions }) => !isEmpty(restrictions))
      .map(({ folder, settings, bases, restrictions }) => ({ folder, settings, bases, restrictions })),
  }
}

/**
 * Keeps `restricted` in force, whatever happens to the files, until the returned function is called. What they lack by
 * then stays, as all does if this process is killed. So only a change made while no session runs is taken for the user's.
 */
export function keepRestrictions(place: Place, restricted: readonly Restricted[]): () => Promise<void> {
  const files = restricted.map((each) => writeKept(place.home, each))
  return async () => {
    for (const kept of keptFor(place)) if (files.includes(kept.file)) writeKept(place.home, kept, { ended: true })
    // What any session that has ended kept is forgotten, where the files still have it.
    for (const kept of keptFor(place).filter((each) => !isRunning(each))) {
      const now = await read(kept, place.home).catch(() => undefined)
      if (isEmpty(without(kept.restrictions, now?.restrictions))) rmSync(kept.file, { force: true })
    }
  }
}

/** What is in force only because a session kept it, in words, and the way to let it go. */
export async function heldRestrictions(place: Place): Promise<{ held: string[]; accept(): Promise<void> }> {
  const found = await Promise.all(
    keptFor(place).map(async (kept) => ({ kept, now: await read(kept, place.home, true) })),
  )
  const held = found.flatMap(({ kept, now }) =>
    wordsFor(without(kept.restrictions, now?.restrictions)).map((words) => `${words} (${fileOf(kept)})`),
  )
  async function accept(): Promise<void> {
    for (const { kept } of found) {
      const now = isRunning(kept) && (await read(kept, place.home))
      if (now) writeKept(place.home, { ...kept, restrictions: now.restrictions })
      else rmSync(kept.file, { force: true })
    }
  }
  return { held: [...new Set(held)], accept }
}

/** Lets go of what sessions kept of the `rows` that the person has switched off in the workspace's config, and of no more. */
export function releasePlugins(place: Place, rows: Config['plugins']): void {
  const released = restrictionsIn({ plugins: rows })
  for (const kept of keptFor(place).filter((each) => fileOf(each) === join(place.cwd, PROJECT_FILE)))
    writeKept(place.home, { ...kept, restrictions: without(kept.restrictions, released) })
}

function fileOf({ folder, settings = PROJECT_FILE }: Source): string {
  return join(folder, settings)
}

function sourcesIn(folder: string, bases: readonly string[]): Source[] {
  return [...SETTINGS_FILES, undefined].map((settings) => ({ folder, settings, bases }))
}

/** What holds here of the settings of another folder. */
function itemsOf({ folder, items = [], restrictions }: Present): SettingsItem[] {
  return items.map((item) => {
    const isGuard = item.what.startsWith('PreToolUse hook') && restrictions.guards.length > 0
    const skipped = `it applies only when Reprise starts in ${folder}, and that is trusted`
    return item.needsTrust && !item.skipped && !isGuard ? { ...item, skipped } : item
  })
}

/** Every folder above counts, since a `.git` that would end the search is easily made. */
function sourcesOf({ cwd, userHome = homedir() }: Place): Source[] {
  const folders = lineage(cwd).reverse()
  const inMainTree = folders.flatMap((tree) => {
    const repository = visibleEntry(join(tree, '.git'))?.isFile() ? linkedRepository(tree) : undefined
    if (!repository || basename(repository) !== '.git') return []
    return folders
      .filter((base) => isWithin(base, tree))
      .map((base) => [join(dirname(repository), relative(tree, base)), base] as const)
  })
  const sources = new Map(folders.slice(0, -1).map((folder) => [folder, [folder]]))
  for (const [folder, base] of inMainTree) sources.set(folder, [...(sources.get(folder) ?? [folder]), base])
  // Anybody can put a file in a folder such as /tmp, and the user's own `.reprise` is no project's.
  const isProject = (folder: string): boolean =>
    folder !== cwd &&
    folder !== homedir() &&
    folder !== realPath(userHome) &&
    !((visibleTarget(folder)?.mode ?? 0) & STICKY)
  return [...sources]
    .flatMap(([folder, bases]) => sourcesIn(folder, bases))
    .filter((source) => visibleEntry(fileOf(source)) && isProject(source.folder))
}

/** Without trust, given or `assumed`, a file has only its deny and ask rules. */
async function read({ folder, settings, bases }: Source, home: string, assumed = false): Promise<Present | undefined> {
  const project: (ProjectLayer & Pick<Present, 'faults'>) | undefined = settings
    ? (await readProjectSettings(folder, [settings]))[0]
    : await readProjectConfig(folder, home)
  if (!project) return undefined
  const all = restrictionsIn(project.config)
  const rules = restrictionsIn({ permissions: { deny: all.deny, ask: all.ask } })
  const isWhole =
    assumed ||
    isEmpty(without(all, rules)) ||
    (await (await import('../trust.ts')).trustIn(home, folder, [project])).status === 'trusted'
  const { where, items, faults } = project
  return { folder, settings, bases, restrictions: isWhole ? all : rules, where, items, faults }
}

function restrictionsIn({ permissions = {}, sandbox, hooks, plugins = [] }: Config): Restrictions {
  const { deny = [], ask = [], mode = 'full' } = permissions
  return {
    deny,
    ask,
    hidden: sandbox?.hidden ?? [],
    modes: mode === 'full' ? [] : [mode],
    guards: hooks?.PreToolUse?.map(({ matcher, hooks }) => ({ matcher, hooks })) ?? [],
    goals: plugins.filter(({ id, path, disabled }) => GOAL_PLUGINS.includes(id) && !path && !disabled),
    plugins: plugins.flatMap(({ path, disabled }) => (path && !disabled ? path : [])),
  }
}

function without(some: Restrictions, others: Restrictions | undefined): Restrictions {
  const left = KINDS.map((kind) => {
    const known = new Set(others?.[kind].map((item) => JSON.stringify(item)))
    return [kind, some[kind].filter((item) => !known.has(JSON.stringify(item)))]
  })
  return Object.fromEntries(left)
}

function isEmpty(restrictions: Restrictions): boolean {
  return KINDS.every((kind) => restrictions[kind].length === 0)
}

function wordsFor({ deny, ask, hidden, modes, guards, goals, plugins }: Restrictions): string[] {
  return [
    ...deny.map((rule) => `deny ${rule}`),
    ...ask.map((rule) => `ask ${rule}`),
    ...hidden.map((path) => `sandbox.hidden ${path}`),
    ...modes.map((mode) => `mode ${mode}`),
    ...guards.flatMap(({ hooks }) =>
      hooks.map(({ command = '' }) => `the PreToolUse hook \`${oneLine(command, 80)}\``),
    ),
    ...goals.map(({ id }) => `the plugin ${id}`),
    ...plugins.map((path) => `a question for each call that the plugin ${path} would have judged`),
  ]
}

/** `changed` are the files that its hooks may run and that are not as they were trusted. */
function layersOf(
  { folder, settings, bases, restrictions }: Restricted,
  cwd: string,
  where: Layer['where'],
  changed: readonly string[] | 'untrusted' = [],
): Layer[] {
  const { deny, hidden, modes, guards, goals, plugins } = restrictions
  // A plugin cannot be loaded without trust, so the user judges in its place.
  const ask = folder === cwd && plugins.length > 0 ? [...restrictions.ask, '*'] : restrictions.ask
  const origin = { folder, onlyRestricts: true, changed: changed[0] }
  // In Claude Code's rules, `./x` is in the working folder, wherever that is.
  const local = (rules: readonly string[]): string[] =>
    settings ? rules.filter((rule) => /^\w+\(\.\//.test(rule)) : []
  return bases.map((base) => {
    const anchored = (rules: readonly string[]): string[] =>
      base === cwd ? [...rules] : [...rules.map((rule) => anchor(rule, base)), ...local(rules)]
    const paths = hidden.map((path) => (/^~(\/|$)/.test(path) ? path : resolve(base, path)))
    const config: Config = {
      permissions: { deny: anchored(deny), ask: anchored(ask), mode: modes[0] },
      ...(paths.length > 0 && { sandbox: { hidden: paths } }),
      ...(guards.length > 0 &&
        changed !== 'untrusted' && { hooks: { PreToolUse: guards.map((group) => ({ ...group, origin })) } }),
      // A check means nothing in another folder than its own.
      plugins: folder === cwd ? goals : [],
    }
    return { config, folder: base, where }
  })
}

function anchor(rule: string, base: string): string {
  const parsed = parseRule(rule)
  if ('fault' in parsed || (parsed.name !== 'read' && parsed.name !== 'write')) return rule
  const { name, pattern } = parsed
  return pattern === undefined || /^(\/|~(\/|$))/.test(pattern)
    ? rule
    : `${name}(${literalPath(base, [base])}/${pattern})`
}

/** The records that bear on the workspace. */
function keptFor({ cwd, home }: Place): Kept[] {
  const folder = join(home, 'restrictions')
  return namesIn(folder).flatMap((name) => {
    const file = join(folder, name)
    const record = name.endsWith('.json') ? parseJson(textAt(file) ?? '') : undefined
    if (!isRecord(record) || !Array.isArray(record.bases)) return []
    const kept = { ...record, file } as unknown as Kept
    if (kept.bases.some((base) => isWithin(cwd, base))) return kept
    const moved = kept.id && lineage(cwd).find((each) => identityOf(each)?.id === kept.id)
    return moved ? { ...kept, folder: moved, bases: [moved] } : []
  })
}

/** Writes a new record, as this process's, or one that was read. Gives its file. */
function writeKept(home: string, kept: Restricted & Partial<Kept>, { ended = false } = {}): string {
  const { file = join(home, 'restrictions', `${randomUUID()}.json`), ...record } = kept
  const owner = kept.file ? kept.owner : { host: hostname(), pid: process.pid }
  writePrivateJson(file, { id: identityOf(kept.folder)?.id, ...record, owner: ended ? undefined : owner })
  return file
}

/** Whether its session may still be running. Another machine's cannot be known to have ended. */
function isRunning({ owner }: Kept): boolean {
  try {
    return owner !== undefined && (owner.host !== hostname() || process.kill(owner.pid, 0))
  } catch (error) {
    return codeOf(error) === 'EPERM'
  }
}
