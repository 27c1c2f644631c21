import { expect, it } from 'vitest'
import { describeInBrowser, visit } from '../../support/browser.ts'
import { calling, held } from '../../support/conversation.ts'
import { serve, workbench } from '../../support/workbench.ts'

const button = (page, name) => page.getByRole('button', { name, exact: true })

async function say(page, text) {
  const box = page.getByRole('textbox', { name: 'Message' })
  await box.fill(text)
  await box.press('Enter')
}

describeInBrowser('what the page says of work', () => {
  it('runs none of the queued prompts in a fork at one of them', async () => {
    const w = await workbench()
    const first = held('One.')
    w.model.push(first.reply, { text: 'Two.' }, { text: 'Three.' })
    const { id } = await w.api('/sessions', {})
    for (const text of ['first', 'second', 'third']) await w.api(`/sessions/${id}/messages`, { text, followUp: true })
    const page = await visit(w, `#/s/${id}`)
    await page.getByText(/^Writing \d/).waitFor()
    first.release()
    await page.getByText('Three.').waitFor()
    const prompts = page.getByRole('article', { name: 'Your message' })
    await prompts.nth(1).hover()
    await button(prompts.nth(1), 'Fork from here').click()
    await button(page, 'Fork').click()
    await page.getByText(`Forked from session ${id}`).waitFor()
    expect(await page.getByText('Queued', { exact: true }).count()).toBe(0)
    w.model.push({ text: 'Another way.' })
    await say(page, 'instead')
    await page.getByText('Another way.').waitFor()
    expect(JSON.stringify(w.model.requests[3].json.messages)).not.toMatch(/second|third/)
  })

  it('shows a message that waits for a command, and a job that fails', async () => {
    const w = await workbench()
    const page = await visit(w)
    await say(page, '!until [ -e go ]; do sleep 0.1; done; echo went')
    await page.getByText('running…').waitFor()
    await say(page, 'never mind')
    await button(page, 'Edit').click()
    await expect.poll(() => page.getByRole('textbox', { name: 'Message' }).inputValue()).toBe('never mind')
    await say(page, 'then this')
    await page.locator('.chat-line', { hasText: 'Queued' }).getByText('then this').waitFor()
    expect(w.model.requests).toEqual([])
    const command = 'until [ -e fail ]; do sleep 0.1; done; exit 3'
    w.model.push(calling('bash', { command, run_in_background: true }), { text: 'Started.' })
    w.write('go', '')
    await page.getByText('Started.', { exact: true }).waitFor()
    expect(JSON.stringify(w.model.requests[0].json.messages)).toMatch(/output:\\nwent.*then this/)
    expect(JSON.stringify(w.model.requests)).not.toContain('never mind')
    w.write('fail', '')
    await page.getByText(`Background job 1 (${command}) exited with code 3`).waitFor()
  })

  it('gives a command what is typed for it, and keeps a password from the page and the log', async () => {
    const w = await workbench()
    const page = await visit(w)
    await say(
      page,
      '!read -p "Name? " n; read -s -p "Password: " p; echo "$n has $(printf $p | wc -c)"; cat; echo over',
    )
    const output = page.getByRole('article', { name: 'Your command' })
    const input = page.getByLabel('Input for the command')
    await input.fill('Ada')
    await input.press('Enter')
    await expect.poll(() => input.getAttribute('type'), { timeout: 15_000 }).toBe('password')
    await page.keyboard.type('sesame\n')
    await output.getByText(/Ada has +6/).waitFor()
    await button(page, 'End input').click()
    await input.waitFor({ state: 'detached' })
    const [{ id }] = await w.api('/sessions')
    const log = JSON.stringify(await w.api(`/sessions/${id}/log`))
    expect(log).toMatch(/Ada has +6\\nover/)
    expect(log + (await page.evaluate(() => JSON.stringify(sessionStorage)))).not.toContain('sesame')
    expect((await w.send(`/sessions/${id}/keys`, { method: 'POST', body: '{"text":"late"}' })).status).toBe(409)
  })

  it('shows what a killed server cut off, and asks its question again', async () => {
    const old = await workbench()
    const begin = async (text, logged, ...replies) => {
      const { id } = await old.api('/sessions', {})
      old.model.push(...replies)
      await old.api(`/sessions/${id}/messages`, { text })
      const log = async () => JSON.stringify(await old.api(`/sessions/${id}/log`))
      await expect.poll(log, { timeout: 15_000 }).toContain(logged)
      return id
    }
    const own = await begin('!sleep 30', 'shell-started')
    const call = await begin('run', 'tool/dispatched', calling('bash', { command: 'sleep 30' }))
    const question = await begin(
      'ask',
      'tool/dispatched',
      calling('ask_user', { question: 'Which?', choices: ['Left'] }),
    )
    old.server.child.kill('SIGKILL')
    await old.server.done
    const w = await serve(old)

    const page = await visit(w, `#/s/${own}`)
    await page.getByRole('article', { name: 'Your command' }).getByText('was cut off').waitFor()
    await w.api(`/sessions/${own}/open`, {})
    await button(page, 'Release').waitFor()
    await page.getByRole('article', { name: 'Your command' }).getByText('was cut off').waitFor()

    await page.goto(`${w.origin}/#/s/${call}`)
    await page.getByText('It may have run, in part or in full.').waitFor()

    await page.goto(`${w.origin}/#/s/${question}`)
    await page.getByText('It is taken up again if you continue.').waitFor()
    w.model.push({ text: 'Left it is.' })
    await button(page, 'Continue').click()
    await button(page, 'Left').click()
    await page.getByText('Left it is.').waitFor()
    expect(w.model.requests.at(-1).json.messages.at(-1).content).toBe('The user answered: Left')
    await w.api(`/sessions/${question}/close`, {})
    expect(await w.cli('replay', question)).toMatchObject({ code: 0 })
  })
})
