import { parse } from 'unbash'
import type { Intent, ShellSetting } from '../../protocol/intents.ts'
import { type Analysis, forked, reportOpaque, type Scope, type ShellContext } from './analysis.ts'
import { bind } from './variables.ts'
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
    for (const setting of context.inherits ?? []) inherit(setting, scope)
    if (context.earlier !== undefined) {
      // A program may have read any of its lines in the shell's place, so no `cd` in it is certain.
      analysis.effects = true
      walk(context.earlier, scope)
      analysis.intents.clear()
    }
    walk(command, { ...scope, folders: scope.shell.visited })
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

/** Takes in what an earlier command left. A value may be a secret, so none goes into an intent. */
function inherit({ kind, name, value, exported }: ShellSetting, scope: Scope): void {
  const { command, changes, functions, rebound } = scope.analysis
  // Wildcards may then match what the analysis does not find.
  if (kind === 'option' || name === 'GLOBIGNORE') scope.analysis.effects = true
  if (kind === 'variable') bind(scope, { name, written: `${name}=…`, value, exported })
  else if (kind === 'option') changes.add(`${name};`)
  else if (kind === 'alias') {
    rebound.add(name)
    if (!command.includes(name) || !command.split(/[\s;&|()<>`'"]+/).includes(name)) return
    // It can stand for a keyword or for half a quote.
    reportOpaque(scope, command)
    walk(value ?? '', forked(scope))
  } else {
    // The text comes from a shell that ran anything, so it may be more than a definition.
    const { commands, errors } = parse(value ?? '')
    const node = commands.length === 1 && !errors?.length ? commands[0]?.command : undefined
    if (node?.type === 'Function' && node.name.value === name) functions.set(name, [node.body])
    else {
      reportOpaque(scope, `${name}()`)
      walk(value ?? '', scope)
    }
  }
}
