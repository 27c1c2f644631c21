import type { Plugin } from '../../api.ts'
import * as textCalls from './text-calls.ts'
import * as thinkTags from './think-tags.ts'

/** The plugins that read a reply as the model meant it, where its server has not. */
export const plugins: readonly Plugin[] = [textCalls, thinkTags]
