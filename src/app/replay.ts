import type { ConfiguredPlugin } from '../core/agent/runtime.ts'
import { RepriseError } from '../core/protocol/errors.ts'
import { fileStore } from '../core/session/file-store.ts'
import { memoryStore } from '../core/session/memory-store.ts'
import type { SessionStore } from '../core/session/store.ts'
import { ProviderDirectory } from '../core/wire/directory.ts'
import { findSession } from '../history/lookup.ts'
import { describeReplay, type ReplayReport } from '../history/replay/comparison.ts'
import type { OpenTools } from '../history/replay/live.ts'
import { playBack, type Today } from '../history/replay/playback.ts'
import { toolPlugins } from '../history/replay/plugins.ts'
import { type Recording, readRecording } from '../history/replay/recording.ts'
import { visibleTarget } from '../machine/inspect.ts'
import { BUILT_INS, EVAL_GUARD, OPT_INS } from './built-ins.ts'
import { composePlugins } from './compose.ts'
import type { LoadedConfig } from './config/index.ts'
import { createHarness, pluginCatalog } from './harness.ts'
import { type HarnessOptions, type Site, siteOf } from './harness-options.ts'
import { type AgentOptions, harnessOptionsOf } from './library.ts'
import { realFolder } from './places.ts'
import { builtInProfilesOf } from './safeguards.ts'
import { settingsFor } from './settings.ts'

export { type Divergence, describeReplay, type ReplayReport } from '../history/replay/comparison.ts'

const NOWHERE = { protocol: 'openai-chat', baseUrl: 'http://127.0.0.1' }

/** Those of a harness give today's config and plugins, and override the recorded settings. */
export interface ReplayOptions extends AgentOptions {
  /** Also runs the tools, in a scratch copy of the workspace as it was, or of this folder. */
  liveTools?: boolean | string
  /** Text in which live results and files may differ, beside durations. */
  mask?: readonly (string | RegExp)[]
}

/** Runs a session again offline, and reports where it first differs. `name` is an id, a prefix, `last` or an exported file. */
export async function replay(name: string, given: ReplayOptions = {}): Promise<ReplayReport> {
  const { liveTools, mask = [], ...others } = given
  const options = await harnessOptionsOf(others)
  if (mask.length > 0 && !liveTools) throw new RepriseError('USAGE', 'a mask applies to live tools. Add --live-tools.')
  const here = siteOf(options)
  // A mistyped path is to be reported as a file that cannot be read, and not as an unknown session.
  const isFile = name !== 'last' && (visibleTarget(name)?.isFile() === true || /\/|\.jsonl$/.test(name))
  const { store, id } = isFile
    ? await (await import('../history/bundle.ts')).openBundle(name)
    : await stored(options.store ?? fileStore(here.home), name, here.cwd)
  const recording = await readRecording(store, id)

  // A log from elsewhere never chooses whose config is read, nor which folder is copied.
  const cwd = recording.importedTo ?? recording.settings.cwd
  const isThere = !isFile && !options.cwd && visibleTarget(cwd)?.isDirectory()
  const profiles = [...builtInProfilesOf(here.home, recording.settings.safeguards), ...(options.profiles ?? [])]
  const site = siteOf({ ...options, profiles, ...(isThere && { cwd }) })
  const config = await site.readConfig()
  for (const notice of config.notices) site.warn(notice)
  const today = await todayAt(site, config, options)
  const from = typeof liveTools === 'string' && liveTools ? realFolder(liveTools, 'Check --live-tools.') : true
  const live = { store, id, from, mask, isFile, open: toolOpener(today, config, recording) } as const
  const findings = liveTools
    ? await (await import('../history/replay/live.ts')).playLive(recording, today, live)
    : await playBack(recording, today)
  return { id, matches: !findings.divergence, ...findings }
}

/** Like `replay`, but a divergence throws, with its diff as the message. */
export async function assertReplays(name: string, options?: ReplayOptions): Promise<ReplayReport> {
  const report = await replay(name, options)
  if (!report.matches) throw new RepriseError('REPLAY_DIVERGED', describeReplay(report))
  // A test that passed without running the plugin that it is about could never fail.
  if (report.notRun) throw new RepriseError('USAGE', describeReplay(report))
  return report
}

