import { expect, test } from 'vitest'
import { describeWith, TMUX } from '../../support/programs.ts'
import { ARMED, bash, tui } from '../../support/tui.ts'

const ASK = '--mode ask --sandbox off'

describeWith(TMUX, 'approvals in the terminal UI', () => {
  test('the command comes before the reason, and runs once it is allowed', async () => {
    const t = await tui()
    t.model.push(bash('touch made'), { text: 'All done.' })
    await t.launch(ASK)
    t.send('make a file')
    await t.sees(ARMED)
    expect(t.screen()).toMatch(/Allow bash\?.*touch made.*Why it asks.*Allow once.*Always, and save the rule bash\(/s)
    expect(t.exists('made')).toBe(false)
    t.keys('y')
    await t.sees('All done.')
    expect(t.exists('made')).toBe(true)
    expect(t.all()).not.toContain('Allow once')
  })

  test('"always" saves the rule, and a rejection carries its feedback', async () => {
    const t = await tui()
    t.model.push(bash('touch a'), bash('touch a'), bash('rm a'), { text: 'Understood.' })
    t.open(`reprise ${ASK} "do it"`)
    await t.sees(ARMED)
    t.keys('2')
    await t.sees(/Allow bash\?.*rm a.*Enter choose/s)
    t.keys('Up', 'Enter')
    t.send('keep that file')
    await t.sees('Understood.')
    expect(t.lastSent()).toContain('keep that file')
    expect((await t.logged('approval/decided')).map(({ answer }) => answer)).toEqual(['always', 'reject'])
  })

  test('someone in mid-sentence does not answer, however long they pause, and keeps their draft', async () => {
    const t = await tui()
    const reply = t.held()
    t.model.push({ text: 'All done.' })
    t.open(`reprise ${ASK} "do it"`)
    const wire = await reply
    t.type('and tr')
    await t.sees('› and tr')
    const call = { name: 'bash', arguments: '{"command":"touch made"}' }
    wire.delta({ tool_calls: [{ index: 0, id: 'call_1', type: 'function', function: call }] })
    wire.finish('tool_calls')
    await t.sees('Press Tab to answer')
    t.send('y')
    await t.sees('Steering: and try')
    t.type('1 more')
    await t.sees('› 1 more')
    expect(await t.logged('approval/decided')).toEqual([])
    t.keys('Tab')
    await t.sees(ARMED)
    t.keys('Enter')
    await t.sees(/All done\..*› 1 more/s)
    expect(t.exists('made')).toBe(true)
  })

  test('a second Enter does not answer the next approval, and a paste answers none', async () => {
    const t = await tui()
    t.model.push({ calls: [...bash('touch one').calls, ...bash('touch two').calls] })
    t.open(`reprise ${ASK} "do it"`)
    await t.sees(ARMED)
    t.keys('Enter', 'Enter')
    await t.sees(/Allow bash\?.*touch two.*Enter choose/s)
    t.paste('y\n')
    await t.sees('› y')
    t.keys('Escape')
    await t.sees('Interrupted')
    expect([t.exists('one'), t.exists('two')]).toEqual([true, false])
  })

  test('all of a diff that is taller than the screen can be read', async () => {
    const t = await tui()
    const content = Array.from({ length: 80 }, (_, n) => `row ${n + 1}.\n`).join('')
    t.model.push({ calls: [{ name: 'write', arguments: { file_path: 'tall.txt', content } }] }, { text: 'Left out.' })
    t.open(`reprise ${ASK} "do it"`)
    await t.sees(/row 1\..*Lines 1-.*Why it asks.*Enter choose/s)
    t.keys(...Array(12).fill('PageDown'))
    await t.sees('row 80.')
    t.keys('C-o')
    await t.sees(/row 1\..*Esc close/s)
    t.keys('q')
    await t.sees(ARMED)
    t.keys('n')
    await t.sees('Left out.')
    expect(t.exists('tall.txt')).toBe(false)
  })

  test("the model's question takes a choice, or any text", async () => {
    const t = await tui()
    const ask = (question: string) => ({
      calls: [{ name: 'ask_user', arguments: { question, choices: ['Red', 'Blue'] } }],
    })
    t.model.push(ask('Which colour?'), ask('And the border?'), { text: 'Noted.' })
    t.open('reprise "paint it"')
    await t.sees(ARMED)
    t.keys('Down', 'Enter')
    await t.sees(/And the border\?.*Enter choose/s)
    expect(t.lastSent()).toContain('Blue')
    t.send('yellow, please')
    await t.sees('Noted.')
    expect(t.lastSent()).toContain('yellow, please')
  })
})
