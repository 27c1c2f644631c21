// Checks the scoring of Aider's polyglot benchmark: through `reprise eval`, a scripted model hands in each example
// solution, which should pass, and then each stub, which should fail. It names those that do otherwise.
//   node bench/polyglot.mjs CHECKOUT/python [CHECKOUT/go/exercises/practice/bowling ...]
// At commit 7e0611e, the examples of rust/alphametics, decimal, grep, pig-latin, poker and robot-name fail, since they need
// the crates of .meta/Cargo-example.toml. The stubs of go/ledger, go/markdown, javascript/ledger and java/ledger pass, being
// refactorings, and go/counter has no tests. javascript/parallel-letter-frequency can time out on a busy machine.
import { spawn } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { text } from 'node:stream/consumers'
import { quickModel } from './quick-model.mjs'
import { CLI, scratch } from './scratch.mjs'

function exercisesIn(root) {
  const configs = fs.readdirSync(root, { recursive: true }).filter((name) => name.endsWith('.meta/config.json'))
  return configs.map((name) => {
    const folder = path.join(root, name, '../..')
    const read = (file) => fs.readFileSync(path.join(folder, file), 'utf8')
    const { solution, example } = JSON.parse(read('.meta/config.json')).files
    return { read, solution, example, marks: [read('.docs/instructions.md').trim(), `solution in ${solution[0]}`] }
  })
}

/** The calls that put the example in place of the stubs. A file of the example with no stub joins the first. */
function exampleOf({ read, solution, example }) {
  const files = new Map()
  for (const name of example) {
    const sameIn = (part) => solution.find((stub) => part(stub) === part(name))
    const stub = sameIn(path.basename) ?? sameIn(path.extname)
    files.set(stub, `${files.get(stub) ?? ''}${read(name)}\n`)
  }
  return [...files].flatMap(([file_path, content]) => [
    { name: 'read', arguments: { file_path } },
    { name: 'write', arguments: { file_path, content } },
  ])
}

async function score(folder, home, callsFor) {
  const exercises = exercisesIn(folder)
  const model = await quickModel((_, body) => {
    const { messages } = JSON.parse(body)
    const exercise = exercises.find(({ marks }) =>
      marks.every((mark) => messages.some(({ content }) => content?.includes(mark))),
    )
    return { call: callsFor(exercise)[messages.filter(({ role }) => role === 'assistant').length] }
  })
  // The toolchains and the registries' settings are the user's own.
  const env = { ...process.env, REPRISE_HOME: home, DEEPSEEK_BASE_URL: model.url, DEEPSEEK_API_KEY: 'none' }
  const flags = ['-m', 'deepseek/deepseek-v4-flash', '--jobs', '1', '--timeout', '300', '--fresh', '--json']
  const child = spawn(process.execPath, [CLI, 'eval', folder, ...flags], { env, stdio: ['ignore', 'pipe', 'inherit'] })
  return JSON.parse(await text(child.stdout).finally(model.close)).results
}

const { home, remove } = scratch('polyglot')
try {
  for (const folder of process.argv.slice(2).map((name) => fs.realpathSync(name))) {
    for (const [what, wanted, callsFor] of [
      ['examples', 'passed', exampleOf],
      ['stubs', 'failed', () => []],
    ]) {
      const results = await score(folder, home, callsFor)
      const odd = results.filter(({ status }) => status !== wanted)
      console.log(`${path.basename(folder)}: ${results.length - odd.length} of ${results.length} ${what} ${wanted}`)
      for (const { task, status, message, tests } of odd)
        console.log(`  ${task} ${status}\n${(message ?? tests.output).slice(-600).replace(/^/gm, '    ')}`)
    }
  }
} finally {
  remove()
}
