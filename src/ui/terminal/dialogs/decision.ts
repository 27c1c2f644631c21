import { visibleWidth } from '@earendil-works/pi-tui/dist/utils.js'
import type { ApprovalPrompt, Prompt, PromptAnswer, QuestionPrompt } from '../../view/exchange.ts'
import { visible, visibleLines } from '../../view/visible.ts'
import { approvalTitle, onceLabel } from '../../view/wording.ts'
import { clip, type Look, renderPreview, wrap } from '../render/index.ts'
import type { Key } from '../terminal.ts'
import { type Dialog, Field, moved, type Opener } from './dialog.ts'

type Done = (answer: PromptAnswer) => void

/** An approval, or the model's question. */
export function promptDialog(prompt: Prompt): Opener<PromptAnswer> {
  return (done) => new Decision(prompt.kind === 'approval' ? approval(prompt, done) : modelQuestion(prompt, done))
}

function approval(prompt: ApprovalPrompt, done: Done): Question {
  const { wanted, subagent, facts, reason, grants } = prompt
  const always = `Always, and save the ${grants.length > 1 ? 'rules' : 'rule'} ${grants.join(', ')}`
  const options: Option[] = [
    { label: onceLabel(prompt), shortcut: 'y', take: () => done({ answer: 'once' }) },
    ...(grants.length > 0 ? [{ label: always, take: () => done({ answer: 'always' }) }] : []),
    { label: 'Reject', shortcut: 'n', take: () => done({ answer: 'reject' }) },
    { label: 'Reject, and say what to do', asks: 'text', take: (feedback) => done({ answer: 'reject', feedback }) },
  ]
  const title = visible(approvalTitle(prompt, subagent && ` for subagent ${subagent}`))
  return {
    options,
    // A job may want something while there is no turn to stop.
    ...(wanted ? { escape: 'reject', onEscape: () => done({ answer: 'reject' }) } : { escape: 'stop the turn' }),
    body: (look) => [look.theme.bold(look.theme.yellow(title)), ...renderPreview(prompt, look)],
    below: (look) => [
      ...facts.flatMap((fact) => indented(fact, look)),
      ...indented(`Why it asks: ${reason}`, look).map(look.theme.dim),
      ...(grants.length > 0 && isCut(always, look) ? indented(`"Always" saves: ${grants.join(', ')}`, look) : []),
    ],
  }
}

function modelQuestion({ question: text, choices }: QuestionPrompt, done: Done): Question {
  return {
    escape: 'stop the turn',
    options: [
      ...choices.map((answer) => ({ label: answer, take: () => done({ answer }) })),
      { label: 'Type an answer', asks: 'eager', take: (answer) => done({ answer }) },
    ],
    body: (look) => [
      ...visibleLines(text).flatMap((line) => wrap(line, look.width).map(look.theme.bold)),
      ...choices.flatMap((choice, at) => (isCut(choice, look) ? indented(`${at + 1}. ${choice}`, look) : [])),
    ],
  }
}

/** Whether an option's one row is too short for `label`, which must then be shown whole elsewhere. */
function isCut(label: string, { width }: Look): boolean {
  return visibleWidth(visible(label)) > width - 10
}

function indented(text: string, { width }: Look): string[] {
  return wrap(visible(text), width - 2).map((line) => `  ${line}`)
}

export interface Option {
  /** Untrusted text. */
  label: string
  /** A key that takes it, beside its number. */
  shortcut?: string
  /** It needs a line of text first. `eager`: any typing starts that line. */
  asks?: 'text' | 'eager'
  take(text: string): void
}

export interface Question {
  /** What is to be judged. It scrolls if it must. */
  body(look: Look): string[]
  /** What stays in view below it, if there is room. */
  below?(look: Look): string[]
  options: Option[]
  /** What Esc does, for the hint. */
  escape: string
  onEscape?(): void
}

const MIN_BODY_ROWS = 5

