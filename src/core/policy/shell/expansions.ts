import { forEachChild, type ParameterExpansionPart, type SyntaxNode, type TestExpression, type Word } from 'unbash'
import { forked, report, reportOpaque, type Scope, spend } from './analysis.ts'
import { FILE_TEST } from './builtins.ts'
import { reportPath } from './paths.ts'
import { bind, checkArithmetic } from './variables.ts'
import { fixedText } from './words.ts'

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
