import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { parse } from 'yaml'
import { describeInBrowser, visit } from '../../support/browser.ts'
import { workbench } from '../../support/workbench.ts'

const object = (properties) => ({ type: 'object', properties })
const SCHEMA = object({
  tags: { type: 'array', items: { type: 'string' }, default: ['stock'] },
  retry: object({ times: { type: 'integer' }, pause: object({ grows: { type: 'boolean' } }) }),
  rules: { type: 'array', items: object({ glob: { type: 'string' }, level: { enum: ['low', 'high'] } }) },
})

describeInBrowser("a plugin's form", () => {
  it('saves lists and nested objects, shows them after a reload, and goes back to the defaults', async () => {
    const w = await workbench(undefined, ({ home }) => {
      const plugin = `export default { name: 'deep', configSchema: ${JSON.stringify(SCHEMA)}, apply() {} }`
      writeFileSync(join(home, 'deep.mjs'), plugin)
      writeFileSync(join(home, 'config.yml'), 'plugins:\n  - id: deep\n    path: ./deep.mjs\n')
    })
    const stored = () => parse(readFileSync(join(w.home, 'config.yml'), 'utf8')).plugins[0].config
    const page = await visit(w, '#/plugins')
    const form = page.getByRole('form', { name: 'Settings of deep' })
    const press = (name) => page.getByRole('button', { name, exact: true }).click()
    const rule = (n) => form.getByRole('group', { name: `rules ${n}` })
    async function save() {
      await press('Save')
      await form.getByText('Saved').waitFor()
    }

    await press('Settings of deep')
    await press('Add to tags')
    await form.getByRole('textbox', { name: 'tags 2' }).fill('007')
    await form.getByLabel('times').fill('3')
    await form.getByLabel('grows').selectOption('off')
    for (const [index, glob] of ['*.md', '*.ts'].entries()) {
      await press('Add to rules')
      await rule(index + 1)
        .getByLabel('glob')
        .fill(glob)
    }
    await rule(2).getByLabel('level').selectOption('high')
    await save()
    const kept = { tags: ['stock', '007'], retry: { times: 3, pause: { grows: false } } }
    expect(stored()).toEqual({ ...kept, rules: [{ glob: '*.md' }, { glob: '*.ts', level: 'high' }] })

    await page.reload()
    await press('Settings of deep')
    await press('Remove rules 1')
    await save()
    expect(stored()).toEqual({ ...kept, rules: [{ glob: '*.ts', level: 'high' }] })

    await press('Use defaults')
    await save()
    expect(stored() ?? {}).toEqual({})
  })
})
