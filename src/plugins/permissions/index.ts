import { homedir } from 'node:os'
import {
  type Agent,
  blobFolder,
  DISALLOWED_BY,
  displayPath,
  isPathIntent,
  isWithin,
  type Machine,
  messageOf,
  type PermissionsService,
  type PluginContext,
  realPath,
  repositoryRoot,
  type ToolCall,
  twinsIn,
  VERDICTS,
  type Verdict,
  worktreeAt,
} from '../../api.ts'
import { listGrants, saveGrant } from './grants.ts'
import { HardLinks } from './hard-links.ts'
import { judge } from './judge.ts'
import { type Places, reaches } from './paths.ts'
import { compileRules, type GivenRule, namesHost, type Policy, type Rule } from './policy.ts'
import { ADOPTED, type Adopted, promptRules } from './prompt-rules.ts'
import {
  allGuarded,
  bindsPrograms,
  deniedFiles,
  guardedBelow,
  guardedWrites,
  hiddenBy,
  patternsOf,
  unenforced,
  writeDenials,
} from './reach.ts'
import { parseRule, ruleWarning } from './rules.ts'

export const name = 'permissions'
export const replay = 'pure'

export interface PermissionsConfig {
  /** The rules of the config files. */
  rules: readonly GivenRule[]
  /** The files that configure this harness or run inside it. */
  controls: readonly string[]
  /** Set if the work is a guest's: what is hidden from it. */
  keptFromGuest?: readonly string[]
  shownToGuest?: readonly string[]
}

