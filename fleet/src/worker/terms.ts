// What a task gets of its worker, and what it must not.
import { join, resolve } from 'node:path'
import { type Guest, type HarnessOptions, type PermissionsService, type Plugin, RepriseError } from 'reprise-harness'
import { linesOfSecret } from 'reprise-harness/kit'
import { type Settings, withoutFleetAccess } from '../settings.ts'
import type { TaskSpec } from '../tasks-file.ts'
import type { Origin } from './claim.ts'
import { gitWith } from './repository.ts'
import type { TaskFolder } from './workspace.ts'

type Environment = Readonly<Record<string, string | undefined>>
type Secrets = Readonly<Record<string, string>>

/** What a worker keeps from all tasks, and offers them. */
export interface Host {
  home: string
  volume: string
  secrets: Secrets
  /** Its keys may lie among the system's files, which the sandbox shows. */
  hidden: string[]
  /** The ports of Postgres and Temporal, as HOST:PORT. */
  servers: string[]
}

/** Reads what the operator offers, and where the worker's own keys are. */
export async function hostOf(settings: Settings, home: string, volume: string, env: Environment): Promise<Host> {
  const names = env.REPRISE_FLEET_SECRETS?.split(/[\s,]+/).filter(Boolean) ?? []
  const secrets = Object.fromEntries(names.map((name) => [name, offered(name, env)]))
  const store = URL.canParse(settings.store) ? new URL(settings.store) : undefined
  const helpers = await gitWith(env)(['config', '--get-regexp', 'credential.*helper|core.sshcommand']).catch(() => '')
  const keys = [
    ...[env.TEMPORAL_TLS_CLIENT_KEY_PATH, env.PGPASSFILE, env.PGSSLKEY, store?.searchParams.get('sslkey')],
    ...(`${helpers} ${env.GIT_SSH_COMMAND}`.match(/(?<=\s(-i|-F|--file)[ =]?["']?)\/[^\s"']+/g) ?? []),
  ].flatMap((path) => (path ? resolve(path) : []))
  const hidden = [volume, '/etc/ssh', '/etc/gitconfig', '/etc/environment', resolve('.env'), ...keys]
  const addresses = [`${store?.hostname || 'localhost'}:${store?.port || 5432}`, settings.temporal.address]
  const servers = addresses.map((each) => each.toLowerCase().replace(/^(127\.[\d.]+|\[::1\]):/, 'localhost:'))
  return { home, volume, secrets, hidden, servers }
}

function offered(name: string, env: Environment): string {
  const value = env[name]
  if (!value) throw unfit(name, 'it is not set')
  if (!(name in withoutFleetAccess(env))) throw unfit(name, "it gives access to the fleet's servers")
  if (linesOfSecret(value).length === 0) throw unfit(name, 'it is too short to be masked')
  return value
}

/** The refusal of a name among the secrets that a worker was told to offer. */
export function unfit(name: string, why: string): RepriseError {
  return new RepriseError('USAGE', `REPRISE_FLEET_SECRETS lists ${name}, but ${why}. Take it off the list.`)
}

/** The values of a task's secrets. It fails unless the worker offers them all. */
export function secretsOf({ secrets = [] }: TaskSpec, host: Host): Secrets {
  const missing = secrets.filter((name) => !Object.hasOwn(host.secrets, name))
  if (missing.length > 0) {
    const way = 'Set each on every worker, list it in REPRISE_FLEET_SECRETS there, and retry.'
    throw new RepriseError('SECRET_MISSING', `its worker does not offer ${missing.join(', ')}. ${way}`)
  }
  return Object.fromEntries(Object.entries(host.secrets).filter(([name]) => secrets.includes(name)))
}

/** What all work on this worker runs under: tasks, and the attempts and tests of an eval. */
export function commonTerms({ hidden, servers }: Host): { guest: Guest; plugins: Plugin[] } {
  return { guest: { env: { GIT_CONFIG_NOSYSTEM: '1' }, hidden }, plugins: [keepFrom(servers)] }
}

/** What a task's set-up and its session both run under. */
export function termsOf(spec: TaskSpec, host: Host, folder: TaskFolder, origin: Origin | undefined): HarnessOptions {
  const common = commonTerms(host)
  const guest: Guest = {
    ...common.guest,
    folder: folder.part('own'),
    lease: folder.lease,
    env: { ...common.guest.env, ...spec.env },
    secrets: secretsOf(spec, host),
    readable: origin ? [join(origin.folder, 'objects')] : [],
  }
  const allow = [...(spec.rules?.allow ?? []), ...(spec.hosts ?? []).map((name) => `fetch(${name})`)]
  const plugins = [...common.plugins, ...(spec.hosts ? [ONLY_NAMED_HOSTS] : [])]
  return { cwd: folder.workspace, guest, rules: { ...spec.rules, allow }, plugins }
}

/** Other modes ask about a host that no rule allows, where `full` would let it through. */
const ONLY_NAMED_HOSTS: Plugin = {
  name: 'fleet-hosts',
  apply(ctx) {
    ctx.on('tools/pre-execute', async (call) => {
      const wanted = call.intents?.filter(({ action, configured }) => action === 'fetch' && !configured) ?? []
      if (wanted.length === 0 || call.agent.state.settings.mode !== 'full') return undefined
      const permissions = ctx.get<PermissionsService>('permissions')
      for (const { kind, rule } of permissions?.rules(call.agent) ?? [])
        if (kind === 'allow' && (await permissions?.fits({ ...call, intents: wanted }, rule)) === 'all')
          return undefined
      return { kind: 'deny', reason: `${wanted[0]?.resource} is not among the task's "hosts"` }
    })
  },
}

/** A rule for `localhost` covers all its ports. */
function keepFrom(servers: readonly string[]): Plugin {
  return {
    name: 'fleet-servers',
    replay: 'pure',
    apply(ctx) {
      ctx.on('tools/pre-execute', ({ name, arguments: { address } }) =>
        name === 'connect' && servers.includes(String(address))
          ? { kind: 'deny', reason: "it is one of the fleet's own servers" }
          : undefined,
      )
    },
  }
}
