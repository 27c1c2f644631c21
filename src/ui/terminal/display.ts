import { codeOf, messageOf } from '../../core/protocol/errors.ts'
import type { Note } from '../view/notes.ts'
import { Composer } from './composer.ts'
import type { Dialog, Opener } from './dialogs/dialog.ts'
import { Gate } from './dialogs/gate.ts'
import type { Key } from './keys.ts'
import { Pager } from './pager.ts'
import { type Look, renderNote, type Theme } from './render/index.ts'
import type { Scene } from './scene.ts'
import { Screen } from './screen.ts'
import type { Terminal } from './terminal.ts'

/** The shortest time between two frames that no key asked for, and the spinner's pace. */
const FRAME_MS = 25
const TICK_MS = 100

/** Lays out the screen, and gives each key to whoever has the focus: the pager, a dialog, the scene or the draft. */
export class Display {
  readonly composer: Composer
  scene: Scene
  readonly #terminal: Terminal
  readonly #screen: Screen
  readonly #theme: Theme
  readonly #gate = new Gate(() => this.refresh())
  readonly #dialogs: Dialog[] = []
  #pager: Pager | undefined
  #unwritten: (readonly string[])[] = []
  #timer: NodeJS.Timeout | undefined
  #due: 'now' | 'soon' | undefined

  constructor(terminal: Terminal, theme: Theme, scene: Scene) {
    this.#terminal = terminal
    this.#screen = new Screen(terminal)
    this.#theme = theme
    this.scene = scene
    this.composer = new Composer(terminal)
    this.composer.onSubmit = (text, followUp) => this.scene.submit(text, followUp)
    terminal.onResize = () => this.#hurry()
    terminal.onKey = (key) => {
      try {
        this.#key(key)
      } catch (error) {
        this.fail(error)
      }
      this.#hurry()
    }
  }

  get look(): Look {
    return { width: this.#terminal.columns, theme: this.#theme, expanded: false, cwd: this.scene.cwd, now: Date.now() }
  }

  /** Takes the terminal, and paints. */
  enter(): void {
    this.#terminal.hold()
    this.#screen.begin()
    this.#paint()
  }

  /** Leaves only finished lines on the terminal, and gives it back. */
  leave(): void {
    if (!this.#terminal.held) return
    this.#screen.erase()
    this.#screen.draw(this.#finished(), [])
    this.#terminal.release()
  }

  /** Adds a paragraph to the scrollback, after all of the scene that is finished. */
  print(lines: readonly string[]): void {
    this.#unwritten.push(this.scene.finished?.(this.look) ?? [], lines)
    this.refresh()
  }

  note(note: Note): void {
    this.print(['', ...renderNote(note, this.look)])
  }

  fail(error: unknown): void {
    this.note({ level: 'error', text: `${codeOf(error) ?? 'INTERNAL'}: ${messageOf(error)}` })
  }

  /** Shows a dialog until it is answered or `signal` fires. One that comes unasked waits for those that are open. */
  ask<T>(open: Opener<T>, signal?: AbortSignal): Promise<T | undefined> {
    return new Promise((resolve) => {
      const done = (answer?: T): void => {
        if (this.#dialogs.includes(dialog)) this.#dialogs.splice(this.#dialogs.indexOf(dialog), 1)
        this.refresh()
        resolve(answer)
      }
      const dialog = open(done)
      signal?.addEventListener('abort', () => done(), { once: true })
      this.#dialogs.splice(dialog.guarded ? this.#dialogs.length : 0, 0, dialog)
      this.refresh()
    })
  }

  refresh(): void {
    if (this.#due) return
    this.#due = 'soon'
    this.#paintIn(FRAME_MS)
  }

  #hurry(): void {
    if (this.#due !== 'now') setImmediate(() => this.#paint())
    this.#due = 'now'
  }

  #paintIn(ms: number): void {
    clearTimeout(this.#timer)
    this.#timer = setTimeout(() => this.#paint(), ms)
  }

  #key(key: Key): void {
    const [dialog] = this.#dialogs
    const { composer, scene } = this
    if (key.name === 'ctrl+z') return this.#suspend()
    if (key.name === 'ctrl+l') return this.#screen.erase()
    if (this.#pager) {
      if (this.#pager.key(key, this.look, this.#terminal.rows)) return
      this.#pager = undefined
      return this.#screen.erase()
    }
    if (dialog && !dialog.guarded) return void dialog.key(key)
    if (key.name === 'ctrl+o') return this.#read(dialog)
    if (dialog) {
      if (key.name === 'tab' && !composer.isEmpty && !composer.hasMenu) return this.#gate.toggle()
      if (this.#gate.isOpen(dialog, !composer.isEmpty) && dialog.key(key)) return
      this.#gate.typed()
      // An arrow that came a moment early was meant for the dialog, and must not fill the draft from the history.
      if (key.name === 'up' && composer.isEmpty) return
    }
    if (!composer.menuKey(key) && !scene.key(key)) composer.key(key)
  }

  #read(dialog: Dialog | undefined): void {
    const blocks = this.scene.blocks?.()
    if (dialog?.whole) this.#pager = new Pager({ length: 1, lines: (_, look) => dialog.whole?.(look) ?? [] }, 'start')
    else if (blocks) this.#pager = new Pager(blocks, 'end')
  }

  #suspend(): void {
    this.leave()
    // The whole group, as the terminal would: a shell waits for npm too. This returns once the job is continued.
    process.kill(0, 'SIGTSTP')
    this.enter()
  }

  #finished(): string[] {
    return [...this.#unwritten.splice(0).flat(), ...(this.scene.finished?.(this.look) ?? [])]
  }

  #paint(): void {
    this.#due = undefined
    clearTimeout(this.#timer)
    const [dialog] = this.#dialogs
    const { look, scene } = this
    const { held, rows } = this.#terminal
    this.#gate.show(held && !this.#pager && dialog?.guarded ? dialog : undefined)
    if (!held) return
    if (scene.isMoving) this.#paintIn(TICK_MS)
    if (this.#pager) return this.#screen.page(this.#pager.render(look, rows, dialog ? 'A question waits' : ''))

    const finished = this.#finished()
    const room = Math.max(1, rows - 1)
    const controls = this.#controls(dialog, look, room).slice(-room)
    const above = scene.above(look, room - controls.length, dialog?.guarded === true)
    const live = [...above, ...controls].slice(-room)
    this.#screen.draw(finished, live, !scene.isMoving || !this.composer.isEmpty)
  }

  #controls(dialog: Dialog | undefined, look: Look, room: number): string[] {
    const { composer, scene } = this
    const footer = scene.footer(look)
    if (dialog && !dialog.guarded) return ['', ...dialog.render(look, room - 1, true)]
    const draft = dialog && composer.isEmpty ? [] : ['', ...composer.render(look, scene.placeholder)]
    const menu = composer.menu(look, dialog ? 3 : room - draft.length - 1)
    const editor = [...draft, '', ...(menu.length > 0 ? menu : footer)]
    if (!dialog) return editor

    const focused = this.#gate.isOpen(dialog, !composer.isEmpty)
    const below = focused ? [] : editor
    const lines = dialog.render(look, room - 1 - (composer.isEmpty ? 0 : below.length), focused)
    if (composer.isEmpty || focused) return ['', ...lines]
    const hint = this.#gate.isSeen ? look.theme.yellow('  You are typing a message. Press Tab to answer.') : ''
    return ['', ...lines.slice(0, -1), hint, ...below]
  }
}
