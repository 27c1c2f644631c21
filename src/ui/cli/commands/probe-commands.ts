import { type Command, InvalidArgumentError, Option } from 'commander'
import { MEASURE_IDS, type MeasureId } from '../../../measure/probe/measure-ids.ts'
import { withPlaceFlags } from '../flags.ts'

function measure(value: string, earlier: MeasureId[] = []): MeasureId[] {
  const id = MEASURE_IDS.find((each) => each === value)
  if (id) return [...earlier, id]
  throw new InvalidArgumentError(`It must be one of ${MEASURE_IDS.join(', ')}.`)
}

function seconds(value: string): number {
  if (/^\d{1,5}$/.test(value) && Number(value) >= 10) return Number(value)
  throw new InvalidArgumentError('It must be a whole number of seconds, from 10 to 99999.')
}

/** Adds `reprise probe` to the command line. The probe loads only when it runs. */
export function registerProbeCommand(root: Command, done: (status: number) => void): void {
  const probe = root.command('probe').description('test any command-line harness as a black box, with a scripted model')
  withPlaceFlags(probe, 'report as JSON')
    .argument('[descriptor...]', 'a YAML file, or reprise (the default), pi, dsh or opencode')
    .addOption(new Option('--markdown', 'report as Markdown').conflicts('json'))
    .option('--only <id>', `take only this measure: ${MEASURE_IDS.join(', ')}`, measure)
    .option('--timeout <seconds>', 'the longest that one run of a harness may take', seconds, 60)
    .action(async (names, flags) => done(await (await import('./probe.ts')).probe(names, flags)))
}
