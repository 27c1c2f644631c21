import { ModelError } from '../../core/protocol/errors.ts'
import type { Block, CallBlock } from '../../core/protocol/messages.ts'
import type { ModelChoice, ModelSpec, StreamEvent } from '../../core/protocol/requests.ts'
import { ProviderDirectory, type Target } from '../../core/wire/directory.ts'
import type { RecordedRequest } from './recording.ts'

/** A request that failed so is sent again only once it has been changed. */
const MENDED = ['CONTEXT_OVERFLOW', 'REQUEST_TOO_LARGE']

/** Resolves every model to the recorded settings, so that neither its provider nor its key need exist. */
export class RecordedProviders extends ProviderDirectory {
  /** The settings of the request that is due. */
  spec: () => ModelSpec | undefined = () => undefined

  override prepare(): undefined {}

  override resolve(choice: ModelChoice): Target {
    const recorded = this.spec()
    if (!recorded) throw new ModelError('NOT_RECORDED', 'the recorded session asked no model.', { final: true })
    const [provider = '', ...model] = choice.model.split('/')
    const spec = {
      ...recorded,
      provider,
      model: model.join('/'),
      effort: choice.effort === 'default' ? undefined : (choice.effort ?? recorded.effort),
      maxTokens: choice.maxTokens ?? recorded.maxTokens,
      temperature: choice.temperature ?? recorded.temperature,
    }
    return { spec, route: { url: '', headers: {} }, findCodec: this.codecs.find, key: undefined, keyHint: '', env: {} }
  }
}

/** The stream that gives the recorded outcome of `request`. `wasRetried` says whether another attempt followed. */
export function* recordedStream({ outcome, summary }: RecordedRequest, wasRetried: boolean): Generator<StreamEvent> {
  if (!outcome) throw new ModelError('INTERRUPTED', 'the reply was never completed.')
  if (outcome.type === 'request/failed') {
    const { code, message, status } = outcome.data
    const retryable = (wasRetried && !MENDED.includes(code)) || undefined
    throw new ModelError(code, message, { status, retryable })
  }
  // An auxiliary answer is logged only as the summary that was made of it, after a paragraph of introduction.
  const text = summary?.slice(summary.indexOf('\n\n') + 2) ?? '(not recorded)'
  const blocks: readonly Block[] = outcome.type === 'assistant/message' ? outcome.data.blocks : [{ kind: 'text', text }]
  for (const [index, block] of blocks.entries()) {
    const isCall = block.kind === 'call'
    yield { type: 'block-start', index, kind: block.kind, name: isCall ? block.name : undefined }
    yield { type: 'delta', index, text: isCall ? argumentsOf(block) : block.text }
    const call = isCall ? { id: block.id, cutShort: block.malformed?.includes('output limit') } : {}
    yield { type: 'block-end', index, replay: block.replay, ...call }
  }
  const { stop, usage } = outcome.data
  if (stop !== 'cancelled') yield { type: 'finish', stop, usage }
}

/** Unusable arguments are not logged, so these stand for them: they are unusable for the same reason. */
function argumentsOf({ arguments: json, malformed }: CallBlock): string {
  if (!malformed) return json
  const depth = Number(/nest more than (\d{1,3}) /.exec(malformed)?.[1])
  if (depth) return `{"":${'['.repeat(depth)}${']'.repeat(depth)}}`
  return malformed.includes('not a JSON object') ? '[]' : '{'
}
