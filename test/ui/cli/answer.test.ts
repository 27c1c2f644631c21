import { expect, test } from 'vitest'
import { cliWorld } from '../../support/cli.ts'
import { callTo } from '../../support/plugins.ts'
import { describeWith, TMUX } from '../../support/programs.ts'
import { terminal } from '../../support/terminal.ts'

const ASK = callTo('ask_user', { question: 'Which \x1b[2Jstore?', choices: ['SQLite', 'Plain\nfiles'] })
const DONE = { text: 'Done.' }

const results = (events) => events.filter(({ type }) => type === 'tool/result').map(({ data }) => data)

test('without a terminal a question is left to the model, and the run succeeds', async () => {
  const w = await cliWorld()
  w.model.push(ASK, DONE)
  expect(await w.cli('run', 'Go.')).toMatchObject({ code: 0, stdout: 'Done.\n' })
  expect(results(await w.events())).toMatchObject([{ isError: false, content: expect.stringContaining('Nobody') }])
})

describeWith(TMUX, 'a question on a terminal', () => {
  test('takes a number or free text, ignores keys typed ahead, and leaves it to the model at Ctrl+D', async () => {
    const t = await terminal()
    t.model.push(ASK, ASK, ASK, DONE)
    t.open('reprise run --sandbox off Go.')
    t.keys('1', 'Enter')
    const typed = [['Enter'], ['2', 'Enter'], ['8080', 'Enter'], ['C-d']]
    for (const [index, keys] of typed.entries()) {
      await t.prompted(index + 1, 'Answer:')
      t.keys(...keys)
    }
    await t.exits(0)
    expect(t.screen()).toMatch(/│ Which .\[2Jstore\?\n\n {2}1 {2}SQLite\n {2}2 {2}Plain␊files/)
    expect(results(await t.events()).map(({ details }) => details)).toEqual([
      { answer: 'Plain\nfiles', channel: 'terminal' },
      { answer: '8080', channel: 'terminal' },
      undefined,
    ])
  })
})
