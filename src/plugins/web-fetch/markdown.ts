import { runInNewContext } from 'node:vm'
import Turndown from 'turndown'

/** Conversion is on the main thread, so a hostile page can pause the process for this long. */
const CONVERSION_MS = 3000
const UNSEEN = ['script', 'style', 'noscript', 'template', 'svg', 'iframe']

/** The little that the rules need of an element. */
interface Element {
  nodeName: string
  previousElementSibling: Element | null
  children: ArrayLike<Element>
  getAttribute(name: string): string | null
}

/** A page as Markdown, with absolute links. One that is too deep or too slow to convert comes as bare text. */
export function toMarkdown(html: string, url: URL, limitMs = CONVERSION_MS): string {
  const service = converter(url)
  try {
    // No isolation is sought: a script's timeout is the one way to interrupt synchronous code.
    return runInNewContext('convert()', { convert: () => service.turndown(html) }, { timeout: limitMs })
  } catch {
    return `[The page is too complex for Markdown, so this is its bare text.]\n${bareText(html)}`
  }
}

function converter(page: URL): Turndown {
  let base: URL | null = null
  const service = new Turndown({ headingStyle: 'atx', codeBlockStyle: 'fenced', bulletListMarker: '-' })
  const rule = (names: string[], write: (content: string, node: Element) => string): void => {
    service.addRule(names.join(), {
      filter: (node) => names.includes(node.nodeName.toLowerCase()),
      replacement: (content, node) => write(content, node as unknown as Element),
    })
  }
  const link = (text: string, target: string | null): string | undefined => {
    const url = target ? URL.parse(target, (base ?? page).href) : null
    if (!url || !/^(https?|mailto):$/.test(url.protocol)) return undefined
    return `[${text}](${url.href.replace(/[()]/g, '\\$&')})`
  }
  // A model reads this, and would copy `snake\_case` with its backslash.
  service.escape = (text) => text
  rule(UNSEEN, () => '')
  rule(['base'], (_, node) => {
    const href = node.getAttribute('href')
    if (href) base ??= URL.parse(href, page.href)
    return ''
  })
  rule(['title'], (content) => `\n\n${content}\n\n`)
  rule(['a'], (content, node) => content.trim() && (link(content.trim(), node.getAttribute('href')) ?? content))
  rule(['img'], (_, node) => {
    const alt = node.getAttribute('alt')?.trim() ?? ''
    const image = alt && link(alt, node.getAttribute('src'))
    return image ? `!${image}` : alt
  })
  rule(['th', 'td'], (content) => ` ${content.trim().replace(/\n+/g, ' ').replaceAll('|', '\\|')} |`)
  rule(['tr'], (content, { previousElementSibling, children }) => {
    const isHeading = !previousElementSibling && Array.from(children).every(({ nodeName }) => nodeName === 'TH')
    return `\n|${content}\n${isHeading ? `|${' --- |'.repeat(children.length)}\n` : ''}`
  })
  rule(['thead', 'tbody', 'tfoot'], (content) => content)
  return service
}

/** In linear time: whatever opens is matched to its end, or to the end of the page. */
function bareText(html: string): string {
  return html
    .replace(/<(script|style)\b.*?(?:<\/\1|$)[^>]*>?|<!--.*?(?:-->|$)|<[a-z/!?][^>]*>?/gis, ' ')
    .replace(/\s+/g, (space) => (space.includes('\n') ? '\n' : ' '))
    .trim()
}
