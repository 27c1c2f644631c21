import { expect, it } from 'vitest'
import { describeWith } from '../../support/programs.ts'
import { ARMED, bash, tui } from '../../support/tui.ts'

/** A terminal whose every byte is kept. */
async function recorded(line: string, ...replies: object[]) {
  const t = await tui()
  t.model.push(...replies)
  t.open(`printf '\\033]2;mine\\007'; read _; ${line}`)
  t.tmux('pipe-pane', `cat >> '${t.write('../bytes', '')}'`)
  t.keys('Enter')
  const titled = (title: RegExp) => t.until(() => expect(t.pane('#{pane_title}')).toMatch(title))
  const notices = () =>
    t
      .read('../bytes')
      .split('\x1b]9;')
      .slice(1)
      .map((rest) => rest.split(' · ')[0])
  return { ...t, titled, notices }
}

describeWith(['tmux', '-V'], 'being called back', () => {
  it('titles the window and rings once when a turn waits and once when it ends, and puts the title back', async () => {
    const line = String.raw`reprise --mode ask "$(printf 'go\007\033]2;x\302\234')"`
    const t = await recorded(line, bash('touch a'), { text: 'Made.' })
    await t.sees(ARMED)
    await t.titled(/^● Waiting for you · go␇␛\]2;x\\u009c · .* · Reprise$/)
    t.keys('Enter')
    await t.titled(/^✓ Done · go/)
    await t.until(() => expect(t.notices()).toEqual(['● Waiting for you', '✓ Done']))
    expect(t.read('../bytes')).toContain('\x1bPtmux;\x1b\x1b]9;✓ Done')
    expect(t.pane('#{window_bell_flag}')).toBe('1')
    t.keys('C-d')
    await t.exits(0)
    await t.titled(/^mine$/)
  })

  it('takes the name of the session, which a fork does not keep', async () => {
    const t = await recorded('reprise "first task"; reprise -c', { text: 'One.' })
    await t.titled(/^✓ Done · first/)
    t.send('/rename login bug')
    await t.titled(/^✓ Done · login bug/)
    t.keys('C-d')
    await t.titled(/^login bug/)
    t.send('/fork')
    await t.titled(/^first/)
  })

  it('rings at the end of a "!" command or a race that the person has left alone', async () => {
    const t = await recorded('reprise --mode full', bash('sleep 3'), { text: 'Tried.' })
    await t.ready()
    t.send('!sleep 3.1; false')
    await t.until(() => expect(t.notices()).toEqual(['✗ Failed']))
    t.send('/race --attempts 1 --until true Try.')
    await t.until(() => expect(t.notices()).toEqual(['✗ Failed', 'Finished']))
  })

  it('is silent while the window has the focus, and for a turn that the person stops', async () => {
    const t = await recorded('unset TMUX; reprise', { text: 'One.' })
    await t.ready()
    t.type('\x1b[I')
    t.send('first')
    await t.titled(/^✓ Done · first/)
    t.type('\x1b[O')
    const held = t.held()
    t.send('second')
    await held
    await t.titled(/^Working/)
    t.keys('Escape')
    await t.titled(/^first/)
    t.model.push({ status: 400 })
    t.send('third')
    await t.until(() => expect(t.notices()).toEqual(['✗ Stopped']))
    expect(t.read('../bytes')).not.toContain('Ptmux')
  })
})
