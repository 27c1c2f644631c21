import { expect, test } from 'vitest'
import { invocationOf, isCommandName } from '../../../src/core/protocol/slash.ts'

test.each([
  ['/compact', { name: 'compact', args: '' }],
  ['/git:log-1.x_  a  b \n c\n', { name: 'git:log-1.x_', args: 'a  b \n c' }],
  ['/résumé\tनमस्ते', { name: 'résumé', args: 'नमस्ते' }],
  ['/नमस्ते', { name: 'नमस्ते', args: '' }],
  ['/etc/hosts is wrong', undefined],
  ['/what? now', undefined],
  ['/ compact', undefined],
  [' /compact', undefined],
  ['/', undefined],
])('reads the command of %j', (text, expected) => {
  expect(invocationOf(text)).toEqual(expected)
})

test.each(['', 'two words', 'line\n', 'a/b'])('%j is no name for a command', (name) => {
  expect(isCommandName(name)).toBe(false)
})
