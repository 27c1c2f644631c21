import { type EventData, isCoreType, type SessionEvent } from '../../core/protocol/events.ts'
import type { Block } from '../../core/protocol/messages.ts'
import { oneLine, printable } from '../../core/protocol/text.ts'
import { cardOf } from '../view/card.ts'
import { permitText } from '../view/verdicts.ts'
import { callLine, resultLines } from './call-lines.ts'
import type { Paint } from './terminal.ts'

/** A function that gives the lines of each event in turn. `full` adds context, reasoning and whole results. */
export function transcriptWriter(paint: Paint, full: boolean): (event: SessionEvent) => string[] {
  const calls = new Map<string, EventData['tool/call']>()
  const [limit, width] = full ? [Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY] : [6, 160]
  const aside = (label: string, text: string): string =>
    paint.dim(printable(`[${label}] ${full ? text : oneLine(text, 100)}`))
  const blockLines = (block: Block): string[] => {
    if (block.kind === 'call' || block.text.trim() === '') return []
    return [block.kind === 'text' ? printable(block.text.trim()) : aside('thinking', block.text)]
  }

  return ({ type, data, time, ignorable }) => {
    switch (type) {
      case 'session/start':
        return [paint.dim(printable(`Session ${data.id} in ${data.cwd}, ${new Date(time).toLocaleString()}`))]
      case 'session/settings':
        return [aside('settings', `${data.model}, ${data.mode} mode`)]
      case 'session/origin':
        return [aside(data.kind, `of session ${data.from}`)]
      case 'user/message':
        if (data.source !== 'user') return [aside(data.source, data.content)]
        return [
          '',
          ...printable(data.content)
            .split('\n')
            .map((line) => paint.bold(`> ${line}`)),
          '',
        ]
      case 'compaction/summary':
        return [aside('summary', data.content)]
      case 'request/failed':
        return [paint.yellow(printable(`${data.code}: ${data.message}`))]
      case 'assistant/message':
        return data.blocks.flatMap(blockLines)
      case 'tool/call':
        calls.set(data.callId, data)
        return []
      case 'tool/result': {
        const card = cardOf({ name: data.name, arguments: {}, ...calls.get(data.callId), result: data }, '')
        calls.delete(data.callId)
        return [callLine(card, paint, width), ...resultLines(data, card, paint, limit, width)]
      }
      case 'permit/decided':
        return [aside('permit', permitText(data))]
      case 'turn/end':
        if (data.reason === 'completed') return []
        return [paint.yellow(printable(`[turn ${data.turn}: ${data.reason}${data.code ? `, ${data.code}` : ''}]`))]
      default:
        return ignorable || isCoreType(type) ? [] : [aside(type, JSON.stringify(data))]
    }
  }
}
