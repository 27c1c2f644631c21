// Codex's patch format: reading it, and fitting its hunks to a text.
import { oneLine, ToolError } from '../../api.ts'
import { excerpts, nearMatches } from './mismatch.ts'
import { plain, respelt } from './twins.ts'

/** What a patch does to one file. */
export interface Section {
  kind: 'Add' | 'Delete' | 'Update'
  path: string
  moveTo?: string
  /** A new file has one at most, which only adds. */
  hunks: Hunk[]
}

export interface Hunk {
  /** The lines to find first, one after the other. */
  seeks: string[]
  /** Each starts with a space, `-` or `+`. */
  lines: string[]
  endsFile: boolean
}

/** How lines are compared, from the strictest way to the loosest. */
const LIKENESSES: readonly ((line: string) => string)[] = [
  (line) => line,
  (line) => line.trimEnd(),
  (line) => line.trim(),
  (line) => plain(line).trimEnd(),
  (line) => plain(line).trim(),
]
const FIRST_WITH_TWINS = 3
const HEADER = /^\*\*\* (Add|Delete|Update) File: *(.+)$/
const HEADERS = '"*** Add File: PATH", "*** Update File: PATH" or "*** Delete File: PATH"'
const IN_ORDER = 'Hunks must be in order, and must not overlap.'
const WRAPPER = /^(?:(?:apply_?patch\s*)?<<-?\s*(['"]?)(\w+)\1\n(?<heredoc>.*)\n\2|```\w*\n(?<fenced>.*)\n```)$/s

/** The sections of a patch, or a `ToolError` that names the line at fault. */
export function parsePatch(input: string): Section[] {
  const text = input.replaceAll('\r\n', '\n').trim()
  const { heredoc, fenced } = WRAPPER.exec(text)?.groups ?? {}
  const lines = (heredoc ?? fenced ?? text).trim().split('\n')
  if (lines[0]?.trim() !== '*** Begin Patch') throw invalid('its first line must be "*** Begin Patch"')
  if (lines.at(-1)?.trim() !== '*** End Patch') throw invalid('its last line must be "*** End Patch"')

  const sections: Section[] = []
  for (const [index, line] of lines.entries()) {
    const section = sections.at(-1)
    // Within an update, a line that starts with a space is context, whatever follows.
    const marker = section?.kind === 'Update' ? line.trimEnd() : line.trim()
    const [, kind, path = ''] = HEADER.exec(marker) ?? []
    if (index === 0 || index === lines.length - 1 || /^\*\*\* (Begin|End) Patch$/.test(marker)) continue
    if (kind) sections.push({ kind: kind as Section['kind'], path, hunks: [] })
    else if (!(section ? addLine(section, line) : line === '')) {
      const wanted = { Add: 'start with +', Update: 'start with a space, -, + or @@', Delete: `be ${HEADERS}` }
      throw invalid(`line ${index + 1} must ${wanted[section?.kind ?? 'Delete']}, and is: ${oneLine(line, 200)}`)
    }
  }
  if (sections.length === 0) throw invalid(`it names no file. Each part starts with ${HEADERS}`)
  for (const section of sections) {
    // Empty lines at a hunk's end only part it from what follows.
    for (const hunk of section.hunks) {
      const body = hunk.lines.slice(0, hunk.lines.findLastIndex(Boolean) + 1)
      hunk.lines = body.map((line) => line || (section.kind === 'Add' ? '+' : ' '))
    }
    section.hunks = section.hunks.filter((hunk) => hunk.lines.length > 0)
    if (section.kind === 'Update' && !section.moveTo && section.hunks.length === 0)
      throw invalid(`the update of ${section.path} has no lines`)
  }
  return sections
}

/** Whether `line` may stand in `section`, which it then joins. */
function addLine(section: Section, line: string): boolean {
  const last = section.hunks.at(-1)
  const open = (isNew: boolean): Hunk => {
    const hunk = last && !isNew && !last.endsFile ? last : { seeks: [], lines: [], endsFile: false }
    if (hunk !== last) section.hunks.push(hunk)
    return hunk
  }
  const isUpdate = section.kind === 'Update'
  const moveTo = /^\*\*\* Move to: *(.+)$/.exec(line.trimEnd())?.[1]
  if (line === '' && !last?.lines.length && (isUpdate || section.kind === 'Delete')) return true
  if (section.kind === 'Delete') return false
  if (moveTo && isUpdate && !section.moveTo) section.moveTo = moveTo
  else if (last && line.trimEnd() === '*** End of File') last.endsFile = true
  else if (isUpdate && line.startsWith('@@')) {
    // The line numbers of a unified diff mean nothing here, and what follows them is seldom a whole line.
    const seek = line.replace(/^@@ -\d[\d,]* \+\d[\d,]* @@.*|^@@ ?| @@\s*$/g, '')
    open(Boolean(last?.lines.length)).seeks.push(...(seek.trim() ? [seek] : []))
  } else if ((isUpdate ? /^([ +-]|$)/ : /^(\+|$)/).test(line)) open(!last).lines.push(line)
  else return false
  return true
}

function invalid(fault: string): ToolError {
  return new ToolError(`The patch is malformed: ${fault}`, { code: 'INVALID_ARGUMENTS' })
}

/**
 * `text` with `hunks` applied. Lines that they keep keep their bytes, and new ones take the endings of their neighbours.
 * `doubt` is told of each that fitted as the format allows, but perhaps not as it was meant.
 */
export async function applyHunks(
  text: string,
  hunks: readonly Hunk[],
  shown: string,
  doubt?: (words: string) => void,
): Promise<string> {
  const lacksNewline = text !== '' && !text.endsWith('\n')
  const whole = lacksNewline ? text + (text[text.lastIndexOf('\n') - 1] === '\r' ? '\r\n' : '\n') : text
  const raw = whole.match(/[^\n]*\n/g) ?? []
  const lines = raw.map((line) => line.replace(/\r?\n$/, ''))
  const endingAt = (index: number): string => ((raw[index] ?? raw.at(-1))?.endsWith('\r\n') ? '\r\n' : '\n')
  let result = ''
  let at = 0
  for (const [index, hunk] of hunks.entries()) {
    const name = `Hunk ${index + 1} of ${hunks.length} for ${shown}`
    const { start, body, another } = place(lines, hunk, hunks[index - 1], at, name)
    // An @@ line or an earlier hunk says "the first place after this". Without either, the first would be a guess.
    const isGuess = another !== undefined && index === 0 && hunk.seeks.length === 0
    if (isGuess && allFit(lines, hunks, another)) throw ambiguous(lines, [start, another], side(body, '+'), name)
    if (another !== undefined && !isGuess) {
      const why = another > start ? ', the first place that fits' : ''
      doubt?.(`Hunk ${index + 1} went to line ${start + 1}${why}. Line ${another + 1} fits too.`)
    }
    if (start > 0 && hunk.seeks.length === 0 && !hunk.endsFile && body.every((line) => line[0] === '+'))
      doubt?.(`Hunk ${index + 1} has no context, so it went to the end of the file.`)
    const isShifted = side(body, '+').some(
      (typed, offset) => typed.trim() && indent(typed) !== indent(lines[start + offset]),
    )
    if (isShifted && body.some((line) => line[0] === '+'))
      doubt?.(
        `Hunk ${index + 1} is indented unlike the file at line ${start + 1}. Its + lines went in as you typed them.`,
      )
    result += raw.slice(at, start).join('')
    at = start
    // Each run is a line of context, or else lines that go and the lines that take their place.
    const signs = body.map((line) => line[0]).join('')
    for (const { 0: run, index: first } of signs.matchAll(/ |[-+]+/g)) {
      const part = body.slice(first, first + run.length)
      const [removed, added] = [side(part, '+'), side(part, '-')]
      if (run === ' ') result += raw[at]
      else if (added.length > 0) {
        const actual = removed.map((typed, offset) => twinIn(lines[at + offset] ?? '', typed))
        const spelt = await respelt(actual.join('\n'), removed.join('\n'), added.join('\n'))
        for (const [offset, line] of spelt.split('\n').entries())
          result += line + endingAt(Math.max(at + Math.min(offset, removed.length - 1), 0))
      }
      at += removed.length
    }
  }
  result += raw.slice(at).join('')
  return lacksNewline ? result.replace(/\r?\n$/, '') : result
}

const indent = (line = ''): string => line.slice(0, line.length - line.trimStart().length)

/** The text of the lines that do not have the sign `other`. */
function side(lines: readonly string[], other: '+' | '-'): string[] {
  return lines.filter((line) => line[0] !== other).map((line) => line.slice(1))
}

/** The file's `line` as a twin of `typed`, which matched it with perhaps other blanks at its ends. */
function twinIn(line: string, typed: string): string {
  return plain(line) === plain(typed) ? line : typed.replace(typed.trim(), () => line.trim())
}

/** Where in `lines`, from `from` on, a hunk starts, those of its lines that apply, and where else it could start. */
function place(
  lines: readonly string[],
  hunk: Hunk,
  previous: Hunk | undefined,
  from: number,
  name: string,
): { start: number; body: string[]; another?: number } {
  const text = (): string => lines.join('\n')
  const misfit = (fault: string): ToolError => new ToolError(`${name} does not fit: ${fault}`, { code: 'NO_MATCH' })
  // Each hunk in a class or a function may name it again.
  const isAgain = (seek: string): boolean => previous?.seeks.includes(seek) ?? false
  let after = from
  for (const seek of hunk.seeks) {
    const found = findSeek(lines, seek, after)
    if (found !== undefined) after = found + 1
    else if (!isAgain(seek)) {
      const isEarlier = findSeek(lines.slice(0, after), seek, 0) !== undefined
      const fault = isEarlier
        ? `comes too early in the file. ${IN_ORDER}`
        : `is not in the file.\n${nearMatches(text(), seek)}`
      throw misfit(`the line "${oneLine(seek, 200)}" after its @@ ${fault}`)
    }
  }
  const old = side(hunk.lines, '+')
  const isSought = hunk.seeks.length > 0 && !hunk.endsFile
  if (old.length === 0) {
    if (!isSought) return { start: lines.length, body: hunk.lines }
    const [again] = find(lines, hunk.seeks.slice(-1), after).found
    return { start: after, body: hunk.lines, another: again === undefined ? undefined : again + 1 }
  }

  // A file's last newline is easily taken for an empty line after it.
  const bodies = old.length > 1 && hunk.lines.at(-1) === ' ' ? [hunk.lines, hunk.lines.slice(0, -1)] : [hunk.lines]
  for (const body of bodies) {
    const wanted = side(body, '+')
    // The line after the @@ may be the hunk's own first line.
    const first = Math.max(from, after - 1, hunk.endsFile ? lines.length - wanted.length : 0)
    const { found, isTwin } = find(lines, wanted, first)
    const [start, another] = found
    if (start === undefined) continue
    if (isSought) {
      // A looser fit may lie nearer to the @@ line, or in the function that the hunk before named too.
      const above = lines.slice(0, start + wanted.length - 1)
      const [nearer] = find(above, wanted, hunk.seeks.every(isAgain) ? from : first).found
      return { start, body, another: nearer ?? another }
    }
    if (another === undefined || !isTwin) return { start, body, another }
    throw ambiguous(lines, found, wanted, name, ', quotes, dashes, spaces and accents aside')
  }
  const [elsewhere] = find(lines, old, 0).found
  if (elsewhere === undefined) {
    const now = side(hunk.lines, '-')
    const [made, again] = hunk.lines.some((line) => line[0] === '+') ? find(lines, now, 0).found : []
    const hint =
      made !== undefined && again === undefined
        ? `What it would make is at line ${made + 1}, so it may have been applied already.`
        : nearMatches(text(), old.join('\n'))
    throw misfit(`its context and - lines are not in the file.\n${hint}`)
  }
  const where =
    elsewhere < after
      ? `before its @@ line or the end of the hunk before it. ${IN_ORDER}`
      : 'not at the end of the file.'
  throw misfit(`its lines start at line ${elsewhere + 1}, ${where}`)
}

/** Whether `hunks` fit, one after the other, from `from` on. */
function allFit(lines: readonly string[], hunks: readonly Hunk[], from: number): boolean {
  try {
    hunks.reduce((at, hunk, index) => {
      const { start, body } = place(lines, hunk, hunks[index - 1], at, '')
      return start + side(body, '+').length
    }, from)
    return true
  } catch (error) {
    return (error as ToolError).code !== 'NO_MATCH'
  }
}

function ambiguous(lines: readonly string[], starts: number[], wanted: string[], name: string, how = ''): ToolError {
  const places = excerpts(
    lines.join('\n'),
    starts.map((index) => index + 1),
    wanted.length,
  )
  return new ToolError(`${name} fits several places${how}. Add context or an @@ line.\n${places}`, {
    code: 'AMBIGUOUS_MATCH',
  })
}

/** The first line from `from` on that is `seek`, or else the only one that holds it. */
function findSeek(lines: readonly string[], seek: string, from: number): number | undefined {
  const [whole] = find(lines, [seek], from).found
  if (whole !== undefined) return whole
  const holding = lines.flatMap((line, index) => (index >= from && line.includes(seek.trim()) ? index : []))
  return holding.length === 1 ? holding[0] : undefined
}

/** The places from `from` on where `wanted` starts, in the strictest way that finds any. */
function find(lines: readonly string[], wanted: readonly string[], from: number): { found: number[]; isTwin: boolean } {
  for (const [level, likeness] of LIKENESSES.entries()) {
    const [have, want] = [lines.slice(from).map(likeness), wanted.map(likeness)]
    const found: number[] = []
    for (let at = 0; at + want.length <= have.length && found.length < 2; at++)
      if (want.every((line, offset) => have[at + offset] === line)) found.push(from + at)
    if (found.length > 0) return { found, isTwin: level >= FIRST_WITH_TWINS }
  }
  return { found: [], isTwin: false }
}
