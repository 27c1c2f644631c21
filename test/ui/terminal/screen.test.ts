import { expect, test } from 'vitest'
import { describeWith, TMUX } from '../../support/programs.ts'
import { bash, IDLE, tui } from '../../support/tui.ts'

const times = (text: string, part: string) => text.split(part).length - 1

describeWith(TMUX, 'the screen of the terminal UI', () => {
  test('control sequences from the model, a tool and a paste stay text', async () => {
    const t = await tui()
    const controls = '\x1b]0;retitled\x07\x1b[2J\x1b[3J\x1b[?1049h\x9b2J'
    t.write('controls', controls)
    t.model.push({ text: `Look ${controls}`, ...bash('cat controls') }, { text: 'The end.' })
    t.open('echo earlier; reprise --mode full "do it"')
    await t.sees(/The end\..*Give a task/s)
    t.paste('a\x1b]0;retitled\x07b')
    await t.sees('› a␛]0;retitled␇b')
    expect(t.all()).toMatch(/^earlier\n.*Look ␛\]0;retitled/s)
    expect(t.pane('#{alternate_on} #{pane_title}')).not.toMatch(/^1|retitled/)
  })

  test('a long answer reaches the scrollback once, in order', async () => {
    const t = await tui({ rows: 12 })
    const items = Array.from({ length: 60 }, (_, n) => `Item ${n}.`)
    t.model.push({ text: items.join('\n\n'), delayMs: 2 })
    t.open('reprise "do it"')
    await t.sees(/Item 59.*Give a task/s)
    expect(t.all().match(/Item \d+\./g)).toEqual(items)
    expect(t.all()).not.toContain('Esc stops')
  })

  test('resizing leaves no debris, at rest or in the middle of an answer', async () => {
    const t = await tui({ columns: 140, rows: 30 })
    const draft = `start ${'word '.repeat(22)}finish`
    async function resize(columns: number, rows: number) {
      t.tmux('resize-window', '-x', `${columns}`, '-y', `${rows}`)
      await t.sees(columns < 120 ? /^ {2}[word ]*finish/m : `› ${draft}`)
    }
    t.open('seq 40; reprise')
    await t.ready()
    t.type(draft)
    await t.sees('finish')
    await resize(60, 20)
    await resize(140, 30)
    expect(times(t.all(), 'start')).toBe(1)

    const reply = t.held()
    t.keys('C-c')
    t.send('do it')
    const wire = await reply
    wire.delta({ content: `First ${'part '.repeat(40)}done.\n\nSecond ${'part '.repeat(20)}` })
    await t.sees('Second')
    t.tmux('resize-window', '-x', '60', '-y', '24')
    await t.until(() => expect(t.all()).toMatch(/Second( part){8,11}\n/))
    wire.delta({ content: 'over.' })
    wire.finish()
    await t.sees(/over\..*Give a task/s)
    const parts = ['39\n40\n', 'Sandbox', 'First', 'Second', 'part', '›', IDLE, 'deepseek-flash', 'Esc stops']
    expect(parts.map((part) => times(t.all(), part))).toEqual([1, 1, 1, 1, 60, 1, 1, 1, 0])
  })

  test('NO_COLOR leaves no colour, and the footer fits 60 columns', async () => {
    const t = await tui({ columns: 60 })
    t.env.NO_COLOR = '1'
    t.model.push({ text: '# Title\n\n```js\nconst a = 1\n```', usage: { input: 2000, output: 20, cacheRead: 1000 } })
    t.open('reprise "do it"')
    await t.sees(/deepseek-flash · auto · \w+ \d+% · \$0\.\d+ · cache \d+%/)
    expect(t.tmux('capture-pane', '-p', '-e')).not.toMatch(/\[(3[0-8]|9[0-7])[;m]/)
  })

  test("a plugin's output and its unhandled rejection become notes", async () => {
    const t = await tui()
    const noise = "console.log('noise\\x1b[2J'); process.stderr.write('more'); Promise.reject(new Error('forgotten'))"
    t.write(
      'noisy.mjs',
      `export const name = 'noisy'\nexport function apply(ctx) { ctx.on('agent/turn-stopping', () => { ${noise} }) }`,
    )
    t.model.push({ text: 'The end.' })
    t.open('reprise --plugin noisy.mjs "do it"')
    await t.sees(/The end\..*noise␛\[2J.*more.*forgotten.*Give a task/s)
    expect(times(t.all(), '›')).toBe(1)
  })
})