/** A question that comes unasked: an approval, the model's question, or whether to trust a project. */
export class Decision implements Dialog {
  readonly guarded = true
  readonly #question: Question
  #selected = 0
  #field: Field | undefined
  #top = 0
  #page = 1
  #laid: { width: number; body: string[]; below: string[] } | undefined

  constructor(question: Question) {
    this.#question = question
    if (question.options.length === 1 && question.options[0]?.asks) this.#field = new Field()
  }

  whole(look: Look): string[] {
    const { body, below } = this.#layout(look)
    return [...body, ...below]
  }

  render(look: Look, rows: number, focused: boolean): string[] {
    const controls = ['', ...this.#controls(look, focused)]
    const { body, below } = this.#layout(look)
    const room = rows - controls.length
    if (body.length + below.length <= room) return [...body, ...below, ...controls]

    const [scrolling, pinned] = room - below.length > MIN_BODY_ROWS ? [body, below] : [[...body, ...below], []]
    this.#page = Math.max(1, room - pinned.length - 1)
    this.#top = Math.max(0, Math.min(this.#top, scrolling.length - this.#page))
    const end = this.#top + this.#page
    const place = `Lines ${this.#top + 1}-${end} of ${scrolling.length} · PgUp PgDn scroll · Ctrl+O shows all`
    return [...scrolling.slice(this.#top, end), look.theme.yellow(place), ...pinned, ...controls]
  }

  key(key: Key): boolean {
    const { options, onEscape } = this.#question
    const { name, text } = key
    if (name === 'pageUp' || name === 'pageDown') this.#top += name === 'pageUp' ? -this.#page : this.#page
    else if (this.#field) return this.#type(this.#field, key)
    else if (name === 'escape' && onEscape) onEscape()
    else if (name === 'enter') this.#choose(this.#selected)
    else if (text === undefined) {
      const next = moved(key, this.#selected, options.length)
      this.#selected = next ?? this.#selected
      return next !== undefined
    } else {
      const isMeant = ({ shortcut }: Option, at: number): boolean => text === shortcut || text === String(at + 1)
      const meant = name === 'paste' ? -1 : options.findIndex(isMeant)
      const eager = options.findIndex(({ asks }) => asks === 'eager')
      if (meant < 0 && eager < 0) return false
      this.#choose(meant < 0 ? eager : meant, meant < 0 ? text : '')
    }
    return true
  }

  #choose(index: number, typed = ''): void {
    const option = this.#question.options[index]
    this.#selected = index
    if (option?.asks) this.#field = new Field(typed)
    else option?.take('')
  }

  #type(field: Field, key: Key): boolean {
    const { options } = this.#question
    if (key.name === 'ctrl+c' || (key.name === 'escape' && options.length === 1)) return false
    if (key.name === 'escape') this.#field = undefined
    else if (key.name !== 'enter') field.key(key)
    else if (field.text.trim()) options[this.#selected]?.take(field.text.trim())
    return true
  }

  #controls({ theme, width }: Look, focused: boolean): string[] {
    const { options, escape: onEscape } = this.#question
    const rows = options.map(({ label, shortcut }, at) => {
      const text = clip(`${at + 1}. ${visible(label)}`, width - 7)
      if (!focused) return theme.dim(`  ${text}`)
      return (
        (at === this.#selected ? theme.cyan(`❯ ${text}`) : `  ${text}`) + theme.dim(shortcut ? ` (${shortcut})` : '')
      )
    })
    if (!focused) return [...rows, '']
    if (!this.#field) return [...rows, theme.dim(`  ↑↓ move · Enter choose · Esc ${onEscape}`)]
    const hint = theme.dim(`  Enter send · Esc ${options.length > 1 ? 'back' : onEscape}`)
    return [...(options.length > 1 ? rows : []), `${theme.cyan('›')} ${this.#field.render(width - 3)}`, hint]
  }

  #layout(look: Look): { body: string[]; below: string[] } {
    if (this.#laid?.width !== look.width) {
      this.#laid = { width: look.width, body: this.#question.body(look), below: this.#question.below?.(look) ?? [] }
    }
    return this.#laid
  }
}
