// Commands here are only analysed, never run.
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { analyseCommand } from '../../src/core/policy/shell/index.ts'
import { hasEffects } from '../../src/core/protocol/intents.ts'
import { MODES } from '../../src/core/protocol/settings.ts'
import { judge } from '../../src/plugins/permissions/judge.ts'
import { compileRules, literally, wildcard } from '../../src/plugins/permissions/policy.ts'
import { parseRule } from '../../src/plugins/permissions/rules.ts'
import { fuzzRuns } from '../support/fuzz.ts'

const places = { roots: ['/w'], userHome: '/u', home: '/u/.reprise', blobs: '/u/.reprise/blobs', ignoreCase: false }
const analyse = (command: string) =>
  analyseCommand(command, { cwd: '/w', home: '/u', env: {}, glob: () => [], exists: () => true })
const textOf = (units: string[], maxLength: number) =>
  fc.array(fc.constantFrom(...units), { maxLength, size: 'max' }).map((parts) => parts.join(''))

const WORDS = 'ls cat echo cd env eval sh -c git find sort -o x=1 a ../b ~ if then fi for in do done'.split(' ')
const SIGNS = [...' \n;&|<>(){}[]\'"`\\$#*!=é🙂', '$(', '$((', '${', '<<', '<<<', '&&', '$x']
const soup = textOf([...WORDS.map((word) => `${word} `), ...SIGNS], 12)
const mode = fc.constantFrom(...MODES)

function verdict(intents, mode, rules) {
  const given = rules.map(([kind, rule]) => ({ kind, rule, origin: 'test' }))
  return judge({ name: 'bash', intents }, { mode, places, rules: compileRules(given, places, (path) => path) }).kind
}

test('whatever follows a denied command, the line is neither allowed nor read-only', () => {
  const spelling = fc.constantFrom('touch m', `t"ou"c\\h 'm'`, 'CI=1 touch m', 'env touch m', '/bin/touch m')
  const joint = fc.constantFrom('\n', ' ; ', ' && ', ' | ', ' & ', ' ')
  const property = fc.property(spelling, joint, soup, mode, (denied, joint, rest, mode) => {
    const intents = analyse(denied + joint + rest)
    expect(hasEffects(intents)).toBe(true)
    const rules = Object.entries({ deny: 'bash(touch *)', allow: 'bash(*)' })
    expect(verdict(intents, mode, rules)).not.toBe('allow')
  })
  fc.assert(property, fuzzRuns(500))
})

test('any text in single quotes is an argument, and nothing more', () => {
  const property = fc.property(soup, (text) => {
    const intents = analyse(`echo '${text.replaceAll("'", `'\\''`)}'`)
    expect([hasEffects(intents), intents.filter(({ action }) => action === 'bash').length]).toEqual([false, 1])
  })
  fc.assert(property, fuzzRuns(500))
})

test('any text is a faulty rule or a working one: order does not count, and a deny rule never loosens', () => {
  const pattern = textOf([...'ab/.*?[]{},()!~\\|+@:-^$ é🙂', '**', 'ls', '../'], 6)
  const text = fc.tuple(fc.constantFrom('read', 'write', 'bash', 'fetch'), pattern).map(([a, b]) => `${a}(${b})`)
  const rule = text.filter((each) => !('fault' in parseRule(each)))
  const rules = fc.array(fc.tuple(fc.constantFrom('allow', 'ask', 'deny'), rule), { maxLength: 4 })
  const property = fc.property(soup, mode, rules, rule, (command, mode, rules, added) => {
    const intents = analyse(command)
    const strictness = (list) => ['allow', 'ask', 'deny'].indexOf(verdict(intents, mode, list))
    expect(strictness(rules.toReversed())).toBe(strictness(rules))
    expect(strictness([...rules, ['deny', added]])).toBeGreaterThanOrEqual(strictness(rules))
  })
  fc.assert(property, fuzzRuns(300))
})

test('a wildcard matches its own pieces with any text for each star, from any start of it', () => {
  const piece = textOf([...'ab *\\\né🙂'], 4)
  const property = fc.property(fc.array(fc.tuple(piece, piece)), piece, fc.nat(), (pairs, last, cut) => {
    const pattern = wildcard([...pairs.map(([fixed]) => fixed), last].map(literally).join('*'))
    const text = pairs.flat().join('') + last
    expect([pattern.matches(text), pattern.mayMatchFrom(text.slice(0, cut % (text.length + 1)))]).toEqual([true, true])
  })
  fc.assert(property, fuzzRuns(500))
})
