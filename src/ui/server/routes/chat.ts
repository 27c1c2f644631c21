import { type Context, Hono } from 'hono'
import * as z from 'zod'
import { RepriseError } from '../../../core/protocol/errors.ts'
import type { InboxItem } from '../../../core/protocol/events.ts'
import { userName } from '../../../machine/user.ts'
import type { Conversation } from '../../conversation/conversation.ts'
import { approvalAnswer } from '../../conversation/prompts.ts'
import { said } from '../../view/exchange.ts'
import type { Submitted, Withdrawn } from '../api.ts'
import { bodyOf, folderOf, numberOf, type ServerContext, sessionOf } from '../context.ts'
import { CHOICES } from './choices.ts'

const SETTINGS = CHOICES.omit({ cwd: true })
const MESSAGE = z.strictObject({
  text: z.string(),
  followUp: z.boolean().optional(),
  columns: z.int().min(20).max(500).optional(),
  images: z
    .array(z.strictObject({ blob: z.string(), mediaType: z.string(), note: z.string().max(200).optional() }))
    .max(20)
    .optional(),
})
const ANSWER = z.strictObject({ prompt: z.number(), answer: z.string(), feedback: z.string().optional() })
const MAX_FILES = 50
const NO_INPUT = 'That command gets no input: only one on this machine does, with the program "script" installed.'

/** Acts on a session, which this opens if need be. */
export function chatRoutes(context: ServerContext): Hono {
  const { conversations, options } = context
  const enter = async (c: Context): Promise<Conversation> => conversations.enter(await sessionOf(context, c))
  const withdrawn = (items: InboxItem[]): Withdrawn => ({
    withdrawn: items.map(({ content, images }) => ({ content, images })),
  })
  return new Hono()
    .post('/', async (c) => {
      const choices = await bodyOf(c, CHOICES)
      return c.json((await conversations.start({ ...choices, cwd: folderOf(context, choices.cwd) })).status, 201)
    })
    .post('/:id/open', async (c) => {
      const conversation = await enter(c)
      return c.json({ commands: conversation.commands, loaded: await conversation.loaded() })
    })
    .post('/:id/close', async (c) => {
      await conversations.leave(await sessionOf(context, c))
      return c.json({})
    })
    .post('/:id/messages', async (c) => {
      const { text, columns, ...rest } = await bodyOf(c, MESSAGE)
      const conversation = await enter(c)
      const { id } = conversation.status
      // An image that is not there would fail every later request.
      const images = await Promise.all(
        (rest.images ?? []).map(async ({ blob, note }) => ({
          note,
          ...(await conversation.attach(Buffer.from(await (await options.store.blobs(id)).get(blob)))),
        })),
      )
      const wantsKeys = columns !== undefined && text.startsWith('!')
      const shellInput = wantsKeys ? conversation.keyboard(columns) : undefined
      const given = { ...rest, shellInput, images: images.length > 0 ? images : undefined }
      const replies = await conversation.submit(text, given)
      if (wantsKeys && !shellInput) replies.push(said(NO_INPUT))
      return c.json({ id: conversation.status.id, replies } satisfies Submitted)
    })
    .post('/:id/keys', async (c) => {
      const { text } = await bodyOf(c, z.strictObject({ text: z.string() }))
      const input = conversations.peek(await sessionOf(context, c))?.shellInput
      if (!input || !('keys' in input)) throw new RepriseError('PROMPT_GONE', 'no command takes input any more.')
      input.keys.push(text)
      return c.json({})
    })
    .post('/:id/images', async (c) =>
      c.json(await (await enter(c)).attach(Buffer.from(await c.req.arrayBuffer())), 201),
    )
    .post('/:id/stop', async (c) => c.json(withdrawn((await enter(c)).stop())))
    .delete('/:id/queue/:input', async (c) =>
      c.json(withdrawn((await enter(c)).withdraw(numberOf('the input', c.req.param('input'))))),
    )
    .post('/:id/answer', async (c) => {
      const { prompt, ...answer } = await bodyOf(c, ANSWER)
      const id = await sessionOf(context, c)
      const parked = (): Promise<boolean> | undefined =>
        context.approvals?.answer(id, prompt, { ...approvalAnswer(answer), channel: 'web', user: userName() })
      if (conversations.peek(id)?.answer(prompt, answer) ?? (await parked())) return c.json({})
      throw new RepriseError('PROMPT_GONE', 'that question no longer waits: it was answered, or its turn has ended.')
    })
    .post('/:id/settings', async (c) => {
      const settings = await bodyOf(c, SETTINGS)
      const conversation = await enter(c)
      conversation.configure(settings)
      return c.json(conversation.status)
    })
    .post('/:id/files', async (c) => {
      const { query } = await bodyOf(c, z.strictObject({ query: z.string().max(1024) }))
      return c.json(bestMatches(await (await enter(c)).files(c.req.raw.signal), query))
    })
}

/** The paths that hold `query` in any case: those with it in the file's own name first, and the shorter before. */
function bestMatches(paths: readonly string[], query: string): string[] {
  const wanted = query.toLowerCase()
  const scored = paths.flatMap((path) => {
    const at = path.toLowerCase().lastIndexOf(wanted)
    return at < 0 ? [] : { path, score: path.length + (at > path.lastIndexOf('/') ? 0 : 4096) }
  })
  return scored
    .sort((a, b) => a.score - b.score)
    .slice(0, MAX_FILES)
    .map(({ path }) => path)
}
