import type { ToolCallContent, ToolCallLocation } from '@agentclientprotocol/sdk'
import type { JsonObject } from '../../core/protocol/json.ts'
import { fenced, prose } from './content.ts'

const HUNK_HEAD = /^@@ -\d+(?:,\d+)? \+(\d+)(?:,\d+)? @@/
const CUT = /\n\[diff cut: [^\n]*\]\n$/

interface Hunk {
  oldText: string
  newText: string
  /** Its first changed line, in the new file. */
  line: number
}

export interface ShownChange {
  content: ToolCallContent[]
  locations: ToolCallLocation[]
}

/** A unified diff of the file `path`, made by a call with `args`, as one pair of old and new text for each hunk. */
export function changeOf(path: string, diff: string, args: JsonObject): ShownChange {
  const isNew = diff.startsWith('--- /dev/null\n')
  const hunks = hunksOf(diff)
  const locations = hunks.length > 0 ? hunks.map(({ line }) => ({ path, line })) : [{ path }]
  const pair = (oldText: string | null, newText: string): ToolCallContent => ({ type: 'diff', path, oldText, newText })
  if (isNew && typeof args.content === 'string') return { locations, content: [pair(null, args.content)] }
  if (hunks.length > 0 && !CUT.test(diff)) {
    return { locations, content: hunks.map(({ oldText, newText }) => pair(isNew ? null : oldText, newText)) }
  }
  // Half a hunk would read as a deletion, so a diff that was cut is never made into a pair.
  const { old_string: before, new_string: after, replace_all: everywhere } = args
  const isWhole = typeof before === 'string' && typeof after === 'string' && !everywhere
  return { locations, content: [isWhole ? pair(before, after) : prose(fenced(diff, 'diff'))] }
}

function hunksOf(diff: string): Hunk[] {
  const hunks: Hunk[] = []
  const lines = diff.split('\n')
  let leading = false
  for (const [index, line] of lines.entries()) {
    const start = HUNK_HEAD.exec(line)?.[1]
    if (start !== undefined) {
      hunks.push({ oldText: '', newText: '', line: Math.max(Number(start), 1) })
      leading = true
    }
    const hunk = hunks.at(-1)
    if (!hunk || !/^[ +-]/.test(line)) continue
    const text = line.slice(1) + (lines[index + 1]?.startsWith('\\') ? '' : '\n')
    if (!line.startsWith('+')) hunk.oldText += text
    if (!line.startsWith('-')) hunk.newText += text
    leading &&= line.startsWith(' ')
    if (leading) hunk.line++
  }
  return hunks
}
