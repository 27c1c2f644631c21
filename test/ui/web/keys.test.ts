import { expect, it } from 'vitest'
import { describeInBrowser, visit } from '../../support/browser.ts'
import { writing } from '../../support/conversation.ts'
import { workbench } from '../../support/workbench.ts'

const box = (page) => page.getByRole('textbox', { name: 'Message' })
const poll = (read) => expect.poll(read, { timeout: 10_000 })
const isFocused = (locator) => poll(() => locator.evaluate((node) => node === document.activeElement)).toBe(true)

describeInBrowser('the keyboard', () => {
  it('answers an approval, lists the keys, searches, and starts a session', async () => {
    const w = await workbench(['--mode', 'ask'])
    w.model.push(writing('a.txt', 'one'), { text: 'Done.' })
    const page = await visit(w)
    await box(page).pressSequentially('write it?')
    expect(await box(page).inputValue()).toBe('write it?')
    await page.keyboard.press('Enter')
    await page.getByRole('button', { name: 'Allow once', disabled: false }).waitFor()
    await page.keyboard.press('Alt+a')
    await isFocused(page.getByRole('region', { name: 'Approval' }))

    await page.keyboard.press('?')
    await page.getByRole('dialog').getByText('Show these keys').waitFor()
    await page.keyboard.press('Escape')
    await page.getByRole('dialog').waitFor({ state: 'detached' })
    await isFocused(page.getByRole('region', { name: 'Approval' }))
    await page.keyboard.press('Tab')
    await isFocused(page.getByRole('button', { name: 'Allow once' }))
    await page.keyboard.press('Enter')
    await page.getByRole('article', { name: 'Answer' }).getByText('Done.').waitFor()
    expect(w.read('a.txt')).toBe('one')

    await page.keyboard.press('Control+k')
    await isFocused(page.getByLabel('Search sessions'))
    await page.keyboard.press('Alt+a')
    await isFocused(box(page))
    const first = page.url()
    await page.keyboard.press('Alt+n')
    await page.getByText('What shall we work on?').waitFor()
    expect(page.url()).not.toBe(first)
    await isFocused(box(page))
  })

  it('leaves the focus where the last key put it, however late the next frame comes', async () => {
    const page = await visit(await workbench())
    await isFocused(box(page))
    const focused = await page.evaluate(async () => {
      dispatchEvent(new KeyboardEvent('keydown', { key: 'k', ctrlKey: true }))
      dispatchEvent(new KeyboardEvent('keydown', { key: 'a', code: 'KeyA', altKey: true }))
      await new Promise(requestAnimationFrame)
      return document.activeElement.id
    })
    expect(focused).toBe('chat-message')
  })

  it('goes to the message of a new session, from its button and from the search', async () => {
    const w = await workbench()
    const id = await w.turn('first', [{ text: 'One.' }])
    const starts = [
      (page) => page.getByRole('button', { name: 'New session' }).click(),
      (page) => page.getByLabel('Search sessions').press('Alt+n'),
    ]
    for (const start of starts) {
      const page = await visit(w, `#/s/${id}/chat`)
      await page.getByRole('article', { name: 'Answer' }).waitFor()
      await start(page)
      await page.getByText('What shall we work on?').waitFor()
      await isFocused(box(page))
    }
  })

  it('goes to the timeline, and zooms, pans, fits and selects there', async () => {
    const w = await workbench()
    // The view is never narrower than 10 ms, so a quicker turn could not be zoomed by half.
    const id = await w.turn('first', [{ text: 'One.', delayMs: 50 }])
    await w.turn('second', [{ text: 'Two.', delayMs: 50 }], id)
    const page = await visit(w, `#/s/${id}/chat`)
    await page.getByRole('article', { name: 'Answer' }).getByText('Two.').waitFor()
    await page.keyboard.press('Alt+2')
    const waterfall = page.getByRole('region', { name: 'Waterfall' })
    const place = () => page.getByRole('button', { name: /^Turn 2/ }).boundingBox()
    const width = async () => (await place()).width
    const whole = await place()
    await waterfall.press('t')
    await poll(width).toBeGreaterThan(whole.width)
    const fitted = await place()
    await waterfall.press('ArrowLeft')
    await poll(async () => (await place()).x).toBeGreaterThan(fitted.x)
    await waterfall.press('ArrowRight')
    await poll(async () => (await place()).x).toBeCloseTo(fitted.x, 0)
    await waterfall.press('+')
    await poll(width).toBeGreaterThan(fitted.width)
    await waterfall.press('-')
    await poll(width).toBeCloseTo(fitted.width, 0)
    await waterfall.press('0')
    await poll(place).toEqual(whole)

    const selection = page.getByRole('complementary', { name: 'Selection' })
    const turn = selection.getByRole('heading', { name: 'Turn 1' })
    await waterfall.press('ArrowDown')
    await turn.waitFor()
    await waterfall.press('ArrowDown')
    await turn.waitFor({ state: 'detached' })
    await waterfall.press('ArrowUp')
    await turn.waitFor()
  })
})
