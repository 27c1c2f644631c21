import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import type { HarnessOptions } from '../../src/index.ts'
import { cliWorld } from '../support/cli.ts'
import { world } from '../support/world.ts'

/** A world in `code`, with a `wait` tool that any number of calls can be in at once. */
async function programs(options: HarnessOptions = {}) {
  const waits = { started: [] as number[], open: 0, peak: 0, onStart: () => {} }
  const wait = {
    name: 'wait',
    description: 'Waits.',
    parameters: { type: 'object', properties: { ms: { type: 'integer' }, tag: { type: 'integer' } } },
    intents: () => [],
    async execute({ ms = 0, tag = 0 }, { signal }) {
      waits.started.push(tag)
      waits.peak = Math.max(waits.peak, ++waits.open)
      waits.onStart()
      await sleep(ms, undefined, { signal }).finally(() => waits.open--)
      return { tag }
    },
  }
  const plugins = [{ name: 'wait', apply: (ctx) => ctx.tools.register(wait) }]
  const w = await world({ tools: 'code', plugins, ...options })
  async function run(code: string, more = {}) {
    await w.run('Go.', [{ calls: [{ name: 'run_code', arguments: { code, ...more } }] }, { text: 'Done.' }])
    return (await w.events('tool/result')).findLast(({ data }) => !data.parent).data
  }
  return { w, waits, run }
}

test.each([
  ['TypeScript', 'enum E { A = 6 }\nconst n: number = E.A\nreturn n * 7', '42'],
  ['a fence', '```ts\nreturn `a`\n```\n', 'a'],
  ['a last line that is a comment', 'return 1 // done', '1'],
  [
    'logs before the value',
    'console.log("a", { b: 1n }); console.error(new Set([1]))\nreturn [2]',
    'a {"b":"1"}\n[1]\n[2]',
  ],
  ['a cycle', 'const b = {}, a = { b, c: b }; a.a = a; return a', '{"b":{},"c":{},"a":"[Circular]"}'],
  ['odd characters', 'return ["a\\0😀"]', '["a\\u0000😀"]'],
  ['a main that is not awaited', 'async function main() { console.log(await tools.wait()) }\nmain()', '{"tag":0}'],
  ['deep recursion', 'const f = (n) => n && 1 + f(n - 1); return f(2000)', '2000'],
  [
    'no host',
    'return [typeof process, typeof require, tools.wait.constructor("return typeof fetch")()].join()',
    'undefined,undefined,undefined',
  ],
])('runs a program with %s', async (_, code, content) => {
  const { run } = await programs()
  expect(await run(code)).toMatchObject({ isError: false, content })
})

