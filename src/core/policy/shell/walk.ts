import { type AndOr, type Assignment, type Command, type If, parse, type SyntaxNode } from 'unbash'
import {
  type Arg,
  either,
  type Folders,
  forked,
  type Outcome,
  report,
  reportOpaque,
  type Scope,
  spend,
  staying,
  within,
} from './analysis.ts'
import { runCommand } from './command.ts'
import { applyRedirects, visitExpansions } from './expansions.ts'
import { guessPaths } from './paths.ts'
import { bind } from './variables.ts'
import { expandWord, fixedText, writtenLine } from './words.ts'

/** Reports every command in a node or a script's source, and says where it may leave the shell. */
export function walk(code: SyntaxNode | string, outer: Scope): Outcome {
  const scope = { ...outer, depth: outer.depth + 1 }
  spend(scope, typeof code === 'string' ? 1 + (code.length >> 5) : 1)
  const node = typeof code === 'string' ? parse(code) : code
  const here = staying(scope.folders)
  switch (node.type) {
    case 'Script':
      if (node.errors?.length) reportOpaque(scope, typeof code === 'string' ? code : scope.analysis.command)
      return sequence(node.commands, scope)
    case 'CompoundList':
      return sequence(node.commands, scope)
    case 'Statement':
      return node.background ? apart([node.command], scope) : walk(node.command, scope)
    case 'Command':
      return simple(node, scope)
    case 'AndOr':
      return andOr(node, scope)
    case 'Pipeline':
      return node.commands.length > 1 ? apart(node.commands, scope) : staying(anywhere(sequence(node.commands, scope)))
    case 'Subshell':
      return apart([node.body], scope)
    case 'Coproc':
      if (node.name) bind(scope, { name: node.name.text, written: `${node.name.text}=…` })
      return apart([node.body], scope)
    case 'BraceGroup':
      return walk(node.body, scope)
    case 'Redirected': {
      for (const redirect of node.redirects) visitExpansions(redirect, scope)
      for (const target of applyRedirects(node.redirects, scope).unknown) reportOpaque(scope, target)
      return orSkipped(walk(node.command, scope), scope)
    }
    case 'If':
      return branches(node, scope)
    case 'Case': {
      visitExpansions(node.word, scope)
      // An arm can fall through to the next, so each starts wherever an earlier one may have ended.
      const folders = node.items.reduce<Folders>((from, { pattern, body }) => {
        for (const word of pattern) visitExpansions(word, within(scope, from))
        return either(from, anywhere(walk(body, within(scope, from))))
      }, scope.folders)
      return staying(folders)
    }
    case 'While':
      return loop(scope, (round) => sequence([node.clause, node.body], round))
    case 'For':
    case 'Select': {
      for (const word of node.wordlist ?? []) visitExpansions(word, scope)
      const items = node.wordlist?.flatMap((word) => expandWord(word, scope))
      const numeric = items?.every(({ value }) => /^\d+$/.test(value ?? ''))
      guessPaths(scope, items ?? [])
      const written = `${node.name.text}=…`
      if (!bind(scope, { name: node.name.text, written, numeric })) report(scope, { action: 'bash', resource: written })
      return loop(scope, (round) => walk(node.body, round))
    }
    case 'ArithmeticFor':
      return loop(scope, (round) => {
        for (const part of [node.initialize, node.test, node.update]) if (part) visitExpansions(part, round)
        return walk(node.body, round)
      })
    case 'Function': {
      const { functions } = scope.analysis
      const name = node.name.value
      report(scope, { action: 'bash', resource: `${name}()` })
      walk(node.body, forked(scope))
      functions.set(name, [...new Set([...(functions.get(name) ?? []), node.body])])
      return here
    }
    default:
      visitExpansions(node, scope)
      return here
  }
}

function anywhere({ ok, failed }: Outcome): Folders {
  return either(ok, failed)
}

/** A redirect that fails keeps its command from running. */
function orSkipped({ ok, failed }: Outcome, scope: Scope): Outcome {
  return { ok, failed: either(failed, scope.folders) }
}

