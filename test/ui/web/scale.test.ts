import { expect, it } from 'vitest'
import { LAST_WORDS, longSession } from '../../../bench/long-session.mjs'
import { describeInBrowser, visit } from '../../support/browser.ts'
import { workbench } from '../../support/workbench.ts'

describeInBrowser('a session of 50,000 events', () => {
  it('opens on under 200 kB of code, and renders a bounded number of rows and bars', async () => {
    const w = await workbench()
    const id = await longSession(w.home, w.cwd, 50_000)
    const page = await visit(w, `#/s/${id}/chat`)
    await page.getByText(LAST_WORDS).first().waitFor()
    const assets = await page.evaluate(() =>
      performance
        .getEntries()
        .filter(({ name, encodedBodySize }) => encodedBodySize && !name.includes('/api/'))
        .map(({ name, encodedBodySize }) => ({ name, encodedBodySize })),
    )
    expect(assets.some(({ name }) => name.endsWith('.js'))).toBe(true)
    expect(assets.reduce((sum, { encodedBodySize }) => sum + encodedBodySize, 0)).toBeLessThan(200_000)

    const rows = page.locator('.virtual-list-row')
    await page.evaluate((link) => location.assign(link), `#/s/${id}/timeline/25000`)
    await page.getByText(/^\d+ of 500\d\d events$/).waitFor()
    await page
      .getByRole('region', { name: 'Events' })
      .getByRole('button', { name: /^2500\d / })
      .first()
      .waitFor()
    expect(await rows.count()).toBeLessThan(150)
    await page.getByRole('button', { name: 'Fit all' }).click()
    await page
      .getByRole('button', { name: /spans: zoom in/ })
      .first()
      .waitFor()
    expect(await page.locator('.timeline-bar').count()).toBeLessThan(500)

    await page.goBack()
    await page.getByText(LAST_WORDS).first().waitFor()
    expect(await rows.count()).toBeLessThan(150)
  })
})
