import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { describeInBrowser, visit } from '../../support/browser.ts'
import { workbench } from '../../support/workbench.ts'

describeInBrowser('the request inspector', () => {
  it('checks the hash, names the sources, and shows what changed', async () => {
    const w = await workbench(undefined, ({ cwd }) => writeFileSync(join(cwd, 'AGENTS.md'), 'Prefer <b>tabs</b>.\n'))
    const id = await w.turn('First', [{ text: 'One.' }])
    await w.turn('Second', [{ text: 'Two.' }], id)
    await w.api(`/sessions/${id}/settings`, { model: 'deepseek/another' })
    await w.turn('Third', [{ text: 'Three.' }], id)
    const page = await visit(w, `#/s/${id}/requests`)
    await page.getByText(/The prefix broke with the model/).waitFor()
    await page.getByRole('button', { name: 'Previous request' }).click()
    await page.getByText('All of request 1 is kept as a prefix').waitFor()
    await page.getByText('Hash matches').waitFor()

    await page.getByLabel('Search the parts').fill('prefer <b>tabs')
    await page.getByText(/^1 part,/).waitFor()
    const parts = page.getByRole('region', { name: 'Parts' })
    await parts.getByRole('button', { name: /file:.*AGENTS\.md/ }).click()
    const source = (await w.events(id)).findLast(({ data }) => data.source?.endsWith('AGENTS.md'))
    expect(await parts.getByRole('link').getAttribute('href')).toBe(`#/s/${id}/timeline/${source.seq}`)

    await page.getByRole('button', { name: 'Diff', exact: true }).click()
    await expect
      .poll(() => page.getByRole('region', { name: 'Differences' }).getByRole('button').allTextContents(), {
        timeout: 20_000,
      })
      .toEqual([expect.stringMatching(/^appended.*model.*One\./), expect.stringMatching(/^appended.*user.*Second/)])

    await page.getByRole('button', { name: 'Body', exact: true }).click()
    const [download] = await Promise.all([
      page.waitForEvent('download'),
      page.getByRole('button', { name: 'Download' }).click(),
    ])
    expect(JSON.parse(readFileSync(await download.path(), 'utf8'))).toEqual(w.model.requests[1].json)

    await page.route('**/requests/1', (route) => route.fulfill({ body: '{"altered":true}' }))
    await page.getByRole('button', { name: 'Previous request' }).click()
    await page.getByText('Hash differs').waitFor()
  })
})
