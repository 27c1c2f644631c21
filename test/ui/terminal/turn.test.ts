import { expect, test } from 'vitest'
import { describeWith, TMUX } from '../../support/programs.ts'
import { bash, tui } from '../../support/tui.ts'

const WAIT = 'echo waiting-$((1+1)); until [ -e go ]; do sleep 0.05; done'

describeWith(TMUX, 'a turn in the terminal UI', () => {
  test('Enter steers the next step, and Alt+Enter waits for the end of the turn', async () => {
    const t = await tui()
    t.model.push(
      bash(WAIT),
      { text: 'First answer.' },
      { text: 'Second answer.', usage: { input: 2000, output: 20, cacheRead: 1000 } },
    )
    t.open('reprise --mode full "do it"')
    await t.sees('waiting-2')
    t.type('afterwards')
    t.keys('M-Enter')
    t.send('use tabs')
    await t.sees(/Queued: +afterwards\n.*Steering: use tabs/)
    t.write('go', '')
    await t.sees('Second answer.')
    expect(t.model.requests.slice(1).map(({ json }) => json.messages.at(-1).content)).toEqual([
      'use tabs',
      'afterwards',
    ])
    await t.sees(/deepseek-flash · full · context \d+%.* · \$0\.\d+ · cache \d+%/)
  })

  test('Up takes queued text back, and Esc stops, keeping the partial answer, the queue and the draft', async () => {
    const t = await tui()
    const reply = t.held()
    t.open('reprise "do it"')
    const wire = await reply
    wire.delta({ content: 'Half an ans' })
    await t.sees('Half an ans')
    t.send('one')
    await t.sees('Steering: one')
    t.keys('Up')
    await t.sees('› one')
    t.send(' more')
    t.type('a draft')
    await t.sees(/Steering: one more.*› a draft/s)
    t.keys('Escape')
    await t.sees(/Half an ans.*Interrupted.*› one more\n\n {2}a draft/s)
    await wire.closed
    expect(t.model.requests).toHaveLength(1)
  })

  test('a retry counts down, and a failure leaves the session usable', async () => {
    const t = await tui()
    t.model.push({ status: 429, headers: { 'retry-after': '3000' } })
    t.open('reprise "do it"')
    await t.sees(/follows\s+in\s+49\s+min\s+\d+\s+s/)
    t.keys('Escape')
    await t.ready()
    t.model.push({ status: 400, message: 'no such luck' }, { text: 'Better now.' })
    t.send('again')
    await t.sees(/no\s+such\s+luck/)
    await t.ready()
    t.send('once more')
    await t.sees('Better now.')
  })

  test('Shift+Tab never reaches full, and a looser mode that is only passed through does not apply', async () => {
    const t = await tui()
    const reply = t.held()
    t.open('reprise --mode plan "do it"')
    const wire = await reply
    t.keys('BTab', 'BTab')
    await t.until(async () =>
      expect((await t.logged('session/settings')).map(({ mode }) => mode)).toEqual(['plan', 'ask']),
    )
    wire.delta({ content: 'Done.' })
    wire.finish()
    await t.ready()
    for (const mode of ['plan', 'auto', 'ask']) {
      t.keys('BTab')
      await t.sees(` · ${mode}`)
    }
  })

  test('the todo at hand and the running jobs stay in view', async () => {
    const t = await tui()
    const todos = [
      { content: 'Start the server', status: 'completed' },
      { content: 'Try it out', status: 'in_progress' },
    ]
    const job = { name: 'bash', arguments: { command: WAIT, run_in_background: true } }
    t.model.push({ calls: [job, { name: 'todo', arguments: { todos } }] })
    const reply = t.held()
    t.open('reprise --mode full "do it"')
    await reply
    await t.sees(/Try it out · 1 of 2 done.* · 1 job/s)
    t.send('/jobs kill 1')
    await t.sees('Job 1 was ended.')
    await t.lacks(' · 1 job')
  })

  test('Ctrl+O shows all of an output, and leaves the screen as it was', async () => {
    const t = await tui()
    t.model.push(bash('seq -f "line %g." 100'), { text: 'Counted.' })
    t.open('reprise --mode full "count up"')
    await t.sees(/Counted.*Give a task.*\$0/s)
    const before = t.all()
    expect(before).not.toContain('line 70.')
    t.keys('C-o')
    await t.sees(/line 100\..*Esc close/s)
    t.keys('PageUp')
    await t.sees('line 70.')
    t.keys('Escape')
    await t.until(() => expect(t.all()).toBe(before))
  })
})