test.each([
  ['a syntax error', 'let a = 1\nlet b = (;\n', /SyntaxError.*\n {2}at line 2: let b = \(;\nNothing ran/],
  ['a redeclaration', 'let a\nlet a', /SyntaxError.*\n {2}at line 2/],
  [
    'a throw',
    '```ts\ntype A = {\n}\nconsole.log("so far")\nnull.x\n```',
    /^so far\nUncaught TypeError.*\n {2}at line 5: null.x$/,
  ],
  [
    'a failed call',
    '\nawait tools.read({ file_path: "none" })',
    /Uncaught Error: .*none.*\n {2}at line 2: await tools.read/,
  ],
  ['an unknown tool', 'await tools.nope({})', /nope.*UNKNOWN_TOOL/s],
  ['a program in a program', 'await tools.run_code({ code: "" })', /UNKNOWN_TOOL/],
  ['arguments that are no object', 'await tools.read("a")', /tools.read takes one object/],
  ['a timer', 'await new Promise((go) => setTimeout(go, 1))', /no timers/],
  ['an import statement', 'import fs from "node:fs"\nreturn 1', /no import or export/],
  ['a dynamic import', 'await import("node:fs")', /no modules/],
  ['a promise that cannot settle', 'await tools.wait(); await new Promise(() => {})', /can never settle/],
  ['endless recursion', 'const f = () => f() + 1\nf()', /stack overflow/],
  ['endless nesting', 'JSON.parse("[".repeat(1e6))', /stack overflow/],
  [
    'exhausted memory, even if caught',
    'const a = []; for (;;) try { a.push(new Uint8Array(1e7)) } catch {}',
    /stopped: .*out of memory/,
  ],
  ['too many calls', 'for (;;) tools.wait({ ms: 60000 })', /more than 1000 tool calls/],
  ['oversized arguments', 'await tools.wait({ a: "x".repeat(33e6) })', /arguments passed/],
])('explains %s', async (_, code, content) => {
  const { run } = await programs()
  expect(await run(code)).toMatchObject({ isError: true, content: expect.stringMatching(content) })
})

test.each([
  ['a loop', 'for (;;) try { for (;;); } catch {}'],
  ['a regular expression', '/(a+)+$/.test("a".repeat(60) + "b")'],
  ['promise jobs', 'for (;;) await 0'],
  ['slices between calls', 'for (;;) { const t = Date.now(); while (Date.now() - t < 200); await tools.wait() }'],
])('kills a program that spends its time in %s, with its open calls, and keeps its logs', async (_, code) => {
  const { run, waits } = await programs()
  const result = await run(`console.log("so far"); tools.wait({ ms: 60000 }); ${code}`, { timeout_ms: 1000 })
  expect(result).toMatchObject({
    code: 'TOOL_TIMEOUT',
    termination: 'killed',
    content: expect.stringMatching(/so far\n.*1000 ms/),
  })
  expect(waits.open).toBe(0)
})

test('time spent waiting for a tool is not compute', async () => {
  const { run } = await programs()
  expect(await run('return tools.wait({ ms: 1500, tag: 1 })', { timeout_ms: 1000 })).toMatchObject({
    content: '{"tag":1}',
  })
})

test('a cancel kills the program and its open calls', async () => {
  const { w, waits } = await programs()
  const session = await w.session()
  waits.onStart = () => void session.cancel()
  await w.run('Go.', [{ calls: [{ name: 'run_code', arguments: { code: 'tools.wait({ ms: 60000 }); for (;;);' } }] }])
  const results = (await w.events('tool/result')).map(({ data }) => data)
  expect(results).toMatchObject([{ code: 'ABORTED' }, { code: 'ABORTED', termination: 'killed' }])
  expect(waits.open).toBe(0)
})

test('calls start in order, and no more than 32 at once', async () => {
  const { run, waits } = await programs()
  const tags = Array.from({ length: 70 }, (_, tag) => tag)
  const result = await run(
    `return (await Promise.all([${tags}].map((tag) => tools.wait({ ms: 20, tag })))).map((r) => r.tag)`,
  )
  expect(JSON.parse(result.content)).toEqual(tags)
  expect(waits.started).toEqual(tags)
  expect(waits.peak).toBeLessThanOrEqual(32)
})

test('calls that were not awaited finish, and their failures are told', async () => {
  const { w, run } = await programs()
  const result = await run(
    'tools.read({ file_path: "none" }); await tools.read({ file_path: "caught" }).catch(() => {}); tools.write({ file_path: "a", content: "x" })',
  )
  expect(w.read('a')).toBe('x')
  expect(result.content).toMatch(/^\[A call that was not awaited failed. read: .*none.*\]$/)
  expect(result.content).not.toContain('caught')
})

test('a non-zero exit is a value, and only what the program gives reaches the model', async () => {
  const { w, run } = await programs()
  const result = await run('return (await tools.bash({ command: "echo $((111 * 111)); exit 3" })).exitCode')
  expect(result).toMatchObject({ isError: false, content: '3' })
  expect(JSON.stringify(w.model.requests.at(-1))).not.toContain('12321')
})

test('long logs and values are cut, and say so', async () => {
  const { run } = await programs()
  const { content } = await run('for (let i = 0; i < 1e4; i++) console.log("line", i); return "x".repeat(1e5)')
  expect(content).toMatch(/Logs are cut.*80000 more characters/s)
  expect(content.length).toBeLessThan(41_000)
})

test('the built command runs a program', async () => {
  const { cli, model, read } = await cliWorld()
  const code = 'await tools.write({ file_path: "a", content: String(6 * 7 as number) })'
  model.push({ calls: [{ name: 'run_code', arguments: { code } }] }, { text: 'Done.' })
  expect(await cli('run', '--tools', 'code', 'Go.')).toMatchObject({ code: 0 })
  expect(read('a')).toBe('42')
})

const CALLS = [
  ['read', { file_path: 'there' }],
  ['read', { file_path: 'none' }],
  ['read', { file_path: 7 }],
  ['write', { file_path: 'new', content: 'x' }],
  ['write', { file_path: 'secret', content: 'x' }],
  ['write', { file_path: '../outside', content: 'x' }],
  ['bash', { command: 'touch made', unsandboxed: true }],
  ['nope', {}],
] as const

test.each(['plan', 'ask', 'auto', 'full'] as const)(
  'in %s mode, verdicts are the same in every presentation',
  async (mode) => {
    async function verdicts(tools: 'native' | 'code' | 'both', fromProgram: boolean) {
      const w = await world({ mode, tools, rules: { deny: ['write(secret)'] } })
      w.write('there', 'x')
      const code = `for (const [name, args] of ${JSON.stringify(CALLS)}) await tools[name](args).catch(() => {})`
      if (fromProgram) await w.call('run_code', { code })
      else for (const [name, args] of CALLS) await w.call(name, args)
      const results = (await w.events('tool/result')).filter(({ data }) => Boolean(data.parent) === fromProgram)
      return {
        results: results.map(({ data }) => [data.isError, data.code]),
        asked: (await w.events('approval/asked')).length,
        files: ['new', 'secret', '../outside', 'made'].map(w.exists),
      }
    }
    const native = await verdicts('native', false)
    expect(native.results).toHaveLength(CALLS.length)
    expect(native.results[4]).toEqual([true, 'DENIED'])
    expect(await verdicts('code', true)).toEqual(native)
    expect(await verdicts('both', true)).toEqual(native)
    expect(await verdicts('both', false)).toEqual(native)
  },
)
