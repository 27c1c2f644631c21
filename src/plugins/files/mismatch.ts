import { head } from '../../api.ts'
import { numbered } from './page.ts'

const MAX_PLACES = 5
const MAX_EXCERPT_LINES = 20
const MAX_LINE_LENGTH = 240

/** For a `wanted` that `text` does not hold: the places that come closest, or else what to try. */
export function nearMatches(text: string, wanted: string): string {
  const squeezed = squeeze(text)
  const needle = squeeze(wanted).trim()
  const wantedLines = needle.split('\n')
  const loose = linesHolding(squeezed, needle)
  if (loose.length)
    return `These lines differ from it only in whitespace:\n${excerpts(text, loose, wantedLines.length)}`

  // The longest line that is there is the likeliest to mark the place that was meant.
  const anchors = wantedLines.map((line, index) => ({ line, index })).sort((a, b) => b.line.length - a.line.length)
  for (const { line, index } of anchors.slice(0, MAX_EXCERPT_LINES)) {
    const starts = linesHolding(squeezed, line).map((found) => Math.max(found - index, 1))
    if (starts.length) return `Part of it matches here:\n${excerpts(text, starts, wantedLines.length)}`
  }
  if (wanted.includes('\ufffd')) return 'U+FFFD stands for an invalid byte, which cannot be matched. Edit around it.'
  return 'Read the file again and copy the text exactly, without the line numbers.'
}

/** A line for a model that repeats an edit, or nothing. Text that is common, or part of `wanted`, is no sign of that. */
export function alreadyMade(text: string, wanted: string, replacement: string): string {
  const [line, another] = linesHolding(text.replaceAll('\r\n', '\n'), replacement)
  if (line === undefined || another !== undefined || wanted.includes(replacement)) return ''
  return `new_string is at line ${line}, so this edit may have been made already.\n`
}

/** The first few of the places that begin at the lines `starts`, each `length` lines long, numbered. */
export function excerpts(text: string, starts: readonly number[], length: number): string {
  const lines = text.split(/\r?\n/)
  const places = [...new Set(starts)]
  const shown = places.slice(0, MAX_PLACES).map((start) => {
    const excerpt = lines.slice(start - 1, start - 1 + Math.min(length, MAX_EXCERPT_LINES))
    return numbered(excerpt.map(clip), start)
  })
  return shown.join('\n--\n') + (places.length > MAX_PLACES ? '\n[and more]' : '')
}

function clip(line: string): string {
  return line.length > MAX_LINE_LENGTH ? `${head(line, MAX_LINE_LENGTH)} [line cut]` : line
}

/** Drops all whitespace but newlines, so that lines keep their numbers. */
function squeeze(text: string): string {
  return text.replace(/[^\S\n]+/g, '')
}

/** The first lines on which `needle` starts: one more than are shown. */
function linesHolding(text: string, needle: string): number[] {
  const found: number[] = []
  let line = 1
  let lineStart = 0
  while (needle && found.length <= MAX_PLACES) {
    const at = text.indexOf(needle, lineStart)
    if (at < 0) break
    for (; lineStart <= at; line++) lineStart = text.indexOf('\n', lineStart) + 1 || text.length
    found.push(line - 1)
  }
  return found
}
