// Runs the client scenarios of the official MCP conformance suite against the built package: all, or those named.
// The suite is installed in the user's cache. It needs Node 22, which CONFORMANCE_NODE names if this one is older.
import { execFile, execFileSync } from 'node:child_process'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { availableParallelism, homedir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

const VERSION = '0.2.0-alpha.12'
const REVISIONS = ['2025-11-25', '2026-07-28']
const root = fileURLToPath(new URL('../..', import.meta.url))

const node = process.env.CONFORMANCE_NODE ?? process.execPath
if (Number.parseInt(execFileSync(node, ['-p', 'process.versions.node']), 10) < 22) {
  console.error('The MCP conformance suite needs Node 22 or later. Name one in CONFORMANCE_NODE.')
  process.exit(1)
}
const folder = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'reprise-ci', `mcp-conformance-${VERSION}`)
if (!existsSync(join(folder, 'installed'))) {
  const quietly = ['--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error']
  execFileSync('npm', ['install', '--prefix', folder, ...quietly, `@modelcontextprotocol/conformance@${VERSION}`])
  writeFileSync(join(folder, 'installed'), '')
}
const suite = join(folder, 'node_modules/@modelcontextprotocol/conformance/dist/index.js')

// The manual is the one list of what is left out, so that it cannot claim more than is run.
const manual = readFileSync(join(root, 'docs/reference/mcp.md'), 'utf8').split('## Conformance')[1] ?? ''
const leftOut = [...manual.matchAll(/^\|([^|]*)\|/gm)].flatMap(([, cell]) => cell.match(/(?<=`)[\w/-]+(?=`)/g) ?? [])
const listed = [...execFileSync(node, [suite, 'list', '--client'], { encoding: 'utf8' }).matchAll(/- (\S+) \[(.*)\]/g)]
const named = process.argv.slice(2)
const scenarios = listed.filter(([, name]) => (named.length > 0 ? named.includes(name) : !leftOut.includes(name)))
const runs = scenarios.flatMap(([, name, versions]) => {
  const revisions = REVISIONS.filter((revision) => versions.includes(revision))
  return revisions.length > 0 ? revisions.map((revision) => [name, '--spec-version', revision]) : [[name]]
})

const failed = new Set()
function play(run) {
  const args = [
    suite,
    'client',
    '--command',
    `"${process.execPath}" scripts/conformance/client.mjs`,
    '--scenario',
    ...run,
  ]
  return new Promise((resolve) => {
    execFile(node, [...args, '--timeout', '90000'], { cwd: root }, (error, stdout, stderr) => {
      const hasPassed = !error && /\b0 failed, 0 warnings/.test(stdout + stderr)
      console.log(`${hasPassed ? 'pass' : 'FAIL'}  ${run[0]} ${run[2] ?? ''}`)
      if (!hasPassed) failed.add(run[0])
      if (!hasPassed) console.log(stdout + stderr)
      resolve()
    })
  })
}
// It measures a delay, so it runs alone.
const isTimed = ([name]) => name === 'sse-retry'
for (const run of runs.filter(isTimed)) await play(run)
const queue = runs.filter((run) => !isTimed(run))
await Promise.all(
  Array.from({ length: Math.min(availableParallelism(), 8) }, async () => {
    while (queue.length > 0) await play(queue.shift())
  }),
)

const figure = `${scenarios.length - failed.size} of the ${listed.length} client scenarios`
console.log(`Passed ${figure}; ${listed.length - scenarios.length} were left out.`)
const isStated = named.length > 0 || manual.includes(figure)
if (!isStated) console.error('docs/reference/mcp.md gives another figure.')
process.exitCode = failed.size === 0 && scenarios.length > 0 && isStated ? 0 : 1
