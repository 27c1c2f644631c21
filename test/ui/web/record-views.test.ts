import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { describeInBrowser, visit } from '../../support/browser.ts'
import { calling, held, writing } from '../../support/conversation.ts'
import { workbench } from '../../support/workbench.ts'

const HOSTILE = '<img src=x onerror=alert(1)>'
const done = { text: 'Done.' }
const button = (within, name) => within.getByRole('button', { name, exact: true })

describeInBrowser('the views of a record', () => {
  it('shows a rename as one change, and undoes one file alone', async () => {
    const w = await workbench(undefined, ({ write }) => write('old.txt', 'one\ntwo\nthree\n'))
    const id = await w.turn('Move', [calling('bash', { command: 'mv old.txt new.txt; echo b > b.txt' }), done])
    const page = await visit(w, `#/s/${id}/changes`)
    await page.getByRole('heading', { name: '2 files +1 −0' }).waitFor()
    await page.getByText('old.txt → new.txt').waitFor()
    await button(page, 'Undo new.txt').click()
    await button(page.getByRole('dialog'), 'Undo').click()
    await page.getByRole('dialog').getByText('Undid').waitFor()
    expect(['old.txt', 'new.txt', 'b.txt'].map((name) => w.exists(name))).toEqual([true, false, true])
  })

  it('shows changes, previews undo, redo and fork, and forces only past a conflict that it showed', async () => {
    const w = await workbench()
    const file = (name) => join(w.cwd, name)
    const id = await w.turn('Start', [writing('a.txt', 'one\n'), done])
    await w.turn('Go on', [writing('a.txt', 'two\n'), writing(`${HOSTILE}\u202e.txt`, `${HOSTILE}\n`), done], id)
    const page = await visit(w, `#/s/${id}/changes`)
    const dialog = page.getByRole('dialog')
    await page.getByRole('heading', { name: '2 files +2 −0' }).waitFor()
    await page
      .getByRole('group', { name: `${HOSTILE}\\u202e.txt` })
      .getByText(HOSTILE, { exact: true })
      .waitFor()
    expect(await page.locator('.changes img').count()).toBe(0)

    await page.getByLabel('Changes of').selectOption({ label: 'Turn 2: Go on' })
    await page.getByRole('heading', { name: '2 files +2 −1' }).waitFor()
    await button(page, 'Undo turn 2').click()
    await dialog.getByText('two', { exact: true }).waitFor()
    writeFileSync(file('a.txt'), 'mine\n')
    await button(dialog, 'Undo').click()
    await dialog.getByText('1 conflict.').waitFor()
    expect(readFileSync(file('a.txt'), 'utf8')).toBe('mine\n')
    await button(dialog, 'Overwrite and undo').click()
    await dialog.getByText('Undid turn 2').waitFor()
    expect(readFileSync(file('a.txt'), 'utf8')).toBe('one\n')
    await button(dialog, 'Close').click()
    await page.getByRole('option', { name: 'Turn 2 (undone): Go on' }).waitFor({ state: 'attached' })
    expect(await w.api(`/sessions/${id}/changes/turns`)).toEqual([
      { turn: 1, undone: 'none' },
      { turn: 2, undone: 'all' },
    ])
    await button(page, 'Redo turn 2').click()
    await button(dialog, 'Redo').click()
    await dialog.getByText('Redid turn 2').waitFor()
    expect(readFileSync(file('a.txt'), 'utf8')).toBe('mine\n')
    await button(dialog, 'Close').click()

    writeFileSync(file('a.txt'), 'two\n')
    const slow = held('Thinking')
    w.model.push(slow.reply)
    await w.api(`/sessions/${id}/messages`, { text: 'Wait' })
    const { seq } = (await w.api(`/sessions/${id}/log`)).find(({ type }) => type === 'tool/dispatched')
    await page.goto(`${w.origin}/#/s/${id}/timeline/${seq}`)
    await button(page, 'Undo to here').click()
    await dialog.getByText('The agent is working').waitFor()
    slow.release()
    await button(dialog, 'Undo').click()
    await button(dialog, 'Redo…').waitFor()
    expect(readFileSync(file('a.txt'), 'utf8')).toBe('one\n')
    expect(existsSync(file(`${HOSTILE}\u202e.txt`))).toBe(false)
    await button(dialog, 'Close').click()

    await button(page, 'Fork from here').click()
    await dialog.getByText('1 turn and 1 step').waitFor()
    expect(await w.api('/sessions')).toHaveLength(1)
    await button(dialog, 'Fork').click()
    await page.waitForURL(({ hash }) => !hash.includes(id))
    expect(page.url()).toContain((await w.api('/sessions')).find((row) => row.id !== id).id)
  })

  it('shows all that a forced undo will change, also what came up since the preview, and keeps a file', async () => {
    const w = await workbench()
    const file = (name) => join(w.cwd, name)
    const id = await w.turn('Start', [...['a', 'b', 'c'].map((name) => writing(name, 'agent\n')), done])
    writeFileSync(file('a'), 'my own words\n')
    rmSync(file('b'))
    const page = await visit(w, `#/s/${id}/changes`)
    const dialog = page.getByRole('dialog')
    await button(page, 'Undo all').click()
    await dialog.getByText('my own words', { exact: true }).waitFor()
    writeFileSync(file('b'), 'agent\n')
    await button(dialog, 'Overwrite and undo').click()
    await dialog.getByText('changed since the preview').waitFor()
    await button(dialog, 'Keep b').waitFor()
    await button(dialog, 'Keep a').click()
    await button(dialog, 'Include a').waitFor()
    await button(dialog, 'Undo').click()
    await dialog.getByText('Undid turn 1').waitFor()
    expect(['a', 'b', 'c'].map((name) => existsSync(file(name)))).toEqual([true, false, false])
  })

  it('tells who decided each call, filters the verdicts, and revokes a grant', async () => {
    const w = await workbench(['--mode', 'ask'])
    const { id } = await w.api('/sessions', {})
    const page = await visit(w, `#/s/${id}/audit`)
    await page.getByText('No calls yet').waitFor()
    w.model.push(writing('a.txt', 'one'), calling('bash', { command: `touch '${HOSTILE}'` }), done)
    await w.api(`/sessions/${id}/messages`, { text: 'Go' })
    const rows = page.getByRole('article')
    for (const [index, answer] of [{ answer: 'always' }, { answer: 'reject', feedback: 'Not that' }].entries()) {
      await rows.nth(index).getByText('asked:').waitFor()
      const { prompt } = await w.api(`/sessions/${id}/settings`, {})
      await w.api(`/sessions/${id}/answer`, { prompt: prompt.id, ...answer })
    }
    await rows.first().getByText('(web): always').waitFor()
    await button(page, 'Denied 1').click()
    await rows.first().getByText('feedback: Not that').waitFor()
    expect(await rows.allTextContents()).toEqual([expect.stringContaining(HOSTILE)])
    expect(await rows.getByRole('link').getAttribute('href')).toMatch(/timeline\/\d+$/)
    await page.getByLabel('Filter calls').fill('a.txt')
    await page.getByText('No call matches').waitFor()

    await page.getByRole('button', { name: /^Revoke/ }).click()
    await page.getByRole('region', { name: 'Grants' }).getByText('None.').waitFor()
    expect(await w.api('/grants')).toEqual([])
  })

  it('charts a compaction and its prefix break, and reads requests out by keyboard', async () => {
    const w = await workbench()
    const usage = { input: 4000, cacheRead: 3000, output: 50 }
    const id = await w.turn('First', [{ text: 'word '.repeat(4000), usage }])
    await w.turn('Second', [{ text: 'more '.repeat(4000), usage }], id)
    await w.turn('/compact', [{ text: 'A summary.', usage }], id)
    await w.turn('Third', [{ text: 'Done.', usage }], id)
    const page = await visit(w, `#/s/${id}/charts/1`)
    const tokens = page.getByRole('slider', { name: 'Input tokens' })
    expect(await tokens.getAttribute('aria-valuetext')).toBe('Request 1, cached 3k, uncached 1k')
    await page.getByRole('region', { name: 'Totals' }).getByText('75%').waitFor()
    await tokens.press('Shift+ArrowRight')
    await page.getByText(/The prefix broke .*history was summarised/).waitFor()
    await page.getByText('History was summarised before this request.').waitFor()
    await tokens.press('Enter')
    await page.waitForURL(/requests\/4$/)
  })

  it('asks for a view at a pace during a turn, at once at its end, and for changes only after one', async () => {
    const w = await workbench()
    const id = await w.turn('Start', [writing('a.txt', 'one\n'), done])
    const page = await visit(w, `#/s/${id}/audit`)
    const asked = []
    const times = (view) => asked.filter((path) => path.endsWith(view)).length
    await page.getByRole('article').waitFor()
    page.on('request', (request) => asked.push(new URL(request.url()).pathname))
    // No pause ends by itself, however slow the turn is.
    await page.evaluate(() => {
      const { setTimeout: later } = window
      window.setTimeout = (act, ms) => (ms >= 1000 ? -1 : later(act, ms))
    })
    const reads = Array.from({ length: 5 }, () => calling('read', { file_path: 'a.txt' }))
    await w.turn('Read', [...reads, done], id)
    await page.getByRole('button', { name: 'All 6' }).waitFor()
    expect(times('/audit')).toBe(1)

    await page.getByRole('link', { name: 'Changes' }).click()
    await page.getByRole('heading', { name: '1 file +1 −0' }).waitFor()
    await w.turn('Read', [...reads, done], id)
    await w.turn('Write', [writing('b.txt', 'two\n'), done], id)
    await page.getByRole('heading', { name: '2 files +2 −0' }).waitFor()
    expect(times('/changes')).toBe(2)
  })

  it('charts a turn that is still running', async () => {
    const w = await workbench()
    const id = await w.turn('Start', [done])
    const page = await visit(w, `#/s/${id}/charts`)
    const totals = page.getByRole('region', { name: 'Totals' })
    await totals.getByText('in 1 turn').waitFor()
    w.model.push(held('Thinking').reply)
    await w.api(`/sessions/${id}/messages`, { text: 'Wait' })
    await totals.getByText('in 2 turns').waitFor()
    expect((await w.api('/sessions'))[0].state).toBe('working')
  })

  it('switches a plugin off, and saves a form once the server accepts it', async () => {
    const w = await workbench()
    const page = await visit(w, '#/plugins')
    const config = () => readFileSync(join(w.home, 'config.yml'), 'utf8')
    await page.getByRole('switch', { name: 'web-fetch' }).click()
    await page.getByRole('switch', { name: 'web-fetch', checked: false }).waitFor()
    expect(config()).toMatch(/id: web-fetch\s+disabled: true/)

    await button(page, 'Settings of subagents').click()
    const form = page.getByRole('form', { name: 'Settings of subagents' })
    await form.getByLabel('maxPerTurn').fill('7')
    await form.getByLabel('maxDepth').fill('0')
    await button(form, 'Save').click()
    await form.getByRole('alert').getByText('maxDepth').waitFor()
    await form.getByLabel('maxDepth').fill('3')
    await button(form, 'Save').click()
    await form.getByText('Saved').waitFor()
    expect(config()).toMatch(/maxDepth: 3\s+maxPerTurn: 7/)
  })

  it('changes only the value that was edited, and never saves over newer settings', async () => {
    const text = (depth, perTurn) =>
      `# Mine\npermissions:\n    deny: ['bash(rm *)']   # never\nplugins:\n    - id: subagents\n      config:\n          # Shallow\n          maxDepth: ${depth} # for now\n          maxPerTurn: ${perTurn}   # costly\n`
    const w = await workbench(undefined, ({ write }) => write('../home/config.yml', text(2, 5)))
    const page = await visit(w, '#/plugins')
    await button(page, 'Settings of subagents').click()
    const form = page.getByRole('form', { name: 'Settings of subagents' })
    const save = async (depth, outcome) => {
      await form.getByLabel('maxDepth').fill(depth)
      await button(form, 'Save').click()
      await form.getByText(outcome).waitFor()
    }
    await save('3', /^Saved$/)
    expect(w.read('../home/config.yml')).toBe(text(3, 5))
    w.write('../home/config.yml', text(3, 9))
    await save('4', /have changed in the file/)
    expect(w.read('../home/config.yml')).toBe(text(3, 9))
    await button(form, 'Load from the file').click()
    await expect.poll(() => form.getByLabel('maxPerTurn').inputValue(), { timeout: 15_000 }).toBe('9')
    await save('4', /^Saved$/)
    expect(w.read('../home/config.yml')).toBe(text(4, 9))
  })
})
