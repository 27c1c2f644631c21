import './markdown.css'
import { Lexer, type Links, type MarkedToken, type Token, type Tokens } from 'marked'
import { type ComponentChild, h, type JSX } from 'preact'
import { useMemo } from 'preact/hooks'
import { legible } from './legible.ts'
import { Code } from './markdown-code.tsx'

const MARKS = /[*_`~[<]/g
/** The parser is worse than linear in these. */
const MAX_MARKS = 600
// Numeric entities stay as they are written: they can spell any control.
const ENTITY = /&(amp|lt|gt|quot|nbsp);/g
const ENTITIES: Record<string, string> = { amp: '&', lt: '<', gt: '>', quot: '"', nbsp: '\u00a0' }

class BoundedLexer extends Lexer {
  override inlineTokens(text: string, tokens: Token[] = []): Token[] {
    if ((text.match(MARKS)?.length ?? 0) <= MAX_MARKS) return super.inlineTokens(text, tokens)
    tokens.push({ type: 'text', raw: text, text })
    return tokens
  }
}

/** Untrusted Markdown. HTML stays text, and no image is loaded. As it grows, only its last block is drawn again. */
export function Markdown({ text }: { text: string }): JSX.Element {
  const blocks = useMemo(() => {
    const [lexer, source] = [new Lexer(), legible(text)]
    try {
      return lexer.blockTokens(source, []).map(({ raw }) => <Block source={raw} links={lexer.tokens.links} />)
    } catch {
      return <p>{source}</p>
    }
  }, [text])
  return <div class="md">{blocks}</div>
}

function Block({ source, links }: { source: string; links: Links }): JSX.Element {
  return useMemo(() => {
    const lexer = new BoundedLexer()
    Object.assign(lexer.tokens.links, links)
    try {
      return <>{nodesOf(lexer.lex(source))}</>
    } catch {
      // Nesting can be deeper than the stack.
      return <p>{source}</p>
    }
  }, [source, Object.keys(links).length])
}

function nodesOf(tokens: readonly Token[]): ComponentChild[] {
  return tokens.map((token) => nodeOf(token as MarkedToken))
}

function nodeOf(token: MarkedToken): ComponentChild {
  switch (token.type) {
    case 'space':
    case 'def':
      return null
    case 'paragraph':
      return <p>{nodesOf(token.tokens)}</p>
    case 'heading':
      return h(`h${Math.min(6, token.depth + 1)}`, null, nodesOf(token.tokens))
    case 'blockquote':
    case 'strong':
    case 'em':
      return h(token.type, null, nodesOf(token.tokens))
    case 'del':
      // A single tilde is far more often "about", or a home folder.
      return token.raw.startsWith('~~') ? <del>{nodesOf(token.tokens)}</del> : token.raw
    case 'hr':
    case 'br':
      return h(token.type, null)
    case 'code':
      return <Code code={token.text} language={token.lang?.split(/\s/)[0]?.toLowerCase() ?? ''} />
    case 'codespan':
      return <code>{token.text}</code>
    case 'list': {
      const items = token.items.map(({ task, checked, tokens }) => (
        <li>
          {task && <input type="checkbox" checked={checked} disabled aria-label="Done" />}
          {nodesOf(tokens)}
        </li>
      ))
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>
    }
    case 'table':
      return tableOf(token)
    case 'link':
      return linkOf(token.href, nodesOf(token.tokens)) ?? token.raw
    case 'image':
      return linkOf(token.href, `[image: ${token.text || token.href}]`) ?? token.raw
    case 'escape':
      return token.text
    case 'text':
      return token.tokens ? nodesOf(token.tokens) : token.raw.replace(ENTITY, (all, name) => ENTITIES[name] ?? all)
    case 'html':
      return token.block ? <p>{token.raw.trimEnd()}</p> : token.raw
    default:
      return token.raw
  }
}

function linkOf(href: string, label: ComponentChild): JSX.Element | undefined {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return undefined
  return (
    <a href={href} title={href} target="_blank" rel="noreferrer">
      {label}
    </a>
  )
}

function tableOf({ header, rows }: Tokens.Table): JSX.Element {
  const rowOf = (cells: Tokens.TableCell[]): JSX.Element => (
    <tr>
      {cells.map((cell) => h(cell.header ? 'th' : 'td', { class: `md-${cell.align ?? 'left'}` }, nodesOf(cell.tokens)))}
    </tr>
  )
  return (
    <table>
      <thead>{rowOf(header)}</thead>
      <tbody>{rows.map(rowOf)}</tbody>
    </table>
  )
}
