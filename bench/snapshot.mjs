// Compares the snapshots around one command with `git status`. Usage: node bench/snapshot.mjs [FILES]
import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { buildSync } from 'esbuild'
import { median } from './figures.mjs'
import { scratch } from './scratch.mjs'

const FILES = Number(process.argv[2] ?? 50_000)
const ROUNDS = 9

const { root, home, cwd, remove } = scratch('snapshot')
const outfile = path.join(root, 'snapshots.mjs')
const git = (...args) => execFileSync('git', ['-c', 'user.name=b', '-c', 'user.email=b@example.org', ...args], { cwd })

async function timed(work) {
  const start = performance.now()
  await work()
  return performance.now() - start
}

try {
  const modules = ['machine/snapshots/watcher', 'core/session/file-blobs']
  const contents = modules.map((name) => `export * from './${name}.ts'`).join('\n')
  const resolveDir = fileURLToPath(new URL('../src', import.meta.url))
  buildSync({ stdin: { contents, resolveDir }, bundle: true, platform: 'node', format: 'esm', outfile })
  const { Watcher, fileBlobs } = await import(pathToFileURL(outfile))

  for (let n = 0; n < FILES; n++) {
    const folder = path.join(cwd, `p${Math.floor(n / 1000)}`, `d${Math.floor(n / 25)}`)
    if (n % 25 === 0) fs.mkdirSync(folder, { recursive: true })
    fs.writeFileSync(path.join(folder, `${n}.txt`), `file ${n}\n`)
  }
  git('init', '-q')
  git('-c', 'core.bigFileThreshold=1', 'add', '.')
  git('-c', 'gc.auto=0', 'commit', '-qm', 'Start')

  // Files of the last second are waited for.
  await new Promise((resolve) => setTimeout(resolve, 1000))
  const watcher = new Watcher({ cwd, home, env: process.env })
  const begin = () => watcher.before({ session: 'bench', running: () => [] })
  const blobs = fileBlobs('bench', path.join(home, 'blobs'))
  const first = await timed(begin)
  git('status')
  const [statuses, steps] = [[], []]
  for (let round = 0; round < ROUNDS; round++) {
    statuses.push(await timed(() => git('status')))
    const step = async () => {
      const before = await begin()
      fs.appendFileSync(path.join(cwd, 'p0/d0', `${round}.txt`), 'more\n')
      fs.writeFileSync(path.join(cwd, 'p0/d1', `new-${round}.txt`), 'new\n')
      await watcher.after(before, blobs, cwd)
    }
    steps.push(await timed(step))
  }
  const [status, step] = [median(statuses), median(steps)]
  console.log(`${FILES} files: first snapshot ${first.toFixed(0)} ms, git status ${status.toFixed(0)} ms`)
  console.log(`a step (before, after and blobs): ${step.toFixed(0)} ms, ${(step / status).toFixed(2)} times git status`)
} finally {
  remove()
}
