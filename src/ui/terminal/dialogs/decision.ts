import { visible } from '../../view/visible.ts'
import type { Key } from '../keys.ts'
import { clip, type Look } from '../render/index.ts'
import type { Dialog } from './dialog.ts'
import { Field } from './field.ts'
import { moved } from './list.ts'

export interface Option {
  /** Untrusted text. */
  label: string
  /** A key that takes it, beside its number. */
  shortcut?: string
  /** It needs a line of text first. `eager`: any typing starts that line. */
  asks?: 'text' | 'eager'
  take(text: string): void
}

export interface Matter {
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
  readonly #matter: Matter
  #selected = 0
  #field: Field | undefined
  #top = 0
  #page = 1
  #laid: { width: number; body: string[]; below: string[] } | undefined

  constructor(matter: Matter) {
    this.#matter = matter
    if (matter.options.length === 1 && matter.options[0]?.asks) this.#field = new Field()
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
    const { options, onEscape } = this.#matter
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
    const option = this.#matter.options[index]
    this.#selected = index
    if (option?.asks) this.#field = new Field(typed)
    else option?.take('')
  }

  #type(field: Field, key: Key): boolean {
    const { options } = this.#matter
    if (key.name === 'ctrl+c' || (key.name === 'escape' && options.length === 1)) return false
    if (key.name === 'escape') this.#field = undefined
    else if (key.name !== 'enter') field.key(key)
    else if (field.text.trim()) options[this.#selected]?.take(field.text.trim())
    return true
  }

  #controls({ theme, width }: Look, focused: boolean): string[] {
    const { options, escape: onEscape } = this.#matter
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
      this.#laid = { width: look.width, body: this.#matter.body(look), below: this.#matter.below?.(look) ?? [] }
    }
    return this.#laid
  }
}
