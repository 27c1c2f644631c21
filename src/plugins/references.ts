import { readdirSync, type Stats } from 'node:fs'
import { join, resolve } from 'node:path'
import {
  type Claimed,
  compareText,
  count,
  decodeText,
  displayPath,
  encodingOf,
  head,
  type ImageRef,
  isBinary,
  isWithin,
  type Moment,
  messageOf,
  NOT_UTF8,
  type PermissionsService,
  type PluginContext,
} from '../api.ts'
import { isUsers } from '../core/protocol/inbox.ts'
import { kindOf, readStart } from '../machine/files.ts'
import { describeImage, fitImage, looksLikeImage, MAX_IMAGE_BYTES } from '../machine/images.ts'
import { visibleTarget } from '../machine/inspect.ts'
import { absolutePath, realPath } from '../machine/paths.ts'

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
  stats: Stats
  lines?: { first: number; last: number }
}

/** What one step may still attach. */
interface Allowance {
  references: number
  textBytes: number
  imageBytes: number
}

type Attachment = { text: string; images?: ImageRef[] } | { skipped: string }
type IsHidden = (file: string) => boolean

/** Attaches the files and folders that a user's input names with `@path`. */
export function apply(ctx: PluginContext): void {
  ctx.on('agent/pre-step', (step, next) => {
    if (!step.input.some(mayRefer)) return next()
    return next().then(async (outcome) => {
      if ('reject' in outcome) return outcome
      const kept = step.input.filter((item) => mayRefer(item) && outcome.input.some(({ id }) => id === item.id))
      const hidden = ctx.get<PermissionsService>('permissions')?.hidden(step.agent) ?? (() => false)
      await attachAll(referencesIn(kept, step.agent.cwd), step, hidden)
      return outcome
    })
  })
}

function mayRefer(item: Claimed): boolean {
  return isUsers(item) && item.content.includes('@')
}

