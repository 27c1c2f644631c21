import { homedir } from 'node:os'
import { visibleWidth } from '@earendil-works/pi-tui/dist/utils.js'
import { count, oneLine } from '../../core/protocol/text.ts'
import { VERSION } from '../../core/protocol/version.ts'
import type { Activity } from '../view/entries.ts'
import type { Loaded, Reply, Status } from '../view/exchange.ts'
import type { Tally } from '../view/tally.ts'
import { visible } from '../view/visible.ts'
import { countdown, dollars, duration, percent, someOf, thousands } from '../view/wording.ts'
import { clip, type Look, wrap } from './render/index.ts'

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
    ['Esc Esc', 'Edit an earlier prompt, and go on from there'],
    ['Ctrl+R', 'Search earlier prompts'],
    ['Ctrl+V', 'Paste an image. Or drop its file here'],
    ['Shift+Tab', 'Change the mode: auto, ask, plan'],
    ['@  /  !', 'A file, a command, a shell command'],
    ['!!', 'A shell command with the whole terminal, such as vim'],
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
  const server = ({ name, state, tools, error }: Loaded['servers'][number]): string =>
    (error ? theme.yellow : String)(visible(`${name} (${tools > 0 ? count(tools, 'tool') : state})`))
  const rows = Object.entries({
    Instructions: visible(someOf(instructions, MAX_NAMED)),
    Skills: visible(someOf(skills, MAX_NAMED)),
    Servers: servers.map(server).join(', '),
    Sandbox: sandbox.on ? 'on' : theme.yellow(`off${sandbox.reason ? `: ${visible(sandbox.reason)}` : ''}`),
  }).filter(([, text]) => text)
  return rows.flatMap(([label, text]) =>
    wrap(text, Math.max(10, width - LABEL_WIDTH)).map(
      (line, at) => theme.dim((at === 0 ? label : '').padEnd(LABEL_WIDTH)) + line,
    ),
  )
}

export const INVITATION = 'Give a task · / commands · @ files · ! shell'

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏'
const MAX_QUEUED = 4
const MODE_COLOURS = { plan: 'blue', ask: 'green', auto: 'cyan', full: 'red' } as const
const NEARLY_FULL = 0.8

/** What the agent is doing and for how long, or the stall or the retry that it waits for. */
export function activityLines({ what, since, notice }: Activity, { theme, now, width }: Look): string[] {
  const spinner = SPINNER[Math.floor(now / 100) % SPINNER.length] ?? ''
  const seconds = Math.max(0, Math.floor((now - since) / 1000))
  const elapsed = seconds < 60 ? `${seconds} s` : duration(seconds * 1000)
  if (!notice) return [`${theme.cyan(spinner)} ${what} ${theme.dim(`· ${elapsed} · Esc stops`)}`]
  const wait = notice.until === undefined ? '' : ` in ${countdown(notice.until - now)}`
  const text = `${theme.yellow(visible(shortened(notice.text)) + wait)} ${theme.dim('· Esc stops')}`
  return wrap(text, width - 2).map((line, at) => `${at === 0 ? theme.yellow(spinner) : ' '} ${line}`)
}

/** A long notice keeps its last sentence, which the countdown completes. */
function shortened(text: string): string {
  const end = Math.max(text.lastIndexOf('. '), text.lastIndexOf('… ')) + 1
  return `${oneLine(text.slice(0, end), 300)} ${oneLine(text.slice(end), 300)}`.trim()
}

/** Messages that the model has yet to get, a line each. */
export function queuedLines(queued: readonly { kind: string; content: string }[], { theme, width }: Look): string[] {
  const lines = queued.slice(0, MAX_QUEUED).map(({ kind, content }) => {
    const label = kind === 'follow-up' ? 'Queued:  ' : 'Steering:'
    return `  ${theme.dim(`↳ ${label}`)} ${clip(visible(oneLine(content, width)), width - 15)}`
  })
  const more = queued.length - lines.length
  return more > 0 ? [...lines, theme.dim(`  and ${more} more`)] : lines
}

/** Takes the footer's place after a first Ctrl+C. */
export function quitLine({ jobs }: Status, { theme }: Look): string {
  return theme.yellow(`  Ctrl+C again quits${jobs.length > 0 ? `, and ends ${count(jobs.length, 'job')}` : ''}`)
}

/** The model, the mode and the figures, in the longest wording that fits. */
export function footerLine(status: Status, { context, cacheRate }: Tally, { theme, width }: Look): string {
  const { mode, effort, window, cost, atLeast, jobs } = status
  const share = window ? context / window : undefined
  const line = (brevity: number): string => {
    const model = visible(brevity < 2 ? status.model : status.model.slice(status.model.lastIndexOf('/') + 1))
    const ofWindow = brevity < 1 && window ? ` of ${thousands(window)}` : ''
    const used = `${brevity < 3 ? 'context' : 'ctx'} ${share === undefined ? thousands(context) : percent(share) + ofWindow}`
    const figures = [
      theme[MODE_COLOURS[mode]](mode),
      context > 0 && (share !== undefined && share >= NEARLY_FULL ? theme.yellow : theme.dim)(used),
      cost !== undefined && theme.dim(`${dollars(cost)}${atLeast ? '+' : ''}`),
      cacheRate !== undefined && brevity < 4 && theme.dim(`cache ${percent(cacheRate)}`),
      jobs.length > 0 && theme.yellow(count(jobs.length, 'job')),
    ]
    const rest = figures.flatMap((figure) => (figure ? theme.dim(' · ') + figure : [])).join('')
    const name = effort && brevity < 3 ? `${model} ${visible(effort)}` : model
    return `  ${theme.dim(brevity < 4 ? name : clip(name, Math.max(6, width - 3 - visibleWidth(rest))))}${rest}`
  }
  for (const brevity of [0, 1, 2, 3]) {
    const text = line(brevity)
    if (visibleWidth(text) < width) return text
  }
  return line(4)
}
