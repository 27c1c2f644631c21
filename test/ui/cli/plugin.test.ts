import fs from 'node:fs'
import { expect, test } from 'vitest'
import { CLI, cliWorld } from '../../support/cli.ts'
import { registry } from '../../support/registry.ts'

const page = fs.readFileSync(new URL('../../../docs/reference/plugins.md', import.meta.url), 'utf8')
const block = (language: string) => page.split(`\`\`\`${language}\n`)[1].split('```')[0]

test("the plugin page's commands run as written", async () => {
  const w = await cliWorld()
  w.write('example.mjs', block('js'))
  w.write('../my-plugin/index.mjs', 'export function apply() {}')
  Object.assign(w.env, (await registry(w, '@acme/lint', 'not this one', 'export function apply() {}')).env)
  const script = `reprise() { "${process.execPath}" "${CLI}" "$@"; }\n${block('sh')}`
  const { code, stdout, stderr } = await w.start(['-ec', script], { command: ['sh'] }).done
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' })
  const [added, folder, installed, disabled, enabled, list, ...rest] = stdout.trim().split('\n')
  expect([added, disabled, enabled]).toEqual(['Added mine.', 'Disabled mine.', 'Enabled mine.'])
  expect([folder, installed]).toEqual(['Added my-plugin.', 'Added @acme/lint.'])
  expect(JSON.parse(list).at(-3)).toMatchObject({ id: 'mine', state: 'enabled', source: w.path('example.mjs') })
  expect(rest).toEqual(['Removed mine.', 'Enabled plugin-manager.'])
})

test('--plugin takes the name of a package in the workspace', async () => {
  const w = await cliWorld()
  w.write('node_modules/packed/package.json', '{"main":"main.mjs"}')
  w.write('node_modules/packed/main.mjs', block('js'))
  expect(JSON.parse((await w.cli('config', '--json', '--plugin', 'packed')).stdout).tools).toContain('ping')
})

test('"plugin add" names the file that was meant, a folder with no plugin, and the flag for missing config', async () => {
  const w = await cliWorld()
  w.write('mine/index.mjs', "export const configSchema = { required: ['url'] }\nexport function apply() {}")
  w.write('empty/other.mjs', '')
  Object.assign(w.env, (await registry(w, 'other')).env)
  const faultOf = async (plugin: string) => (await w.cli('plugin', 'add', plugin)).stderr
  expect(await faultOf('mine/other.js')).toContain(`${w.path('mine/other.js')} does not exist`)
  expect(await faultOf('absent')).toMatch(/"absent" is no file or folder here, and could not be installed.*404/s)
  expect(await faultOf('empty')).toContain(`${w.path('empty')} has no plugin`)
  expect(await faultOf('mine/index.mjs')).toMatch(
    /^CONFIG_INVALID: config of plugin "index" .*required property "url"\. .*--config/,
  )
})
