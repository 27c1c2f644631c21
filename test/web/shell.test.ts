import { createServer } from 'node:http'
import { expect, it, onTestFinished } from 'vitest'
import { projectsOf } from '../../web/shell/tree.ts'
import { describeInBrowser, visit } from '../support/browser.ts'
import { workbench } from '../support/workbench.ts'

it('puts forks and subagents under their origins, the latest tree first, and survives a cycle', () => {
  const rows = [
    { id: 'old', updated: 1 },
    { id: 'plain', updated: 5 },
    { id: 'fork', updated: 2, forkOf: 'old' },
    { id: 'sub', updated: 9, parent: 'fork' },
    { id: 'orphan', updated: 4, forkOf: 'gone', cwd: '/b' },
    { id: 'loop', updated: 3, forkOf: 'loop', cwd: '/b' },
  ].map((row) => ({ cwd: '/a', ...row }))
  expect(projectsOf(rows).map(({ cwd, items }) => [cwd, ...items.map(({ row, depth }) => depth + row.id)])).toEqual([
    ['/a', '0old', '1fork', '2sub', '0plain'],
    ['/b', '0orphan', '0loop'],
  ])
})

describeInBrowser('the shell', () => {
  it('finds a session by its content, releases it, keeps the theme, and says what is wrong', async () => {
    const w = await workbench()
    const id = await w.turn('first task', [{ text: 'a zebra' }])
    await w.turn('second task', [{ text: 'a horse' }])
    const page = await visit(w, '#/s/nosuchsession', { viewport: { width: 390, height: 800 } })
    await page.getByText('There is no such session').waitFor()
    await page.getByRole('button', { name: 'Show sessions' }).click()
    await page.getByLabel('Theme').selectOption('dark')
    await page.getByLabel('Search sessions').fill('zebra')
    const found = page.getByRole('navigation', { name: 'Sessions' }).getByRole('link')
    await found.getByText('zebra').waitFor()
    await found.click()
    await page.getByRole('button', { name: 'Release' }).click()
    await page.getByRole('button', { name: 'Release' }).waitFor({ state: 'detached' })
    await page.reload()
    await page.getByRole('heading', { name: 'first task' }).waitFor()
    expect((await w.api('/sessions')).find((row) => row.id === id).holder).toBe('nobody')
    expect(await page.locator('html').getAttribute('data-theme')).toBe('dark')
    await page.context().setOffline(true)
    await page.getByText('The server does not answer').waitFor()
    await page.context().setOffline(false)
    await page.context().clearCookies()
    await page.getByText('This tab is not signed in').waitFor()
  })

  it('asks for a key on the first run, and starts once one is accepted', async () => {
    const provider = createServer(({ headers }, response) => {
      response.writeHead(headers.authorization === 'Bearer sk-right-0123456789' ? 200 : 401).end('{"data":[]}')
    })
    await new Promise((resolve) => provider.listen(0, '127.0.0.1', resolve))
    onTestFinished(() => void provider.close())
    const w = await workbench(undefined, ({ env }) => {
      Object.assign(env, {
        DEEPSEEK_API_KEY: undefined,
        DEEPSEEK_BASE_URL: `http://127.0.0.1:${provider.address().port}`,
      })
    })
    const page = await visit(w)
    await page.getByRole('combobox', { name: 'Provider' }).selectOption('deepseek')
    await page.getByLabel('API key').fill('sk-wrong-0123456789')
    await page.getByLabel('API key').press('Enter')
    await page.getByText('The key was not stored').waitFor()
    await page.getByLabel('API key').fill('sk-right-0123456789')
    await page.getByLabel('API key').press('Enter')
    expect(await page.getByRole('button', { name: /^Model:/ }).textContent()).toContain('deepseek/')
  })
})
