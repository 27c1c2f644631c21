import { once } from 'node:events'
import { createServer } from 'node:http'
import { expect, it, onTestFinished } from 'vitest'
import { projectsOf } from '../../../web/shell/tree.ts'
import { describeInBrowser, visit } from '../../support/browser.ts'
import { calling } from '../../support/conversation.ts'
import { serve, workbench } from '../../support/workbench.ts'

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
    await page.evaluate(() => localStorage.clear())
    await page.getByText('This tab is not signed in').waitFor()
  })

  it('gives another port no credential, and stays signed in through new tabs, stale URLs and a restart', async () => {
    const w = await workbench()
    const id = await w.turn('first task', [{ text: 'a zebra' }])
    const page = await visit(w, `#/s/${id}/chat`)
    await page.getByText('a zebra').waitFor()
    expect(page.url()).toBe(`${w.origin}/#/s/${id}/chat`)

    const other = createServer((request, response) => response.end(JSON.stringify(request.headers)))
    await once(other.listen(0, '127.0.0.1'), 'listening')
    onTestFinished(() => void other.close())
    const tab = await page.context().newPage()
    const echo = await tab.goto(`http://127.0.0.1:${other.address().port}/api/meta`)
    expect((await echo.json()).cookie).toBe('reprise-theme=system')
    expect(await tab.evaluate(() => localStorage.length)).toBe(0)

    await tab.goto(`${w.origin}/?token=stale#/s/${id}/chat`)
    await tab.getByText('a zebra').waitFor()
    w.server.child.kill()
    await w.server.done
    const again = await serve(w, ['--port', new URL(w.url).port])
    await tab.getByText('This tab is not signed in').waitFor()
    await page.goto(again.url)
    await tab.getByText('a zebra').waitFor()
  })

  it('says that a project is not trusted, and how to trust it, also after a reload', async () => {
    const w = await workbench(undefined, ({ write }) => write('.reprise/config.yml', 'permissions: { allow: [bash] }'))
    const page = await visit(w)
    await page.getByText(/is not trusted.*reprise trust/).waitFor()
    await page.reload()
    await page.getByText(/is not trusted.*reprise trust/).waitFor()
  })

  it('offers another choice when the chosen folder does not exist', async () => {
    const w = await workbench()
    const page = await visit(w)
    await page.getByRole('textbox', { name: 'Message' }).waitFor()
    await page.getByRole('button', { name: 'Choose a project' }).click()
    await page.getByLabel('Another folder').fill('~/nowhere')
    await page.keyboard.press('Enter')
    await page.getByText(/nowhere is not a folder.*Choose another\./).waitFor()
    await page.getByRole('button', { name: 'Choose a folder' }).click()
    await page.getByRole('dialog').getByRole('button', { name: w.cwd }).click()
    await page.getByRole('textbox', { name: 'Message' }).waitFor()
  })

  it('titles a subagent by its task, forked or not, and a session without a prompt by its command', async () => {
    const w = await workbench()
    const tasks = [{ prompt: 'Count the files' }, { prompt: 'Go on alone', fork: true }]
    const replies = tasks.flatMap((task) => [calling('subagent', task), { text: 'Did it.' }])
    const past = Array.from({ length: 10 }, (_, n) => calling('glob', { pattern: `*.${n}` }))
    const id = await w.turn('Delegate', [...past, ...replies, { text: 'Done.' }])
    const shell = await w.turn('!echo hello', [])
    const page = await visit(w, `#/s/${id}/chat`)
    for (const { prompt } of tasks)
      await page.getByRole('navigation', { name: 'Sessions' }).getByText(`↳ ${prompt}`, { exact: true }).waitFor()
    await page.getByRole('navigation', { name: 'Sessions' }).getByText('!echo hello').waitFor()
    await w.turn('Explain', [{ text: 'A greeting.' }], shell)
    expect((await w.api('/sessions')).find((row) => row.id === shell).title).toBe('Explain')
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

it("a race's attempts and its winner are listed with their project", () => {
  const rows = [
    { id: 'won', cwd: '/p/sub', updated: 3, forkOf: 'two' },
    { id: 'two', cwd: '/p.worktrees/race-7c9e65-2/sub', updated: 2 },
    { id: 'one', cwd: '/p.worktrees/race-7c9e65-1-2/sub', updated: 1 },
  ]
  expect(projectsOf(rows).map(({ cwd, items }) => [cwd, items.length])).toEqual([['/p/sub', 3]])
})