function referencesIn(input: readonly Claimed[], cwd: string): Reference[] {
  const words = new Set<string>()
  const found = new Map<string, Reference>()
  for (const { content } of input) {
    for (const [word, quoted, range = '', bare = ''] of content.replace(FENCED, '').matchAll(MENTION)) {
      if (words.has(word)) continue
      if (words.add(word).size > MAX_WORDS) return [...found.values()]
      const reference = lookUp(quoted ? [quoted + range] : spellingsOf(bare), cwd)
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

function lookUp(spellings: readonly string[], cwd: string): Reference | undefined {
  for (const spelling of spellings) {
    const whole = existing(absolutePath(cwd, spelling))
    if (whole) return whole
    const [, file, from, to = from] = RANGE.exec(spelling) ?? []
    const part = file && existing(absolutePath(cwd, file))
    const ends = [from, to].map((line) => Math.max(Number(line), 1))
    if (part) return { ...part, lines: { first: Math.min(...ends), last: Math.max(...ends) } }
  }
  return undefined
}

function existing(path: string): Reference | undefined {
  const stats = visibleTarget(path)
  return stats && { path, stats }
}

async function attachAll(references: readonly Reference[], step: Moment, hidden: IsHidden): Promise<void> {
  const { agent, signal } = step
  const left = { references: MAX_REFERENCES, textBytes: MAX_TOTAL_TEXT_BYTES, imageBytes: MAX_TOTAL_IMAGE_BYTES }
  const ready: { file: string; text: string; images?: ImageRef[] }[] = []
  for (const reference of references) {
    const file = realPath(reference.path)
    const attachment = await attachmentOf(reference, file, step, hidden, left).catch((error) => ({
      skipped: messageOf(error),
    }))
    if (signal.aborted) break
    if ('skipped' in attachment) {
      const text = `@${displayPath(agent.cwd, resolve(reference.path))} was not attached: ${attachment.skipped}.`
      agent.notify({ type: 'notice', level: 'warning', text })
    } else {
      left.references--
      ready.push({ file, ...attachment })
    }
  }
  // All or none, so that a stopped turn leaves nothing queued for the next.
  signal.throwIfAborted()
  for (const { file, text, images } of ready) {
    // It may be queued already: under another name, or from before a crash.
    if (!agent.state.inbox.some(({ content }) => content === text)) agent.inject(text, { file, images })
  }
}

async function attachmentOf(
  { path, stats, lines }: Reference,
  file: string,
  step: Moment,
  hidden: IsHidden,
  left: Allowance,
): Promise<Attachment> {
  const { agent } = step
  // Piped input joins the prompt, so a stranger may have written the reference, and nobody is asked.
  const roots = [agent.cwd, ...agent.state.settings.addDirs]
  if (!roots.some((root) => isWithin(file, root))) return { skipped: 'it is outside the workspace' }
  if (hidden(file) || hidden(resolve(path))) return { skipped: 'the permissions do not let it be read unasked' }
  if (left.references === 0) return { skipped: `a prompt may attach ${MAX_REFERENCES} references` }
  const shown = displayPath(agent.cwd, file)
  if (stats.isDirectory()) return fitted(`Attached folder ${shown}:`, listing(file, hidden), left)
  if (!stats.isFile()) return { skipped: `it is ${kindOf(stats)}` }

  const bytes = await readStart(file, stats, MAX_READ_BYTES)
  if (isBinary(bytes)) {
    if (!looksLikeImage(bytes)) return { skipped: 'it is neither text nor a PNG, JPEG, GIF or WebP' }
    return imageOf(await readStart(file, stats, MAX_IMAGE_BYTES + 1), shown, step, left)
  }
  const text = decodeText(bytes)
  if (text === '') return { text: `Attached file ${shown}, which is empty.` }
  const all = text.replace(/\r?\n$/, '').split(/\r?\n/)
  const isPartial = stats.size > bytes.length
  const { first = 1, last = Number.POSITIVE_INFINITY } = lines ?? {}
  if (first > all.length) {
    return { skipped: `${isPartial ? 'its first 4 MB have' : 'it has'} only ${count(all.length, 'line')}` }
  }
  const note = encodingOf(bytes, isPartial) ? '' : ` (it ${NOT_UTF8})`
  const title = `Attached file ${shown}${lines ? `, lines ${first}-${Math.min(last, all.length)}` : ''}${note}:`
  return fitted(title, numbered(all, first, last, isPartial), left)
}

async function imageOf(source: Buffer, shown: string, { agent, signal }: Moment, left: Allowance): Promise<Attachment> {
  const found = await fitImage(source, signal)
  if ('fault' in found) return { skipped: found.fault }
  const { bytes } = found
  if (bytes.length > left.imageBytes) {
    return { skipped: `a prompt may attach ${MAX_TOTAL_IMAGE_BYTES / 1e6} MB of images` }
  }
  left.imageBytes -= bytes.length
  const images = [{ blob: await agent.blobs.put(bytes), mediaType: found.mediaType }]
  return { text: `Attached image ${shown}: ${describeImage(found, bytes.length)}.`, images }
}

function* numbered(lines: readonly string[], first: number, last: number, isPartial: boolean): Generator<string> {
  for (const [index, line] of lines.slice(first - 1, last).entries()) {
    yield `${first + index}\t${line.length > MAX_LINE_LENGTH ? `${head(line, MAX_LINE_LENGTH)} [line cut]` : line}`
  }
  if (isPartial && last >= lines.length) yield '[Cut here. Use read for the rest.]'
}

function listing(folder: string, hidden: IsHidden): string[] {
  const names = readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.name !== '.git' && !hidden(join(folder, entry.name)))
    .map((entry) => entry.name + (entry.isDirectory() ? '/' : ''))
    .sort(compareText)
  if (names.length === 0) return ['[It is empty.]']
  const more = names.length - MAX_NAMES
  return more > 0 ? [...names.slice(0, MAX_NAMES), `[And ${more} more. List them with glob.]`] : names
}

/** As many whole lines as the allowance has room for. */
function fitted(title: string, lines: Iterable<string>, left: Allowance): Attachment {
  const room = Math.min(MAX_TEXT_BYTES, left.textBytes)
  const kept: string[] = []
  let used = 0
  for (const line of lines) {
    const bytes = Buffer.byteLength(line) + 1
    if (used + bytes > room) {
      if (kept.length === 0) return { skipped: `a prompt may attach ${MAX_TOTAL_TEXT_BYTES / 1000} kB of text` }
      kept.push('[Cut here. Use read for the rest.]')
      break
    }
    used += bytes
    kept.push(line)
  }
  left.textBytes -= used
  return { text: `${title}\n\n${kept.join('\n')}` }
}
