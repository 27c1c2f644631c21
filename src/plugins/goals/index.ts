import type { Plugin } from '../../api.ts'
import * as continuation from './continuation.ts'
import * as limits from './limits.ts'
import * as outputSchema from './output-schema.ts'
import * as repeats from './repeats.ts'
import * as until from './until.ts'

/** The plugins that decide when a turn has done enough, or too much. */
export const plugins: readonly Plugin[] = [limits, repeats, continuation, until, outputSchema]
