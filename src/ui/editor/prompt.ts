import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import type { ContentBlock, EmbeddedResourceResource, ResourceLink } from '@agentclientprotocol/sdk'
import type { PermissionsService } from '../../api.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { ImageRef } from '../../core/protocol/messages.ts'
import { displayPath } from '../../core/protocol/paths.ts'
import { invocationOf } from '../../core/protocol/slash.ts'
import { labelImage, looksLikeImage, storeImage } from '../../machine/images.ts'
import { realPath } from '../../machine/paths.ts'
import type { OpenSession } from '../conversation/open-session.ts'
import { fenced } from '../view/wording.ts'

/** A selection, as in `#L10:20` or `#L10-L20`. */
const LINES = /^#L(\d+)(?:[:-]L?(\d+))?$/
const MAX_EMBEDDED_LENGTH = 4 * 1024 * 1024

/** How editors lead in a file that they send as text, and how they lead in a selection or other output. */
const SHARED = /^(Sharing (`|the following )|<([\w-]+)[\s>].*<\/\3>\s*$)/s
const QUOTED = /^.*(`|buffer \d+).*:\n\n/
/** Where the first line of such a text names its file. */
const NAMED = /(?<=`)[^`]+(?=`)|(?<=path=")[^"]+/g

/** What marks the typed one among several texts, from the surest sign down. */
const LIKELIEST: readonly ((text: string) => boolean)[] = [
  (text) => invocationOf(text) !== undefined,
  (text) => !SHARED.test(text) && !QUOTED.test(text),
  (text) => !SHARED.test(text),
  () => true,
]

/** An editor's prompt, as a session takes it. */
export interface Prompt {
  text: string
  images: ImageRef[]
  /**
   * The texts that the editor attached, and the sizes of scaled images. Kept apart from the user's words, they are never read for
   * `@path` or as a command's arguments.
   */
  context: string[]
}

/** Reads the blocks of a prompt, and stores its images. It rejects what would fail every later request. */
export async function promptOf(blocks: readonly ContentBlock[], { ctx, agent }: OpenSession): Promise<Prompt> {
  const { cwd, blobs } = agent
  const denies = ctx.get<PermissionsService>('permissions')?.denies(agent)
  const pictures: Buffer[] = []
  const context: string[] = []

  /** Editors attach open files unasked, so a deny rule holds for what they send too. The person is told. */
  function refuses(path: string | undefined): boolean {
    if (path === undefined || !(denies?.(path) || denies?.(realPath(path)))) return false
    const text = `${displayPath(cwd, path)} was not attached: a rule denies reading it.`
    agent.notify({ type: 'notice', level: 'warning', text })
    return true
  }

  function embed(resource: EmbeddedResourceResource): string {
    const file = fileOf(resource.uri, cwd)
    const name = file ? file.path + file.lines : resource.uri
    if (refuses(file?.given)) return name
    if ('text' in resource) {
      if (resource.text.length > MAX_EMBEDDED_LENGTH) throw unusable(`${name} is over ${MAX_EMBEDDED_LENGTH >> 20} MB`)
      context.push(`The user attached ${name}, as their editor has it:\n\n${fenced(resource.text)}`)
    } else {
      const bytes = Buffer.from(resource.blob, 'base64')
      if (!looksLikeImage(bytes)) throw unusable(`${name} is neither text nor an image`)
      pictures.push(bytes)
    }
    return name
  }

  function wordsOf(block: ContentBlock): string {
    switch (block.type) {
      case 'text':
        return block.text
      case 'resource_link':
        return mentionOf(block, cwd)
      case 'resource':
        return embed(block.resource)
      case 'image':
        if (!refuses(fileOf(block.uri ?? '', cwd)?.given)) pictures.push(Buffer.from(block.data, 'base64'))
        return ''
      case 'audio':
        throw unusable('Reprise takes no audio')
    }
  }

  const parts = blocks.map((block) => ({ words: wordsOf(block), isText: block.type === 'text' }))
  const { text, beside } = typedIn(parts.filter(({ words }) => words !== ''))
  const namesIn = (shared: string): string[] => shared.split('\n', 1)[0]?.match(NAMED) ?? []
  context.push(...beside.filter((shared) => !namesIn(shared).some((name) => refuses(resolve(cwd, name)))))
  if (text.trim() === '' && pictures.length === 0)
    throw new RepriseError('USAGE', 'the prompt is empty. Give some text.')
  const images: { blob: string; mediaType: string }[] = []
  for (const bytes of pictures) {
    const image = await storeImage(bytes, blobs)
    if ('fault' in image) throw unusable(`an image cannot be sent: ${image.fault}`)
    const position = images.push({ blob: image.blob, mediaType: image.mediaType })
    if (image.original) context.push(labelImage(image, position))
  }
  return { text, images, context }
}

/** Text, or the name of something that is attached. */
interface Part {
  words: string
  isText: boolean
}

/** Tells what the person typed from what their editor sent beside it, which may come first and may be plain text. */
function typedIn(parts: readonly Part[]): { text: string; beside: string[] } {
  // An editor cuts a sentence only around a mention, so texts that touch are separate, and one of them was typed.
  const rivals = parts.filter(({ isText }, at) => isText && (parts[at - 1]?.isText || parts[at + 1]?.isText))
  const typed = LIKELIEST.map((isLikely) => rivals.findLast(({ words }) => isLikely(words))).find(Boolean)
  const others = rivals.filter((part) => part !== typed)
  const own = parts.filter((part) => !others.includes(part))
  const start = own.findIndex(({ isText }) => isText)
  const end = own.findLastIndex(({ isText }) => isText)
  // A mention in a sentence has a space or a stop next to it. Any other was attached, and does not lead the prompt.
  const before = /^[\p{L}\p{N}/]/u.test(own[start]?.words ?? '') ? own.slice(0, start) : []
  const sentence = own.slice(before.length)
  const beside = others.map(({ words }) => words)
  if (!invocationOf(joined(sentence))) return { text: joined([...sentence, ...before]), beside }
  // Nor is it a command's argument.
  const after = /\s$/.test(own[end]?.words ?? '') ? [] : own.slice(end + 1)
  const attached = [...before, ...after].map(({ words }) => `The user's editor attached ${words}`)
  return { text: joined(sentence.slice(0, sentence.length - after.length)), beside: [...beside, ...attached] }
}

function joined(parts: readonly Part[]): string {
  const spaced = (text: string, { words }: Part): string =>
    /\S/.test(text.slice(-1)) && /^\S/.test(words) ? `${text} ${words}` : text + words
  return parts.reduce(spaced, '')
}

/** A link to a file becomes `@path`, and so is attached within the session's permissions. */
function mentionOf({ uri, name }: ResourceLink, cwd: string): string {
  const file = fileOf(uri, cwd)
  if (!file) return `[${name}](${uri})`
  return `@${/^[\w./-]*\w$/.test(file.path) ? file.path : `"${file.path}"`}${file.lines}`
}

function fileOf(uri: string, cwd: string): { given: string; path: string; lines: string } | undefined {
  try {
    const url = new URL(uri)
    const [, first, last = first] = LINES.exec(url.hash) ?? []
    const given = fileURLToPath(url)
    return { given, path: displayPath(cwd, realPath(given)), lines: first ? `:${first}-${last}` : '' }
  } catch {
    // It names no file of this machine.
    return undefined
  }
}

function unusable(cause: string): RepriseError {
  return new RepriseError('USAGE', `${cause}. Send the prompt again without it.`)
}
