import fs from 'node:fs'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { understand } from '../../../src/core/tools/understanding.ts'
import { defineTool } from '../../../src/index.ts'
import { assertReplays } from '../../../src/measure/testing/index.ts'
import { adaptInput } from '../../../src/plugins/mcp/schemas.ts'
import { plugin, toolPlugin } from '../../support/plugins.ts'
import { world } from '../../support/world.ts'

type Call = [name: string, args: object]
const text = { type: 'string' }
const whole = { type: 'integer' }
const object = (properties: object, more = {}) => ({ type: 'object', properties, ...more })

/** What a tool with this schema makes of `args`. */
function read(parameters: object, args: object) {
  const byName = new Map([['mine', { tool: { name: 'mine', parameters } }]])
  const { fault, arguments: meant } = understand({ byName } as never, { name: 'mine', arguments: args as never })
  return fault ?? meant
}

/** Makes the calls with the built-in tools, and gives each as a gate saw it, or else its refusal. None runs. */
async function judged(calls: Call[]) {
  const seen = new Map<string, Call>()
  const gate = plugin('gate', (ctx) =>
    ctx.on('tools/pre-execute', ({ callId, name, arguments: args }) => {
      seen.set(callId, [name, args])
      return { kind: 'deny' }
    }),
  )
  const w = await world({ plugins: [gate] })
  return (await w.calls(...calls)).map(({ callId, content }) => seen.get(callId) ?? content)
}

const change = { old_string: 'x', new_string: 'y' }
const moving = (from: string, to: string) =>
  `*** Begin Patch\n*** Update File: ${from}\n*** Move to: ${to}\n*** End Patch`
const MEANT: [Call, Call][] = [
  [
    ['shell', { command: ['apply_patch', moving('a', '/b')], workdir: 'd', timeout_ms: 1000 }],
    ['apply_patch', { input: moving('d/a', '/b') }],
  ],
  [
    ['shell', { command: ['bash', '-lc', `apply_patch <<'EOF'\n${moving('a', 'b')}\nEOF\n`], workdir: 'd/' }],
    ['apply_patch', { input: moving('d/a', 'd/b') }],
  ],
  [
    ['exec_command', { cmd: `apply_patch <<P\n${moving('a', 'b')}\nP`, login: true }],
    ['apply_patch', { input: moving('a', 'b') }],
  ],
  [
    ['exec_command', { cmd: 'apply_patch <<P\nx\nP\ncat <<P\ny\nP', login: true }],
    ['bash', { command: 'apply_patch <<P\nx\nP\ncat <<P\ny\nP' }],
  ],
  [
    ['patch', { patchText: moving('a', 'b') }],
    ['apply_patch', { input: moving('a', 'b') }],
  ],
  [
    ['view_image', { path: 'a.png' }],
    ['read', { file_path: 'a.png' }],
  ],
  [
    ['list_dir', { dir_path: 'd', limit: 50 }],
    ['bash', { command: 'ls -Ap -- d' }],
  ],
  [
    ['grep_files', { pattern: 'a', limit: 5 }],
    ['grep', { pattern: 'a', limit: 5, output: 'files' }],
  ],
  [
    ['find', { pattern: '*.c', limit: 5 }],
    ['glob', { pattern: '*.c' }],
  ],
  [
    ['question', { questions: [{ question: 'Which?', header: 'H', options: [{ label: 'A' }], multiple: false }] }],
    ['ask_user', { question: 'Which?', choices: ['A'] }],
  ],
  [
    ['Bash', { command: 'ls', description: 'Lists', timeout: 5000 }],
    ['bash', { command: 'ls', timeout_ms: 5000 }],
  ],
  [
    ['bash', { cmd: 'ls', command: 'ls', timeout: '30' }],
    ['bash', { command: 'ls', timeout_ms: 30_000 }],
  ],
  [
    ['exec_command', { cmd: 'ls', yield_time_ms: 1000, login: false, shell: null }],
    ['bash', { command: 'ls' }],
  ],
  [
    ['shell', { command: ['bash', '-lc', 'ls | wc'] }],
    ['bash', { command: 'ls | wc' }],
  ],
  [
    ['shell', { command: ['A=b', "it's", '$x', ''] }],
    ['bash', { command: `'A=b' 'it'\\''s' '$x' ''` }],
  ],
  [
    ['run_shell_command', { command: 'ls', is_background: 'true' }],
    ['bash', { command: 'ls', run_in_background: true }],
  ],
  [
    ['LS', { path: 'a b' }],
    ['bash', { command: "ls -Ap -- 'a b'" }],
  ],
  [
    ['BashOutput', { bash_id: '2' }],
    ['job', { action: 'output', id: 2 }],
  ],
  [
    ['TaskOutput', { task_id: '2', block: true, timeout: 9000 }],
    ['job', { action: 'output', id: 2, wait_ms: 9000 }],
  ],
  [
    ['KillShell', { shell_id: '2' }],
    ['job', { action: 'kill', id: 2 }],
  ],
  [
    ['write_stdin', { session_id: 2, chars: '', yield_time_ms: 5 }],
    ['job', { action: 'output', id: 2, wait_ms: 5 }],
  ],
  [
    ['read', { filePath: 'a', offset: '3', limit: null }],
    ['read', { file_path: 'a', offset: 3 }],
  ],
  [
    ['read_file', { path: 'a', start_line: 3, end_line: 4 }],
    ['read', { file_path: 'a', offset: 3, limit: 2 }],
  ],
  [
    ['str_replace_editor', { command: 'view', path: 'a', view_range: [3, -1] }],
    ['read', { file_path: 'a', offset: 3 }],
  ],
  [
    ['str_replace_editor', { command: 'create', path: 'a', file_text: '[1]' }],
    ['write', { file_path: 'a', content: '[1]' }],
  ],
  [
    ['str_replace_editor', { command: 'str_replace', path: 'a', old_str: 'x', new_str: 'y' }],
    ['edit', { file_path: 'a', ...change }],
  ],
  [
    ['replace', { file_path: 'a', ...change, instruction: 'Why', expected_replacements: 1 }],
    ['edit', { file_path: 'a', ...change }],
  ],
  [
    ['edit', { path: 'a', edits: '[{"oldText":"x","newText":"y"}]' }],
    ['edit', { file_path: 'a', edits: [change] }],
  ],
  [
    ['MultiEdit', { file_path: 'a', edits: [{ ...change, replace_all: 'false' }] }],
    ['edit', { file_path: 'a', edits: [{ ...change, replace_all: false }] }],
  ],
  [
    [
      'Grep',
      { pattern: 'a', '-i': true, '-n': true, '-A': 3, '-B': 1, glob: '*.c', output_mode: 'content', head_limit: 5 },
    ],
    ['grep', { pattern: '(?i)a', context: 3, include: '*.c', output: 'lines', limit: 5 }],
  ],
  [
    ['grep', { pattern: 'a.b', ignoreCase: true, literal: true, type: 'go' }],
    ['grep', { pattern: '(?i)a\\.b', include: '*.go' }],
  ],
  [
    ['find', { pattern: '*.c' }],
    ['glob', { pattern: '*.c' }],
  ],
  [
    ['WebFetch', { url: 'https://a.invalid/', prompt: 'What?' }],
    ['web_fetch', { url: 'https://a.invalid/' }],
  ],
  [
    ['Task', { description: 'Look', prompt: 'Go', subagent_type: 'Explore' }],
    ['subagent', { prompt: 'Go', agent: 'Explore' }],
  ],
  [
    ['TodoWrite', { todos: [{ content: 'A', status: 'pending', activeForm: 'B', id: '1', priority: 'high' }] }],
    ['todo', { todos: [{ content: 'A', status: 'pending' }] }],
  ],
  [
    ['update_plan', { explanation: 'Why', plan: [{ step: 'A', status: 'pending' }] }],
    ['todo', { todos: [{ content: 'A', status: 'pending' }] }],
  ],
  [
    ['write_todos', { todos: [{ description: 'A', status: 'pending' }] }],
    ['todo', { todos: [{ content: 'A', status: 'pending' }] }],
  ],
]

