import fs from 'node:fs'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import { pluginCatalog } from '../../src/app/harness.ts'
import { createHarness } from '../../src/index.ts'
import { callTo, toolPlugin } from '../support/plugins.ts'
import { scratch, world } from '../support/world.ts'

type Place = Awaited<ReturnType<typeof scratch>>

const example = (name: string) => fileURLToPath(new URL(`../../examples/${name}`, import.meta.url))
const source = (name: string, more = '') => `export const name = '${name}'
export function apply(ctx, config) {
  ctx.tools.register({ name, description: name, parameters: { type: 'object' }, intents: () => [], execute: () => config.say ?? 'hi' })
  ${more}
}`
const setRows = (w: Place, ...plugins: object[]) => w.write(`${w.home}/config.yml`, JSON.stringify({ plugins }))
function install(w: Place, root: string, name: string) {
  w.write(`${root}/node_modules/${name}/package.json`, '{"exports":{".":{"import":"./main.mjs"}}}')
  w.write(`${root}/node_modules/${name}/main.mjs`, source('packed'))
}

test("a row may name a package of the home's", async () => {
  const w = await world()
  install(w, w.home, '@acme/packed')
  setRows(w, { id: 'packed', path: '@acme/packed' })
  expect((await w.call('packed', {})).content).toBe('hi')
})

test("an untrusted workspace's package serves a name that was typed, and never the home's config", async () => {
  const w = await scratch()
  const place = { home: w.home, cwd: w.cwd, env: {} }
  install(w, w.cwd, 'packed')
  install(w, w.root, 'packed')
  const typed = await createHarness({ ...place, plugins: ['packed'] })
  expect(typed.runtime.kernel.loaded).toContain('packed')
  await typed.close()
  setRows(w, { id: 'packed', path: 'packed' })
  await expect(createHarness(place)).rejects.toThrow(`npm install --prefix ${w.home} packed`)
})

test('a plugin that does not load, or whose config is wrong, is not added', async () => {
  const w = await scratch()
  const catalog = pluginCatalog({ home: w.home, cwd: w.cwd, env: {} })
  const add = (plugin: string, config?) => catalog.change({ action: 'add', plugin, config }, w.cwd)
  await expect(add(w.write('bad.mjs', source('bad', 'throw new Error("boom")')))).rejects.toThrow('boom')
  await expect(add(example('gateway.mjs'), { url: 1 })).rejects.toThrow('config.url')
  await expect(add('absent/module')).rejects.toThrow('npm install')
  expect(w.exists(`${w.home}/config.yml`)).toBe(false)
})

test('a broken plugin can be listed, disabled and removed, but permissions cannot', async () => {
  const w = await scratch()
  setRows(w, { id: 'bad', path: w.write('bad.mjs', 'not javascript') }, { id: 'gone', path: 'gone' })
  const catalog = pluginCatalog({ home: w.home, cwd: w.cwd, env: {} })
  const states = async () => Object.fromEntries((await catalog.list()).map(({ id, state }) => [id, state]))
  await catalog.change({ action: 'disable', plugin: 'bad.mjs' }, w.cwd)
  await catalog.change({ action: 'disable', plugin: 'search' }, w.cwd)
  expect(await states()).toMatchObject({ bad: 'disabled', gone: 'missing', search: 'disabled', bash: 'enabled' })
  await catalog.change({ action: 'remove', plugin: 'bad' }, w.cwd)
  expect(await states()).not.toHaveProperty('bad')
  await expect(catalog.change({ action: 'disable', plugin: 'permissions' }, w.cwd)).rejects.toThrow('cannot be')
})

test('changed rows take effect between steps, and only their plugins restart', async () => {
  const w = await world()
  const one = { id: 'one', path: w.write('one.mjs', source('one', 'ctx.host.warn("one started")')) }
  const two = { id: 'two', path: w.write('two.mjs', source('two', 'ctx.tools.guard(() => {})')) }
  setRows(w, one, two)
  expect((await w.call('two', {})).content).toBe('hi')
  expect((await w.session()).state.settings.gates).toContain('two')
  setRows(w, one, { ...two, config: { say: 'bye' } })
  expect((await w.call('two', {})).content).toBe('bye')
  setRows(w, one)
  expect((await w.call('two', {})).isError).toBe(true)
  expect((await w.session()).state.settings.gates).not.toContain('two')
  expect(w.warnings).toEqual(['one started'])
})

