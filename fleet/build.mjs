// Builds dist, which also checks the types against those that Reprise publishes. It runs in a clone, with its tools.
import { spawnSync } from 'node:child_process'
import { chmodSync, rmSync, writeFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker'

const at = (path) => fileURLToPath(new URL(path, import.meta.url))

/** A step that fails has printed why. */
function node(...args) {
  const { status } = spawnSync(process.execPath, args, { cwd: at('.'), stdio: ['ignore', 2, 2] })
  if (status !== 0) process.exit(status ?? 1)
}

node('../scripts/ready.mjs')
node('../scripts/build.mjs')
rmSync(at('dist'), { recursive: true, force: true })
node('../node_modules/typescript/bin/tsc')
chmodSync(at('dist/cli.js'), 0o755)
// Bundled now, a worker starts seconds sooner.
const { code } = await bundleWorkflowCode({ workflowsPath: at('dist/workflows.js'), logger: new DefaultLogger('WARN') })
writeFileSync(at('dist/workflows.bundle.js'), code)
