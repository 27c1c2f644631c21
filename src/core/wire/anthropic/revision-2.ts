import type { ModelSpec, RequestHeader } from '../../protocol/requests.ts'
import { deepseekMaxTokens, withFields } from '../encoding.ts'
import { familyOf, isBefore } from './family.ts'
import * as first from './open.ts'

/** The body up to its list of messages. */
export function openBody(header: RequestHeader): { text: string; items: string[] } {
  const spec = { ...header.spec, maxTokens: header.spec.maxTokens ?? deepseekMaxTokens(header.spec) }
  return first.openBody({ ...header, spec: spec.effort === 'off' ? thinkingLeast(spec) : spec })
}

/** The newest models refuse `disabled`, all but Haiku. */
function thinkingLeast(spec: ModelSpec): ModelSpec {
  const { model } = spec
  const takesDisabled = model.includes('haiku') || (!model.includes('fable') && isBefore(model, 5, 5))
  if (!familyOf(spec).isClaude || takesDisabled) return spec
  if (model.includes('sonnet')) return withFields(spec, { thinking: { type: 'between_tools' } })
  return withFields({ ...spec, effort: 'low' }, { thinking: null })
}
