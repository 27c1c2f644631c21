import { type Command, InvalidArgumentError } from 'commander'
import { withHarnessFlags, withPlaceFlags, withStoreFlag } from '../flags.ts'

function port(value: string): number {
  if (/^\d{1,5}$/.test(value) && Number(value) < 65_536) return Number(value)
  throw new InvalidArgumentError('It must be a whole number up to 65535.')
}

/** Adds `reprise web` to the command line. The server loads only when it runs. */
export function registerWebCommand(root: Command, done: (status: number) => void): void {
  const web = root.command('web').description('serve the browser workbench on 127.0.0.1, and print its URL')
  withHarnessFlags(withStoreFlag(withPlaceFlags(web, undefined)))
    .option('--port <n>', 'the port (default: any that is free)', port)
    .option('--no-open', 'do not open a browser')
    .action(async (flags) => done(await (await import('./web.ts')).web(flags)))
}
