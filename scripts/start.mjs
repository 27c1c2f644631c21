// Runs the CLI in this very process, so that arguments, stdin, signals and the exit code need no relay.
import { join } from 'node:path'
import './ready.mjs'
import { dist } from './stamp.mjs'

if (process.argv.length === 2) process.env.REPRISE_DEMO_IF_UNCONFIGURED = '1'
// npm moves to the package's folder, but the workspace is where the user typed the command.
if (process.env.npm_lifecycle_event === 'start' && process.env.INIT_CWD) process.chdir(process.env.INIT_CWD)
process.argv[1] = join(dist, 'cli.cjs')
await import('../dist/cli.cjs')