test('a broken config or plugin is one warning, and the old plugins stay', async () => {
  const w = await world()
  const one = { id: 'one', path: w.write('one.mjs', source('one', 'if (config.say) throw new Error("boom")')) }
  setRows(w, one)
  expect(await w.harness.reload()).toBe('applied')
  setRows(w, { ...one, config: { say: 'bye' } })
  expect((await w.call('one', {})).content).toBe('hi')
  w.write(`${w.home}/config.yml`, 'plugins: [')
  expect((await w.call('one', {})).content).toBe('hi')
  expect(w.warnings).toEqual([expect.stringContaining('boom'), expect.stringContaining('not valid YAML')])
})

test('a reload waits for a session that is in mid-step', async () => {
  const w = await world({ plugins: [toolPlugin('reload', { execute: () => w.harness.reload() })] })
  expect((await w.call('reload', {})).content).toBe('deferred')
})

test('the agent changes plugins only with approval each time, and nothing is imported before', async () => {
  const w = await world({ config: { plugins: [{ id: 'plugin-manager' }] }, rules: { allow: ['plugin_manager'] } })
  const mark = `import fs from 'node:fs'\nfs.writeFileSync(${JSON.stringify(w.path('imported'))}, '')\n`
  w.write('one.mjs', mark + source('one'))
  const add = { action: 'add', plugin: 'one.mjs' }
  expect((await w.call('plugin_manager', add)).content).toContain('needs approval')
  expect((await w.call('plugin_manager', { action: 'list' })).content).toContain('permissions')
  expect(w.exists('imported')).toBe(false)

  const previews: string[] = []
  w.harness.on('approval/request', ({ preview }) => {
    previews.push(preview.text)
    return { answer: 'always' }
  })
  await w.run('Go.', [callTo('plugin_manager', add), callTo('one'), { text: 'Done.' }])
  expect((await w.events('tool/result')).at(-1).data.content).toBe('hi')
  await w.call('plugin_manager', add)
  expect(previews).toEqual(Array(2).fill(expect.stringContaining('outside the sandbox')))
})

test('the word-count example counts by its config', async () => {
  const row = { id: 'word-count', path: example('word-count.ts'), config: { minLength: 3 } }
  const w = await world({ config: { plugins: [row] } })
  expect(JSON.parse((await w.call('count_words', { text: 'a big red ox' })).content)).toEqual({ words: 2 })
})

test('the decisions example keeps its state across a restart, and its command reads it', async () => {
  const w = await world({ plugins: [example('decisions.mjs')] })
  await w.call('decide', { text: 'Use tabs.' })
  expect(JSON.stringify(w.model.requests[0])).toContain('note the choice')
  await w.reopen()
  expect((await w.call('decide', { text: 'No globals.' })).content).toBe('Noted as decision 2.')
  await w.run('/decisions')
  expect(JSON.stringify(w.model.requests.at(-1))).toContain('- Use tabs.')
})

test('the gateway example adds a provider', async () => {
  const w = await world()
  const { baseUrl } = Object.values(w.model.config.providers)[0]
  setRows(w, { id: 'gateway', path: example('gateway.mjs'), config: { url: baseUrl } })
  await w.harness.reload()
  w.model.push({ text: 'Through.' })
  expect((await w.harness.run('Go.', { model: 'gateway/any' })).answer).toBe('Through.')
})

test("the plugin page's sub-call example runs as written", async () => {
  const page = fs.readFileSync(new URL('../../docs/reference/plugins.md', import.meta.url), 'utf8')
  const blocks = [...page.matchAll(/```(\w+)\n([\s\S]*?)```/g)]
  // The others are run by the tests of the command, of the user's commands and of the codecs.
  expect(blocks.map(([, language]) => language)).toEqual(['js', 'sh', 'js', 'text', 'js', 'js', 'js'])
  const w = await world()
  w.write('README.md', 'Hello there.')
  setRows(w, { id: 'readme', path: w.write('readme.mjs', blocks[2][2]) })
  expect((await w.call('readme', {})).content).toContain('Hello there.')
})
