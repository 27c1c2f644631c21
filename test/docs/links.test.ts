import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { marked } from 'marked'
import { expect, test } from 'vitest'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const read = (page: string) => fs.readFileSync(path.join(ROOT, page), 'utf8')
const filesIn = (folder: string, name: RegExp) =>
  fs
    .readdirSync(path.join(ROOT, folder), { recursive: true, encoding: 'utf8' })
    .filter((file) => name.test(file))
    .map((file) => `${folder}/${file}`)
const DOCS = filesIn('docs', /\.md$/)

/** A page's relative links, and the anchors that GitHub gives its headings. */
function parse(page: string) {
  const links: string[] = []
  const anchors = new Set<string>()
  marked.walkTokens(marked.lexer(read(page)), (token) => {
    if ((token.type === 'link' || token.type === 'image') && !/^[a-z]+:/.test(token.href)) links.push(token.href)
    if (token.type !== 'heading') return
    const slug = token.text
      .toLowerCase()
      .replace(/\]\(.*?\)|[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-')
    let anchor = slug
    for (let n = 1; anchors.has(anchor); n++) anchor = `${slug}-${n}`
    anchors.add(anchor)
  })
  return { links, anchors }
}

function leadsSomewhere(page: string, link: string): boolean {
  const [file, anchor] = decodeURI(link).split('#')
  const target = file ? path.join(path.dirname(page), file) : page
  return fs.existsSync(path.join(ROOT, target)) && (anchor === undefined || parse(target).anchors.has(anchor))
}

test('every relative link leads to a file, and every anchor to a heading', () => {
  const broken = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...DOCS].flatMap((page) =>
    parse(page)
      .links.filter((link) => !leadsSomewhere(page, link))
      .map((link) => `${page}: ${link}`),
  )
  expect(broken).toEqual([])
})

test('every page that the code names exists', () => {
  const sources = ['src', 'fleet/src', 'examples'].flatMap((folder) => filesIn(folder, /\.(ts|mjs|sh|py)$/))
  const named = sources.flatMap((file) => read(file).match(/(?<![./\w])docs\/[\w/-]+\.md/g) ?? [])
  expect(named).not.toEqual([])
  expect(named.filter((page) => !DOCS.includes(page))).toEqual([])
})

test('the README links to every page of the guide and the reference', () => {
  const linked = parse('README.md').links.map((link) => link.split('#')[0])
  expect(DOCS.filter((page) => !linked.includes(page))).toEqual([])
})

test('the reference has at most 25,000 words, as wc counts them', () => {
  const words = DOCS.filter((page) => page.startsWith('docs/reference/')).flatMap((page) => read(page).match(/\S+/g))
  expect(words.length).toBeLessThanOrEqual(25_000)
})
