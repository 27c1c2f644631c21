// All that happens before a task's first request. It leaves nothing in the log, and so starts anew after a crash.
import { mkdir, mkdtemp, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import {
  type Agent,
  codeOf,
  createHarness,
  type HarnessOptions,
  memoryStore,
  messageOf,
  type PluginContext,
  type Ran,
  RepriseError,
} from 'reprise-harness'
import { removeFolders } from 'reprise-harness/kit'
import { Cache } from './cache.ts'
import type { Claim } from './claim.ts'
import { treeOf } from './patch.ts'
import { checkOut, fetchOrigin, gitWith } from './repository.ts'
import { type Host, secretsOf, termsOf, unfit } from './terms.ts'
import { PARTS, type TaskFolder } from './workspace.ts'

const SET_UP_MS = 3_600_000
const SHOWN_CHARACTERS = 4000

/** A worker, and the options that all its harnesses share. */
export interface Place {
  host: Host
  options: HarnessOptions & Required<Pick<HarnessOptions, 'env'>>
}

/** Makes a task's workspace afresh, and runs its `setup` there. */
export async function setUp(place: Place, claim: Claim, folder: TaskFolder, signal: AbortSignal): Promise<void> {
  const [{ host, options }, { spec }] = [place, claim]
  const cache = new Cache(host.home, spec, secretsOf(spec, host))
  const git = gitWith(options.env, signal)
  const origin = claim.origin ?? (await fetchOrigin(git, spec, folder.scratch('git'), host))
  await claim.setOrigin(origin)
  await folder.replace(async (draft) => {
    await checkOut(git, spec, origin, join(draft, PARTS.work), host)
    await mkdir(join(draft, PARTS.own))
    if (spec.setup) await cache.copyTo(join(draft, PARTS.own))
  })
  const text = spec.setup
  if (!text) return
  // The modes that ask are about the model's calls, and `plan` would let it change nothing.
  const mode = spec.mode === 'full' && !spec.hosts ? 'full' : 'auto'
  const ran = await inSandbox({ ...options, ...termsOf(spec, host, folder, origin), mode }, claim.id, (ctx, agent) =>
    ctx.machine.of(agent).run({ text, sandboxed: true }, { signal, timeoutMs: SET_UP_MS, leavesNothing: true }),
  )
  signal.throwIfAborted()
  if (ran.exitCode !== 0) throw new RepriseError('SETUP_FAILED', failure(ran))
  await folder.write('setUp', await treeOf(git, origin, folder))
  await cache.keep(folder, origin.base).catch((error) => options.onWarning?.(`No cache was kept: ${messageOf(error)}`))
}

function failure({ ending, text, note = '' }: Ran): string {
  const refused = [...note.matchAll(/The connection to (\S+):\d+ was refused: it needs approval/g)]
  const hosts = [...new Set(refused.map(([, host]) => host))]
  const cause = hosts.length > 0 ? `It may not connect to ${hosts.join(', ')}: add that to the task's "hosts".` : note
  const output = text.trim().slice(-SHOWN_CHARACTERS)
  return [`its set-up ${ending}.`, cause, output ? `Its output ends:\n${output}` : 'It printed nothing.']
    .filter(Boolean)
    .join(' ')
}

/** Fails unless this worker can keep tasks from its keys and from each other. A broken config fails here too. */
export async function proveSandbox({ host, options }: Place): Promise<void> {
  const folder = await mkdtemp(join(host.volume, '.trial-'))
  try {
    const [cwd, beside] = [join(folder, PARTS.work), join(folder, 'beside')]
    await Promise.all([mkdir(cwd), writeFile(beside, '')])
    const guest = { folder: join(folder, PARTS.own), hidden: host.hidden }
    await (await createHarness({ ...options, cwd })).close()
    const ran = await inSandbox(
      { ...options, env: { ...options.env, ...host.secrets }, cwd, guest },
      undefined,
      (ctx, agent) => {
        const key = Object.keys(host.secrets).find((name) => !(name in ctx.host.env()))
        if (key) throw unfit(key, "it holds a provider's key")
        const text = 'test ! -e ../beside'
        return ctx.machine.of(agent).run({ text, sandboxed: true }, { signal: AbortSignal.timeout(60_000) })
      },
    )
    if (ran.exitCode !== 0) throw new RepriseError('SANDBOX_UNAVAILABLE', `A trial in it ${ran.ending}. ${ran.text}`)
  } catch (error) {
    if (codeOf(error) !== 'SANDBOX_UNAVAILABLE') throw error
    const cause = messageOf(error).replace(', or pass --sandbox off', '')
    throw new RepriseError('SANDBOX_UNAVAILABLE', `a worker needs the sandbox, to keep tasks from its keys. ${cause}`)
  } finally {
    await removeFolders([folder])
  }
}

/** Opens a session that is never stored, and never asks a model. Under a task's `id`, it has that task's /tmp. */
async function inSandbox(
  options: HarnessOptions,
  id: string | undefined,
  use: (ctx: PluginContext, agent: Agent) => Promise<Ran>,
): Promise<Ran> {
  const config = { providers: { 'set-up': { protocol: 'openai-chat', baseUrl: 'http://127.0.0.1' } } } as const
  const harness = await createHarness({ ...options, config, coding: false, store: memoryStore() })
  try {
    let opened: Parameters<typeof use> | undefined
    const apply = (ctx: PluginContext): void =>
      void ctx.on('agent/opened', ({ agent }) => {
        opened = [ctx, agent]
      })
    await harness.load({ name: 'set-up', apply })
    await harness.start({ id, model: 'set-up/none' })
    if (!opened) throw new Error('the session of a set-up did not open.')
    return await use(...opened)
  } finally {
    await harness.close()
  }
}
