import { codeOf } from '../core/protocol/errors.ts'
import type { FindCodec } from '../core/wire/codec.ts'
import { builtInCodec } from '../core/wire/codecs.ts'
import type { HarnessOptions } from './harness.ts'

/** Runs `read` with the built-in codecs. Only if it asks for another are the configured plugins loaded, and it runs again. */
export async function withCodecs<T>(
  options: () => HarnessOptions,
  read: (findCodec: FindCodec) => Promise<T>,
): Promise<T> {
  let isMissing = false
  const first = read((protocol, revision) => {
    try {
      return builtInCodec(protocol, revision)
    } catch (error) {
      isMissing ||= codeOf(error) === 'CODEC_MISSING'
      throw error
    }
  })
  await Promise.allSettled([first])
  if (!isMissing) return first
  return (await import('./harness.ts')).withHarness(options(), ({ findCodec }) => read(findCodec))
}
