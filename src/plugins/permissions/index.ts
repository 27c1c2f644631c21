import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import {
  type Agent,
  isPathIntent,
  messageOf,
  type PermissionsService,
  type PluginContext,
  VERDICTS,
} from '../../api.ts'
import { blobFolder, realPath } from '../../machine/paths.ts'
import { softwareOf } from '../../machine/toolchains.ts'
import { listGrants, saveGrant } from './grants.ts'
import { judge } from './judge.ts'
import type { Places } from './paths.ts'
import { compileRules, type GivenRule, namesHost, type Policy } from './policy.ts'
import { guardedWrites, readingService } from './reach.ts'
import { parseRule, ruleWarning } from './rules.ts'

export const name = 'permissions'
export const replay = 'pure'

export interface PermissionsConfig {
  /** The rules of the config files. */
  rules: readonly GivenRule[]
  /** The files that configure this harness or run inside it. */
  controls: readonly string[]
}

/** Judges every call by the rules, the grants and the mode, and saves what a person allows for always. */
export function apply(ctx: PluginContext, config: PermissionsConfig): void {
  const { home } = ctx.host
  const placesBySettings = new WeakMap<object, Places>()
  const doubted = new Set<string>()

  function placesOf({ state: { settings }, blobs }: Agent): Places {
    const known = placesBySettings.get(settings)
    // A plugin that is added while sessions run joins the list, and a draft has no blob folder until it is stored.
    const isCurrent = known?.controls?.length === config.controls.length && (known.blobs || !blobFolder(blobs))
    if (known && isCurrent) return known
    const [roots, env] = [[settings.cwd, ...settings.addDirs], ctx.host.env()]
    const userHome = realPath(env.HOME ?? homedir())
    const places = {
      roots,
      userHome,
      isSoftware: softwareOf({ home: userHome, env, untrusted: roots }),
      home: realPath(home),
      blobs: blobFolder(blobs),
      controls: config.controls.map(realPath),
      ignoreCase: process.platform === 'darwin',
    }
    placesBySettings.set(settings, places)
    return places
  }

  function rulesOf({ state: { settings } }: Agent): GivenRule[] {
    const own = VERDICTS.flatMap((kind) => settings.rules[kind].map((rule) => ({ kind, rule, origin: `--${kind}` })))
    return [...config.rules, ...own]
  }

  // Compiled for each call: a command may have moved a symlink that a rule's path goes through.
  function policyOf(agent: Agent, grants: readonly GivenRule[] = []): Policy {
    const { mode } = agent.state.settings
    const places = placesOf(agent)
    return { mode, places, rules: compileRules([...rulesOf(agent), ...grants], places, realPath) }
  }

  function grantsOf({ cwd }: Agent): GivenRule[] {
    return listGrants(home, cwd).map(({ rule }) => ({ kind: 'allow', rule }))
  }

  ctx.on('agent/opened', ({ agent }) => {
    if (agent.state.parent) return
    for (const { rule, origin } of rulesOf(agent)) {
      const parsed = parseRule(rule)
      if ('fault' in parsed || doubted.has(rule)) continue
      const warning = ruleWarning(parsed, () => ctx.tools.offer(agent).tools.map(({ name }) => name))
      if (!warning) continue
      doubted.add(rule)
      ctx.host.warn(`The rule ${rule} (${origin}) probably matches nothing: ${warning}.`)
    }
  })

  ctx.on('tools/pre-execute', async (call) => {
    const policy = policyOf(call.agent)
    const judged = {
      name: call.name,
      intents: call.intents && [...call.intents, ...(await guardedWrites(call.intents, policy))],
    }
    const verdict = judge(judged, policy)
    if (verdict.kind !== 'ask' || !verdict.grants) return verdict
    // Read only when they can matter, and anew, so that a revocation holds at once.
    const grants = grantsOf(call.agent)
    const folders = call.intents
      ?.filter(isPathIntent)
      .flatMap(({ resource }) => (existsSync(`${resource}/.`) ? resource : []))
    return judge(judged, { ...policyOf(call.agent, grants), folders })
  })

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
    ...readingService(policyOf, ctx.host.env),
    writable: (agent) =>
      policyOf(agent, grantsOf(agent)).rules.flatMap(({ kind, name, path }) =>
        kind === 'allow' && name === 'write' && path?.whole ? path.bases.map(realPath) : [],
      ),
    namesHost: (agent, host) => namesHost(policyOf(agent), host),
  } satisfies PermissionsService)
}
