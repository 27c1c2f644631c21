import type { SessionStore } from '../core/session/store.ts'
import { type Bisection, type BisectOptions, bisect } from '../history/bisect/bisect.ts'
import { runConfined } from './confined-run.ts'
import type { Harness } from './harness.ts'

/** Bisects a session with a check that runs as a command of the model's would, under the config of `harness`. */
export function bisectIn(
  harness: Harness,
  store: SessionStore,
  id: string,
  { sandbox, ...options }: Omit<BisectOptions, 'home' | 'env' | 'run'> & { sandbox: 'on' | 'off' },
): Promise<Bisection> {
  const { home, cwd: base, config, runtime } = harness
  const env = runtime.providers.childEnvironment()
  const run: BisectOptions['run'] = ({ cwd, moved, rules: logged, ...command }, limits) => {
    // A rule that names the project by its path is to name the copy.
    const rulesOf = (kind: 'allow' | 'ask' | 'deny'): string[] =>
      [...logged[kind], ...config.rules.flatMap((each) => (each.kind === kind ? each.rule : []))].map(moved)
    const rules = { allow: rulesOf('allow'), ask: rulesOf('ask'), deny: rulesOf('deny') }
    const hidden = config.sandbox?.hidden?.map(moved) ?? []
    return runConfined(harness, base, { cwd, mode: 'auto', rules, sandbox }, { hidden }, command, limits)
  }
  return bisect(store, id, { ...options, home, env, run })
}
