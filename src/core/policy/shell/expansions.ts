// What the shell itself does before a command runs: it expands the words, and opens the redirects.
import {
  forEachChild,
  type HereDoc,
  type ParameterExpansionPart,
  type Redirect,
  type Redirection,
  type SyntaxNode,
  type TestExpression,
  type Word,
} from 'unbash'
import { forked, report, reportOpaque, type Scope, spend } from './analysis.ts'
import { FILE_TEST } from './builtins.ts'
import { reportPath } from './paths.ts'
import { bind, checkArithmetic } from './variables.ts'
import { expandWord, fixedText } from './words.ts'

const SUBSTITUTION = /`|\$\(/

/** Reports all that the shell runs or evaluates while it expands the words below `node`. */
export function visitExpansions(node: SyntaxNode, outer: Scope): void {
  const scope = { ...outer, depth: outer.depth + 1 }
  spend(scope)
  switch (node.type) {
    case 'CommandExpansion':
    case 'ProcessSubstitution':
    case 'ArithmeticCommandExpansion':
      // `${ cmd; }` runs in the same shell, in the middle of a word.
      if (!node.script || node.text.startsWith('${')) reportOpaque(scope, node.text)
      if (node.type === 'ArithmeticCommandExpansion') checkArithmetic(scope, node.text)
      if (node.script) scope.walk(node.script, forked(scope))
      return
    case 'ArithmeticExpansion':
      checkArithmetic(scope, node.text.replace(/^\$\(\((.*)\)\)$|^\$\[(.*)\]$/s, '$1$2'))
      break
    case 'ArithmeticCommand':
      checkArithmetic(scope, node.body)
      break
    case 'ArithmeticWord':
      checkArithmetic(scope, node.value)
      break
    case 'ParameterExpansion':
      checkParameter(node, scope)
      break
    case 'Assignment':
      if (node.index) checkArithmetic(scope, node.index.text)
      break
    case 'ArrayValue':
      for (const { text } of node.elements) checkArithmetic(scope, /^\[(.*)\]\+?=/s.exec(text)?.[1] ?? '')
      break
    case 'HereDoc':
      // Bash joins continued lines before it looks for the delimiter or for a substitution.
      if (!node.delimiter?.quoted && /[^ ]\\\n|^\\\n/.test(node.body.text)) reportOpaque(scope, node.body.text)
      break
    case 'TestUnary':
    case 'TestBinary':
      checkTest(node, scope)
      break
  }
  forEachChild(node, (child) => visitExpansions(child, scope))
}

function checkParameter({ text, parameter, prefix, index, operation }: ParameterExpansionPart, scope: Scope): void {
  const whole = /^[@*]$/.test(index?.text ?? '')
  if (index && !whole) checkArithmetic(scope, index.text)
  if (operation?.type === 'Slice') checkArithmetic(scope, `${operation.offset.text},${operation.length?.text ?? ''}`)
  if (operation?.type === 'Default' && operation.operator.endsWith('=')) bind(scope, { name: parameter, written: text })
  const indirect = prefix === '!' && !(whole && !operation) && operation?.type !== 'Names'
  const prompt = operation?.type === 'Transform' && operation.operand.text === 'P'
  // Within double quotes, single quotes in an operand do not stop a substitution.
  const misquoted = text.includes("'") && (SUBSTITUTION.test(text) || /\$'|^[^']*'.*\$[{[]/s.test(text))
  if (indirect || prompt || misquoted || operation?.type === 'Unknown') reportOpaque(scope, text)
}

function checkTest(test: Extract<TestExpression, { type: 'TestUnary' | 'TestBinary' }>, scope: Scope): void {
  const operands: Word[] = test.type === 'TestUnary' ? [test.operand] : [test.left, test.right]
  for (const operand of operands) {
    if (/^-(eq|ne|lt|le|gt|ge)$/.test(test.operator)) checkArithmetic(scope, operand.text)
    else if (test.operator === '-v' && !/^\w+$/.test(operand.text)) reportOpaque(scope, `[[ -v ${operand.text} ]]`)
    else if (FILE_TEST.test(test.operator)) {
      if (reportPath(scope, { action: 'read', path: fixedText(operand, scope) }, 'known')) continue
      report(scope, { action: 'bash', resource: `[[ ${test.operator} ${operand.value} ]]` })
    }
  }
}

/** What a command's redirects tell about it. */
interface Streams {
  /** The standard input, when it is written in the command. */
  input?: string
  /** The redirects whose target is not known, as written. */
  unknown: string[]
}

/** Reports the files that redirects open. */
export function applyRedirects(redirects: readonly Redirection[], scope: Scope): Streams {
  const streams: Streams = { unknown: [] }
  for (const redirect of redirects) {
    const { descriptor, operator } = redirect
    if (descriptor?.type === 'FileDescriptorVariable') {
      bind(scope, { name: descriptor.name, written: `${descriptor.name}=…`, numeric: true })
    }
    const isInput = descriptor ? descriptor.type === 'FileDescriptor' && descriptor.value === 0 : operator[0] === '<'
    let text: string | undefined
    if (redirect.type === 'HereDoc') text = hereText(redirect)
    else if (redirect.type === 'HereString') text = redirect.target && fixedText(redirect.target, scope)
    else if (!open(redirect, isInput, scope)) streams.unknown.push(`${operator} ${redirect.target?.value ?? ''}`)
    if (isInput) streams.input = text
  }
  return streams
}

function hereText({ body, delimiter, operator }: HereDoc): string | undefined {
  const text = operator === '<<-' ? body.text.replace(/^\t+/gm, '') : body.text
  return delimiter?.quoted || !/[$`\\]/.test(text) ? text : undefined
}

function open({ operator, target }: Redirect, isInput: boolean, scope: Scope): boolean {
  const { descriptors } = scope.analysis
  const targets = target ? expandWord(target, scope) : []
  const placed = targets.map(({ value: path }) => {
    if (operator.endsWith('&') && /^(\d+-?|-)$/.test(path ?? '')) {
      if (!/^[12-]$/.test(path ?? '')) descriptors.rewired = true
      return true
    }
    // Bash opens a connection for these, expands the word after `>&` twice, and a glob could pass `-name` as an option.
    if (path === undefined || /^\/dev\/(tcp|udp)\//.test(path) || (operator === '>&' && /[$`*?[~<>]/.test(path)))
      return false
    if (operator === '<' && !isInput) descriptors.rewired = true
    if (operator[0] === '<' && !reportPath(scope, { action: 'read', path })) return false
    return operator === '<' || (reportPath(scope, { action: 'write', path }) && !/(^|\/)-[^/]*$/.test(path))
  })
  return placed.length > 0 && placed.every(Boolean)
}
