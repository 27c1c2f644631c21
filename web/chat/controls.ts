import { useEffect, useRef, useState } from 'preact/hooks'
import { messageOf } from '../../src/core/protocol/errors.ts'
import type { ImageRef } from '../../src/core/protocol/messages.ts'
import type { Submitted, Withdrawn } from '../../src/ui/server/api.ts'
import type { CommandInfo, Loaded, Reply } from '../../src/ui/view/exchange.ts'
import { post, request } from '../data/api.ts'
import type { Feed } from '../data/feed.ts'
import { go, linkTo } from '../data/route.ts'
import { release } from '../shell/header.tsx'
import { sentence } from '../ui/states.tsx'
import { type Draft, draftOf, firstPrompt, keepDraft, keepFirstPrompt, keepSent, NO_DRAFT } from './storage.ts'

interface Opened {
  commands: CommandInfo[]
  loaded: Loaded
}

/** What a person can do to a session. No action rejects: a failure becomes a reply. */
export interface Controls {
  draft: Draft
  replies: readonly Reply[]
  /** Absent until the session is open here. */
  opened?: Opened
  uploads: number
  edit(change: Partial<Draft>): void
  show(replies: readonly Reply[]): void
  open(): void
  send(followUp: boolean): void
  run(command: string): void
  attach(files: readonly File[]): void
  /** Sends keys to the `!` command that runs. */
  press(keys: string): void
  stop(): void
  withdraw(input: number): void
  fail(error: unknown): void
}

/** The width of a `!` command's terminal. */
const COLUMNS = 90

/** The replies of a command that led to another session, until that is shown. */
const carried = new Map<string, Reply[]>()

export function useControls(feed: Feed): Controls {
  const { id, standing } = feed
  const isUnsaid = feed.events.length === 0
  const path = `/sessions/${id}`
  const [draft, setDraft] = useState(() =>
    isUnsaid ? { ...NO_DRAFT, text: draftOf(id).text || firstPrompt() } : draftOf(id),
  )
  const [replies, show] = useState<readonly Reply[]>(carried.get(id) ?? [])
  const [opened, setOpened] = useState<Opened>()
  const [uploads, setUploads] = useState(0)
  const latest = useRef(draft)
  const lastSent = useRef<Promise<unknown>>(Promise.resolve())

  const fail = (error: unknown): void => show([{ kind: 'text', level: 'warning', text: sentence(messageOf(error)) }])
  const open = (): void => void post<Opened>(`${path}/open`).then(setOpened, fail)
  function edit(change: Partial<Draft>): void {
    latest.current = { ...latest.current, ...change }
    keepDraft(id, latest.current)
    if (feed.events.length === 0) keepFirstPrompt(latest.current.text)
    setDraft(latest.current)
  }
  function putBack(drafts: readonly Draft[]): void {
    const all = [...drafts, latest.current]
    edit({ text: all.flatMap(({ text }) => text || []).join('\n\n'), images: all.flatMap(({ images }) => images) })
  }
  const takeBack = ({ withdrawn }: Withdrawn): void =>
    putBack(withdrawn.map(({ content, images = [] }) => ({ text: content, images })))

  /** Two requests in flight could overtake each other. */
  function postInOrder<T>(route: string, body: object): Promise<T> {
    const sent = lastSent.current.then(() => post<T>(`${path}/${route}`, body))
    lastSent.current = sent.catch(() => {})
    return sent
  }

  async function submit(message: Draft & { followUp?: boolean }): Promise<void> {
    const { id: next, replies } = await postInOrder<Submitted>('messages', { ...message, columns: COLUMNS })
    const text = replies.find((reply) => reply.kind === 'draft')?.text
    const shown = replies.filter(({ kind }) => kind !== 'draft' && kind !== 'quit')
    if (replies.some(({ kind }) => kind === 'quit')) {
      await release(id)
      shown.push({ kind: 'text', level: 'info', text: 'The session is released. You can close this tab.' })
    }
    if (next !== id) {
      if (text) keepDraft(next, { text, images: [] })
      carried.set(next, shown)
      return go(linkTo(next))
    }
    if (text) putBack([{ text, images: [] }])
    if (message.text.startsWith('/reload')) open()
    show(shown)
  }

  function send(followUp: boolean): void {
    // An empty line before a command would make it a message.
    const message = { ...latest.current, text: latest.current.text.replace(/^\s*\n/, '') }
    if (uploads > 0 || standing.conversation?.occupied || (!message.text.trim() && message.images.length === 0)) return
    edit(NO_DRAFT)
    if (message.text) keepSent(message.text)
    submit({ ...message, followUp }).catch((error) => {
      putBack([message])
      fail(error)
    })
  }

  async function upload(file: File): Promise<void> {
    setUploads((n) => n + 1)
    try {
      const image: ImageRef = await (await request(`${path}/images`, { method: 'POST', body: file })).json()
      edit({ images: [...latest.current.images.filter(({ blob }) => blob !== image.blob), image] })
    } catch (error) {
      fail(error)
    }
    setUploads((n) => n - 1)
  }

  useEffect(() => {
    if (!isUnsaid) return
    keepDraft(id, latest.current)
    // Once it is stored, the session is listed, and its draft is its own.
    return () => feed.events.length > 0 && keepFirstPrompt('')
  }, [isUnsaid])
  useEffect(() => void carried.delete(id), [id])
  useEffect(() => (standing.holder === 'here' ? open() : undefined), [standing.holder])
  return {
    ...{ draft, replies, opened, uploads, edit, show, open, send, fail },
    run: (text) => void submit({ text, images: [] }).catch(fail),
    attach: (files) => void Promise.all(files.map(upload)),
    press: (text) => void postInOrder('keys', { text }).catch(fail),
    stop: () => void post<Withdrawn>(`${path}/stop`).then(takeBack, fail),
    withdraw: (input) =>
      void request(`${path}/queue/${input}`, { method: 'DELETE' })
        .then((response) => response.json())
        .then(takeBack, fail),
  }
}
