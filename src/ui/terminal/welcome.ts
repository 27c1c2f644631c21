import { homedir } from 'node:os'
import { count } from '../../core/protocol/text.ts'
import { VERSION } from '../../core/protocol/version.ts'
import type { Loaded, Reply } from '../view/exchange.ts'
import { visible } from '../view/visible.ts'
import { type Look, wrap } from './render/index.ts'

const MAX_NAMED = 6
const LABEL_WIDTH = 14

/** The interface's own keys, for `/help`. */
export const KEYS: Reply = {
  kind: 'table',
  title: 'Keys',
  rows: [
    ['Enter', 'Send; during a turn, steer its next step'],
    ['Alt+Enter', 'Queue a message for after the turn'],
    ['Shift+Enter', 'A new line. So is Ctrl+J, or \\ and Enter'],
    ['Up', 'Edit queued messages, or walk the history'],
    ['Esc', 'Stop the turn'],
    ['Shift+Tab', 'Change the mode: auto, ask, plan'],
    ['@  /  !', 'A file, a command, a shell command'],
    ['Ctrl+O', 'Read the whole transcript, expanded'],
    ['Ctrl+G', 'Edit the draft in $VISUAL or $EDITOR'],
    ['Ctrl+C', 'Clear the draft, else stop; twice more quits'],
    ['Ctrl+D', 'Quit'],
    ['Ctrl+Z', 'Suspend'],
  ],
}

export function titleLines({ theme, cwd, width }: Look): string[] {
  const home = homedir()
  const place = cwd === home || cwd.startsWith(`${home}/`) ? `~${cwd.slice(home.length)}` : cwd
  return wrap(`${theme.bold('Reprise')} ${theme.dim(`${VERSION} · ${visible(place)}`)}`, width)
}

/** What a session has to work with, and whether its commands are confined. */
export function loadedLines({ instructions, skills, servers, sandbox }: Loaded, { theme, width }: Look): string[] {
  const named = (names: readonly string[]): string =>
    visible(names.slice(0, MAX_NAMED).join(', ')) +
    (names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '')
  const server = ({ name, state, tools, error }: Loaded['servers'][number]): string =>
    (error ? theme.yellow : String)(visible(`${name} (${tools > 0 ? count(tools, 'tool') : state})`))
  const rows = Object.entries({
    Instructions: named(instructions),
    Skills: named(skills),
    Servers: servers.map(server).join(', '),
    Sandbox: sandbox.on ? 'on' : theme.yellow(`off${sandbox.reason ? `: ${visible(sandbox.reason)}` : ''}`),
  }).filter(([, text]) => text)
  return rows.flatMap(([label, text]) =>
    wrap(text, Math.max(10, width - LABEL_WIDTH)).map(
      (line, at) => theme.dim((at === 0 ? label : '').padEnd(LABEL_WIDTH)) + line,
    ),
  )
}