/** Judges every call by the rules, the grants and the mode, and saves what a person allows for always. */
export function apply(ctx: PluginContext, config: PermissionsConfig): void {
  const { home } = ctx.host
  const placesOn = new WeakMap<Machine, { settings: object; places: Places }>()
  /** Where the rules' paths led on another machine, when it was last asked. */
  const resolvedOn = new WeakMap<Machine, Map<string, string>>()
  const lent = new Set<{ agent: string; rules: readonly string[] }>()
  const doubted = new Set<string>()
  const open = new Map<string, Agent>()
  const hardLinks = new WeakMap<Places, Map<string, HardLinks>>()

  /** What the skills and commands in use have brought, in `agent` and in the sessions above it. */
  function adopted(agent: Agent, kind: 'grants' | 'denials'): GivenRule[] {
    const above = agent.state.ancestors.flatMap((id) => open.get(id) ?? [])
    return [...above, agent].flatMap((each) => each.view(promptRules)[kind])
  }

  function placesOf({ state: { settings }, blobs }: Agent, machine: Machine): Places {
    const last = placesOn.get(machine)
    const known = last?.settings === settings ? last.places : undefined
    // A plugin that is added while sessions run joins the list, and a draft has no blob folder until it is stored.
    const isCurrent = known?.controls?.length === config.controls.length && (known.blobs || !blobFolder(blobs))
    if (known && isCurrent) return known
    const worktree = machine.isLocal ? worktreeAt(home, settings.cwd) : undefined
    const places = {
      worktree,
      roots: machine.isLocal ? [settings.cwd, ...settings.addDirs] : [machine.cwd],
      userHome: machine.isLocal ? realPath(ctx.host.env().HOME ?? homedir()) : machine.home,
      isSoftware: (file: string) => machine.isSoftware(file),
      home: realPath(home),
      blobs: blobFolder(blobs),
      controls: config.controls.map(realPath),
      ignoreCase: process.platform === 'darwin',
      keptFromGuest: config.keptFromGuest,
      shownToGuest: config.shownToGuest,
      hasNoUndo: !machine.snapshots,
    }
    placesOn.set(machine, { settings, places })
    return places
  }

  function rulesOf(agent: Agent): GivenRule[] {
    const { settings } = agent.state
    const own = VERDICTS.flatMap((kind) => settings.rules[kind].map((rule) => ({ kind, rule, origin: `--${kind}` })))
    return [...config.rules, ...own, ...adopted(agent, 'denials')]
  }

  /** Has the deny rules among `rules` cover hard links. What was found of those outlasts the rules. */
  function withLinks(rules: Rule[], places: Places): Rule[] {
    for (const { kind, pattern, path } of rules) {
      if (kind !== 'deny' || !path) continue
      const known = hardLinks.get(places) ?? new Map<string, HardLinks>()
      const key = [pattern, ...path.bases].join('\0')
      const links = known.get(key) ?? new HardLinks(path, places)
      hardLinks.set(places, known.set(key, links))
      path.links = links
    }
    return rules
  }

  // Compiled for each call: a command may have moved a symlink that a rule's path goes through.
  function policyOf(agent: Agent, machine = ctx.machine.local(agent), grants: readonly GivenRule[] = []): Policy {
    const places = placesOf(agent, machine)
    const resolve = machine.isLocal ? realPath : (path: string) => resolvedOn.get(machine)?.get(path) ?? path
    const rules = compileRules(
      [...rulesOf(agent), ...grants],
      places,
      resolve,
      machine.isLocal ? twinsIn(home) : undefined,
    )
    return { mode: agent.state.settings.mode, places, rules: machine.isLocal ? withLinks(rules, places) : rules }
  }

  /** The same for another machine, which must first be asked where the rules' paths lead. */
  async function policyOn(agent: Agent, machine: Machine, grants: readonly GivenRule[] = []): Promise<Policy> {
    if (machine.isLocal) return policyOf(agent, machine, grants)
    const paths = new Set<string>()
    compileRules([...rulesOf(agent), ...grants], placesOf(agent, machine), (path) => {
      paths.add(path)
      return path
    })
    const resolved = await Promise.all([...paths].map(async (path) => [path, await machine.realPath(path)] as const))
    resolvedOn.set(machine, new Map([...(resolvedOn.get(machine) ?? []), ...resolved]))
    return policyOf(agent, machine, grants)
  }

  function grantsOf(agent: Agent): GivenRule[] {
    const borrowed = [...lent].flatMap((loan) => (loan.agent === agent.id ? loan.rules : []))
    const rules = [...listGrants(home, agent.cwd).map(({ rule }) => rule), ...borrowed]
    return [...rules.map((rule): GivenRule => ({ kind: 'allow', rule })), ...adopted(agent, 'grants')]
  }

  function writable(agent: Agent): string[] {
    const patterns = patternsOf(policyOf(agent, undefined, grantsOf(agent)), 'write', 'allow')
    return patterns.flatMap(({ whole, bases }) => (whole ? bases.map(realPath) : []))
  }

  ctx.sessions.fold(promptRules)
  ctx.on('agent/closing', ({ agent }) => void open.delete(agent.id))
  ctx.on('agent/opened', ({ agent }) => {
    open.set(agent.id, agent)
    if (agent.state.parent) return
    for (const { kind, rule, origin } of rulesOf(agent)) {
      const parsed = parseRule(rule)
      if ('fault' in parsed || doubted.has(rule)) continue
      const warning = ruleWarning(parsed, kind, () => ctx.tools.offer(agent).tools.map(({ name }) => name))
      if (!warning) continue
      doubted.add(rule)
      ctx.host.warn(`The rule ${rule} (${origin}) probably matches nothing: ${warning}.`)
    }
  })

  // Instructions and attachments ask what is hidden before any call has been judged.
  ctx.on('agent/between-steps', ({ agent }) => {
    const machine = ctx.machine.of(agent)
    return machine.isLocal ? undefined : policyOn(agent, machine)
  })

  async function verdictOn({ agent, name, arguments: args, intents, usesMachine }: ToolCall): Promise<Verdict> {
    const machine = usesMachine ? ctx.machine.of(agent) : ctx.machine.local(agent)
    const policy = machine.isLocal ? policyOf(agent, machine) : await policyOn(agent, machine)
    const judged = { name, args, intents: intents && [...intents, ...(await guardedWrites(intents, policy, machine))] }
    const verdict = judge(judged, policy)
    if (verdict.kind !== 'ask' || !verdict.grants) return verdict
    const folders: string[] = []
    for (const { resource } of intents?.filter(isPathIntent) ?? [])
      if (await machine.exists(`${resource}/.`)) folders.push(resource)
    // Grants are read only when they can matter, and anew, so that a revocation holds at once.
    return judge(judged, { ...(await policyOn(agent, machine, grantsOf(agent))), folders })
  }

  ctx.on('tools/pre-execute', verdictOn)

  ctx.on('session/event', ({ type, data, time, agent }) => {
    if (type !== 'approval/decided' && type !== 'permit/decided') return
    if (ctx.get('replay')) return
    try {
      for (const rule of data.grants ?? []) saveGrant(home, { rule, workspace: agent.cwd, time })
    } catch (error) {
      const text = `This call is allowed, but the grant could not be saved: ${messageOf(error)}`
      agent.notify({ type: 'notice', level: 'warning', text })
    }
  })

  ctx.provide('permissions', {
    rules: (agent) =>
      [...rulesOf(agent), ...adopted(agent, 'grants')].map(({ kind, rule, origin = 'a skill or command in use' }) => ({
        kind,
        rule,
        origin,
      })),
    hidden(agent, judged = []) {
      const machine = ctx.machine.of(agent)
      const here = hiddenBy(policyOf(agent), judged)
      if (machine.isLocal) return here
      // Skills and the home's instructions still come from this computer.
      const there = hiddenBy(policyOf(agent, machine), judged)
      return (file) => there(file) || (!isWithin(file, machine.cwd) && here(file))
    },
    denies(agent, { byName = false } = {}) {
      const patterns = patternsOf(policyOf(agent), 'read', 'deny')
      if (patterns.length === 0) return undefined
      return (file) => patterns.some((pattern) => (byName ? pattern.matches(file) : reaches(pattern, file)))
    },
    async denied(agent) {
      const policy = policyOf(agent)
      if (patternsOf(policy, 'read', 'deny').length === 0) return []
      const near = [...policy.places.roots, repositoryRoot(agent.cwd) ?? agent.cwd, ...writable(agent)]
      const found = await deniedFiles(policy, ctx.machine.local(agent), near)
      return [...new Set(found.map(realPath))]
    },
    deniedWrites(agent) {
      const given = rulesOf(agent).filter(bindsPrograms)
      if (given.length === 0) return undefined
      const machine = ctx.machine.local(agent)
      const places = placesOf(agent, machine)
      return writeDenials(withLinks(compileRules(given, places, realPath, twinsIn(home)), places), machine)
    },
    verdictOn,
    async fits(call, rule, folder) {
      const machine = call.usesMachine ? ctx.machine.of(call.agent) : ctx.machine.local(call.agent)
      const places = placesOf(call.agent, machine)
      return (await import('./claude-rules.ts')).fitOf(
        call,
        rule,
        folder ? { ...places, roots: [folder, ...places.roots] } : places,
      )
    },
    guarded: (agent, folders) => allGuarded(policyOf(agent), ctx.machine.local(agent), folders),
    unenforced: (agent, sandbox) => unenforced(policyOf(agent), ctx.machine.local(agent), sandbox),
    guardedBelow: async (agent, machine, folder, depth) =>
      guardedBelow(await policyOn(agent, machine), machine, folder, depth),
    writable,
    lend(agent, rules) {
      const loan = { agent: agent.id, rules }
      lent.add(loan)
      return () => void lent.delete(loan)
    },
    async adopt(agent, { file, allow, deny }) {
      const { fromToolList } = await import('./claude-rules.ts')
      const origin = DISALLOWED_BY + displayPath(agent.cwd, file)
      const rules: Adopted = { origin, allow: fromToolList(allow, 'allow'), deny: fromToolList(deny, 'deny') }
      agent.record(ADOPTED, rules)
    },
    namesHost: (agent, host) => namesHost(policyOf(agent), host),
  } satisfies PermissionsService)
}
