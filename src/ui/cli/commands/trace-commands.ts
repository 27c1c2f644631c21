import type { Command } from 'commander'
import { SESSION_ID, withPlaceFlags } from '../flags.ts'

/** Adds `reprise trace` to the command line. Its code loads only when it runs. */
export function registerTraceCommand(root: Command, done: (status: number) => void): void {
  const trace = root.command('trace').description('send a session to an OpenTelemetry collector')
  withPlaceFlags(trace, 'print the spans as OTLP, and send nothing')
    .argument('<id>', SESSION_ID)
    .option('--endpoint <url>', "an OTLP/HTTP collector (default: the telemetry plugin's)")
    .option('--content', 'include prompts, answers, arguments, results and error messages')
    .action(async (id, flags) => done(await (await import('./trace.ts')).trace(id, flags)))
}
