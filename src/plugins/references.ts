import { join, relative, resolve } from 'node:path'
import {
  type Claimed,
  compareText,
  count,
  decodeText,
  describeImage,
  describeKind,
  displayPath,
  encodingOf,
  head,
  type ImageRef,
  invocationOf,
  isBinary,
  isUsers,
  isWithin,
  looksLikeImage,
  MAX_IMAGE_BYTES,
  type Machine,
  type Moment,
  messageOf,
  NOT_UTF8,
  type PermissionsService,
  type PluginContext,
  storeImage,
} from '../api.ts'

export const name = 'references'
export const replay = 'recorded'
// It must see a slash command's arguments as the user typed them.
export const before = ['commands']

const MAX_WORDS = 1000
const MAX_REFERENCES = 10
const MAX_READ_BYTES = 4 * 1024 * 1024
const MAX_TEXT_BYTES = 50_000
const MAX_TOTAL_TEXT_BYTES = 100_000
const MAX_TOTAL_IMAGE_BYTES = 10_000_000
const MAX_LINE_LENGTH = 2000
const MAX_NAMES = 100
const MAX_TRAILERS = 6

const FENCED = /^ {0,3}(```|~~~)[^`\n]*$.*?(?:^ {0,3}\1|(?!.))/gms
const MENTION = /(?<![^\s([{"',，、（])@(?:"([^"\n]{1,1024})"(:\d+(?:-\d+)?)?|((?:(?!,@)[^\s，。、]){1,1024}))/g
const TRAILER = /(?:['’]s|[.,;:!?)\]}"'’”…！？）])$/
const RANGE = /^(.+):(\d+)(?:-(\d+))?$/

/** Something that exists, named in a prompt. */
interface Reference {
  /** Absolute, with its symlinks unresolved. */
  path: string
  lines?: { first: number; last: number }
}

/** A step, and what it may still attach. */
interface Attaching extends Moment {
  machine: Machine
  hidden(file: string): boolean
  left: { references: number; textBytes: number; imageBytes: number }
}

type Attachment = { text: string; images?: ImageRef[] }

/** Attaches the files and folders that a user's input names with `@path`. */
export function apply(ctx: PluginContext): void {
  /** What was typed, and what the command that it starts with mentions. */
  function textOf({ content }: Claimed, { agent }: Moment): string {
    const typed = invocationOf(content)
    const command = typed && ctx.commands.list(agent).find(({ name }) => name === typed.name)
    return command?.mentions ? `${content}\n${command.mentions(typed?.args ?? '')}` : content
  }

  ctx.on('agent/pre-step', (step, next) => {
    const texts = step.input.filter(isUsers).map((item) => ({ id: item.id, text: textOf(item, step) }))
    if (!texts.some(({ text }) => text.includes('@'))) return next()
    return next().then(async (outcome) => {
      if ('reject' in outcome) return outcome
      const kept = texts.flatMap(({ id, text }) => (outcome.input.some((item) => item.id === id) ? text : []))
      const { agent, signal } = step
      const machine = ctx.machine.of(agent)
      const hidden = ctx.get<PermissionsService>('permissions')?.hidden(agent) ?? (() => false)
      const left = { references: MAX_REFERENCES, textBytes: MAX_TOTAL_TEXT_BYTES, imageBytes: MAX_TOTAL_IMAGE_BYTES }
      await attachAll(await referencesIn(kept, machine), { agent, signal, machine, hidden, left })
      return outcome
    })
  })
}

async function referencesIn(texts: readonly string[], machine: Machine): Promise<Reference[]> {
  const words = new Set<string>()
  const found = new Map<string, Reference>()
  for (const content of texts) {
    for (const [word, quoted, range = '', bare = ''] of content.replace(FENCED, '').matchAll(MENTION)) {
      if (words.has(word)) continue
      if (words.add(word).size > MAX_WORDS) return [...found.values()]
      const reference = await lookUp(quoted ? [quoted + range] : spellingsOf(bare), machine)
      if (reference) found.set(JSON.stringify([resolve(reference.path), reference.lines]), reference)
    }
  }
  return [...found.values()]
}

/** `word`, then `word` with less and less of the sentence's punctuation. Punctuation alone, as in "@.", is no path. */
function spellingsOf(word: string, trailers = MAX_TRAILERS): string[] {
  if (/^[.,;:!?]*$/.test(word) || word === '/' || word === '~') return []
  return trailers > 0 && TRAILER.test(word) ? [word, ...spellingsOf(word.replace(TRAILER, ''), trailers - 1)] : [word]
}

async function lookUp(spellings: readonly string[], machine: Machine): Promise<Reference | undefined> {
  for (const spelling of spellings) {
    if (await machine.exists(spelling)) return { path: machine.absolute(spelling) }
    const [, file, from, to = from] = RANGE.exec(spelling) ?? []
    if (!file || !(await machine.exists(file))) continue
    const ends = [from, to].map((line) => Math.max(Number(line), 1))
    return { path: machine.absolute(file), lines: { first: Math.min(...ends), last: Math.max(...ends) } }
  }
  return undefined
}

async function attachAll(references: readonly Reference[], step: Attaching): Promise<void> {
  const { agent, signal, machine } = step
  const ready: (Attachment & { file: string })[] = []
  for (const reference of references) {
    try {
      const real = await machine.realPath(reference.path)
      // The log names a source from the session's own folder.
      ready.push({ file: join(agent.cwd, relative(machine.cwd, real)), ...(await attachmentOf(reference, real, step)) })
      step.left.references--
    } catch (error) {
      signal.throwIfAborted()
      const text = `@${displayPath(machine.cwd, resolve(reference.path))} was not attached: ${messageOf(error)}.`
      agent.notify({ type: 'notice', level: 'warning', text })
    }
    // All or none, so that a stopped turn leaves nothing queued for the next.
    signal.throwIfAborted()
  }
  for (const { file, text, images } of ready) {
    // It may be queued already: under another name, or from before a crash.
    if (!agent.state.inbox.some(({ content }) => content === text)) agent.inject(text, { file, images })
  }
}

/** What the real path `file` adds to the prompt. An error says why it adds nothing. */
async function attachmentOf({ path, lines }: Reference, file: string, step: Attaching): Promise<Attachment> {
  const { agent, machine, hidden, left } = step
  // Piped input joins the prompt, so a stranger may have written the reference, and nobody is asked.
  const roots = [machine.cwd, ...(machine.isLocal ? agent.state.settings.addDirs : [])]
  if (!roots.some((root) => isWithin(file, root))) throw new Error('it is outside the workspace')
  if (hidden(file) || hidden(resolve(path))) throw new Error('the permissions do not let it be read unasked')
  if (left.references === 0) throw new Error(`a prompt may attach ${MAX_REFERENCES} references`)
  const shown = displayPath(machine.cwd, file)
  const found = await machine.stat(file)
  if (!found) throw new Error('it is gone')
  if (found.kind === 'folder') return fitted(`Attached folder ${shown}:`, await listing(file, step), left)
  if (found.kind !== 'file') throw new Error(`it is ${describeKind(found.kind)}`)

  const bytes = await machine.readStart(file, found, MAX_READ_BYTES)
  if (isBinary(bytes)) {
    if (!looksLikeImage(bytes)) throw new Error('it is neither text nor a PNG, JPEG, GIF or WebP')
    return imageOf(await machine.readStart(file, found, MAX_IMAGE_BYTES + 1), shown, step)
  }
  const text = decodeText(bytes)
  if (text === '') return { text: `Attached file ${shown}, which is empty.` }
  const all = text.replace(/\r?\n$/, '').split(/\r?\n/)
  const isPartial = found.size > bytes.length
  const { first = 1, last = Number.POSITIVE_INFINITY } = lines ?? {}
  if (first > all.length) {
    throw new Error(`${isPartial ? 'its first 4 MB have' : 'it has'} only ${count(all.length, 'line')}`)
  }
  const note = encodingOf(bytes, isPartial) ? '' : ` (it ${NOT_UTF8})`
  const title = `Attached file ${shown}${lines ? `, lines ${first}-${Math.min(last, all.length)}` : ''}${note}:`
  return fitted(title, numbered(all, first, last, isPartial), left)
}

async function imageOf(source: Buffer, shown: string, { agent, signal, left }: Attaching): Promise<Attachment> {
  function put(bytes: Uint8Array): Promise<string> {
    if (bytes.length > left.imageBytes)
      throw new Error(`a prompt may attach ${MAX_TOTAL_IMAGE_BYTES / 1e6} MB of images`)
    left.imageBytes -= bytes.length
    return agent.blobs.put(bytes)
  }
  const image = await storeImage(source, { put }, signal)
  if ('fault' in image) throw new Error(image.fault)
  const { blob, mediaType, bytes } = image
  return { text: `Attached image ${shown}: ${describeImage(image, bytes)}.`, images: [{ blob, mediaType }] }
}

function* numbered(lines: readonly string[], first: number, last: number, isPartial: boolean): Generator<string> {
  for (const [index, line] of lines.slice(first - 1, last).entries()) {
    yield `${first + index}\t${line.length > MAX_LINE_LENGTH ? `${head(line, MAX_LINE_LENGTH)} [line cut]` : line}`
  }
  if (isPartial && last >= lines.length) yield '[Cut here. Read the file for the rest.]'
}

async function listing(folder: string, { machine, hidden }: Attaching): Promise<string[]> {
  const names = (await machine.list(folder, { isReal: true }))
    .filter((entry) => entry.name !== '.git' && !hidden(join(folder, entry.name)))
    .map((entry) => entry.name + (entry.isFolder ? '/' : ''))
    .sort(compareText)
  if (names.length === 0) return ['[It is empty.]']
  const more = names.length - MAX_NAMES
  return more > 0 ? [...names.slice(0, MAX_NAMES), `[And ${more} more.]`] : names
}

/** As many whole lines as the allowance has room for. */
function fitted(title: string, lines: Iterable<string>, left: Attaching['left']): Attachment {
  const room = Math.min(MAX_TEXT_BYTES, left.textBytes)
  const kept: string[] = []
  let used = 0
  for (const line of lines) {
    const bytes = Buffer.byteLength(line) + 1
    if (used + bytes > room) {
      if (kept.length === 0) throw new Error(`a prompt may attach ${MAX_TOTAL_TEXT_BYTES / 1000} kB of text`)
      kept.push('[Cut here. Read the file for the rest.]')
      break
    }
    used += bytes
    kept.push(line)
  }
  left.textBytes -= used
  return { text: `${title}\n\n${kept.join('\n')}` }
}
