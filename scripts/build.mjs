// Builds dist. --no-types skips the declarations; --clean removes the files of earlier builds at once.
// Programs may be running from dist meanwhile, so no file is ever missing or half-written.
import { execFileSync, spawnSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, openSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join, relative } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { waitForLock } from 'fs-native-extensions'
import { bundle } from './bundle.mjs'
import { dist, filesUnder, root, STAMP, sourceStamp } from './stamp.mjs'

const LOCK = '.lock'
/** How long a chunk outlives the build that replaced it, for a running program that has yet to import it. */
const GRACE_MS = 60 * 60 * 1000
const WARM_UP_MS = 30_000

const { values: flags } = parseArgs({ options: { 'no-types': { type: 'boolean' }, clean: { type: 'boolean' } } })

function declarations() {
  const folder = mkdtempSync(join(tmpdir(), 'reprise-types-'))
  try {
    const tsc = fileURLToPath(import.meta.resolve('typescript/bin/tsc'))
    execFileSync(process.execPath, [tsc, '-p', 'tsconfig.build.json', '--outDir', folder], {
      cwd: root,
      stdio: [0, 2, 2],
    })
    return filesUnder(folder).map((file) => [join('types', relative(folder, file)), readFileSync(file, 'utf8')])
  } finally {
    rmSync(folder, { recursive: true })
  }
}

/** V8's code caches for the chunks that are in dist. The program is only slower without them. */
function codeCaches() {
  const scratch = mkdtempSync(join(tmpdir(), 'reprise-warm-up-'))
  try {
    const [cwd, caches] = [join(scratch, 'workspace'), join(scratch, 'caches')]
    for (const folder of [cwd, caches]) mkdirSync(folder)
    const { status, stderr, error } = spawnSync(process.execPath, [join(root, 'scripts/warm-up.mjs'), caches], {
      cwd,
      // No key, provider or setting of the user's reaches it.
      env: { PATH: process.env.PATH, HOME: scratch, REPRISE_HOME: join(scratch, 'home') },
      timeout: WARM_UP_MS,
      killSignal: 'SIGKILL',
    })
    if (status !== 0) console.error(`The warm-up run failed, so the program may start slowly.\n${error ?? stderr}`)
    return filesUnder(caches).map((file) => [join('chunks', relative(caches, file)), readFileSync(file)])
  } finally {
    rmSync(scratch, { recursive: true, force: true, maxRetries: 3 })
  }
}

function replace(name, content) {
  const draft = join(dist, `.draft-${process.pid}`)
  mkdirSync(dirname(join(dist, name)), { recursive: true })
  writeFileSync(draft, content, { mode: name === 'cli.cjs' ? 0o755 : 0o644 })
  renameSync(draft, join(dist, name))
}

function prune(current, previousBuildMs) {
  for (const file of filesUnder(dist)) {
    const name = relative(dist, file)
    if (current.has(name) || name === LOCK || name === STAMP) continue
    if (flags['no-types'] && name.startsWith('types/')) continue
    // Every build rewrites its chunks, so one that is far older than the previous build was long since replaced.
    const mayBeWanted = /^(chunks|web)\//.test(name) && statSync(file).mtimeMs > previousBuildMs - GRACE_MS
    if (flags.clean || !mayBeWanted) rmSync(file)
  }
}

async function build() {
  mkdirSync(dist, { recursive: true })
  // The system releases the lock when this process ends, however it ends.
  await waitForLock(openSync(join(dist, LOCK), 'w'))
  const previousBuildMs = statSync(join(dist, STAMP), { throwIfNoEntry: false })?.mtimeMs ?? 0
  const stamp = sourceStamp()
  const code = await bundle()
  const files = new Map([...code, ...(flags['no-types'] ? [] : declarations())])
  // A chunk is named for its content, so the entry points, written last, switch to the new build in one step.
  const depthFirst = [...files].sort(([a], [b]) => b.includes('/') - a.includes('/'))
  for (const [name, content] of depthFirst) replace(name, content)
  const caches = codeCaches()
  for (const [name, content] of caches) replace(name, content)
  replace(STAMP, [stamp, ...code.keys()].join('\n'))
  prune(new Map([...files, ...caches]), previousBuildMs)
}

try {
  await build()
} catch (error) {
  // esbuild and tsc have printed their own errors.
  console.error(error.errors || error.status ? 'The build failed; dist is as it was.' : error)
  process.exitCode = 1
}
