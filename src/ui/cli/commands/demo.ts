import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import { RepriseError } from '../../../core/protocol/errors.ts'
import { makeTempFolder } from '../../../machine/temp-folder.ts'
import { type Reply, scriptedModel } from '../../../measure/testing/index.ts'
import { paintFor, print } from '../terminal.ts'

const TASK = 'The median test fails. Fix it, and note the fix in the changelog.'

const CHANGELOG_LINE = '- median() sorts by value.'

/** The scratch project, with one real bug. */
const FILES: Readonly<Record<string, string>> = {
  'AGENTS.md': 'Run the tests with `node test.mjs`.\n',
  'CHANGELOG.md': '# Changes\n',
  'stats.mjs': `export function median(values) {
  const sorted = [...values].sort()
  const middle = sorted.length >> 1
  return sorted.length % 2 ? sorted[middle] : (sorted[middle - 1] + sorted[middle]) / 2
}
`,
  'test.mjs': `import { median } from './stats.mjs'

const got = median([10, 9, 100])
console.log(got === 10 ? 'ok: the median of 10, 9, 100 is 10' : \`FAIL: expected 10, got \${got}\`)
process.exitCode = got === 10 ? 0 : 1
`,
}

const bash = (command: string): { name: string; arguments: { command: string } } => ({
  name: 'bash',
  arguments: { command },
})

/** What the scripted model says, in order. The process is killed inside the third reply's command. */
const REPLIES: readonly Reply[] = [
  {
    text: "I'll see how it fails, and find the function.",
    calls: [
      bash('node test.mjs'),
      { name: 'grep', arguments: { pattern: 'function median' } },
      { name: 'read', arguments: { file_path: 'stats.mjs' } },
    ],
  },
  {
    text: 'sort() compares as text, so 100 comes before 9.',
    calls: [
      {
        name: 'edit',
        arguments: { file_path: 'stats.mjs', old_string: '.sort()', new_string: '.sort((a, b) => a - b)' },
      },
    ],
  },
  { text: 'Now the changelog.', calls: [bash(`echo '${CHANGELOG_LINE}' >> CHANGELOG.md && sleep 30`)] },
  {
    text: "That command may or may not have run, so I'll look before I repeat it.",
    calls: [{ name: 'read', arguments: { file_path: 'CHANGELOG.md' } }, bash('node test.mjs')],
  },
  { text: 'Fixed: median() sorted its numbers as text. The test passes, and the changelog has the note once.' },
]

const NEXT = `To use a real model, choose a provider and give it a task in your own project:

  reprise login
  reprise run "fix the failing test"

In a clone of Reprise, that is: npm start -- run -C YOUR-PROJECT "fix the failing test"
A key in a variable such as DEEPSEEK_API_KEY works too, and a local server needs none: see docs/guide/first-task.md.
`

/** `reprise demo`: the real command, with real tools and a real kill, against a scripted model. */
export async function demo(): Promise<number> {
  const root = makeTempFolder('reprise-demo-')
  const [home, cwd] = [join(root, 'home'), join(root, 'project')]
  const delayMs = process.stdout.isTTY ? 25 : 0
  const model = await scriptedModel(REPLIES.map((reply) => ({ ...reply, delayMs })))
  let child: ChildProcess | undefined
  const cleanUp = (): void => {
    child?.kill('SIGKILL')
    rmSync(root, { recursive: true, force: true, maxRetries: 3 })
  }
  process
    .once('exit', cleanUp)
    .once('SIGINT', () => process.exit(130))
    .once('SIGTERM', () => process.exit(143))

  for (const folder of [home, cwd]) mkdirSync(folder)
  for (const [name, content] of Object.entries(FILES)) writeFileSync(join(cwd, name), content)
  writeFileSync(join(home, 'config.yml'), JSON.stringify(model.config))
  const PATH = [dirname(process.execPath), process.env.PATH].join(delimiter)
  const paint = paintFor(process.stdout)
  const say = (text: string, command: string): Promise<void> =>
    print(`\n${paint.bold(text)}\n${paint.green(`$ ${command}`)}\n`)
  const node = (...args: string[]): Promise<unknown[]> => {
    child = spawn(process.execPath, args, {
      cwd,
      env: { ...process.env, PATH, REPRISE_HOME: home },
      stdio: ['ignore', 1, 1],
    })
    return once(child, 'exit')
  }
  const reprise = (...args: string[]): Promise<unknown[]> => node(process.argv[1] ?? '', ...args)
  const notes = (): number => readFileSync(join(cwd, 'CHANGELOG.md'), 'utf8').split(CHANGELOG_LINE).length - 1

  try {
    await print(
      `${paint.bold('Reprise demo.')} The model here is scripted, not an AI, and nothing leaves this machine.\n`,
    )
    await print('The tools, the log and the crash are real, in a scratch project.\n')
    await say('1. Give the agent a task.', `reprise run --mode full "${TASK}"`)
    const first = reprise('run', '--mode', 'full', TASK)
    while (notes() === 0 && child?.exitCode === null && child.signalCode === null) await delay(20)
    expect(notes() === 1, 'the first run ended before it reached the changelog')
    await delay(delayMs * 20 + 100)
    child?.kill('SIGKILL')
    await first
    if (process.stdout.isTTY) await print('\r\x1b[K')
    await say('2. Kill it in the middle of a command.', `kill -9 ${child?.pid}`)

    await say('3. Go on from the log. The command is not run again.', 'reprise run -c')
    expect((await reprise('run', '-c'))[0] === 0, 'the resumed run failed')
    expect(notes() === 1, 'the interrupted command ran twice')
    await say('4. Rebuild every request from the log, and check it against its hash.', 'reprise verify last')
    expect((await reprise('verify', 'last'))[0] === 0, 'the log does not verify')
    await say('5. See for yourself that the bug is gone.', 'node test.mjs')
    expect((await node('test.mjs'))[0] === 0, 'the test still fails')
    await print(`\n${NEXT}`)
    return 0
  } finally {
    await model.close()
  }
}

function expect(holds: boolean, fault: string): void {
  if (!holds) throw new RepriseError('DEMO_FAILED', `${fault}. The output above has the cause.`)
}