async function stored(store: SessionStore, name: string, cwd: string): Promise<{ store: SessionStore; id: string }> {
  return { store, id: await findSession(store, name, cwd) }
}

function isBuiltIn({ plugin }: ConfiguredPlugin): boolean {
  return BUILT_INS.includes(plugin) || OPT_INS.includes(plugin)
}

function hasOnlyTools(id: string | undefined): boolean {
  return BUILT_INS.some(({ name, replay }) => name === id && replay === 'tools')
}

async function todayAt(site: Site, config: LoadedConfig, options: HarnessOptions): Promise<Today> {
  const { home, cwd, env, warn } = site
  const extra = options.plugins ?? []
  const plugins = await composePlugins(config, { ...site, extra, imported: new Map(), controls: [] })
  const isOff = (name: string): boolean => !plugins.some(({ id }) => id === name)
  const recorded = BUILT_INS.flatMap(({ name, replay }) => (replay !== 'pure' && replay !== 'tools' ? name : []))
  return {
    options: { home, cwd, env, warn, configured: config.providers, where: (id) => config.where(['providers', id]) },
    plugins,
    // Only a worker has the fleet's plugin, which makes trial requests.
    off: [...recorded, EVAL_GUARD, 'fleet'].filter(isOff),
    builtIn: plugins.filter(isBuiltIn).map(({ id }) => id),
    services: { plugins: pluginCatalog({ ...options, cwd, home }) },
    // The recorded workspace may be gone, so the one that is checked is today's.
    settings: (logged) => ({
      ...settingsFor({ ...options, cwd }, logged, { cwd, config, model: () => logged.model }),
      tools: options.tools ?? logged.tools,
      cwd: logged.cwd,
      gates: [],
    }),
  }
}

/** The built-in plugins take the config of the empty home, so that a user's cannot widen the sandbox. */
function toolOpener({ options, plugins }: Today, config: LoadedConfig, recording: Recording): OpenTools {
  return async ({ cwd, home, plugin, sandbox }) => {
    const providers = new ProviderDirectory(options)
    const builtIn = toolPlugins(plugins.filter(isBuiltIn), recording, providers).map(({ id }) => id)
    // A recorded mask can be restored only if its value is known.
    const keyed = providers.keys().map((apiKey, at) => [`key-${at}`, { ...NOWHERE, apiKey }])
    const harness = await createHarness({
      home,
      cwd,
      env: providers.childEnvironment(),
      store: memoryStore(),
      model: 'replay/none',
      sandbox: sandbox ? 'on' : 'off',
      plugins: [plugin],
      config: {
        providers: { replay: NOWHERE, ...Object.fromEntries(keyed) },
        plugins: [
          ...BUILT_INS.flatMap(({ name }) => (builtIn.includes(name) ? [] : { id: name, disabled: true })),
          // A plugin that takes part only with its tools has no say on rights, and its config shapes those tools.
          ...config.plugins.flatMap(({ id, path, config }) =>
            hasOnlyTools(id) && !path && config ? { id, config } : [],
          ),
        ],
        sandbox: { hidden: [options.home, ...(config.sandbox?.hidden ?? [])] },
      },
      onWarning() {},
    })
    const outside = toolPlugins(
      plugins.filter((one) => !isBuiltIn(one)),
      recording,
      providers,
    )
    const session = await harness.runtime
      .load(outside)
      .then(() => harness.start())
      .catch(async (error) => {
        await harness.close()
        throw error
      })
    const denied = config.rules.flatMap(({ kind, rule }) => (kind === 'deny' ? rule : []))
    return {
      runtime: harness.runtime,
      run(mode, deny, move) {
        session.configure({ mode, rules: { deny: [...deny, ...denied].map(move) } })
        return session.run('Call it.')
      },
      close: () => harness.close(),
    }
  }
}
