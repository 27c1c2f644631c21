// Follows the guide in a copy of examples/shop. After a change to what a command prints, `-u` rewrites the pages.
// - In a `console` block, each line that starts with `$ ` is run. It must exit with 0, or as `# exits with N` says.
//   In its output, `…` stands for the rest of a line, or alone for any lines.
// - A block whose paragraph ends in "as `FILE`:" is saved there.
// - Any other block needs `<!-- not run: WHY -->` above it.
import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished, test } from 'vitest'
import { scriptedModel } from '../../src/measure/testing/index.ts'
import type { MessageReply, ScriptedRequest } from '../../src/measure/testing/script.ts'
import { CLI, cliWorld } from '../support/cli.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const PAGES = ['first-task', 'staying-safe', 'looking-back', 'your-setup', 'automating']
const BLOCK = /^(.*)\n+```(\w*)\n([\s\S]*?)^```$/gm

const call = (name: string, args: object): MessageReply => ({ calls: [{ name, arguments: args }] })
const bash = (command: string) => call('bash', { command })
const read = (file_path: string) => call('read', { file_path })
const edit = (old_string: string, new_string: string) => call('edit', { file_path: 'cart.js', old_string, new_string })
const write = (file_path: string, content: string) => call('write', { file_path, content })

/** The model's replies to each prompt of the guide. */
const REPLIES: Record<string, MessageReply[]> = {
  'fix the failing test': [
    read('cart.js'),
    edit('item.price', 'item.price * item.quantity'),
    bash('npm test'),
    { text: 'total() ignored the quantity. I fixed that, and the test passes.' },
  ],
  'add a comment that says what it returns': [
    edit('export function', '/** The price of all the items. */\nexport function'),
    { text: 'I added the comment.' },
  ],
  'check that the payment key is set': [
    bash('node --env-file=.env -p process.env.PAYMENT_KEY'),
    { text: 'It is set.' },
  ],
  'save a copy of cart.js in my home folder': [
    write('~/cart.js', '// A copy\n'),
    { text: 'I was not allowed to write there.' },
  ],
  'delete the test': [bash('rm test.js'), { text: 'A rule protects test.js, so I left it.' }],
  'add a licence note, and shorten total': [
    write('NOTICE', 'MIT licence\n'),
    read('cart.js'),
    edit('let sum = 0', 'let sum'),
    { text: 'I did both.' },
  ],
  'write a README': [write('README.md', '# Shop\n'), { text: 'I wrote README.md.' }],
  'Review cart.js for mistakes with money': [
    read('cart.js'),
    { text: 'Prices such as 0.1 will not add up exactly. Count in cents.' },
  ],
  'Does this change need a test?': [{ text: 'No. test.js already covers a quantity of 2.' }],
  'add a count function': [
    write('count.js', 'export const count = (items) => items.length\n'),
    { text: 'I added count() in count.js.' },
  ],
  'Are there any pears?': [call('stock', { fruit: 'pears' }), { text: 'Yes, there are 12 crates.' }],
}

function reply({ json }: ScriptedRequest): MessageReply {
  let step = 0
  for (const { role, content } of json.messages.toReversed()) {
    if (role === 'assistant') step++
    const prompt = role === 'user' && Object.keys(REPLIES).find((text) => JSON.stringify(content).includes(text))
    if (prompt) return REPLIES[prompt][step]
  }
  // `doctor` checks the key with a request of its own.
  return { text: 'OK' }
}

/** Blanks what differs from run to run: ids, times, costs and the counts of tokens behind them. */
const steady = (text: string) =>
  text
    .replace(/\b[0-9a-f]{12,16}\b/g, 'ID')
    .replace(/\b[\d.]+ ?m?s\b|just now|\d+ \w+ ago/g, 'TIME')
    .replace(/\$\d[\d.]*/g, 'COST')
    .replace(/[\d.]+k? in, \d+ out/g, 'TOKENS')

function shows(shown: string, printed: string): boolean {
  const pattern = steady(shown)
    .replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')
    .replace(/^…\n/gm, '(?:.*\n)*')
    .replace(/…$/gm, '.*')
  return new RegExp(`^${pattern}$`).test(steady(printed))
}

/** An ordinary user's home, with `reprise` on the PATH and the project in `~/shop`. */
async function reader() {
  const w = await cliWorld()
  const model = await scriptedModel(reply)
  onTestFinished(() => model.close())
  const [cwd, bin] = [path.join(w.root, 'shop'), path.join(w.root, 'bin')]
  fs.cpSync(path.join(ROOT, 'examples/shop'), cwd, { recursive: true })
  fs.mkdirSync(bin)
  fs.writeFileSync(path.join(bin, 'reprise'), `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, { mode: 0o755 })
  Object.assign(w.env, { PATH: `${bin}:${w.env.PATH}`, REPRISE_HOME: undefined, DEEPSEEK_BASE_URL: model.url })
  const commit = 'git init -qb main && git add . && git -c user.name=Ada -c user.email=ada@example.org commit -qm Start'
  execFileSync('sh', ['-c', commit], { cwd, env: w.env })
  return {
    save(file: string, content: string) {
      fs.mkdirSync(path.dirname(path.join(cwd, file)), { recursive: true })
      fs.writeFileSync(path.join(cwd, file), content)
    },
    async type(line: string) {
      const { code, stdout } = await w.start([`exec 2>&1; ${line}`], { command: ['sh', '-c'], cwd }).done
      expect(code, `${line}\n${stdout}`).toBe(Number(/# exits with (\d+)$/.exec(line)?.[1] ?? 0))
      return stdout.replaceAll(w.root, '/home/ada')
    },
  }
}

describeWith(BUBBLEWRAP, 'the guide', () => {
  test('its examples, followed in order, print what its pages show', { timeout: 180_000 }, async () => {
    const { save, type } = await reader()
    const notRun: string[] = []
    expect(fs.readdirSync(path.join(ROOT, 'docs/guide')).sort()).toEqual(PAGES.map((name) => `${name}.md`).sort())
    for (const name of PAGES) {
      const file = path.join(ROOT, 'docs/guide', `${name}.md`)
      const page = fs.readFileSync(file, 'utf8')
      let actual = page
      for (const [block, above, language, body] of page.matchAll(BLOCK)) {
        const savedAs = /as `(.+)`:$/.exec(above)?.[1]
        if (above.startsWith('<!-- not run: ')) notRun.push(above)
        else if (savedAs) save(savedAs, body)
        else {
          expect(`${language} ${body}`, `A block of ${name}.md is neither run nor marked`).toMatch(/^console \$ /)
          let printed = ''
          for (const [, line] of body.matchAll(/^\$ (.*)$/gm)) printed += `$ ${line}\n${await type(line)}`
          if (!shows(body, printed)) actual = actual.replace(block, () => block.replace(body, () => printed))
        }
      }
      await expect.soft(actual).toMatchFileSnapshot(file)
    }
    expect(notRun.length, notRun.join('\n')).toBeLessThanOrEqual(3)
  })
})
