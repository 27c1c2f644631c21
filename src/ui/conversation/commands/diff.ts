import { RepriseError } from '../../../core/protocol/errors.ts'
import { count } from '../../../core/protocol/text.ts'
import { diff as diffOf } from '../../../history/checkpoints/diff.ts'
import type { Span } from '../../../history/checkpoints/records.ts'
import { withRenames } from '../../../history/checkpoints/renamed.ts'
import { lineCounts } from '../../view/diff.ts'
import { type Reply, said } from '../../view/exchange.ts'
import type { CurrentSession } from '../current-session.ts'

/** `from` is where a renamed file was. */
type Shown = { path: string; status: string; patch: string; from?: string }

const ARGUMENTS = /^(all|\d{1,9}|)\s*(?:-- (.+))?$/s
const ALL = '.'

/** `/diff` sums up the changes, and `/diff -- FILE` shows those of one file. */
export async function diff(args: string, current: CurrentSession): Promise<Reply[]> {
  const [, which, path] = ARGUMENTS.exec(args) ?? []
  if (which === undefined)
    throw new RepriseError('USAGE', '/diff takes the number of a turn or "all", and then "-- FILE" for one file.')
  const span = which === 'all' ? { after: 0 } : { turn: which ? Number(which) : undefined }
  const files = (await current.hasPast()) ? await changesIn(span, current) : []
  if (files.length === 0) return [said('No file changes.')]
  const command = `/diff ${which}`.trim()
  if (path === ALL) return [{ kind: 'diff', files }]
  if (!path && files.length > 1) return [summaryOf(files, command)]

  const chosen = files.filter((file) => !path || file.path === path || file.from === path)
  const [file] = chosen
  if (!file) throw new RepriseError('USAGE', `${path} is not among these changes. ${command} lists them.`)
  const undo = undoOf(file, which)
  const choices = [
    { label: 'Back to the summary', command },
    { label: file.from ? 'Undo this rename and its changes' : 'Undo this file', command: undo },
  ]
  return [
    { kind: 'diff', files: chosen },
    files.length > 1 ? { kind: 'menu', title: file.path, choices } : said(`To take it back: ${undo}`),
  ]
}

function summaryOf(files: readonly Shown[], command: string): Reply {
  const counted = files.map((file) => ({ ...file, ...lineCounts(file.patch) }))
  const sum = (kind: 'added' | 'removed'): number => counted.reduce((total, file) => total + file[kind], 0)
  const choices = counted.map(({ path, status, added, removed }) => ({
    label: `${path} · ${status}${added + removed > 0 ? ` +${added} -${removed}` : ''}`,
    command: `${command} -- ${path}`,
  }))
  return {
    kind: 'menu',
    title: `${count(new Set(files.map(({ path }) => path)).size, 'file')} changed, +${sum('added')} -${sum('removed')}`,
    choices: [{ label: 'All files', command: `${command} -- ${ALL}` }, ...choices],
  }
}

function undoOf({ path, from }: Shown, which: string): string {
  const quoted = (name: string): string =>
    !/[\s"']/.test(name) ? name : name.includes('"') ? `'${name}'` : `"${name}"`
  const span = which === 'all' ? ['after 0'] : which ? [`turn ${which}`] : []
  return ['/undo', ...span, ...[from ?? [], path].flat().map((name) => `--only ${quoted(name)}`)].join(' ')
}

/** The changes of `span`, where a file that went and the one that it became are one. */
async function changesIn(span: Span, { store, opened: { session } }: CurrentSession): Promise<Shown[]> {
  const { files } = await diffOf(store, session.id, span)
  const joined = await withRenames(files, await store.blobs(session.id))
  return joined.map((file) => (file.from ? { ...file, status: `renamed from ${file.from}` } : file))
}
