import { expect, it } from 'vitest'
import { describeInBrowser, visit } from '../../support/browser.ts'
import { calling, held, writing } from '../../support/conversation.ts'
import { PNG } from '../../support/images.ts'
import { workbench } from '../../support/workbench.ts'

const box = (page) => page.getByRole('textbox', { name: 'Message' })
const button = (page, name) => page.getByRole('button', { name, exact: true })
const answers = (page) => page.getByRole('article', { name: 'Answer' })
const holds = (page, text) => expect.poll(() => box(page).inputValue(), { timeout: 15_000 }).toBe(text)

async function say(page, text, key = 'Enter') {
  await box(page).fill(text)
  await box(page).press(key)
}

describeInBrowser('the chat', () => {
  it("counts an attached file's own lines, and shows a plan that waits as Markdown", async () => {
    const w = await workbench(['--mode', 'plan'], (world) => world.write('a.txt', 'one\ntwo\n'))
    w.model.push(calling('exit_plan', { plan: '# Steps\n\n- Read <b>it</b>' }))
    const page = await visit(w)
    await say(page, 'Plan for @a.txt now')
    const approval = page.getByRole('region', { name: 'Approval' })
    await approval.getByRole('heading', { name: 'Go ahead with this plan?' }).waitFor()
    expect(await approval.getByRole('listitem').allTextContents()).toEqual(['Read <b>it</b>'])
    await page.getByRole('button', { name: 'a.txt · 2 lines' }).waitFor()
  })

  it('keeps what a result says to the model for the open card', async () => {
    const w = await workbench()
    const failing = calling('bash', { command: "printf '10%%\\r100%%\\n'; exit 3" })
    const job = calling('bash', { command: 'sleep 300', run_in_background: true })
    const id = await w.turn('Go', [failing, job, { text: 'Done.' }])
    const page = await visit(w, `#/s/${id}`)
    await answers(page).waitFor()
    const cards = page.getByRole('article', { name: 'Call of bash' })
    expect(await cards.locator('.chat-excerpt pre').allTextContents()).toEqual(['100%'])
    await cards.first().locator('header button').click()
    await cards.first().getByText('[Exit code 3]').waitFor()
    await w.api(`/sessions/${id}/close`, {})
  })

  it('runs a task whose approvals only a deliberate answer settles', async () => {
    const w = await workbench(['--mode', 'ask'])
    w.model.push(writing('a.txt', 'first\u202e\n'), writing('b.txt', 'second\n'), { text: 'All **done**.' })
    const page = await visit(w)
    await say(page, 'write it')
    const approval = page.getByRole('region', { name: 'Approval' })
    await approval.getByText('+first\\u202e').waitFor()
    expect(await approval.locator('.diff code').allTextContents()).toEqual([
      'a.txt (new)',
      '@@ -0,0 +1,1 @@',
      'first\\u202e',
    ])
    await page.waitForFunction(() => document.title.includes('Waiting for you'))
    await button(page, 'Allow once').hover()
    await say(page, 'y')
    await page.getByText('Steering').waitFor()
    expect(w.exists('a.txt')).toBe(false)
    await approval.getByLabel('What to do instead').fill('call it b.txt')
    await button(page, 'Reject').click()
    await approval.getByText('+second').waitFor()
    await button(page, 'Allow once').click()
    await answers(page).getByText('All done.').waitFor()
    expect([w.exists('a.txt'), w.read('b.txt')]).toEqual([false, 'second\n'])
    expect(JSON.stringify(w.model.requests[1])).toContain('call it b.txt')

    w.model.push(calling('ask_user', { question: 'Which one?', choices: ['Left', 'Right'] }), { text: 'Right it is.' })
    await say(page, 'ask me')
    await button(page, 'Right').click()
    await answers(page).getByText('Right it is.').waitFor()
  })

  it('counts the lines that a call read or changed', async () => {
    const w = await workbench(undefined, ({ write }) => write('a.txt', 'one\ntwo\nthree\n'))
    const edit = calling('edit', { file_path: 'a.txt', old_string: 'two', new_string: '2' })
    const id = await w.turn('edit it', [calling('read', { file_path: 'a.txt' }), edit, { text: 'Done.' }])
    const page = await visit(w, `#/s/${id}/chat`)
    await page.getByRole('article', { name: 'Call of read' }).getByText('3 lines').waitFor()
    await page.getByRole('article', { name: 'Call of edit' }).getByText('+1 -1', { exact: true }).waitFor()
  })

  it('counts down a long wait, which Stop or Esc ends', async () => {
    const w = await workbench()
    const page = await visit(w)
    const countdown = page.getByText(/in 49 min \d+ s/)
    for (const stop of [() => button(page, 'Stop').click(), () => page.keyboard.press('Escape')]) {
      w.model.push({ status: 429, headers: { 'retry-after': '3000' } })
      await say(page, 'go')
      await countdown.waitFor()
      await stop()
      await button(page, 'Stop').waitFor({ state: 'hidden' })
      expect(await countdown.count()).toBe(0)
    }
    expect(w.model.requests).toHaveLength(2)
  })

  it('follows a growing answer, unless the reader has scrolled up', async () => {
    const w = await workbench()
    const wire = new Promise((resolve) =>
      w.model.push((wire) => {
        resolve(wire)
        return wire.closed
      }),
    )
    const page = await visit(w)
    await say(page, 'count')
    const stream = await wire
    const list = page.getByRole('region', { name: 'Conversation' })
    const below = () => list.evaluate((it) => it.scrollHeight - it.clientHeight - it.scrollTop)
    const grow = async (last) => {
      stream.delta({ content: `${'line\n\n'.repeat(60)}${last}\n\n` })
      await answers(page).getByText(last).waitFor()
    }
    const settled = () => page.waitForTimeout(500)
    for (const last of ['first', 'second']) {
      await grow(last)
      await settled()
      await expect.poll(below, { timeout: 15_000 }).toBeLessThan(30)
    }
    await box(page).fill('a\ntall\ndraft\nof\nmine')
    await settled()
    await expect.poll(below, { timeout: 15_000 }).toBeLessThan(30)

    await list.evaluate((it) => it.scrollTo(0, 300))
    await settled()
    await grow('third')
    await settled()
    expect(await list.evaluate((it) => it.scrollTop)).toBe(300)
  })

  it('loses and repeats nothing over a reload in mid-stream, and gives queued text back on a stop', async () => {
    const w = await workbench()
    const wire = new Promise((resolve) =>
      w.model.push((wire) => {
        resolve(wire)
        return wire.closed
      }),
    )
    const page = await visit(w)
    await say(page, 'count')
    const stream = await wire
    stream.delta({ content: 'one two ' })
    await answers(page).getByText('one two').waitFor()
    await box(page).fill('a draft')
    stream.delta({ content: 'three ' })
    await page.reload()
    stream.delta({ content: 'four' })
    await answers(page).getByText('four').waitFor()
    expect(await answers(page).allTextContents()).toEqual(['one two three four'])
    await holds(page, 'a draft')

    await box(page).press('Alt+Enter')
    await page.getByText('Queued', { exact: true }).waitFor()
    await button(page, 'Edit').click()
    await holds(page, 'a draft')
    await say(page, 'later', 'Alt+Enter')
    await say(page, 'now')
    await page.getByText('Steering').waitFor()
    await say(page, 'typing', 'Escape')
    await holds(page, 'later\n\nnow\n\ntyping')
    await page.getByText('Interrupted').waitFor()
    expect(w.model.requests).toHaveLength(1)
  })

  it('takes pasted images, files, and commands of both kinds', async () => {
    const w = await workbench(undefined, (w) => w.write('src/parser.js', 'the parser'))
    w.model.push({ text: 'A dot.' })
    const page = await visit(w)
    await box(page).evaluate(
      (field, bytes) => {
        const clipboardData = new DataTransfer()
        clipboardData.items.add(new File([new Uint8Array(bytes)], 'dot.png', { type: 'image/png' }))
        field.dispatchEvent(new ClipboardEvent('paste', { clipboardData }))
      },
      [...PNG],
    )
    await button(page, 'Remove attachment 1').waitFor()
    await box(page).fill('see @pars')
    await page.getByRole('option', { name: 'src/parser.js' }).click()
    await holds(page, 'see @src/parser.js ')
    await box(page).press('Enter')
    await answers(page).waitFor()
    const image = page.getByRole('article', { name: 'Your message' }).getByRole('img')
    expect(await image.evaluate((img) => img.decode().then(() => img.naturalWidth))).toBe(1)
    expect(JSON.stringify(w.model.requests[0])).toContain('the parser')

    await box(page).fill('/mod')
    await page.getByRole('option', { name: '/mode [MODE]' }).click()
    await box(page).press('Enter')
    await page.getByRole('combobox', { name: 'Filter' }).fill('plan')
    await page.keyboard.press('Enter')
    await button(page, 'Mode: plan').waitFor()
    await say(page, '/nonsense')
    await page.getByText('There is no command /nonsense').waitFor()
    await holds(page, '/nonsense')
    await say(page, '!echo $((6 * 7))')
    await page.getByRole('article', { name: 'Your command' }).getByText('42').waitFor()
    await box(page).press('ArrowUp')
    await holds(page, '!echo $((6 * 7))')

    await button(page, 'Stop').waitFor({ state: 'detached' })
    await say(page, '/fork')
    await page.getByText(/^Forked from session/).waitFor()
    await page.getByRole('link', { name: /fork$/, exact: true }).waitFor()
  })

  it('follows another process read-only, until that lets go', async () => {
    const w = await workbench()
    const { reply, release } = held('From the terminal')
    w.model.push(reply)
    const run = w.start(['run', 'work elsewhere'])
    const page = await visit(w, '#/plugins')
    await page.getByRole('link', { name: /work elsewhere.*open elsewhere/ }).click()
    await answers(page).getByText('From the terminal').waitFor()
    await page.getByRole('region', { name: 'Read-only' }).getByRole('button', { name: 'Fork' }).waitFor()
    expect(await box(page).count()).toBe(0)
    release()
    expect((await run.done).code).toBe(0)
    await box(page).waitFor()
  })

  it('shows hostile text as text', async () => {
    const w = await workbench()
    // The test's own server, under another origin: `visit` fails on any request to it.
    const foreign = w.model.url
    const markup = `<img src="${foreign}/a.png" onerror="throw 1"><script>throw 2</script>`
    w.write('evil.txt', markup)
    const text = [
      markup,
      `![pixel](${foreign}/b.png) [one](javascript:throw%203) [two](JaVaScRiPt:x) [three](/api/meta) &#x202e; \x1b[2J`,
      `\`\`\`html\n${markup}\n\`\`\``,
      '*a '.repeat(700),
    ].join('\n\n')
    const id = await w.turn(markup, [calling('bash', { command: 'cat evil.txt' }), { text }])
    const page = await visit(w, `#/s/${id}`, { viewport: { width: 1280, height: 2000 } })
    await page.locator('.hljs-name').first().waitFor()
    expect(await answers(page).locator('pre').textContent()).toBe(markup)
    expect(await page.getByRole('article', { name: 'Call of bash' }).textContent()).toContain(markup)
    expect(await answers(page).textContent()).toContain('&#x202e; \\x1b[2J')
    expect(await page.getByRole('heading', { level: 1 }).textContent()).toContain('<img src=')
    expect(await page.locator('body :is(img, script)').count()).toBe(0)
    const links = answers(page).getByRole('link')
    expect(await links.evaluateAll((all) => all.map((a) => [a.text, a.href, a.rel]))).toEqual([
      ['[image: pixel]', `${foreign}/b.png`, 'noreferrer'],
    ])
  })
})
