import { isRecord, type JsonObject } from '../../core/protocol/json.ts'
import type { CallEntry } from './entries.ts'
import { gist } from './wording.ts'

/** The tool that a call really names, its arguments, and how a heading puts the two. All of it is untrusted. */
export interface CallTitle {
  tool: string
  args: JsonObject
  label: string
  subject: string
}

/** What a call is about, with paths relative to `cwd`. */
export function titleOf({ name, arguments: given }: CallEntry, cwd: string): CallTitle {
  const isForwarded = name === 'call_tool' && typeof given.name === 'string'
  const tool = isForwarded ? String(given.name) : name
  const args = isForwarded ? (isRecord(given.arguments) ? (given.arguments as JsonObject) : {}) : given
  const label = tool.replace(/^mcp__(.+?)__/, '$1:')
  return { tool, args, label, subject: subjectOf(tool, args, cwd) }
}

/** An argument as text, whatever the model sent. */
export function textOf(value: unknown): string {
  return typeof value === 'string' ? value : (JSON.stringify(value) ?? '')
}

function subjectOf(tool: string, args: JsonObject, cwd: string): string {
  switch (tool) {
    case 'read':
    case 'write':
    case 'edit':
      return relativeTo(cwd, textOf(args.file_path))
    case 'grep':
    case 'glob': {
      const path = relativeTo(cwd, textOf(args.path))
      const where = [path === '.' ? '' : path, textOf(args.include)].filter(Boolean).join(' ')
      return textOf(args.pattern) + (where && ` in ${where}`)
    }
    case 'job':
      return `${textOf(args.action)} ${textOf(args.id)}`.trim()
    case 'subagent':
      return (args.agent ? `${textOf(args.agent)}: ` : '') + textOf(args.prompt)
    case 'todo':
    case 'exit_plan':
    case 'run_code':
      return ''
    default: {
      const telling = gist(args)
      if (Object.values(args).includes(telling)) return telling
      return Object.entries(args)
        .map(([key, value]) => `${key}: ${textOf(value)}`)
        .join(', ')
    }
  }
}

function relativeTo(cwd: string, path: string): string {
  const folder = cwd.endsWith('/') ? cwd : `${cwd}/`
  return `${path}/`.startsWith(folder) ? path.slice(folder.length) || '.' : path
}
