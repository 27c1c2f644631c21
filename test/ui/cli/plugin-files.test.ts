import { expect, test } from 'vitest'
import { cliWorld } from '../../support/cli.ts'
import { callTo } from '../../support/plugins.ts'

// The code of an error survives only if its class is the running harness's own.
const TOOL = `import { defineTool, ToolError } from 'reprise-harness'
import { z } from 'zod'
export const tool = defineTool({ name: 'ping', description: 'Fails.', parameters: z.object({ n: z.number().default(7) }),
  intents: () => [], execute({ n }) { throw new ToolError('got ' + n, { code: 'MINE' }) } })
`
const TYPED = "import type { PluginContext } from 'reprise-harness'\nenum Kind { A }\n"

test.each([
  ['p.mjs', "import { tool } from './tool.mjs'\nexport const apply = (ctx) => ctx.tools.register(tool)", 'tool.mjs'],
  [
    'p.ts',
    `${TYPED}import { tool } from './tool.js'\nexport const apply = (ctx: PluginContext) => ctx.tools.register(tool)`,
    'tool.ts',
  ],
  [
    'p.mts',
    `${TYPED}import { tool } from './tool.mjs'\nexport default { name: 'd', apply: (ctx: PluginContext) => ctx.tools.register(tool) }`,
    'tool.mjs',
  ],
])("%s gets the harness's own package and zod, whatever is installed beside it", async (name, source, tool) => {
  const w = await cliWorld()
  w.write('../else where/node_modules/zod/index.js', "throw new Error('another zod')")
  w.write(`../else where/${tool}`, TOOL)
  w.model.push(callTo('ping'), { text: 'Done.' })
  const { code, stderr } = await w.cli('run', '--plugin', w.write(`../else where/${name}`, source), 'Go.')
  expect(code, stderr).toBe(0)
  expect((await w.events()).find(({ type }) => type === 'tool/result').data).toMatchObject({
    code: 'MINE',
    content: 'got 7',
  })
  expect(w.exists('../else where/node_modules/.cache')).toBe(false)
})

test('a TypeScript plugin that does not parse is reported with its line', async () => {
  const w = await cliWorld()
  const { code, stderr } = await w.cli('run', '--plugin', w.write('bad.ts', '\nexport const = 1'), 'Go.')
  expect(code).toBe(2)
  expect(stderr).toMatch(/PLUGIN_LOAD_FAILED[\s\S]*bad\.ts:2/)
})
