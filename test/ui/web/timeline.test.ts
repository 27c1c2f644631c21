import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { describeInBrowser, visit } from '../../support/browser.ts'
import { writing } from '../../support/conversation.ts'
import { workbench } from '../../support/workbench.ts'

describeInBrowser('the timeline', () => {
  it('pans with a drag, which selects nothing', async () => {
    const w = await workbench()
    const id = await w.turn('first', [{ text: 'One.' }])
    await w.turn('second', [{ text: 'Two.' }], id)
    const page = await visit(w, `#/s/${id}/timeline`)
    const bar = page.locator('button.timeline-bar', { hasText: 'Turn 2' })
    await page.getByRole('button', { name: 'Fit turn' }).click()
    await bar.hover()
    const before = await bar.boundingBox()
    await page.mouse.down()
    await page.mouse.move(before.x + before.width / 2 + 60, before.y + 4, { steps: 4 })
    await page.mouse.up()
    await expect.poll(async () => (await bar.boundingBox()).x).toBeGreaterThan(before.x)
    expect(page.url()).toMatch(/timeline$/)
  })

  it('grows live, stacks parallel calls, and says who allowed a call', async () => {
    const w = await workbench(['--mode', 'ask'])
    const { id } = await w.api('/sessions', {})
    const page = await visit(w, `#/s/${id}/timeline`)
    await page.getByText('Nothing has happened yet').waitFor()

    // Neither subagent is answered until both have asked, so their calls must overlap.
    const waiting = []
    const together = async (wire) => {
      await new Promise((resolve) => waiting.push(resolve) === 2 && waiting.map((go) => go()))
      wire.delta({ content: 'Nothing there.' })
      wire.finish()
    }
    const calls = ['north', 'south'].map((prompt) => ({ name: 'subagent', arguments: { prompt, read_only: true } }))
    w.model.push({ calls }, together, together, writing('a.txt', 'one'), { text: 'Done.' })
    await w.api(`/sessions/${id}/messages`, { text: 'Look around' })
    const bar = (lane, name) => page.getByRole('group', { name: lane }).getByRole('button', { name })
    await bar('Person', /^Approval write a.txt.*unfinished/).waitFor()
    const { prompt } = await w.api(`/sessions/${id}/settings`, {})
    await w.api(`/sessions/${id}/answer`, { prompt: prompt.id, answer: 'once' })
    await page.getByText('Turn 1: completed').waitFor()

    const [north, south] = [await bar('Tools', /north/).boundingBox(), await bar('Tools', /south/).boundingBox()]
    expect(south.y).toBeGreaterThanOrEqual(north.y + north.height)
    expect(Math.max(north.x, south.x)).toBeLessThan(Math.min(north.x + north.width, south.x + south.width))

    const selection = page.getByRole('complementary', { name: 'Selection' })
    await bar('Person', /^Approval/).click()
    await selection.getByText(/\(web\), once/).waitFor()
    await selection.getByText('mode ask', { exact: true }).waitFor()
    const asked = (await w.events(id)).find(({ type }) => type === 'approval/asked')
    expect(page.url()).toContain(`/timeline/${asked.seq}`)

    await bar('Tools', /north/).click()
    await page.keyboard.press('+')
    await expect.poll(async () => (await bar('Turns', /^Turn 1/).boundingBox()).x).toBeLessThan(north.x)
    await selection.getByRole('link', { name: 'Open its session' }).click()
    await bar('Turns', /^Turn 1/).waitFor()
    expect(page.url()).not.toContain(id)
  })

  it('undoes to an event and forks from it, each after a preview', async () => {
    const w = await workbench()
    const id = await w.turn('First', [writing('a.txt', 'one'), { text: 'Wrote a.' }])
    await w.turn('Second', [writing('b.txt', 'two'), { text: 'Wrote b.' }], id)
    const page = await visit(w, `#/s/${id}/timeline`)
    const events = page.getByRole('region', { name: 'Events' })
    await page.getByLabel('Filter events').fill('wrote a.')
    await events.getByRole('button', { name: /assistant\/message.*Wrote a\./ }).click()
    await page.getByLabel('Filter events').fill('')
    await events.press('ArrowDown')
    await page.getByRole('complementary').getByRole('heading', { name: 'Turn 1' }).waitFor()

    const dialog = page.getByRole('dialog')
    await page.getByRole('button', { name: 'Undo to here' }).click()
    await dialog.getByText('b.txt').first().waitFor()
    expect(existsSync(join(w.cwd, 'b.txt'))).toBe(true)
    await dialog.getByRole('button', { name: /^Undo/ }).click()
    await expect.poll(() => existsSync(join(w.cwd, 'b.txt')), { timeout: 20_000 }).toBe(false)
    expect(existsSync(join(w.cwd, 'a.txt'))).toBe(true)

    await page.reload()
    await page.getByRole('button', { name: 'Fork from here' }).click()
    await dialog.getByText('1 turn', { exact: true }).waitFor()
    await dialog.getByRole('button', { name: 'Fork', exact: true }).click()
    await page.waitForURL((url) => !url.hash.includes(id))
    const forked = await w.events(page.url().match(/#\/s\/([\w-]+)/)[1])
    expect(forked.filter(({ type }) => type === 'turn/end')).toHaveLength(1)
  })
})