function sequence(nodes: readonly SyntaxNode[], scope: Scope): Outcome {
  let outcome = staying(scope.folders)
  let current = scope
  for (const node of nodes) {
    current = within(current, anywhere(outcome))
    outcome = walk(node, current)
  }
  return outcome
}

function apart(nodes: readonly SyntaxNode[], scope: Scope): Outcome {
  for (const node of nodes) walk(node, forked(scope))
  return staying(scope.folders)
}

function andOr({ commands, operators }: AndOr, scope: Scope): Outcome {
  let outcome: Outcome = { ok: scope.folders, failed: [] }
  for (const [index, command] of commands.entries()) {
    const { ok, failed } = outcome
    const onFailure = operators[index - 1] === '||'
    const next = walk(command, within(scope, onFailure ? failed : ok))
    outcome = onFailure ? { ...next, ok: either(ok, next.ok) } : { ...next, failed: either(failed, next.failed) }
  }
  return outcome
}

function branches(node: If, scope: Scope): Outcome {
  let untaken = scope.folders
  let ends: Folders = []
  for (const { clause, then } of [node, ...node.elif]) {
    const { ok, failed } = walk(clause, within(scope, untaken))
    ends = either(ends, anywhere(walk(then, within(scope, ok))))
    untaken = failed
  }
  return staying(either(ends, node.else ? anywhere(walk(node.else, within(scope, untaken))) : untaken))
}

/** What one round changes holds for the start of the next, so the body is analysed until it teaches nothing new. */
function loop(scope: Scope, round: (scope: Scope) => Outcome): Outcome {
  const { analysis, shell } = scope
  const { changes, texts, functions, rebound } = analysis
  const learnt = (): string => [changes.size, texts.size, functions.size, rebound.size, analysis.effects].join()
  let { folders } = scope
  for (;;) {
    const [before, moves, from] = [learnt(), shell.moves, folders]
    round({ ...scope, folders })
    if (shell.moves > moves) folders = 'unknown'
    if (learnt() === before && folders === from) return staying(folders)
  }
}

function simple(node: Command, scope: Scope): Outcome {
  const assignments = node.prefix.filter((item) => item.type === 'Assignment')
  for (const item of [node.name ?? [], node.suffix].flat()) visitExpansions(item, scope)
  const words = [node.name ?? [], node.args]
    .flat()
    .flatMap((word) => (word.type === 'Word' ? expandWord(word, scope) : [assigned(word, scope)]))
  let inert = true
  for (const item of node.prefix) {
    visitExpansions(item, scope)
    if (item.type !== 'Assignment') continue
    // Each assignment sees those before it. They last when no command follows.
    if (words.length === 0) inert = assign(item, scope) && inert
    else if (item !== assignments.at(-1)) scope.analysis.texts.add(item.name)
  }
  const { input, unknown } = applyRedirects(node.redirects, scope)
  const leading = assignments.map((item) => assigned(item, scope))
  if (words.length === 0) {
    const resource = [writtenLine(leading), ...unknown].join(' ').trim()
    if (unknown.length > 0) reportOpaque(scope, resource)
    else report(scope, { action: 'bash', resource: resource || ':', ...(inert && { readOnly: true }) })
    return staying(scope.folders)
  }
  const outcome = runCommand({ words, assignments: leading, input, opaque: unknown.length > 0 }, scope)
  return node.redirects.length > 0 ? orSkipped(outcome, scope) : outcome
}

function assigned({ name, index, append, value, text }: Assignment, scope: Scope): Arg {
  if (value.type === 'ArrayValue' || index) return { written: text }
  const head = `${name}${append ? '+' : ''}=`
  const fixed = append ? undefined : fixedText(value, scope)
  return { written: head + value.value, value: fixed === undefined ? undefined : head + fixed }
}

function assign(item: Assignment, scope: Scope): boolean {
  const { written = '', value } = assigned(item, scope)
  const parts = item.value.type === 'Word' ? item.value.parts : undefined
  const numeric =
    !item.index &&
    parts?.length === 1 &&
    /^\$([!?#]$|\(\()/.test(parts[0]?.text ?? '') &&
    parts[0]?.type !== 'CommandExpansion'
  return bind(scope, { name: item.name, written, value: value?.slice(item.name.length + 1), numeric })
}