test("other harnesses' calls are judged in our names", async () => {
  expect(await judged(MEANT.map(([written]) => written))).toEqual(MEANT.map(([, meant]) => meant))
})

const REFUSED: [Call, string][] = [
  [['bash', { command: 'ls', dry_run: true }], 'dry_run is not a known key (use one of: command, '],
  [['bash', { command: 'ls', cmd: 'pwd' }], 'command and cmd disagree'],
  [['bash', { command: 'ls', timeout: 5, timeout_ms: 5 }], 'timeout_ms and timeout disagree'],
  [['bash', { command: 'ls', timeout: 'soon' }], 'timeout cannot be honoured'],
  [['exec_command', { cmd: 'ls', shell: 'zsh' }], 'shell cannot be honoured'],
  [['Grep', { pattern: 'a', multiline: true }], 'multiline cannot be honoured'],
  [['Grep', { pattern: 'a', '-c': 1 }], '-c is not a known key'],
  [['Grep', { pattern: 'a', glob: '*.c', type: 'go' }], 'glob and type disagree'],
  [['replace', { file_path: 'a', ...change, expected_replacements: 2 }], 'expected_replacements cannot be honoured'],
  [
    ['edit', { file_path: 'a', edits: [{ ...change, regex: true }] }],
    'edits[0].regex is not a known key (use one of: old_string',
  ],
  [['str_replace_editor', { command: 'undo_edit', path: 'a' }], 'command cannot be honoured'],
  [['BashOutput', { bash_id: '1', filter: 'x' }], 'filter is not a known key'],
  [['read', { file_path: 'a', timeout: 5 }], 'timeout is not a known key'],
  [['read', { file_path: 'a', limit: '' }], 'limit does not fit'],
  [['read', JSON.parse('{"file_path":"a","__proto__":1,"constructor":1}')], '__proto__ is not a known key'],
]

