import fc from 'fast-check'
import { expect, test } from 'vitest'
import { parseClaudeSettings } from '../../src/app/config/claude-settings.ts'
import { parseRule } from '../../src/plugins/permissions/rules.ts'
import { fuzzRuns } from '../support/fuzz.ts'
import { mutated, mutations } from './mutations.ts'

const SETTINGS = {
  permissions: {
    allow: ['Bash(npm test:*)'],
    ask: ['WebFetch(domain:a.test)'],
    deny: ['Read(./.env)'],
    defaultMode: 'plan',
  },
  env: { A: 'b' },
  hooks: {
    PreToolUse: [
      { matcher: 'Edit|Write', hooks: [{ type: 'command', command: 'true', timeout: 5, if: 'Edit(*.ts)' }] },
    ],
  },
  sandbox: { enabled: true },
}

function read(text: string) {
  try {
    return parseClaudeSettings('/w/.claude/settings.json', Buffer.from(text))
  } catch (error) {
    if (error.code !== 'CONFIG_INVALID') throw error
  }
}

test("Claude Code's settings, changed or cut, are refused with a reason, or give rules and variables that can be used", () => {
  const property = fc.property(mutations, fc.option(fc.nat(300), { freq: 2, nil: undefined }), (changes, length) => {
    const { permissions = {}, env = {} } =
      read(JSON.stringify(mutated([SETTINGS], changes)[0] ?? {}).slice(0, length))?.config ?? {}
    for (const rule of Object.values(permissions).flat()) expect(parseRule(rule)).not.toHaveProperty('fault')
    for (const value of Object.values(env)) expect(value).toBeTypeOf('string')
  })
  fc.assert(property, fuzzRuns(200))
})

test('a denial of any spelling is in force, or the user is told', () => {
  const pattern = fc.array(fc.constantFrom(...'a/.~*:()[]{}\\! ', '**', 'domain:'), { maxLength: 6 })
  const property = fc.property(fc.constantFrom('Read', 'Edit', 'Bash', 'WebFetch'), pattern, (tool, parts) => {
    const layer = read(JSON.stringify({ permissions: { deny: [`${tool}(${parts.join('')})`] } }))
    if (layer) expect((layer.config.permissions?.deny?.length ?? 0) + layer.faults.length).toBe(1)
  })
  fc.assert(property, fuzzRuns(200))
})
