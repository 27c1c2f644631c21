import type { ImageRef } from '../../src/core/protocol/messages.ts'
import type { Choices } from '../../src/ui/server/api.ts'

export interface Draft {
  text: string
  images: readonly ImageRef[]
}

export const NO_DRAFT: Draft = { text: '', images: [] }
const HISTORY_KEPT = 100

// The tab's own storage: the next program to listen on this port would get to read what outlives the tab.
function load<T>(key: string, otherwise: T): T {
  try {
    return JSON.parse(sessionStorage.getItem(key) ?? 'null') ?? otherwise
  } catch {
    return otherwise
  }
}

function save(key: string, value: unknown): void {
  try {
    sessionStorage.setItem(key, JSON.stringify(value))
  } catch {
    // Storage is full or forbidden. Only a reload would show it.
  }
}

export const draftOf = (id: string): Draft => load(`draft:${id}`, NO_DRAFT)
export const keepDraft = (id: string, draft: Draft): void => save(`draft:${id}`, draft)

/** Those of the last session that this tab worked in. */
export const tabChoices = (): Choices | undefined => load('choices', undefined)
export const keepChoices = (choices: Choices): void => save('choices', choices)

/** A first prompt outlives its session, which is stored and listed only once something is said in it. */
export const firstPrompt = (): string => load('first', '')
export const keepFirstPrompt = (text: string): void => save('first', text)

/** What a session that is not stored was set to, so that another can take its place. */
export const unsaidChoices = (id: string): Choices | undefined => load(`unsaid:${id}`, undefined)
export const keepUnsaid = (id: string, choices: Choices | undefined): void => save(`unsaid:${id}`, choices ?? null)

/** What was typed in reply to the session's approval or question. */
export const wordsOf = (id: string): string => load(`words:${id}`, '')
export const keepWords = (id: string, words: string): void => save(`words:${id}`, words)

/** What was sent from this tab, oldest first. */
export const sentLines = (): string[] => load('sent', [])
export const keepSent = (text: string): void =>
  save('sent', [...sentLines().filter((line) => line !== text), text].slice(-HISTORY_KEPT))
