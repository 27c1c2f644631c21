// What each harness itself costs with a model that answers at once, beside a bare Node yardstick, in one run.
// Usage: npm run bench -- [--steps 300] [--runs 3] [DESCRIPTOR...]. By default: Reprise, and the peers on PATH.
//   Start, Resume   from the start of the process to its first request, in a repository with a file for each step
//   Step            from the end of a reply that reads a 1 kB file to the next request
//   Working step    the same for a command that writes a file, with the sandbox on
//   Peak memory     of the process and its children, over the steps that read
//   20,000 deltas   from the first of them to the next request
// To compare two builds, name a descriptor for each: their runs
// are then interleaved, which matters, since other load moves a figure more than most changes do.
//
// The peers need Node 24. Install each in a folder of its own, and put each node_modules/.bin on PATH:
//   npm install --prefix pi @earendil-works/pi-coding-agent@1.11.0
//   npm install --prefix codex @openai/codex@0.177.4
//   npm install --prefix opencode opencode-ai@1.19.5
// npm does not get through dsh's peer ranges. Install @deepseek-ai/dsh@0.1.0-rc.8 with pnpm 10, `node-linker=hoisted` in
// .npmrc, and these `pnpm.overrides` of @deepseek-ai/ packages, without which it does not boot: cordis 4.0.1,
// cosmokit 1.8.2, schemastery 3.18.1, cordis-plugin-hmr 1.0.16, cordis-plugin-loader 1.0.2, cordis-plugin-include 1.0.6,
// cordis-plugin-timer 1.1.3 and cordis-plugin-group 1.0.1.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { cpus } from 'node:os'
import { join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { createJiti } from 'jiti'
import { childrenOf, median, peakMb } from './figures.mjs'
import { fileText, quickModel } from './quick-model.mjs'

// The probe's launcher is no part of the library, so it comes from the source.
const jiti = createJiti(import.meta.url)
const { loadDescriptor, SHIPPED } = await jiti.import('../src/measure/probe/descriptor.ts')
const { Rig } = await jiti.import('../src/measure/probe/rig.ts')
const { currentIsolation, findIsolator, followParent, rerunIsolated } = await jiti.import(
  '../src/measure/probe/isolation.ts',
)

const options = { steps: { type: 'string', default: '300' }, runs: { type: 'string', default: '3' } }
const { values, positionals } = parseArgs({ options, allowPositionals: true })
const [steps, runs] = [Number(values.steps), Number(values.runs)]
assert.ok(steps >= 1 && runs >= 1, '--steps and --runs take whole numbers, 1 or more.')
const STARTS = 3
const WORKING_STEPS = 30
const WORKING_FILES = 1000
const COLUMNS = {
  start: 'Start',
  step: 'Step',
  work: 'Working step',
  memory: 'Peak memory',
  resume: 'Resume',
  stream: '20,000 deltas',
}
/** What switches the sandbox off in a shipped descriptor, and what switches it on. pi and opencode have none. */
const SANDBOXES = new Map([
  ['reprise', ['permissions: { mode: full }', '']],
  ['codex', ['danger-full-access', 'workspace-write']],
  ['dsh', ['danger-full-access', 'workspace-write']],
])

const numberedFiles = (length) => Object.fromEntries(Array.from({ length }, (_, n) => [`${n}.txt`, fileText(n)]))

function withSandbox(descriptor) {
  if (!SANDBOXES.has(descriptor.name)) return descriptor
  const [off, on] = SANDBOXES.get(descriptor.name)
  const text = JSON.stringify(descriptor)
  assert.ok(text.includes(off), `The descriptor of ${descriptor.name} lacks "${off}". Mend SANDBOXES.`)
  return JSON.parse(text.replace(off, on))
}

/** A step whose command writes a file, with the harness's sandbox and undo on, if it has them. */
async function workingStep(descriptor) {
  const model = await quickModel((n) => n < WORKING_STEPS && { call: rig.shell(`sh work.sh ${n}`) })
  // In a script, so that no harness can tell from the command which file it writes.
  const files = { ...numberedFiles(WORKING_FILES), 'work.sh': 'echo "$1" >> done.txt\n', 'done.txt': '' }
  const rig = await Rig.prepare(withSandbox(descriptor), model.url, files)
  try {
    // git reads every file that is as new as its index, which in a real repository few are.
    await delay(1100)
    execFileSync('git', ['status'], { cwd: rig.repo })
    const { exit, output } = await rig.launch('run', 'Do the task.')
    const { code } = await exit
    // A command that was refused would look quick.
    const done = readFileSync(join(rig.repo, 'done.txt'), 'utf8').match(/\d+/g) ?? []
    assert.deepEqual([code, done.length], [0, WORKING_STEPS], `${descriptor.name}: ${output().slice(-500)}`)
    return median(model.gaps())
  } finally {
    await rig.close()
    model.close()
  }
}

/** The peak resident memory of a process and its descendants, in MB. Only Linux tells. */
function treePeakMb(pid) {
  try {
    return childrenOf(pid).reduce((sum, child) => sum + (treePeakMb(child) || 0), peakMb(pid))
  } catch {
    return Number.NaN
  }
}

const hasAll = (body) => [0, steps - 1].every((file) => body.includes(`Line 19 of file ${file} `))

async function measure(descriptor) {
  let script
  let pid
  const model = await quickModel((n, body) => script(n, body))
  const rig = await Rig.prepare(descriptor, model.url, numberedFiles(steps))
  /** Runs the harness to its end, and gives the time to its first request. */
  async function launch(how, plays, requests = 1) {
    script = plays
    model.steps.length = 0
    const { exit, output, ...started } = await rig.launch(how, 'Do the task.')
    const startedAt = performance.now()
    pid = started.pid
    assert.deepEqual(
      [(await exit).code, model.steps.length],
      [0, requests],
      `${descriptor.name}: ${output().slice(-500)}`,
    )
    return model.steps[0].came - startedAt
  }
  async function starts(how, plays = () => undefined) {
    const times = []
    for (let n = 0; n < STARTS; n++) times.push(await launch(how, plays))
    return median(times)
  }
  try {
    // The first start of all may set up a home.
    await launch('run', () => undefined)
    const found = { version: await rig.version(), start: await starts('run'), bytes: model.steps[0].bytes }
    await launch('run', (n) => n === 0 && { deltas: 20_000, call: rig.read('0.txt') }, 2)
    found.stream = model.steps[1].came - model.steps[0].came
    const read = (n, body) => {
      if (n < steps) return { text: `Reading file ${n}.`, call: rig.read(`${n}.txt`) }
      found.memory = treePeakMb(pid)
      found.isWhole = hasAll(body)
    }
    await launch('run', read, steps + 1)
    assert.ok(found.isWhole, `The last request of ${descriptor.name} lacks what it read.`)
    const step = median(model.gaps())
    if (!descriptor.resume) return { ...found, step, resume: Number.NaN }
    const resume = await starts('resume', (_, body) => {
      found.isResumed = hasAll(body)
    })
    assert.ok(found.isResumed, `${descriptor.name} resumed another session.`)
    return { ...found, step, resume }
  } finally {
    await rig.close()
    model.close()
  }
}

async function installed(names) {
  const found = []
  for (const name of names) {
    const descriptor = await loadDescriptor(name)
    const rig = await Rig.prepare(descriptor, 'http://127.0.0.1:1/v1')
    const version = await rig.version().catch(() => undefined)
    await rig.close()
    if (version) found.push(descriptor)
    else console.error(`${descriptor.name} is left out: it is not on PATH, or does not run.`)
  }
  return found
}

/** A Markdown table. With `asRatios`, each figure is a multiple of the yardstick's in the same run. */
function report(results, asRatios) {
  const figure = (value, unit) => `${Number(value.toPrecision(3)).toLocaleString('en-US')}${unit}`
  const [yardstick] = results.values()
  const rows = [...results].map(([name, own]) => {
    const cells = Object.keys(COLUMNS).map((key) => {
      const value = median(own.map((run) => run[key]))
      const ratio = median(own.map((run, n) => run[key] / yardstick[n][key]))
      const shown = figure(value, key === 'memory' ? ' MB' : ' ms')
      return Number.isNaN(value) ? '-' : asRatios && own !== yardstick ? ratio.toFixed(ratio < 10 ? 1 : 0) : shown
    })
    return [`${name} ${own[0].version}`, ...cells, own === yardstick ? '' : figure(own[0].bytes / 1000, ' kB')]
  })
  const headings = ['', ...Object.values(COLUMNS), 'First request']
  for (const row of [headings, ...rows]) {
    console.log(`| ${row.join(' | ')} |`)
    if (row === headings) console.log(`${'|---'.repeat(row.length)}|`)
  }
  console.log()
}

const inside = currentIsolation()
const isolator = inside ? undefined : findIsolator()
if (isolator) process.exit(await rerunIsolated(isolator, new AbortController().signal))
if (inside) followParent(() => process.exit(130))
else console.error('No network namespace can be made here, so the peers run only if they are named.')
const named = positionals.length > 0 ? positionals : inside ? SHIPPED : ['reprise']
const harnesses = await installed([fileURLToPath(new URL('yardstick.yml', import.meta.url)), ...named])
const results = new Map(harnesses.map(({ name }) => [name, []]))
// In turns, so that a change in the machine's load meets them all.
for (let run = 1; run <= runs; run++) {
  for (const descriptor of harnesses) {
    console.error(`Run ${run} of ${runs}: ${descriptor.name}`)
    results.get(descriptor.name).push({ ...(await measure(descriptor)), work: await workingStep(descriptor) })
  }
}
report(results, true)
report(results, false)
console.log(`${steps} steps, medians of ${runs} runs. ${cpus().length} x ${cpus()[0].model}.`)
process.exit(0)
