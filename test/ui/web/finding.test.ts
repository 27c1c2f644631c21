import { expect, it } from 'vitest'
import { distinctName } from '../../../web/shell/tree.ts'
import { describeInBrowser, visit } from '../../support/browser.ts'
import { serve, workbench } from '../../support/workbench.ts'

it('names a folder by as much of its path as tells it from the others', () => {
  const paths = ['/a/x/app', '/b/x/app', '/c/app', '/app', '/c/myapp', '/']
  expect(paths.map((path) => distinctName(path, paths))).toEqual(['a/x/app', 'b/x/app', 'c/app', '/app', 'myapp', '/'])
})

const filler = (word: string) => Array.from({ length: 80 }, (_, n) => `${word} ${n}`).join('\n\n')

describeInBrowser('finding and starting sessions', () => {
  it('opens a search result at its match, across a line break, in a long answer or a folded prompt', async () => {
    const w = await workbench()
    const id = await w.turn('first', [{ text: `${filler('Before')}\n\nA striped\nZebra (sic).\n\n${filler('After')}` }])
    await w.turn(`${filler('Log')}\nspotted\n   horse\n${filler('More')}`, [{ text: filler('Last') }], id)
    const page = await visit(w, '', { viewport: { width: 900, height: 700 } })
    const inView = () =>
      page.evaluate(() => {
        const [range] = CSS.highlights.get('match') ?? []
        const { top = 0, bottom = 0 } = range?.getBoundingClientRect() ?? {}
        const list = document.querySelector('.virtual-list')?.getBoundingClientRect()
        return list && top > list.top && bottom < list.bottom && String(range).replace(/\s+/g, ' ')
      })
    for (const text of ['striped Zebra (sic)', 'spotted horse']) {
      await page.getByLabel('Search sessions').fill(text)
      await page.getByRole('navigation', { name: 'Sessions' }).getByText(text).click()
      await expect.poll(inView, { timeout: 20_000 }).toBe(text)
    }
    w.model.push({ text: 'The newest answer.' })
    await page.getByRole('textbox', { name: 'Message' }).fill('go on')
    await page.keyboard.press('Enter')
    await page.getByText('The newest answer.').waitFor()
  })

  it('gives a new tab what was last chosen, and the next server too, but for the folder, `full` and its flags', async () => {
    const old = await workbench([], ({ write }) => write('lib/a.txt', ''))
    const model = 'deepseek/deepseek-v4-pro'
    const { id, mode } = await old.api('/sessions', { cwd: 'lib' })
    const page = await visit(old, `#/s/${id}/chat`)
    await page.getByText('Sandbox', { exact: true }).waitFor()
    await expect.poll(() => old.api('/choices')).toEqual({ cwd: old.path('lib') })
    await old.api(`/sessions/${id}/settings`, { model, mode: 'full' })
    await expect.poll(() => old.api('/choices'), { timeout: 15_000 }).toMatchObject({ model, mode: 'full' })
    async function opened(w) {
      const tab = await visit(w)
      await tab.waitForURL('**/chat')
      return w.api(`/sessions/${tab.url().split('/').at(-2)}/settings`, {})
    }
    expect(await opened(old)).toMatchObject({ model, mode: 'full', cwd: old.path('lib') })
    expect(await opened(await serve(old, []))).toMatchObject({ model, mode, cwd: old.cwd })
    expect(await (await serve(old, ['--model', 'deepseek/deepseek-flash'])).api('/choices')).toEqual({})
  })

  it('starts a session with the last folder, model and mode, but keeps `full` to its folder', async () => {
    const w = await workbench([], ({ write }) => write('lib/a.txt', ''))
    const { id, mode } = await w.api('/sessions', { cwd: 'lib' })
    const chosen = { model: 'deepseek/deepseek-v4-pro', effort: 'high', mode: 'full' }
    await w.api(`/sessions/${id}/settings`, chosen)
    const page = await visit(w, `#/s/${id}/chat`)
    async function started(act: () => Promise<void>) {
      await page.getByText('Sandbox', { exact: true }).waitFor()
      const [response] = await Promise.all([page.waitForResponse((each) => each.status() === 201), act()])
      return response.json()
    }
    const again = await started(() => page.getByRole('button', { name: 'New session' }).click())
    expect(again).toMatchObject({ ...chosen, cwd: w.path('lib') })
    await page.waitForURL(`**/${again.id}/chat`)
    await page.getByRole('button', { name: 'Choose a project' }).click()
    const other = await started(() => page.getByRole('dialog').getByRole('button', { name: w.cwd }).click())
    expect(other).toMatchObject({ ...chosen, mode, cwd: w.cwd })
  })
})
