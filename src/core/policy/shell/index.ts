import type { Intent } from '../../protocol/intents.ts'
import { type Analysis, reportOpaque, type Scope, type ShellContext } from './analysis.ts'
import { walk } from './walk.ts'

export type { ShellContext }

const FUEL = 50_000

/** Everything that a bash command line would run, read and write. What cannot be followed is `opaque`. It never throws. */
export function analyseCommand(command: string, context: ShellContext): Intent[] {
  const analysis: Analysis = {
    command,
    context,
    intents: new Map(),
    fuel: FUEL,
    effects: false,
    changes: new Set(),
    texts: new Set(),
    functions: new Map(),
    rebound: new Set(),
    traps: new Set(),
    descriptors: {},
  }
  const folders = [context.cwd]
  const scope: Scope = { analysis, shell: { moves: 0, visited: folders }, folders, assignments: [], depth: 0, walk }
  try {
    walk(command, scope)
    // A trap may fire in any folder that the shell has been in, and after any change.
    for (const source of analysis.traps) walk(source, { ...scope, folders: scope.shell.visited })
    if (analysis.descriptors.reopened && analysis.descriptors.rewired) reportOpaque(scope, command)
  } catch {
    // What was found so far stays, so that a deny rule still meets it.
    return [...analysis.intents.values(), { action: 'bash', resource: command, opaque: true }]
  }
  const intents = [...analysis.intents.values()]
  const runsNothing = !intents.some(({ action }) => action === 'bash')
  return runsNothing ? [{ action: 'bash', resource: command, readOnly: true }, ...intents] : intents
}
