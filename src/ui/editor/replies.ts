import { randomUUID } from 'node:crypto'
import type { SessionUpdate } from '@agentclientprotocol/sdk'
import type { Reply } from '../view/exchange.ts'
import { visibleLines } from '../view/visible.ts'
import { fenced, textBlock } from './content.ts'

/** What a command gave, as a message in the chat. */
export function repliesOf(replies: readonly Reply[]): SessionUpdate[] {
  const text = replies.flatMap(markdownOf).join('\n\n')
  if (!text) return []
  return [{ sessionUpdate: 'agent_message_chunk', messageId: randomUUID(), content: textBlock(`\n\n${text}\n\n`) }]
}

function markdownOf(reply: Reply): string[] {
  switch (reply.kind) {
    case 'text':
    case 'draft':
      return [block([reply.text])]
    case 'table': {
      const { title, headings, rows, notes = [] } = reply
      return [block([...(title ? [title] : []), ...aligned(headings ? [headings, ...rows] : rows), ...notes])]
    }
    case 'menu':
      return [block([reply.title, ...aligned(reply.choices.map(({ command, label }) => [command, label]))])]
    case 'diff':
      return reply.files.map(({ path, status, patch }) => block([`${status} ${path}`, patch], 'diff'))
    case 'key':
    case 'keys':
    case 'quit':
      return []
  }
}

function block(lines: readonly string[], language?: string): string {
  return fenced(lines.flatMap((line) => visibleLines(line)).join('\n'), language)
}

function aligned(rows: readonly string[][]): string[] {
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))) ?? []
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  )
}
