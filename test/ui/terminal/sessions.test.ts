import { expect, test } from 'vitest'
import { describeWith, TMUX } from '../../support/programs.ts'
import { bash, tui } from '../../support/tui.ts'

const write = (content: string) => ({ calls: [{ name: 'write', arguments: { file_path: 'a.txt', content } }] })

describeWith(TMUX, 'sessions in the terminal UI', () => {
  test('a resumed session looks as it did live', async () => {
    const t = await tui()
    const text = '# Result\n\nIt **works**:\n\n- one\n- two\n\n```js\nconst a = 1\n```\n\nThe end.'
    t.model.push({ reasoning: 'Let me think.', ...write('new\n') }, bash('seq 30'), { text, delayMs: 5 })
    const transcript = () => /do the work.*The end\./s.exec(t.tmux('capture-pane', '-p', '-e', '-S', '-'))[0]
    t.open('reprise --mode full "do the work"')
    await t.sees(/The end\..*Give a task/s)
    const live = transcript()
    t.keys('C-d')
    await t.exits(0)
    await t.launch(/To go on: reprise (-r \w+)/.exec(t.screen())[1])
    expect(transcript()).toBe(live)
  })

  test('/diff leads from a summary through the pager to the undo of one file', async () => {
    const t = await tui()
    t.model.push(bash('seq 200 > long.txt; echo hi > short.txt'), { text: 'Made.' })
    t.open('reprise --mode full "make them"')
    await t.sees(/Changed 2 files: long\.txt \(new\), short\.txt \(new\).*Give a task/s)
    t.send('/diff')
    await t.sees('2 files changed, +201 -0')
    t.keys('Down', 'Enter')
    await t.sees(/long\.txt added.*Esc close/s)
    t.keys('q')
    await t.sees('Undo this file')
    t.keys('Down', 'Enter')
    await t.sees('Undid the changes to long.txt')
  })

  test('a turn that a kill cut short waits for /continue', async () => {
    const t = await tui()
    const reply = t.held()
    t.open('reprise "do it"')
    await reply
    process.kill(t.pid(), 'SIGKILL')
    await t.sees('Killed')
    await t.launch('-c')
    await t.sees('/continue takes it up')
    expect(t.model.requests).toHaveLength(1)
    t.model.push({ text: 'Finished now.' })
    t.send('/continue')
    await t.sees('Finished now.')
  })

  test('a long session prints only its end, and Ctrl+O reaches its start', async () => {
    const t = await tui()
    const steps = Array.from({ length: 100 }, (_, n) => ({ text: `Step ${n}.`, ...write(`${n}\n`) }))
    t.model.push(...steps, { text: 'The end.' })
    await t.cli('run', 'the long task')
    await t.launch('-c')
    expect(t.all()).toMatch(/\d+ earlier entries above.*The end\./s)
    expect(t.all()).not.toContain('Step 1.')
    t.keys('C-o', 'Home')
    await t.sees('the long task')
  })

  test('/resume finds a session by what is typed, and /new leaves it', async () => {
    const t = await tui()
    t.model.push({ text: 'About apples.' }, { text: 'About pears.' })
    for (const fruit of ['apples', 'pears']) await t.cli('run', `tell me of ${fruit}`)
    await t.launch()
    t.send('/resume')
    await t.sees('❯ tell me of pears')
    t.send('appl')
    await t.sees('About apples.')
    t.send('/reload')
    await t.sees('were read again')
    expect(t.all().match(/About \w+/g)).toEqual(['About apples'])
    t.send('/new')
    await t.sees('A new session')
  })

  test('a picker spells out the selected row if it is cut', async () => {
    const t = await tui()
    const folder = 'deep/'.repeat(17)
    t.model.push(bash(`mkdir -p ${folder}; cd ${folder}; echo a > one; echo a > two`), { text: 'Made.' })
    await t.launch('--mode full')
    t.send('go')
    await t.sees(/Made\..*Give a task/s)
    t.send('/diff')
    await t.sees('All files')
    t.keys('Up')
    await t.sees(/…\n {2}deep.*\n.*\/two · added \+1 -0\n {2}↑↓/)
  })

  test('PgDn and PgUp move a picker by a page, and stop at its ends', async () => {
    const t = await tui()
    await t.launch()
    t.send('/mode')
    await t.sees('❯ auto')
    t.keys('NPage')
    await t.sees('❯ full')
    t.keys('PPage')
    await t.sees('❯ plan')
  })

  test('/rewind takes back the conversation and the files, and returns the prompt to the editor', async () => {
    const t = await tui()
    t.model.push(write('one\n'), { text: 'Wrote one.' }, write('two\n'), { text: 'Wrote two.' }, { text: 'Anew.' })
    t.open('reprise "write one"')
    await t.sees(/Wrote one.*Give a task/s)
    t.send('write two')
    await t.sees(/Wrote two.*Give a task/s)
    t.send('/rewind')
    await t.sees('❯ write two')
    t.keys('Enter')
    await t.sees('❯ The conversation and the files')
    t.keys('Enter')
    await t.sees('› write two')
    expect(t.read('a.txt')).toBe('one\n')
    t.keys('Enter')
    await t.sees('Anew.')
    expect(t.model.requests.at(-1).body.toString()).not.toContain('Wrote two.')
  })
})
