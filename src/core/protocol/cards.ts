/** What a call is, and so how its result is drawn. */
export type CardKind =
  /** The start of the result. */
  | 'text'
  /** Output, whose end matters most. */
  | 'command'
  /** Code that runs, and the start of what it gave. */
  | 'program'
  /** A change to `file`, or to the files that its headers name, as a unified diff in `text` or in the result's `details.diff`. */
  | 'diff'
  /** What a search found, what was read, and what was fetched. */
  | 'matches'
  | 'file'
  | 'page'
  /** A result in Markdown. */
  | 'report'
  /** The task list in the result's `details.todos`. */
  | 'tasks'
  /** It waits for a person's answer, or for their consent to a plan. */
  | 'question'
  | 'plan'

/** How a call shows from its start. */
export interface CallCard {
  kind: CardKind
  /** In place of the tool's name. */
  label?: string
  /** What an editor's title starts with, such as "Search for". By default the label. */
  verb?: string
  /** What the call is about. By default `file`, or else its most telling argument. */
  subject?: string
  /** Where an editor can follow it. */
  file?: string
  line?: number
  /** The name of an argument to show whole, as code in `language`. A plan's is Markdown. */
  input?: string
  language?: string
  /**
   * For a `diff` that may be too long to log: the names of the arguments that hold the old text and the new, whole.
   * `after` alone is all of the file.
   */
  before?: string
  after?: string
}

/** What a card gains from the call's value. */
export interface ResultCard {
  /** A few words for the heading, such as "3 matches". They stand for what the model read, until the card is opened. */
  summary?: string
  /** Plain text to show in place of what the model read. Over 20,000 characters it is left out. */
  text?: string
  /** Words of the result that are for the model alone, which a closed card leaves out. */
  omit?: string
}

/** How a call is shown to a person, in every interface. */
export type Card = CallCard & ResultCard

/** A card as `tool/call` has it. For a stand-in it is the target's, whose arguments are the argument `within`. */
export type LoggedCard = CallCard & { within?: string }

/** How a plugin's own event shows, as the `card` of its data. With a `callId` beside it, `run` and `show` print it too. */
export type EventCard = {
  /** A note in the transcript, with more to read in `detail`. */
  text?: string
  level?: 'info' | 'warning'
  detail?: string
  /** The note says all that the plugin's next message to the model does, so that is folded away. */
  coversInput?: boolean
  /** The tokens that the history now takes. */
  contextTokens?: number
}
