import { Lexer, type MarkedToken, type Token } from 'marked'
import { attempt } from '../../../core/protocol/attempt.ts'
import type { Theme } from '../../view/theme.ts'

const MARKS = /[*_`~[<]/g
/** The parser is worse than linear in these. */
const MAX_MARKS = 300
// Numeric entities stay as they are written: they can spell any control.
const ENTITY = /&(amp|lt|gt|quot|nbsp);/g
const ENTITIES: Record<string, string> = { amp: '&', lt: '<', gt: '>', quot: '"', nbsp: ' ' }

/** One printable line of Markdown with its inline styles. HTML stays text, and a link shows where it leads. */
export function inline(text: string, theme: Theme): string {
  if ((text.match(MARKS)?.length ?? 0) > MAX_MARKS) return text
  return attempt(() => styled(Lexer.lexInline(text), theme)) ?? text
}

function styled(tokens: readonly Token[], theme: Theme): string {
  return tokens.map((token) => spanOf(token as MarkedToken, theme)).join('')
}

function spanOf(token: MarkedToken, theme: Theme): string {
  switch (token.type) {
    case 'strong':
      return theme.bold(styled(token.tokens, theme))
    case 'em':
      return theme.italic(styled(token.tokens, theme))
    case 'del':
      // A single tilde is far more often "about", or a home folder.
      return theme.plain || !token.raw.startsWith('~~') ? token.raw : theme.strike(styled(token.tokens, theme))
    case 'codespan':
      return theme.plain ? token.raw : theme.cyan(token.text)
    case 'link':
    case 'image': {
      const label = token.type === 'link' ? styled(token.tokens, theme) : `[image: ${token.text}]`
      if (!/^!?\[/.test(token.raw) || (token.text === token.href && !token.title)) return theme.underline(token.text)
      return `${theme.underline(label)} ${theme.dim(`(${token.href}${token.title ? ` "${token.title}"` : ''})`)}`
    }
    case 'escape':
      return token.text
    case 'text':
      return token.raw.replace(ENTITY, (whole, name: string) => ENTITIES[name] ?? whole)
    default:
      return token.raw
  }
}
