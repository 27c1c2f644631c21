import type { HereDoc, Redirect, Redirection } from 'unbash'
import type { Scope } from './analysis.ts'
import { reportPath } from './paths.ts'
import { bind } from './variables.ts'
import { expandWord, fixedText } from './words.ts'

/** What a command's redirects tell about it. */
export interface Streams {
  /** The standard input, when it is written in the command. */
  input?: string
  /** The redirects whose target is not known, as written. */
  unknown: string[]
}

/** Reports the files that redirects open. */
export function applyRedirects(redirects: readonly Redirection[], scope: Scope): Streams {
  const streams: Streams = { unknown: [] }
  for (const redirect of redirects) {
    const { descriptor, operator } = redirect
    if (descriptor?.type === 'FileDescriptorVariable') {
      bind(scope, { name: descriptor.name, written: `${descriptor.name}=…`, numeric: true })
    }
    const isInput = descriptor ? descriptor.type === 'FileDescriptor' && descriptor.value === 0 : operator[0] === '<'
    let text: string | undefined
    if (redirect.type === 'HereDoc') text = hereText(redirect)
    else if (redirect.type === 'HereString') text = redirect.target && fixedText(redirect.target, scope)
    else if (!open(redirect, isInput, scope)) streams.unknown.push(`${operator} ${redirect.target?.value ?? ''}`)
    if (isInput) streams.input = text
  }
  return streams
}

function hereText({ body, delimiter, operator }: HereDoc): string | undefined {
  const text = operator === '<<-' ? body.text.replace(/^\t+/gm, '') : body.text
  return delimiter?.quoted || !/[$`\\]/.test(text) ? text : undefined
}

function open({ operator, target }: Redirect, isInput: boolean, scope: Scope): boolean {
  const { descriptors } = scope.analysis
  const targets = target ? expandWord(target, scope) : []
  const placed = targets.map(({ value: path }) => {
    if (operator.endsWith('&') && /^(\d+-?|-)$/.test(path ?? '')) {
      if (!/^[12-]$/.test(path ?? '')) descriptors.rewired = true
      return true
    }
    // Bash opens a connection for these, expands the word after `>&` twice, and a glob could pass `-name` as an option.
    if (path === undefined || /^\/dev\/(tcp|udp)\//.test(path) || (operator === '>&' && /[$`*?[~<>]/.test(path)))
      return false
    if (operator === '<' && !isInput) descriptors.rewired = true
    if (operator[0] === '<' && !reportPath(scope, { action: 'read', path })) return false
    return operator === '<' || (reportPath(scope, { action: 'write', path }) && !/(^|\/)-[^/]*$/.test(path))
  })
  return placed.length > 0 && placed.every(Boolean)
}
