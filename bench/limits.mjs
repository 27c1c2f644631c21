// Below each limit, time and peak memory grow no faster than the input. Usage, after a build: node bench/limits.mjs
import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { promisify } from 'node:util'
import { quickModel } from './quick-model.mjs'
import { CLI, scratch } from './scratch.mjs'

const PEAK = 'data:text/javascript,process.on("exit",()=>console.error("peak",process.resourceUsage().maxRSS))'
const words = (bytes) => 'some words\n'.repeat(bytes / 11)

/** For each input: its usual size in bytes, and the command to measure. */
const JOBS = {
  'A prompt': [100_000, (size, { cli }) => cli(['run'], words(size))],
  'An event': [100_000, (size, { cli, replies }) => replies.push({ text: words(size) }) && cli(['run', 'Go.'])],
  Arguments: [
    100_000,
    (size, { cli, replies }) => {
      replies.push({ call: { name: 'write', arguments: { file_path: 'a.txt', content: words(size) } } })
      return cli(['run', 'Go.', '--mode', 'full'])
    },
  ],
  'A config file': [
    10_000,
    (size, { cli, home }) => {
      const rules = Array.from({ length: size / 25 }, (_, n) => `    - read(folder${n}/**)\n`)
      fs.appendFileSync(path.join(home, 'config.yml'), `permissions:\n  deny:\n${rules.join('')}`)
      return cli(['config'])
    },
  ],
  'A bundle, and its log lines': [
    500_000,
    async (size, { cli }) => {
      await cli(['run'], words(size / 2))
      await cli(['export', 'last', '-o', 'bundle.jsonl'])
      return cli(['import', 'bundle.jsonl'])
    },
  ],
}

async function measure(job, size) {
  const { home, cwd, env, remove } = scratch('limits')
  const replies = []
  const model = await quickModel((n) => replies[n])
  const config = `model: quick/m\nproviders: { quick: { baseUrl: "${model.url}", contextWindow: 100000000 } }\n`
  fs.writeFileSync(path.join(home, 'config.yml'), config)
  async function cli(args, input = '') {
    const start = performance.now()
    const run = promisify(execFile)(process.execPath, ['--import', PEAK, CLI, ...args], {
      cwd,
      env,
      maxBuffer: 2 ** 26,
    })
    run.child.stdin.end(input)
    const { stderr } = await run
    return { ms: Math.round(performance.now() - start), mb: Math.round(/peak (\d+)/.exec(stderr)[1] / 1024) }
  }
  try {
    return await job(size, { cli, replies, home })
  } finally {
    model.close()
    remove()
  }
}

for (const [name, [size, job]] of Object.entries(JOBS)) {
  const [usual, tenfold] = [await measure(job, size), await measure(job, size * 10)]
  console.log(
    `${name.padEnd(28)} ${size / 1000} kB: ${usual.ms} ms, ${usual.mb} MB; x10: ${tenfold.ms} ms, ${tenfold.mb} MB`,
  )
  assert(tenfold.ms <= usual.ms * 10 && tenfold.mb <= usual.mb * 10, `${name}: the cost grew faster than the input`)
}