test('what cannot be honoured fails the call, and is named', async () => {
  expect(await judged(REFUSED.map(([written]) => written))).toEqual(
    REFUSED.map(([, words]) => expect.stringContaining(words)),
  )
})

test('the log has both spellings, the model keeps its own, rules hold, and all of it replays', async () => {
  const w = await world({ rules: { deny: ['write(frozen)'] }, tools: 'both' })
  const results = await w.calls(
    ['Write', { path: 'a', content: 'x' }],
    ['write_file', { filePath: 'frozen', content: 'x' }],
    ['run_code', { code: "await tools.write({ path: 'b', content: 'x' }); await tools.read({ path: 'b', nope: 1 })" }],
  )
  expect(results).toMatchObject([
    { name: 'write' },
    { code: 'DENIED' },
    { content: expect.stringContaining('nope is not') },
  ])
  expect(fs.readdirSync(w.cwd).sort()).toEqual(['a', 'b'])
  expect((await w.events('tool/call'))[0].data).toMatchObject({
    name: 'write',
    arguments: { file_path: 'a' },
    written: { name: 'Write', arguments: { path: 'a' } },
    card: { file: 'a' },
  })
  const session = await w.session()
  expect(JSON.stringify(w.model.requests[1].json.messages)).toContain('"name":"Write","arguments":"{\\"path\\"')
  await assertReplays(session.id, { home: w.home, env: { HOME: w.root } })
})

test('a registered name wins over a spelling, and so does a declared argument', async () => {
  const parameters = object({ timeout: whole, timeout_ms: whole, description: text })
  const w = await world({ plugins: [toolPlugin('Bash', { parameters, execute: (args) => args } as never)] })
  expect((await w.call('Bash', { timeout: 5, description: 'x' })).content).toBe('{"timeout":5,"description":"x"}')
})

test("a zod tool's and a deferred tool's arguments are converted and checked too", async () => {
  const parameters = z.object({ n: z.number().nullable(), inner: z.object({ on: z.boolean() }).optional() })
  const tool = defineTool({
    name: 'late',
    description: 'x',
    parameters,
    deferred: true,
    intents: () => [],
    execute: (args) => args,
  })
  const w = await world({ plugins: [plugin('late', (ctx) => ctx.tools.register(tool))] })
  await w.call('find_tools', { query: 'late' })
  const results = await w.calls(
    ['call_tool', { name: 'late', arguments: '{"n":"1.5","inner":{"on":"true"}}' }],
    ['call_tool', { name: 'late', arguments: { n: null, inner: { on: true, off: true } } }],
  )
  expect(results.map(({ content }) => content)).toEqual([
    '{"n":1.5,"inner":{"on":true}}',
    'late did not run: inner.off is not a known key (use one of: on).',
  ])
})

test.each([
  [object({ a: { type: ['string', 'integer'] } }), { a: '1' }],
  [object({ a: { anyOf: [whole, {}] }, b: {} }), { a: '1', b: '[1]' }],
  [object({ a: whole }), { a: '12345678901234567890' }],
  [object({ a: text }, { additionalProperties: true }), { b: '1', description: 'x' }],
  [object({ a: text }, { patternProperties: { '^x-': text } }), { 'x-b': '1' }],
  [object({ a: { type: 'object' }, b: object({}) }), { a: { b: '1' }, b: { c: 1 } }],
  [object({ a: { anyOf: [object({ b: text }), { type: 'object' }] } }), { a: { c: 1 } }],
  [
    { type: 'object', allOf: [object({ a: text }), object({ b: text })] },
    { a: '', b: '' },
  ],
  [{ type: 'object' }, { a: 1 }],
  [adaptInput({ type: 'object' }), { a: 1 }],
  [adaptInput({ anyOf: [object({ a: text }, { additionalProperties: true }), object({ b: text })] }), { c: 1 }],
])('what the schema takes as it is stays as it is: %j', (schema, args) => {
  expect(read(schema, args)).toBe(args)
})

test('references are followed, to any depth, and a tool without arguments takes none', () => {
  const tree = object({ n: whole, children: { type: 'array', items: { $ref: '#' } } })
  expect(read(tree, { children: ['{"children":[{"n":"1"}]}'] })).toEqual({ children: [{ children: [{ n: 1 }] }] })
  expect(read(tree, { children: [{ description: 'x' }] })).toBe(
    'children[0].description is not a known key (use one of: n, children)',
  )
  expect(read(adaptInput(object({})), { dry_run: true })).toBe('dry_run is not a known key (it takes no arguments)')
})

test('text stays text, whatever it looks like', () => {
  fc.assert(fc.property(fc.json(), (a) => void expect(read(object({ a: text }), { a })).toEqual({ a })))
})
